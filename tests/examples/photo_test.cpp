#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#include <stb_image_write.h>

#include <algorithm>
#include <array>

#include "resnet50/preprocessing.hpp"
#include "scratch_folder.hpp"

namespace resnet50 {
namespace {

using namespace std::string_literals;
using Bytes = std::vector<std::uint8_t>;

void append(void* file, void* bytes, int size) {
    static_cast<std::string*>(file)->append(static_cast<const char*>(bytes), size);
}

std::string png(int width, int height, int channels, const Bytes& pixels) {
    std::string file;
    stbi_write_force_png_filter = 0;  // Unfiltered rows mean the same at any bit depth.
    stbi_write_png_to_func(append, &file, width, height, channels, pixels.data(), 0);
    return file;
}

// Grey, three blocks of 8 x 8 pixels wide and two high. Block i has the value 40 i.
std::string jpeg_of_blocks() {
    Bytes pixels;
    for (int y = 0; y < 16; ++y) {
        for (int x = 0; x < 24; ++x) pixels.push_back(40 * (y / 8 * 3 + x / 8));
    }
    std::string file;
    stbi_write_jpg_to_func(append, &file, 24, 16, 1, pixels.data(), 100);
    return file;
}

// The blocks' numbers, such as "012/345/".
std::string blocks_of(const Photo& photo) {
    std::string blocks;
    for (std::int64_t y = 4; y < photo.height; y += 8) {
        for (std::int64_t x = 4; x < photo.width; x += 8) {
            blocks += std::to_string((photo.rgb[3 * (y * photo.width + x)] + 20) / 40);
        }
        blocks += '/';
    }
    return blocks;
}

std::string with_exif(std::string jpeg, const std::string& tiff) {
    return jpeg.insert(2, "\xff\xe1\0"s + static_cast<char>(tiff.size() + 8) + "Exif\0\0"s + tiff);
}

// A directory of two entries: the image's width, then its orientation.
std::string big_endian_tiff(char orientation) {
    return "MM\0*\0\0\0\x08\0\x02"s + "\x01\0\0\x03\0\0\0\x01\0\x03\0\0"s +
           "\x01\x12\0\x03\0\0\0\x01\0"s + orientation + "\0\0\0\0\0\0"s;
}

std::string little_endian_tiff(char orientation) {
    return "II*\0\x08\0\0\0\x01\0"s + "\x12\x01\x03\0\x01\0\0\0"s + orientation + "\0\0\0\0\0\0\0"s;
}

class PhotoFile : public ScratchFolder {
protected:
    Photo read(std::string_view bytes) { return read_photo(write(bytes)); }

    testing::AssertionResult is_refused(std::string_view bytes, const std::string& problem) {
        return fails([&] { read(bytes); }, file, problem);
    }
};

TEST_F(PhotoFile, EveryKindOfPngBecomesRgbOverWhite) {
    EXPECT_EQ(read(png(2, 1, 1, {7, 200})).rgb, (Bytes{7, 7, 7, 200, 200, 200}));
    EXPECT_EQ(read(png(2, 1, 2, {7, 255, 7, 0})).rgb, (Bytes{7, 7, 7, 255, 255, 255}));
    EXPECT_EQ(read(png(1, 2, 3, {1, 2, 3, 4, 5, 6})).rgb, (Bytes{1, 2, 3, 4, 5, 6}));
    EXPECT_EQ(read(png(2, 1, 4, {1, 2, 3, 255, 0, 255, 55, 51})).rgb,
              (Bytes{1, 2, 3, 204, 255, 215}));
}

TEST_F(PhotoFile, SixteenBitsKeepTheirHighByte) {
    std::string bytes = png(2, 1, 3, {10, 1, 20, 2, 30, 3});
    bytes[19] = 1;   // The width's last byte.
    bytes[24] = 16;  // The bit depth.
    EXPECT_EQ(read(bytes).rgb, (Bytes{10, 20, 30}));
}

TEST_F(PhotoFile, ExifTurnsAJpegUpright) {
    const std::string jpeg = jpeg_of_blocks();
    EXPECT_EQ(blocks_of(read(jpeg)), "012/345/");
    for (char code = 1;
         const char* upright : {"012/345/", "210/543/", "543/210/", "345/012/", "03/14/25/",
                                "30/41/52/", "52/41/30/", "25/14/03/"}) {
        EXPECT_EQ(blocks_of(read(with_exif(jpeg, big_endian_tiff(code)))), upright);
        EXPECT_EQ(blocks_of(read(with_exif(jpeg, little_endian_tiff(code)))), upright);
        ++code;
    }
}

TEST_F(PhotoFile, DamagedExifIsIgnored) {
    const std::string jpeg = jpeg_of_blocks();
    std::vector damaged{big_endian_tiff(0), big_endian_tiff(9), "MM\0*\xff\xff\xff\xff"s};
    for (int size = 0; size < 32; ++size) damaged.push_back(big_endian_tiff(6).substr(0, size));
    for (const std::string& tiff : damaged) {
        EXPECT_EQ(blocks_of(read(with_exif(jpeg, tiff))), "012/345/");
    }
}

TEST_F(PhotoFile, ACutOffFileIsRefused) {
    // The thumbnail's end must not pass for the photo's.
    const std::string jpeg = with_exif(jpeg_of_blocks(), "\xff\xd8\xff\xda\xff\xd9");
    EXPECT_EQ(read(jpeg).width, 24);
    for (std::size_t size = 2; size < jpeg.size(); size += 7) {
        EXPECT_TRUE(is_refused(jpeg.substr(0, size), "is a JPEG file that is cut off")) << size;
    }
    EXPECT_TRUE(is_refused(png(1, 1, 1, {0}).substr(0, 45), "is a PNG file that is cut off"));
}

TEST_F(PhotoFile, AnUnreadableFileIsRefused) {
    EXPECT_TRUE(fails([&] { read_photo(file); }, file, "cannot be read: No such file"));
    EXPECT_TRUE(fails([&] { read_photo(folder); }, folder, "is a folder"));
    EXPECT_TRUE(is_refused("", "is neither a JPEG nor a PNG file"));
    EXPECT_TRUE(is_refused("GIF89a", "is neither a JPEG nor a PNG file"));

    std::string taller_than_its_data = png(1, 1, 1, {0});
    taller_than_its_data[23] = 100;
    EXPECT_TRUE(is_refused(taller_than_its_data, "cannot be decoded: Corrupt PNG"));
}

Photo grey_photo(int width, int height, const std::function<int(int x, int y)>& value) {
    Photo photo{.width = width, .height = height, .rgb = {}};
    for (int y = 0; y < height; ++y) {
        for (int x = 0; x < width; ++x) photo.rgb.insert(photo.rgb.end(), 3, value(x, y));
    }
    return photo;
}

// The red values, from 0 to 255, of a photo that is resized to 8 x 8 pixels.
std::vector<float> resized(const Photo& photo, double crop_fraction) {
    const std::vector<float> input = preprocess(
        photo, {.side = 8, .crop_fraction = crop_fraction, .mean = {}, .deviation = {1, 1, 1}});
    std::vector<float> red;
    for (std::size_t i = 0; i < input.size(); i += 3) red.push_back(255 * input[i]);
    return red;
}

TEST(Preprocess, NormalisesEachChannelOfAPhotoOfAnySize) {
    const Preprocessing rule{.side = 8, .mean = {0.5f, 0.1f, 0}, .deviation = {0.25f, 0.5f, 1}};
    for (const auto& [width, height] : {std::pair{1, 1}, {3, 2}, {1, 60'000}, {60'000, 2}}) {
        Photo photo{.width = width, .height = height, .rgb = {}};
        for (int i = 0; i < width * height; ++i) photo.rgb.insert(photo.rgb.end(), {255, 51, 0});
        const std::vector<float> input = preprocess(photo, rule);
        ASSERT_EQ(input.size(), 8 * 8 * 3);
        for (std::size_t i = 0; i < input.size(); ++i) {
            EXPECT_NEAR(input[i], (std::array{2.0, 0.2, 0.0}[i % 3]), 1e-6);
        }
    }
}

// Halved to 24 x 16, of which the middle 8 x 8 start at (8, 4). A ramp stays a ramp.
TEST(Preprocess, CropsTheCentre) {
    const auto red = resized(grey_photo(48, 32, [](int x, int y) { return x + 4 * y; }), 0.5);
    for (int y = 0; y < 8; ++y) {
        for (int x = 0; x < 8; ++x) {
            EXPECT_NEAR(red[8 * y + x], (2 * (8 + x) + 0.5) + 4 * (2 * (4 + y) + 0.5), 1e-3);
        }
    }
}

// Each sample's centre falls on a black pixel.
TEST(Preprocess, ShrinkingDoesNotAlias) {
    const Photo stripes = grey_photo(432, 432, [](int x, int) { return x % 3 == 1 ? 0 : 240; });
    for (const float red : resized(stripes, 0.5)) EXPECT_NEAR(red, 160, 0.1);
}

}  // namespace
}  // namespace resnet50
