#pragma once

#include <filesystem>
#include <fstream>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace resnet50 {

using Path = std::filesystem::path;

// What is wrong with one of the user's files. The message starts with its path.
class FileError : public std::runtime_error {
public:
    FileError(const Path& path, const std::string& problem)
        : std::runtime_error(path.string() + ": " + problem) {}
};

// These throw FileError.
std::ifstream open_file(const Path& path);
std::string read_file(const Path& path);

// Files of raw little-endian f32, as numpy.fromfile reads them.
std::vector<float> read_floats(const Path& path, std::size_t count);
void write_floats(const Path& path, std::span<const float> values);

}  // namespace resnet50
