#include "config.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "network.hpp"

namespace resnet50 {

using Json = nlohmann::json;

Preprocessing read_preprocessing(const Path& path) try {
    const auto require = [&](bool condition, const std::string& rule) {
        if (!condition) throw FileError(path, rule);
    };
    const Json config = Json::parse(open_file(path)).at("pretrained_cfg");
    const auto [channels, height, width] = config.at("input_size").get<std::array<int, 3>>();
    const Preprocessing preprocessing{
        .side = width,
        .crop_fraction = config.at("crop_pct").get<double>(),
        .mean = config.at("mean").get<std::array<float, 3>>(),
        .deviation = config.at("std").get<std::array<float, 3>>(),
    };
    require(channels == 3 && height == width && width >= 1 && width <= 4096,
            "input_size must be [3, side, side], with a side from 1 to 4096");
    require(preprocessing.crop_fraction >= 0.01 && preprocessing.crop_fraction <= 1,
            "crop_pct must be from 0.01 to 1");
    require(std::ranges::min(preprocessing.deviation) > 0, "std must be above 0");
    require(config.value("interpolation", "bicubic") == "bicubic", "interpolation must be bicubic");
    require(config.value("crop_mode", "center") == "center", "crop_mode must be center");
    return preprocessing;
} catch (const Json::exception& error) {
    throw FileError(path, std::string("is not the configuration of a timm model: ") + error.what());
}

std::vector<std::string> read_labels(const Path& path) try {
    const Json names = Json::parse(open_file(path)).at("id2label");
    std::vector<std::string> labels;
    for (std::int64_t id = 0; id < class_count; ++id) {
        const auto synonyms = names.at(std::to_string(id)).get<std::string>();
        labels.push_back(synonyms.substr(0, synonyms.find(',')));
    }
    return labels;
} catch (const Json::exception& error) {
    throw FileError(path, std::string("does not name ImageNet's classes: ") + error.what());
}

}  // namespace resnet50
