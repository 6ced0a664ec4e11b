#include "core/settings.hpp"

#include <cstdio>
#include <cstdlib>

namespace lanewise {
namespace {

// A privileged program must not write files where its user's environment says.
std::string variable(const char* name) {
    const char* value = secure_getenv(name);
    return value != nullptr ? value : "";
}

bool flag(const char* name) {
    const std::string value = variable(name);
    return !value.empty() && value != "0";
}

}  // namespace

const Settings& settings() {
    // Never destroyed: plans may be made and run while the process exits.
    static const auto* const read = new Settings{
        .target = variable("LANEWISE_TARGET"),
        .cache_bytes = variable("LANEWISE_CACHE_BYTES"),
        .dump_directory = variable("LANEWISE_DUMP"),
        .perf_map = flag("LANEWISE_PERF"),
        .verbose = flag("LANEWISE_VERBOSE"),
    };
    return *read;
}

void trace(const std::string& line) {
    if (settings().verbose) std::fprintf(stderr, "lanewise: %s\n", line.c_str());
}

}  // namespace lanewise
