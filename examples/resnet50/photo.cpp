#include "photo.hpp"

#include <stb_image.h>

#include <limits>
#include <memory>
#include <utility>

#include "jpeg.hpp"

namespace resnet50 {
namespace {

// Checks that the file is a whole JPEG or PNG, since stb_image may decode one that is cut off.
Orientation inspect(const Path& path, std::string_view file) {
    if (file.starts_with("\xff\xd8")) {
        const JpegFacts facts = inspect_jpeg(file);
        if (!facts.complete) throw FileError(path, "is a JPEG file that is cut off");
        return facts.orientation;
    }
    if (!file.starts_with("\x89PNG")) throw FileError(path, "is neither a JPEG nor a PNG file");
    if (file.rfind("IEND") == std::string_view::npos) {
        throw FileError(path, "is a PNG file that is cut off");
    }
    return {};
}

std::uint8_t over_white(int value, int alpha) {
    return static_cast<std::uint8_t>((value * alpha + 255 * (255 - alpha) + 127) / 255);
}

Photo upright_rgb(const std::uint8_t* rgba, int width, int height, Orientation orientation) {
    Photo photo{.width = width, .height = height, .rgb = {}};
    std::int64_t x_stride = 4;
    std::int64_t y_stride = 4 * photo.width;
    if (orientation.transpose) {
        std::swap(photo.width, photo.height);
        std::swap(x_stride, y_stride);
    }
    photo.rgb.resize(3 * photo.width * photo.height);
    auto out = photo.rgb.begin();
    for (std::int64_t y = 0; y < photo.height; ++y) {
        for (std::int64_t x = 0; x < photo.width; ++x) {
            const std::uint8_t* pixel =
                rgba + (orientation.mirror_x ? photo.width - 1 - x : x) * x_stride +
                (orientation.mirror_y ? photo.height - 1 - y : y) * y_stride;
            for (int c = 0; c < 3; ++c) *out++ = over_white(pixel[c], pixel[3]);
        }
    }
    return photo;
}

}  // namespace

Photo read_photo(const Path& path) {
    const std::string file = read_file(path);
    const Orientation orientation = inspect(path, file);
    if (file.size() > std::numeric_limits<int>::max()) throw FileError(path, "is over 2 GiB");

    // stb_image turns grey, palette and 16-bit pixels into 8-bit RGBA.
    int width = 0;
    int height = 0;
    const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> rgba(
        stbi_load_from_memory(reinterpret_cast<const stbi_uc*>(file.data()),
                              static_cast<int>(file.size()), &width, &height, nullptr,
                              STBI_rgb_alpha),
        stbi_image_free);
    if (!rgba) {
        const char* reason = stbi_failure_reason();
        throw FileError(path, std::string("cannot be decoded: ") +
                                  (reason != nullptr ? reason : "it is damaged"));
    }
    return upright_rgb(rgba.get(), width, height, orientation);
}

}  // namespace resnet50
