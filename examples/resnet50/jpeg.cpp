#include "jpeg.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>

namespace resnet50 {
namespace {

using namespace std::string_view_literals;

// Bytes that read as empty, and numbers that read as 0, past their end.
struct Bytes {
    std::string_view data;
    bool big_endian = true;

    [[nodiscard]] std::string_view slice(std::size_t at, std::size_t size) const {
        return data.substr(std::min(at, data.size()), size);
    }

    [[nodiscard]] std::size_t number(std::size_t at, std::size_t size) const {
        std::string digits(slice(at, size));
        if (digits.size() < size) return 0;
        if (!big_endian) std::ranges::reverse(digits);
        std::size_t value = 0;
        for (const char digit : digits) value = value * 256 + static_cast<unsigned char>(digit);
        return value;
    }
};

// In the order of EXIF's codes, 1 to 8.
constexpr std::array<Orientation, 8> orientations{{
    {},
    {.mirror_x = true},
    {.mirror_x = true, .mirror_y = true},
    {.mirror_y = true},
    {.transpose = true},
    {.transpose = true, .mirror_x = true},
    {.transpose = true, .mirror_x = true, .mirror_y = true},
    {.transpose = true, .mirror_y = true},
}};

// EXIF data is a TIFF file. Its header points to a directory: a count, then entries of 12 bytes
// with a tag at the start and a value 8 bytes in.
Orientation exif_orientation(std::string_view exif) {
    constexpr std::size_t orientation_tag = 0x0112;
    const Bytes tiff{.data = exif, .big_endian = exif.starts_with("MM")};
    const std::size_t directory = tiff.number(4, 4);
    for (std::size_t i = 0; i < tiff.number(directory, 2); ++i) {
        const std::size_t entry = directory + 2 + 12 * i;
        if (tiff.number(entry, 2) != orientation_tag) continue;
        const std::size_t code = tiff.number(entry + 8, 2);
        if (code >= 1 && code <= orientations.size()) return orientations.at(code - 1);
    }
    return {};
}

}  // namespace

// Up to its pixels a JPEG file is a chain of segments: a marker, a length that counts itself, and
// the contents. The search for the end starts behind them, as they may hold a thumbnail.
JpegFacts inspect_jpeg(std::string_view file) {
    constexpr auto application_1 = "\xff\xe1"sv;
    constexpr auto start_of_scan = "\xff\xda"sv;
    constexpr auto end_of_image = "\xff\xd9"sv;
    constexpr auto fill = "\xff\xff"sv;
    constexpr auto exif_prefix = "Exif\0\0"sv;

    const Bytes jpeg{.data = file};
    JpegFacts facts;
    for (std::size_t at = 2; (at = file.find('\xff', at)) != std::string_view::npos;) {
        const std::string_view marker = jpeg.slice(at, 2);
        if (marker == start_of_scan) {
            facts.complete = file.find(end_of_image, at) != std::string_view::npos;
            break;
        }
        if (marker == fill) {
            ++at;
            continue;
        }
        const std::size_t length = std::max<std::size_t>(jpeg.number(at + 2, 2), 2);
        const std::string_view contents = jpeg.slice(at + 4, length - 2);
        if (marker == application_1 && contents.starts_with(exif_prefix)) {
            facts.orientation = exif_orientation(contents.substr(exif_prefix.size()));
        }
        at += 2 + length;
    }
    return facts;
}

}  // namespace resnet50
