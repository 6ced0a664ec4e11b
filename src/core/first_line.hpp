#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <string>

namespace lanewise {

// The start of one of the system's small files; empty if it cannot be read. A stream would take a
// failed allocation for a missing file.
inline std::string first_line(const std::string& path) {
    std::array<char, 256> bytes{};
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0) return {};
    const bool has_read = read(file, bytes.data(), bytes.size() - 1) > 0;
    close(file);
    const std::string_view start = has_read ? bytes.data() : "";
    return std::string(start.substr(0, start.find('\n')));
}

}  // namespace lanewise
