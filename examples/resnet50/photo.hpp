#pragma once

#include <cstdint>
#include <vector>

#include "files.hpp"

namespace resnet50 {

struct Photo {
    std::int64_t width = 0;
    std::int64_t height = 0;
    std::vector<std::uint8_t> rgb;  // Row by row from the top, three bytes a pixel.
};

// Reads a JPEG or a PNG as a viewer would show it: upright, and over white where it is transparent.
// Throws FileError.
Photo read_photo(const Path& path);

}  // namespace resnet50
