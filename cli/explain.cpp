#include "commands.hpp"
#include "common/fail.hpp"
#include "common/targets.hpp"
#include "disassemble.hpp"
#include "workload/workload.hpp"

namespace lanewise::cli {
namespace {

std::string listings(const Plan& plan, const TargetInfo& target, const Options& options) {
    std::string text;
    if (!options.ir && !options.assembly) return text;
    for (const KernelListing& kernel : plan.kernels()) {
        if (options.ir) text += fmt::format("\nIR of {}\n{}", kernel.name, kernel.ir);
        if (options.assembly) {
            text += fmt::format("\nassembly of {}\n{}", kernel.name,
                                disassemble(kernel.code, target.architecture));
        }
    }
    return text;
}

}  // namespace

void explain(const Options& options) {
    if (!options.device.empty()) return explain_on_device(options);
    const Machine host = machine();
    const TargetInfo& target = find_target(host, options.plan.target);
    if (options.assembly && target.architecture.empty()) {
        fail("--asm: the {} has no machine code; --ir shows what it runs", target.name);
    }

    std::string text;
    for (const Workload& workload : read_workloads(options.arguments)) {
        for (const Problem& problem : workload.problems) {
            const Plan plan = problem.plan(options.plan);
            text += fmt::format("{}# {}\n{}{}", text.empty() ? "" : "\n", problem.text,
                                plan.explain(), listings(plan, target, options));
        }
    }
    fmt::print("{}", text);
}

}  // namespace lanewise::cli
