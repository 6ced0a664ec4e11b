#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string_view>

namespace lanewise::cli {

template <class... Values>
[[noreturn]] void fail(fmt::format_string<const Values&...> pattern, const Values&... values) {
    throw std::runtime_error(fmt::vformat(pattern, fmt::make_format_args(values...)));
}

// Calls `body`, and puts `place` in front of the message of what it throws.
template <class Body>
auto at_place(std::string_view place, const Body& body) {
    try {
        return body();
    } catch (const std::runtime_error& error) {
        if (place.empty()) throw;
        fail("{}: {}", place, error.what());
    }
}

}  // namespace lanewise::cli
