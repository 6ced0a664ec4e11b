#pragma once

// The JSON files that come with models on the Hugging Face hub. These functions throw FileError.

#include <string>
#include <vector>

#include "files.hpp"
#include "preprocessing.hpp"

namespace resnet50 {

// From the config.json of a timm model.
Preprocessing read_preprocessing(const Path& path);

// The name of each class, from the "id2label" of a Transformers model's config.json.
std::vector<std::string> read_labels(const Path& path);

}  // namespace resnet50
