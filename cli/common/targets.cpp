#include "common/targets.hpp"

#include "common/fail.hpp"
#include "workload/statement.hpp"

namespace lanewise::cli {

const TargetInfo& find_target(const Machine& host, const std::string& name) {
    Words known;
    for (const TargetInfo& target : host.targets) {
        if (target.name == (name.empty() ? host.default_target : name)) return target;
        known.push_back(target.name);
    }
    fail_unknown("target", name, known);
}

std::string runnable_target(const Machine& host, const std::string& name) {
    const TargetInfo& target = find_target(host, name);
    if (!target.runnable) fail("this CPU cannot run the target {}", target.name);
    return target.name;
}

}  // namespace lanewise::cli
