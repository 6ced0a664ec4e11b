#define FMT_HEADER_ONLY
#include "core/text.hpp"

namespace lanewise {

std::string format_text(fmt::string_view pattern, fmt::format_args arguments) {
    return fmt::vformat(pattern, arguments);
}

std::string join(std::span<const std::int64_t> values, std::string_view separator) {
    std::string result;
    for (const std::int64_t value : values) {
        if (!result.empty()) result += separator;
        result += std::to_string(value);
    }
    return result;
}

std::string tuple_text(std::span<const std::int64_t> values) {
    return "(" + join(values, ", ") + ")";
}

}  // namespace lanewise
