#pragma once

#include <optional>
#include <string>

#include "core/integers.hpp"

namespace lanewise::ops {

// One number for each channel, or with a stride of 0 one for all.
struct ChannelValues {
    DataType type = s32;
    Index stride = 0;  // In bytes.
};

// For the name of a kernel that subtracts them.
inline std::string less(const std::optional<ChannelValues>& values) {
    if (!values) return {};
    return " less " + std::string(name_of(values->type)) + ":" + std::to_string(values->stride);
}

}  // namespace lanewise::ops
