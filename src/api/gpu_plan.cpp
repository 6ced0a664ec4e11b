#include "lanewise/gpu.hpp"

#include "api/binding.hpp"
#include "core/fail.hpp"
#include "core/memory.hpp"
#include "core/settings.hpp"
#include "cpu/jit/float_mode.hpp"
#include "gpu/cuda/emitter.hpp"
#include "gpu/kernels/products.hpp"
#include "gpu/kernels/streaming.hpp"
#include "gpu/opencl/emitter.hpp"
#include "gpu/runtime/device_state.hpp"
#include "ops/elementwise.hpp"
#include "ops/reorder.hpp"

namespace lanewise::gpu {
namespace {

// By Role; the two lists have none.
// clang-format off
constexpr std::array<Memory Arguments::*, ops::role_count> members = {
    &Arguments::src, nullptr, &Arguments::other, &Arguments::query, &Arguments::key,
    &Arguments::value, &Arguments::mask, &Arguments::weights, &Arguments::bias, &Arguments::dst,
    &Arguments::forward_dst, &Arguments::dst_gradient, &Arguments::src_gradient,
    &Arguments::weights_gradient, &Arguments::bias_gradient, &Arguments::mean, &Arguments::variance,
    &Arguments::indices, &Arguments::src_scales, &Arguments::src_zero_points,
    &Arguments::weights_scales, &Arguments::weights_zero_points, &Arguments::dst_scales,
    &Arguments::dst_zero_points, nullptr};
// clang-format on

Memory Arguments::* member_of(Role role) {
    static_cast<void>(lanewise::name_of(role));  // It rejects what is no Role.
    return members[static_cast<int>(role)];
}

// A program with its kernels compiled.
struct Variant {
    Program program;
    std::vector<std::shared_ptr<const Function>> functions;
};

// Stands in for a run's memory with pointers that overlap, and are aligned, where that does. So a
// GPU's arguments are checked by the code that checks a CPU's.
class StandIns {
public:
    std::byte* operator()(const Placement& placed) {
        Index base = 0;
        if (placed.space != nullptr) {
            const Index number = std::ranges::find(spaces_, placed.space) - spaces_.begin();
            if (number == std::ssize(spaces_)) spaces_.push_back(placed.space);
            base = (Index{1} << 60) + (number << 48);
        }
        return reinterpret_cast<std::byte*>(base + placed.address);
    }

private:
    std::vector<const void*> spaces_;
};

Index alignment_for(const Table& table, const PlanOptions& options) {
    const Index widest = std::ranges::max(table.messages, {}, &MessageType::alignment).alignment;
    if (options.alignment == 0) return widest;
    if (!std::has_single_bit(options.alignment)) {
        reject("plan", "alignment is {}, but must be 0 or a power of two", options.alignment);
    }
    return static_cast<Index>(std::min<std::size_t>(options.alignment, widest));
}

}  // namespace

class Plan::State {
public:
    using Compile = std::function<Program(const Target&)>;

    State(std::shared_ptr<const ops::Problem> checked, Compile compile, Device chosen,
          const PlanOptions& options)
        : problem(std::move(checked)),
          signature(*problem),
          device(std::move(chosen)),
          alignment(alignment_for(device.state().table(), options)),
          compile_(std::move(compile)),
          usual_(make_variant(alignment)) {}

    [[nodiscard]] const Program& program() const { return usual_.program; }

    [[nodiscard]] Index workspace_size() const {
        return program().workspace_bytes == 0 ? 0
                                              : program().workspace_bytes + workspace_alignment - 1;
    }

    void run(const Queue& queue, const Arguments& arguments) const;

    std::shared_ptr<const ops::Problem> problem;
    ops::Signature signature;
    Device device;
    Index alignment;

private:
    [[nodiscard]] Variant make_variant(Index assumed) const;
    [[nodiscard]] lanewise::Arguments stand_in(const Arguments& arguments,
                                               std::vector<const void*>& sources) const;
    [[nodiscard]] const Variant& variant_for(const lanewise::Arguments& pointers) const;

    Compile compile_;
    Variant usual_;

    // For less aligned memory, by its alignment. They are made when a run first needs them.
    mutable std::mutex mutex_;
    mutable std::map<Index, Variant> narrower_;
};

Variant Plan::State::make_variant(Index assumed) const {
    if (problem->is_empty()) return {{"empty", {}}, {}};
    const auto started = std::chrono::steady_clock::now();
    const jit::StandardFloatMode mode;
    Variant variant{compile_({device.state().table(), assumed}), {}};
    for (const Kernel& kernel : variant.program.kernels) {
        variant.functions.push_back(device.state().fetch(kernel));
    }
    if (settings().verbose) {
        const std::chrono::duration<double, std::micro> time =
            std::chrono::steady_clock::now() - started;
        trace(text("plan | {} | {} on {}, aligned to {} | {:.1f} us", problem->describe(),
                   variant.program.strategy, device.info().name, assumed, time.count()));
    }
    return variant;
}

lanewise::Arguments Plan::State::stand_in(const Arguments& arguments,
                                          std::vector<const void*>& sources) const {
    // What the plan does not take only needs to be seen.
    lanewise::Arguments pointers;
    for (const Role role : signature.refused) {
        if (arguments.get(role)) pointers.set(role, &pointers);
    }
    std::vector<const void*> operands(arguments.operands.size());
    sources.resize(arguments.sources.size());

    StandIns stand_ins;
    const auto pointer = [&](const std::string& name, Memory memory, Interval bytes, bool written) {
        const Placement placed = device.state().locate(problem->name, name, memory, bytes);
        if (written && placed.read_only) {
            reject(problem->name, "{} is written, but its buffer is read-only", name);
        }
        return stand_ins(placed);
    };
    for (std::size_t i = 0; i < signature.parameters.size(); ++i) {
        const lanewise::Parameter& parameter = signature.parameters[i];
        const Memory memory = arguments.get(parameter.role, parameter.number);
        const Interval bytes = signature.footprints[i].bytes;
        if (!memory || bytes.empty()) continue;
        std::byte* const place =
            pointer(lanewise::name_of(parameter), memory, bytes, parameter.written);
        if (member_of(parameter.role) != nullptr) {
            pointers.set(parameter.role, place);
        } else {
            (parameter.role == Role::operands ? operands : sources)[parameter.number] = place;
        }
    }
    if (const Index size = workspace_size(); arguments.workspace && size > 0) {
        pointers.workspace = {pointer("workspace", arguments.workspace, {0, size}, true),
                              static_cast<std::size_t>(size)};
    }
    pointers.operands = std::span<const void* const>(operands);
    pointers.sources = sources;
    return pointers;
}

const Variant& Plan::State::variant_for(const lanewise::Arguments& pointers) const {
    Index had = alignment;
    for (const lanewise::Parameter& parameter : signature.parameters) {
        const auto address =
            reinterpret_cast<Index>(pointers.get(parameter.role, parameter.number).get());
        had = std::gcd(had, address);
    }
    if (had == alignment) return usual_;
    const std::scoped_lock lock(mutex_);
    if (!narrower_.contains(had)) narrower_.emplace(had, make_variant(had));
    return narrower_.at(had);
}

void Plan::State::run(const Queue& queue, const Arguments& arguments) const {
    Device::State& runtime = device.state();
    if (!queue.device()) reject(problem->name, "the queue is empty");
    if (const Device::State& other = queue.device().state();
        other.context() != runtime.context() || other.id() != runtime.id()) {
        reject(problem->name,
               "the queue is of {}, but the plan is for another device or context, {}",
               other.info().name, runtime.info().name);
    }
    std::vector<const void*> sources;
    const lanewise::Arguments pointers = stand_in(arguments, sources);
    const Binding checks(*problem, signature, pointers, false);
    const auto& [chosen, functions] = variant_for(pointers);

    Memory workspace;
    std::shared_ptr<const Memory> borrowed;
    const auto start = reinterpret_cast<Index>(pointers.workspace.data());
    if (const Index skipped = round_up(start, workspace_alignment) - start;
        skipped + chosen.workspace_bytes <= std::ssize(pointers.workspace)) {
        workspace = arguments.workspace + skipped;
    } else {
        borrowed = runtime.borrow(queue.handle(), chosen.workspace_bytes);
        workspace = *borrowed;
    }
    std::vector<Memory> memories;
    for (std::size_t i = 0; i < functions.size(); ++i) {
        memories.clear();
        for (const Parameter& parameter : chosen.kernels[i].parameters) {
            const bool unused = parameter.bytes.empty();
            const Memory given = parameter.is_workspace
                                     ? workspace
                                     : arguments.get(parameter.role, parameter.number);
            memories.push_back(unused ? Memory() : given);
        }
        functions[i]->launch(queue.handle(), chosen.kernels[i], memories);
    }
}

void Arguments::set(Role role, Memory memory) {
    if (const auto member = member_of(role)) {
        this->*member = memory;
    } else {
        (role == Role::operands ? operands : sources).push_back(memory);
    }
}

Memory Arguments::get(Role role, std::size_t number) const {
    if (const auto member = member_of(role)) return this->*member;
    const std::vector<Memory>& list = role == Role::operands ? operands : sources;
    return number < list.size() ? list[number] : Memory();
}

Plan::Plan(std::shared_ptr<const State> state) : state_(std::move(state)) {}

const Plan::State& Plan::state() const {
    if (!state_) reject("plan", "it is empty: make one with lanewise::gpu::plan");
    return *state_;
}

const Tensor& Plan::dst() const { return state().problem->dst; }

const std::vector<lanewise::Parameter>& Plan::parameters() const {
    return state().signature.parameters;
}

const Tensor& Plan::tensor(Role role, int number) const {
    return state().signature.tensor(state().problem->name, role, number);
}

const Device& Plan::device() const { return state().device; }

void Plan::run(const Queue& queue, const Arguments& arguments) const {
    state().run(queue, arguments);
}

std::size_t Plan::workspace_size() const { return state().workspace_size(); }

std::string_view Plan::strategy() const { return state().program().strategy; }

std::string Plan::explain() const {
    const DeviceInfo& info = device().info();
    std::string lines = text(
        "{}\ndevice: {} ({}), table {}, memory aligned to {} bytes\nstrategy: {}\nworkspace: {} "
        "bytes\n",
        state().problem->describe(), info.name, info.model, info.table, state().alignment,
        strategy(), workspace_size());
    for (const Kernel& kernel : state().program().kernels) {
        lines += text("kernel {}: {} groups of {} lanes, {} bytes of shared memory\n", kernel.name,
                      kernel.groups, kernel.group_size, kernel.shared_bytes);
        for (const std::string& access : kernel.access_plans) {
            lines += access.ends_with('\n') ? access : access + '\n';
        }
    }
    return lines;
}

std::vector<KernelListing> Plan::kernels() const {
    const Table& table = device().state().table();
    const bool is_cuda = table.language == Table::Language::cuda;
    std::vector<KernelListing> list;
    for (const Kernel& kernel : state().program().kernels) {
        list.push_back({kernel.name, kernel.to_string(), source_of(kernel, table),
                        is_cuda ? cuda::exact_arithmetic : opencl::build_options(table)});
    }
    return list;
}

namespace {

template <class Problem>
Plan plan_checked(Problem checked, const Device& device, const PlanOptions& options) {
    for (const ops::Extra& extra : checked.extras) {
        if (extra.role >= Role::src_scales && extra.role <= Role::dst_zero_points) {
            unsupported(checked.name, "a GPU takes no {}", lanewise::name_of(extra.role));
        }
    }
    const auto problem = std::make_shared<const Problem>(std::move(checked));
    const auto generate = [problem](const Target& target) {
        if constexpr (requires { compile(*problem, target); }) {
            return compile(*problem, target);
        } else {
            return compile_elementwise(*problem, target);
        }
    };
    return Plan(std::make_shared<Plan::State>(problem, generate, device, options));
}

template <class Operator>
Plan make_plan(const Operator& operation, const Device& device, const PlanOptions& options) {
    return reporting_bad_alloc(
        [&] { return plan_checked(ops::check(operation), device, options); });
}

}  // namespace

Plan plan(const Matmul& matmul, const Device& device, const PlanOptions& options) {
    return make_plan(matmul, device, options);
}

Plan plan(const Convolution& convolution, const Device& device, const PlanOptions& options) {
    return make_plan(convolution, device, options);
}

Plan plan(const SrcGradient<Convolution>& gradient, const Device& device,
          const PlanOptions& options) {
    return make_plan(gradient, device, options);
}

Plan plan(const WeightsGradient<Convolution>& gradient, const Device& device,
          const PlanOptions& options) {
    return make_plan(gradient, device, options);
}

Plan plan(const TransposedConvolution& convolution, const Device& device,
          const PlanOptions& options) {
    return make_plan(convolution, device, options);
}

Plan plan(const SrcGradient<TransposedConvolution>& gradient, const Device& device,
          const PlanOptions& options) {
    return make_plan(gradient, device, options);
}

Plan plan(const WeightsGradient<TransposedConvolution>& gradient, const Device& device,
          const PlanOptions& options) {
    return make_plan(gradient, device, options);
}

Plan plan(const Softmax& softmax, const Device& device, const PlanOptions& options) {
    return make_plan(softmax, device, options);
}

Plan plan(const SrcGradient<Softmax>& gradient, const Device& device, const PlanOptions& options) {
    return make_plan(gradient, device, options);
}

Plan plan(const Pooling& pooling, const Device& device, const PlanOptions& options) {
    return make_plan(pooling, device, options);
}

Plan plan(const SrcGradient<Pooling>& gradient, const Device& device, const PlanOptions& options) {
    return make_plan(gradient, device, options);
}

Plan plan(const Elementwise& elementwise, const Device& device, const PlanOptions& options) {
    return make_plan(elementwise, device, options);
}

Plan plan(const Reorder& reorder, const Device& device, const PlanOptions& options) {
    return make_plan(reorder, device, options);
}

}  // namespace lanewise::gpu
