#include "core/fail.hpp"

#include "core/memory.hpp"

namespace lanewise {

Error::Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

void throw_error(Error::Kind kind, std::string_view subject, fmt::string_view pattern,
                 fmt::format_args arguments) {
    throw reporting_bad_alloc(
        [&] { return Error(kind, text("{}: {}", subject, format_text(pattern, arguments))); });
}

void internal_error(std::string_view what) {
    throw Error(Error::Kind::internal, text("lanewise has a bug: {}", what));
}

}  // namespace lanewise
