#include "lanewise/plan.hpp"

#include "api/plan_state.hpp"
#include "core/fail.hpp"
#include "core/memory.hpp"
#include "core/settings.hpp"

// What a plan tells of itself. Running and packing are in run.cpp.
namespace lanewise {
namespace {

std::string explanation(const Plan::State& plan, std::size_t workspace) {
    std::string lines = text("{}\ntarget: {}\nstrategy: {}\n", plan.problem->describe(),
                             plan.target.name, plan.strategy);
    if (!plan.routine) return lines;
    lines += text("  {}\n", plan.routine->describe());
    if (const cpu::Packer* packer = plan.routine->packer()) {
        lines +=
            text("packed weights: {}; {} bytes\n", plan.weights_format, packer->packed_bytes());
    }
    lines += text("workspace: {} bytes on one thread\nkernels:\n", workspace);
    for (const auto& kernel : plan.kernels) {
        const char* notice = " (interpreted, as the system refuses executable memory)";
        lines += text("  {}{}\n", kernel->name(), kernel->was_refused() ? notice : "");
    }
    lines += "candidates:\n";
    for (const auto& [name, offer] : plan.answers) {
        lines += offer.refusal != nullptr
                     ? text("  {}: declined, as {}\n", name, offer.refusal)
                     : text("  {}: {:.0f} cycles, modelled\n", name, offer.cycles);
    }
    return lines;
}

}  // namespace

void Plan::State::trace(const char* event, std::chrono::steady_clock::time_point since) const {
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - since;
    try {
        lanewise::trace(text("{} | {} | {} on {} | {:.1f} us", event, problem->describe(), strategy,
                             target.name, time.count()));
    } catch (const std::bad_alloc&) {
        return;  // The work is done, and only the line is lost.
    }
}

Plan::Plan(std::shared_ptr<const State> state) : state_(std::move(state)) {}

const Plan::State& Plan::state() const {
    if (!state_) reject("plan", "it is empty: make one with lanewise::plan");
    return *state_;
}

const Tensor& Plan::dst() const { return state().problem->dst; }

const std::vector<Parameter>& Plan::parameters() const { return state().signature.parameters; }

const Tensor& Plan::tensor(Role role, int number) const {
    return state().signature.tensor(state().problem->name, role, number);
}

WeightsFormat Plan::weights_format() const {
    return reporting_bad_alloc([&] { return WeightsFormat(state().weights_format); });
}

std::string_view Plan::target() const { return state().target.name; }

std::string_view Plan::strategy() const { return state().strategy; }

std::vector<Candidate> Plan::candidates() const {
    return reporting_bad_alloc([&] {
        std::vector<Candidate> list;
        for (const auto& [name, offer] : state().answers) {
            list.push_back({name, offer.refusal != nullptr ? offer.refusal : "", offer.cycles});
        }
        return list;
    });
}

std::vector<KernelListing> Plan::kernels() const {
    return reporting_bad_alloc([&] {
        std::vector<KernelListing> list;
        for (const auto& kernel : state().kernels) list.push_back(kernel->listing());
        return list;
    });
}

std::string Plan::explain() const {
    return reporting_bad_alloc([&] { return explanation(state(), workspace_size(1)); });
}

}  // namespace lanewise
