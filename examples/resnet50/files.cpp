#include "files.hpp"

#include <bit>
#include <cerrno>
#include <cstring>
#include <sstream>
#include <system_error>

namespace resnet50 {

static_assert(std::endian::native == std::endian::little, "numbers are read as they lie in files");

namespace {

std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace

std::ifstream open_file(const Path& path) {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw FileError(path, "cannot be read: " + last_system_error());
    if (is_directory(path)) throw FileError(path, "is a folder, not a file");
    return file;
}

std::string read_file(const Path& path) {
    std::ostringstream bytes;
    bytes << open_file(path).rdbuf();
    return std::move(bytes).str();
}

std::vector<float> read_floats(const Path& path, std::size_t count) {
    const std::string bytes = read_file(path);
    if (bytes.size() != count * sizeof(float)) {
        throw FileError(path, "has " + std::to_string(bytes.size()) + " bytes, but " +
                                  std::to_string(count) + " f32 values take " +
                                  std::to_string(count * sizeof(float)));
    }
    std::vector<float> values(count);
    std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
}

void write_floats(const Path& path, std::span<const float> values) {
    std::ofstream file(path, std::ios::binary);
    file.write(reinterpret_cast<const char*>(values.data()), std::ssize(std::as_bytes(values)));
    file.close();
    if (!file) throw FileError(path, "cannot be written: " + last_system_error());
}

}  // namespace resnet50
