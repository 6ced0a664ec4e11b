#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace lanewise {

std::string format_text(fmt::string_view pattern, fmt::format_args arguments);

// fmt::format, with {fmt}'s implementation compiled once, into this library.
template <class... Values>
std::string text(fmt::format_string<const Values&...> pattern, const Values&... values) {
    return format_text(pattern, fmt::make_format_args(values...));
}

std::string join(std::span<const std::int64_t> values, std::string_view separator);

// Such as "(1, 64, 56, 56)".
std::string tuple_text(std::span<const std::int64_t> values);

}  // namespace lanewise
