#pragma once

#include <string_view>

namespace resnet50 {

// How to turn stored pixels upright: first transpose them, then mirror the result.
struct Orientation {
    bool transpose = false;
    bool mirror_x = false;
    bool mirror_y = false;
};

// What stb_image does not tell about a JPEG file.
struct JpegFacts {
    Orientation orientation{};  // A camera stores pixels as its sensor lay, and says how in EXIF.
    bool complete = false;      // Whether the file reaches the marker that ends its image.
};

// Takes any bytes. A missing or damaged EXIF segment means upright.
JpegFacts inspect_jpeg(std::string_view file);

}  // namespace resnet50
