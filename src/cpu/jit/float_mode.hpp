#pragma once

#include <cstdint>

namespace lanewise::jit {

// While it lives, this thread rounds to nearest even, keeps subnormals and traps on nothing. The
// thread's own controls come back afterwards. Each architecture's folder defines it for its hosts.
class StandardFloatMode {
public:
    StandardFloatMode();
    StandardFloatMode(const StandardFloatMode&) = delete;
    StandardFloatMode& operator=(const StandardFloatMode&) = delete;
    ~StandardFloatMode();

private:
    std::uint64_t saved_ = 0;
};

}  // namespace lanewise::jit
