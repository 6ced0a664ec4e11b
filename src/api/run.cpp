#include <cstdint>
#include <utility>

#include "api/plan_state.hpp"
#include "core/fail.hpp"
#include "core/memory.hpp"
#include "core/per_thread.hpp"
#include "core/settings.hpp"
#include "lanewise/plan.hpp"

// Running a plan and packing its weights: the checks of their arguments, and their workspace.
namespace lanewise {
namespace {

using Clock = std::chrono::steady_clock;

// Borrows the calling thread's own workspace. A pool whose threads take up other work while they
// wait may start a second run on this thread; that one finds the buffer gone and makes another.
class ThreadWorkspace {
public:
    explicit ThreadWorkspace(std::size_t bytes) {
        if (bytes == 0) return;
        if (Buffer* idle = per_thread<Buffer>()) buffer_ = std::exchange(*idle, {});
        if (buffer_.bytes >= bytes) return;
        buffer_ = {};
        buffer_ = {allocate(bytes), bytes};
    }
    ThreadWorkspace(const ThreadWorkspace&) = delete;
    ThreadWorkspace& operator=(const ThreadWorkspace&) = delete;
    ~ThreadWorkspace() {
        if (!buffer_.memory) return;
        if (Buffer* idle = per_thread<Buffer>()) *idle = std::move(buffer_);
    }

    [[nodiscard]] std::byte* data() const { return buffer_.memory.get(); }

private:
    struct Buffer {
        Memory memory;
        std::size_t bytes = 0;
    };

    Buffer buffer_;
};

// A pointer among a run's arguments. Its name is put together only for an error.
struct Pointer {
    const char* argument;
    const void* value;
    const ops::Footprint& footprint;
    int number = -1;

    [[nodiscard]] std::string name() const {
        return number < 0 ? argument : text("{} {}", argument, number);
    }

    // Where element (0, 0, ...) lies.
    [[nodiscard]] const std::byte* origin(const char* subject) const {
        if (footprint.bytes.empty()) return static_cast<const std::byte*>(value);
        if (value == nullptr) reject(subject, "{} is null", name());
        if ((reinterpret_cast<std::uintptr_t>(value) & (footprint.alignment - 1)) != 0) {
            reject(subject, "{} is not aligned to its elements of {} bytes", name(),
                   footprint.alignment);
        }
        return static_cast<const std::byte*>(value) + footprint.origin;
    }

    [[nodiscard]] bool overlaps(const Pointer& other) const {
        return ops::certainly_overlap(value, footprint, other.value, other.footprint);
    }
};

const void* argument_for(ops::Role role, const Arguments& arguments) {
    switch (role) {
        case ops::Role::src: return arguments.src;
        case ops::Role::weights: return arguments.weights.plain();
        case ops::Role::dst: return arguments.dst;
        case ops::Role::dst_gradient: return arguments.dst_gradient;
        case ops::Role::src_gradient: return arguments.src_gradient;
        case ops::Role::weights_gradient: return arguments.weights_gradient;
    }
    return nullptr;
}

bool takes_weights(const ops::Problem& problem) {
    return problem.weights && problem.roles.weights == ops::Role::weights;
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
    if (!takes_weights(*plan.problem)) reject(name, "it takes no weights");
    if (plan.routine && weights.format().to_string() != plan.weights_format) {
        reject(name,
               "weights are packed as '{}', but the plan reads '{}': pack them with this plan, or "
               "give their format in PlanOptions::weights_format",
               weights.format().to_string(), plan.weights_format);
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

using OperandPointers = std::array<const std::byte*, max_epilogue_steps>;

// `packed` is the memory of the arguments' packed weights, if they have such.
cpu::Buffers check_buffers(const Plan::State& plan, const Arguments& arguments,
                           const std::byte* packed, OperandPointers& operands) {
    const char* name = plan.problem->name;
    const ops::Footprints& footprints = plan.footprints;
    ops::Footprint scratch;
    scratch.bytes.end = std::ssize(arguments.workspace);
    const Pointer workspace{"workspace", arguments.workspace.data(), scratch};
    const ops::Roles& roles = plan.problem->roles;
    const auto pointer_for = [&](ops::Role role, const ops::Footprint& footprint) {
        return Pointer{name_of(role), argument_for(role, arguments), footprint};
    };
    const Pointer dst = pointer_for(roles.dst, footprints.dst);
    const Pointer side_dst{"bias_gradient", arguments.bias_gradient, footprints.side_dst};
    const auto keep_apart = [&](const Pointer& a, const Pointer& b) {
        if (a.overlaps(b)) reject(name, "{} overlaps {}", a.name(), b.name());
    };

    cpu::Buffers buffers{.dst = const_cast<std::byte*>(dst.origin(name))};
    keep_apart(dst, workspace);
    if (plan.problem->side_dst) {
        buffers.side_dst = const_cast<std::byte*>(side_dst.origin(name));
        keep_apart(side_dst, dst);
        keep_apart(side_dst, workspace);
    } else if (roles.dst == ops::Role::weights_gradient && arguments.bias_gradient != nullptr) {
        reject(name, "bias_gradient is given, but the plan was not asked to compute it");
    }
    const auto input = [&](const Pointer& pointer) {
        const std::byte* origin = pointer.origin(name);
        if (!pointer.footprint.may_be_dst || origin != buffers.dst) keep_apart(pointer, dst);
        keep_apart(pointer, side_dst);
        keep_apart(pointer, workspace);
        return origin;
    };

    buffers.src = input(pointer_for(roles.src, footprints.src));
    buffers.weights_packed =
        roles.weights == ops::Role::weights && arguments.weights.packed() != nullptr;
    if (buffers.weights_packed) {
        check_format(plan, *arguments.weights.packed());
        buffers.weights = packed;
    } else if (plan.problem->weights) {
        buffers.weights = input(pointer_for(roles.weights, footprints.weights));
    } else if (arguments.weights.plain() != nullptr) {
        reject(name, "it takes no weights");
    }

    const auto given = arguments.operands.pointers();
    if (given.size() != footprints.operands.size()) {
        reject(name, "operands has {} pointers, but the epilogue reads {} tensors", given.size(),
               footprints.operands.size());
    }
    std::size_t count = 0;
    for (int i = 0; const Step& step : plan.problem->epilogue) {
        if (step.kind == Step::Kind::add_dst) operands[count++] = buffers.dst;
        if (!step.takes_pointer()) continue;
        operands[count++] = input({"operand", given[i], footprints.operands[i], i});
        ++i;
    }
    buffers.operands = std::span(operands).first(count);
    return buffers;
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
    OperandPointers operands;
    const cpu::Buffers buffers =
        check_buffers(plan, arguments, packed != nullptr ? packed->data_.get() : nullptr, operands);
    if (plan.routine) execute(plan, arguments, buffers);
    if (verbose) plan.trace("run", started);
}

Packed Plan::pack(const void* weights, Executor* executor) const {
    const State& plan = state();
    const auto started = Clock::now();
    if (!takes_weights(*plan.problem)) reject(plan.problem->name, "it has no weights to pack");
    require_runnable(plan);
    const std::byte* plain =
        Pointer{"weights", weights, plan.footprints.weights}.origin(plan.problem->name);
    Packed packed;
    if (!plan.routine) return packed;

    const cpu::Packer& packer = *plan.routine->packer();
    OpenMpExecutor openmp;
    if (executor == nullptr) executor = &openmp;
    const int threads = checked_threads(plan, executor->threads());
    const cpu::Workspace workspace = packer.workspace();
    const ThreadWorkspace scratch(cpu::Team::bytes_needed(workspace, threads));
    packed.format_ = weights_format();
    packed.bytes_ = packer.packed_bytes();
    Memory memory = allocate(packed.bytes_);
    packer.pack(plain, memory.get(), cpu::Team(*executor, threads, workspace, scratch.data()));
    packed.data_ = std::move(memory);
    if (settings().verbose) plan.trace("pack", started);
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
