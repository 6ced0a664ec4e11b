#pragma once

#include "core/text.hpp"
#include "lanewise/error.hpp"

namespace lanewise {

// Throws Error with the message "subject: ...". The subject is an operator's name, or the like.
[[noreturn]] void throw_error(Error::Kind kind, std::string_view subject, fmt::string_view pattern,
                              fmt::format_args arguments);

// The caller broke a rule.
template <class... Values>
[[noreturn]] void reject(std::string_view subject, fmt::format_string<const Values&...> pattern,
                         const Values&... values) {
    throw_error(Error::Kind::invalid_argument, subject, pattern, fmt::make_format_args(values...));
}

// The request is valid, but cannot be served.
template <class... Values>
[[noreturn]] void unsupported(std::string_view subject,
                              fmt::format_string<const Values&...> pattern,
                              const Values&... values) {
    throw_error(Error::Kind::unsupported, subject, pattern, fmt::make_format_args(values...));
}

[[noreturn]] void internal_error(std::string_view what);

// An invariant of the library itself; checked in every build.
inline void expect(bool condition, const char* what) {
    if (!condition) internal_error(what);
}

}  // namespace lanewise
