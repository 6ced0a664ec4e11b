#pragma once

#include <source_location>
#include <string_view>

#include "lanewise/error.hpp"

namespace lanewise::test {

// Fails the test unless `error`, which may be null, is of this kind and has `text` in its message.
void check_error(const Error* error, Error::Kind kind, std::string_view text,
                 std::source_location where);

// Expects `action()` to throw an Error of this kind, with `text` in its message.
template <class Action>
void expect_error(const Action& action, std::string_view text,
                  Error::Kind kind = Error::Kind::invalid_argument,
                  std::source_location where = std::source_location::current()) {
    try {
        static_cast<void>(action());
    } catch (const Error& error) {
        check_error(&error, kind, text, where);
        return;
    }
    check_error(nullptr, kind, text, where);
}

// The same for planning an operator.
template <class Operator>
void expect_refusal(const Operator& operation, std::string_view text,
                    Error::Kind kind = Error::Kind::invalid_argument,
                    std::source_location where = std::source_location::current()) {
    expect_error([&] { return plan(operation); }, text, kind, where);
}

}  // namespace lanewise::test
