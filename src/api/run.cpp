#include <cstdint>
#include <utility>

#include "api/binding.hpp"
#include "api/plan_state.hpp"
#include "core/fail.hpp"
#include "core/memory.hpp"
#include "core/settings.hpp"
#include "core/thread_workspace.hpp"
#include "lanewise/plan.hpp"

// Running a plan and packing its weights, with the workspace of each.
namespace lanewise {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Index packed_alignment = 4;

bool takes_weights(const ops::Problem& problem) {
    return problem.weights && problem.roles.weights == Role::weights;
}

void require_runnable(const Plan::State& plan) {
    if (!plan.target.runnable) {
        unsupported(plan.problem->name, "this CPU cannot run the plan's target, {}",
                    plan.target.name);
    }
}

int checked_threads(const Plan::State& plan, int threads) {
    if (threads < 1) reject(plan.problem->name, "threads is {}, but must be 1 or more", threads);
    return threads;
}

void check_format(const Plan::State& plan, const Packed& weights) {
    const char* name = plan.problem->name;
    if (!takes_weights(*plan.problem)) {
        reject(name, "{}",
               plan.problem->extra(Role::weights) != nullptr ? "its weights cannot be packed"
                                                             : "it takes no weights");
    }
    if (plan.routine && weights.format().to_string() != plan.weights_format) {
        reject(name,
               "weights are packed as '{}', but the plan reads '{}': pack them with this plan, or "
               "give their format in PlanOptions::weights_format",
               weights.format().to_string(), plan.weights_format);
    }
}

void check_packed_memory(const Plan::State& plan, const void* memory, std::size_t bytes) {
    if (bytes == 0) return;
    if (memory == nullptr || reinterpret_cast<std::uintptr_t>(memory) % packed_alignment != 0) {
        reject(plan.problem->name,
               "the memory of packed weights is null, or not aligned to 4 bytes");
    }
}

bool packs_first(const cpu::Routine& routine, bool weights_packed) {
    return routine.packer() != nullptr && !weights_packed && !routine.reads_plain_weights();
}

// Weights that a run packs first lie behind the routine's own shared scratch.
cpu::Workspace workspace_of(const cpu::Routine& routine, bool weights_packed) {
    const cpu::Workspace own = routine.workspace();
    if (!packs_first(routine, weights_packed)) return own;
    const cpu::Workspace packing = routine.packer()->workspace();
    return {.shared = round_up(std::max(own.shared, packing.shared), cache_line) +
                      routine.packer()->packed_bytes(),
            .per_worker = std::max(own.per_worker, packing.per_worker)};
}

std::size_t workspace_bytes(const Plan::State& plan, int threads, bool weights_packed) {
    checked_threads(plan, threads);
    if (!plan.routine) return 0;
    return cpu::Team::bytes_needed(workspace_of(*plan.routine, weights_packed), threads);
}

void execute(const Plan::State& plan, const Arguments& arguments, cpu::Buffers buffers) {
    const cpu::Routine& routine = *plan.routine;
    OpenMpExecutor openmp;
    Executor& executor = arguments.executor != nullptr ? *arguments.executor : openmp;
    const int threads = checked_threads(plan, executor.threads());
    const cpu::Workspace workspace = workspace_of(routine, buffers.weights_packed);
    const std::size_t bytes = cpu::Team::bytes_needed(workspace, threads);
    const bool given = arguments.workspace.data() != nullptr;
    if (given && arguments.workspace.size() < bytes) {
        reject(plan.problem->name, "workspace has {} bytes, but a run on {} threads needs {}",
               arguments.workspace.size(), threads, bytes);
    }
    const ThreadWorkspace own(given ? 0 : bytes);
    const cpu::Team team(executor, threads, workspace,
                         given ? arguments.workspace.data() : own.data());

    if (packs_first(routine, buffers.weights_packed)) {
        std::byte* packed = team.shared() + workspace.shared - routine.packer()->packed_bytes();
        routine.packer()->pack(buffers.weights, packed, team);
        buffers.weights = packed;
        buffers.weights_packed = true;
    }
    routine.run(buffers, team);
}

}  // namespace

void Plan::run(const Arguments& arguments) const {
    const State& plan = state();
    const bool verbose = settings().verbose;
    const auto started = verbose ? Clock::now() : Clock::time_point();
    require_runnable(plan);
    const Packed* packed = arguments.weights.packed();
    const bool reads_packed = packed != nullptr && plan.problem->roles.weights == Role::weights;
    if (reads_packed) check_format(plan, *packed);
    const Binding binding = reporting_bad_alloc(
        [&] { return Binding(*plan.problem, plan.signature, arguments, reads_packed); });
    cpu::Buffers buffers = binding.buffers();
    if (reads_packed) {
        buffers.weights = packed->data_.get();
        buffers.weights_packed = true;
    }
    if (plan.routine) execute(plan, arguments, buffers);
    if (verbose) plan.trace("run", started);
}

std::size_t Plan::packed_size() const {
    const State& plan = state();
    if (!takes_weights(*plan.problem)) reject(plan.problem->name, "it has no weights to pack");

    // So that other packed weights can follow these.
    return plan.routine ? round_up(plan.routine->packer()->packed_bytes(), packed_alignment) : 0;
}

Packed Plan::packed_at(const void* memory) const {
    Packed packed;
    packed.bytes_ = packed_size();
    check_packed_memory(state(), memory, packed.bytes_);
    packed.format_ = weights_format();
    packed.data_ = {std::shared_ptr<void>(), static_cast<const std::byte*>(memory)};
    return packed;
}

void Plan::pack_into(const void* weights, std::span<std::byte> memory, Executor* executor) const {
    const State& plan = state();
    const auto started = Clock::now();
    const std::size_t bytes = packed_size();
    require_runnable(plan);
    const std::byte* plain = reporting_bad_alloc([&] {
        return checked_origin(plan.problem->name, {.role = Role::weights},
                              ops::Footprint(*plan.problem->weights), weights);
    });
    check_packed_memory(plan, memory.data(), bytes);
    if (memory.size() < bytes) {
        reject(plan.problem->name, "memory has {} bytes, but the packed weights need {}",
               memory.size(), bytes);
    }
    if (!plan.routine) return;

    const cpu::Packer& packer = *plan.routine->packer();
    OpenMpExecutor openmp;
    if (executor == nullptr) executor = &openmp;
    const int threads = checked_threads(plan, executor->threads());
    const cpu::Workspace workspace = packer.workspace();
    const ThreadWorkspace scratch(cpu::Team::bytes_needed(workspace, threads));
    packer.pack(plain, memory.data(), cpu::Team(*executor, threads, workspace, scratch.data()));
    if (settings().verbose) plan.trace("pack", started);
}

Packed Plan::pack(const void* weights, Executor* executor) const {
    const std::size_t bytes = packed_size();
    Memory memory = allocate(bytes);
    pack_into(weights, {memory.get(), bytes}, executor);
    Packed packed = packed_at(memory.get());
    reporting_bad_alloc([&] { packed.data_ = std::move(memory); });
    return packed;
}

std::size_t Plan::workspace_size(int threads) const {
    return workspace_bytes(state(), threads, false);
}

std::size_t Plan::workspace_size(int threads, const Packed& weights) const {
    check_format(state(), weights);
    return workspace_bytes(state(), threads, true);
}

}  // namespace lanewise
