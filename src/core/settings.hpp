#pragma once

#include <string>

namespace lanewise {

// The LANEWISE_* environment variables, read once. Unset ones are empty or false.
struct Settings {
    std::string target;          // LANEWISE_TARGET
    std::string cache_bytes;     // LANEWISE_CACHE_BYTES
    std::string dump_directory;  // LANEWISE_DUMP
    bool perf_map = false;       // LANEWISE_PERF
    bool verbose = false;        // LANEWISE_VERBOSE
};

const Settings& settings();

// Prints one line to stderr if LANEWISE_VERBOSE asks. The library prints in no other way.
void trace(const std::string& line);

}  // namespace lanewise
