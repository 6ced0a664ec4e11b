#include "support/settings.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <sstream>
#include <stdexcept>

#include "lanewise/machine.hpp"

namespace lanewise::test {
namespace {

std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

std::vector<std::string> choose_targets() {
    std::vector<std::string> runnable;
    for (const TargetInfo& target : machine().targets) {
        if (target.runnable) runnable.push_back(target.name);
    }
    std::vector<std::string> chosen;
    std::istringstream names(variable("LANEWISE_TEST_TARGETS"));
    for (std::string name; std::getline(names, name, ',');) {
        if (std::find(runnable.begin(), runnable.end(), name) == runnable.end()) {
            throw std::runtime_error("LANEWISE_TEST_TARGETS: this CPU does not run " + name);
        }
        chosen.push_back(name);
    }
    return chosen.empty() ? runnable : chosen;
}

}  // namespace

const std::vector<std::string>& test_targets() {
    static const std::vector<std::string> targets = choose_targets();
    return targets;
}

Seeds test_seeds(int count) {
    if (const std::string seed = variable("LANEWISE_TEST_SEED"); !seed.empty()) {
        return {std::stoull(seed), std::stoull(seed) + 1, true};
    }
    const std::string scale = variable("LANEWISE_TEST_SCALE");
    const double scaled = count * (scale.empty() ? 1 : std::stod(scale));
    return {0, static_cast<std::uint64_t>(std::max(1.0, std::ceil(scaled)))};
}

}  // namespace lanewise::test
