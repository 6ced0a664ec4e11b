#include "common/trial.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/fail.hpp"
#include "lanewise/machine.hpp"

namespace lanewise::cli {

// Linux grants more memory than it has, and kills the process that then touches it.
void Tensors::check(const Problem& problem, const Plan& plan) {
    const double bytes = bytes_of(problem.parameters(plan));
    const auto memory = static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    if (bytes > memory) {
        fail("the tensors of '{}' take {:.1f} GB, but this machine has {:.1f} GB", problem.text,
             bytes / 1e9, memory / 1e9);
    }
}

Tensors::Tensors(const Problem& problem, const Plan& plan)
    : parameters_(problem.parameters(plan)), reads_dst_(problem.reads_dst) {
    check(problem, plan);
    for (const auto& [role, number, tensor, written] : parameters_) {
        const std::uint64_t seed = buffers_.size();
        const auto range = std::ranges::find(problem.ranges, role, &Range::role);
        if (written) {
            buffers_.emplace_back(tensor.bytes());
        } else if (range == problem.ranges.end()) {
            buffers_.push_back(Buffer::random(tensor, seed));
        } else {
            buffers_.push_back(Buffer::random(tensor, seed, range->low, range->high));
        }
        if (role == Role::sources) sources_.push_back(buffers_.back().data());
    }
    reset_results();
    if (problem.forward) {
        const Plan forward = problem.forward({});
        SerialExecutor executor;
        Arguments given = arguments(forward);
        given.executor = &executor;
        forward.run(given);
    }
}

Tensors Tensors::copy() const {
    Tensors result;
    result.parameters_ = parameters_;
    result.reads_dst_ = reads_dst_;
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
        const Buffer& own = result.buffers_.emplace_back(buffers_[i].bytes().size());
        std::ranges::copy(buffers_[i].bytes(), own.data());
        if (parameters_[i].role == Role::sources) result.sources_.push_back(own.data());
    }
    return result;
}

const Buffer& Tensors::buffer(Role role, int number) const {
    const Parameter* found = find(parameters_, role, number);
    if (found == nullptr) fail("the problem has no {}", name_of(role));
    return buffers_[found - parameters_.data()];
}

Arguments Tensors::arguments(const Plan& plan) const {
    const bool has_dst = find(parameters_, Role::dst) != nullptr;
    Arguments given{.sources = sources_};
    for (const auto& [role, number, tensor, written] : plan.parameters()) {
        if (role == Role::sources) continue;
        given.set(role,
                  buffer(role == Role::dst && !has_dst ? Role::forward_dst : role, number).data());
    }
    return given;
}

void Tensors::reset_results() const {
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
        if (parameters_[i].written) std::ranges::fill(buffers_[i].bytes(), std::byte{0xff});
    }
    if (!reads_dst_) return;
    const Buffer seeded = Buffer::random(parameters_.front().tensor, 0);
    std::ranges::copy(seeded.bytes(), buffers_.front().data());
}

Trial::Trial(const Problem& problem, const PlanOptions& options, int threads)
    : plan_(problem.plan(options)), executor_(threads), tensors_(problem, plan_) {
    prepare(problem);
}

Trial::Trial(const Problem& problem, const Trial& original)
    : plan_(original.plan_),
      executor_(original.executor_.threads()),
      tensors_(original.tensors_.copy()) {
    prepare(problem);
}

void Trial::prepare(const Problem& problem) {
    const int threads = executor_.threads();
    arguments_ = tensors_.arguments(plan_);
    if (problem.packs_weights) {
        packed_ = plan_.pack(arguments_.weights.plain(), &executor_);
        arguments_.weights = packed_;
        workspace_ = Buffer(plan_.workspace_size(threads, packed_));
    } else {
        workspace_ = Buffer(plan_.workspace_size(threads));
    }
    arguments_.executor = &executor_;
    arguments_.workspace = workspace_.bytes();
}

// Between two turns pass four times the bytes that the caches hold.
std::list<Trial> cold_copies(const Problem& problem, const Trial& trial) {
    constexpr double most_copies = 1000;
    std::list<Trial> copies;
    if (!problem.cold) return copies;
    const Machine host = machine();
    const double cached = static_cast<double>(host.l3_bytes + host.l2_bytes * host.cores);
    const double needed = 4 * cached / bytes_of(trial.tensors().parameters());
    if (needed > most_copies) fail("'{}' is too small to be kept out of the caches", problem.text);
    while (static_cast<double>(copies.size()) < needed) copies.emplace_back(problem, trial);
    return copies;
}

}  // namespace lanewise::cli
