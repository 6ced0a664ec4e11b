#include "resnet50/config.hpp"
#include "resnet50/safetensors.hpp"
#include "scratch_folder.hpp"

namespace resnet50 {
namespace {

template <class Value>
std::string bytes_of(const Value& value) {
    return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
    return text.replace(text.find(from), from.size(), to);
}

const std::string header = R"({"__metadata__": {"format": "pt"},
    "steps": {"dtype": "I64", "shape": [], "data_offsets": [0, 8]},
    "fc.weight": {"dtype": "F32", "shape": [1, 2], "data_offsets": [8, 16]}})";

std::string safetensors(const std::string& json) {
    return bytes_of(std::uint64_t{json.size()}) + json + bytes_of(std::array{0.f, 0.f, 1.5f, -2.f});
}

class WeightsFile : public ScratchFolder {
protected:
    testing::AssertionResult is_refused(std::string_view bytes, const std::string& problem) {
        return fails([&] { open_safetensors(write(bytes))("fc.weight", {1, 2}); }, file, problem);
    }

    testing::AssertionResult is_refused_with(std::string_view from, std::string_view to,
                                             const std::string& problem) {
        return is_refused(safetensors(replaced(header, from, to)), problem);
    }
};

TEST_F(WeightsFile, GivesATensorByName) {
    const Parameters parameters = open_safetensors(write(safetensors(header)));
    EXPECT_EQ(parameters("fc.weight", {1, 2}), (std::vector{1.5f, -2.f}));
}

TEST_F(WeightsFile, ACutOffFileIsRefused) {
    const std::string whole = safetensors(header);
    for (std::size_t size = 9; size < whole.size(); ++size) {
        EXPECT_TRUE(is_refused(whole.substr(0, size), "is cut off")) << size;
    }
}

TEST_F(WeightsFile, AForeignFileIsRefused) {
    for (const char* bytes : {"", "PK\3\4", "version https://git-lfs", "12345678{}"}) {
        EXPECT_TRUE(is_refused(bytes, "is not a safetensors file"));
    }
}

TEST_F(WeightsFile, ADamagedHeaderIsRefused) {
    EXPECT_TRUE(is_refused_with("}}", "}", "has a damaged header"));
    EXPECT_TRUE(is_refused_with("dtype", "type", "has a damaged header"));
    for (const char* offsets : {"[8]", "[8, 12]", "[16, 8]", "[-4, 4]", "\"8\""}) {
        EXPECT_TRUE(is_refused_with("[8, 16]", offsets, "has a damaged header"));
    }
}

TEST_F(WeightsFile, AnotherModelIsRefused) {
    EXPECT_TRUE(is_refused_with("fc.", "head.", "has no tensor named fc.weight"));
    EXPECT_TRUE(is_refused_with("F32", "F16", "fc.weight has type F16, but must be F32"));
    EXPECT_TRUE(
        is_refused_with("[1, 2]", "[2, 1]", "fc.weight has shape [2,1], but must have [1,2]"));
}

using ConfigFile = ScratchFolder;

const std::string config = R"({"pretrained_cfg": {"input_size": [3, 160, 160], "crop_pct": 0.95,
    "interpolation": "bicubic", "crop_mode": "center", "mean": [1, 2, 3], "std": [4, 5, 6]}})";

TEST_F(ConfigFile, GivesThePreprocessing) {
    const Preprocessing preprocessing = read_preprocessing(write(config));
    EXPECT_EQ(preprocessing.side, 160);
    EXPECT_EQ(preprocessing.crop_fraction, 0.95);
    EXPECT_EQ(preprocessing.mean, (std::array{1.f, 2.f, 3.f}));
    EXPECT_EQ(preprocessing.deviation, (std::array{4.f, 5.f, 6.f}));
}

TEST_F(ConfigFile, WhatCannotBeFollowedIsRefused) {
    for (const auto& [from, to, problem] : {
             std::array{"160]", "200]", "input_size must be"},
             {"0.95", "1.5", "crop_pct must be"},
             {"5, 6", "0, 6", "std must be"},
             {"bicubic", "nearest", "interpolation must be"},
             {"center", "squash", "crop_mode must be"},
             {"pretrained_cfg", "other", "is not the configuration of a timm model"},
         }) {
        write(replaced(config, from, to));
        EXPECT_TRUE(fails([&] { read_preprocessing(file); }, file, problem));
    }
}

TEST_F(ConfigFile, GivesTheFirstNameOfEachClass) {
    std::string names = R"("0": "tench, Tinca tinca")";
    for (int id = 999; id > 0; --id) names += ", \"" + std::to_string(id) + R"(": "cat")";
    const std::string json = R"({"id2label": {)" + names + "}}";
    const std::vector<std::string> labels = read_labels(write(json));
    ASSERT_EQ(labels.size(), 1000);
    EXPECT_EQ(labels.front(), "tench");
    EXPECT_EQ(labels.back(), "cat");

    write(replaced(json, "999", "1000"));
    EXPECT_TRUE(fails([&] { read_labels(file); }, file, "does not name ImageNet's classes"));
}

using TensorFile = ScratchFolder;

TEST_F(TensorFile, MustHaveTheRightSize) {
    const std::vector values{1.f, -2.5f};
    write_floats(file, values);
    EXPECT_EQ(read_floats(file, 2), values);
    EXPECT_TRUE(
        fails([&] { read_floats(file, 3); }, file, "has 8 bytes, but 3 f32 values take 12"));
    EXPECT_TRUE(fails([&] { write_floats(folder, values); }, folder, "cannot be written"));
}

}  // namespace
}  // namespace resnet50
