#include "lanewise/microkernel.hpp"

#include <chrono>

#include "core/fail.hpp"
#include "core/memory.hpp"
#include "core/settings.hpp"
#include "cpu/jit/float_mode.hpp"
#include "cpu/kernels/fixed_brgemm.hpp"
#include "cpu/kernels/pack.hpp"
#include "cpu/planner.hpp"

namespace lanewise::microkernel {
namespace {

using Clock = std::chrono::steady_clock;

// What the two kinds of kernel share: their code, and their lines of LANEWISE_VERBOSE.
struct Code {
    Code(const char* subject, const PlanOptions& options)
        : name(subject), target(jit::find_target(options.target)) {}

    void finish(cpu::Planner& planner, const std::string& line) {
        kernels = planner.take_kernels();
        description = text("{}: {}", name, line);
        if (settings().verbose) trace("plan", started);
    }

    void trace(const char* event, Clock::time_point since) const {
        const std::chrono::duration<double, std::micro> time = Clock::now() - since;
        lanewise::trace(text("{} | {} | microkernel on {} | {:.1f} us", event, description,
                             target.name, time.count()));
    }

    template <class Body>
    void call(const Body& body) const {
        if (is_quiet) return body();
        if (!target.runnable)
            unsupported(name, "this CPU cannot run the kernel's target, {}", target.name);
        const Clock::time_point start = Clock::now();
        body();
        trace("run", start);
    }

    void require(const void* pointer, const char* argument) const {
        if (pointer == nullptr) reject(name, "{} is null", argument);
    }

    [[nodiscard]] std::string explain() const {
        std::string lines = text("{}\ntarget: {}\nkernels:\n", description, target.name);
        for (const auto& kernel : kernels) lines += text("  {}\n", kernel->name());
        return lines;
    }

    const char* name;
    const jit::Target& target;
    bool is_quiet = target.runnable && !settings().verbose;
    Clock::time_point started = Clock::now();
    std::string description;
    std::vector<std::shared_ptr<const jit::Kernel>> kernels;
};

template <class State>
const State& checked(const std::shared_ptr<const State>& state) {
    if (!state) reject("microkernel", "it is empty: make one from a description");
    return *state;
}

// So that the products of two sizes, in bytes, do not overflow.
constexpr Index largest_size = (Index{1} << 28) - 1;

Index checked_size(const char* name, const char* argument, Index size) {
    if (size < 0 || size > largest_size)
        reject(name, "{} is {}, but must be from 0 to {}", argument, size, largest_size);
    return size;
}

Index leading_dimension(const char* name, const char* argument, Index given, Index row) {
    if (given != 0 && checked_size(name, argument, given) < row) {
        reject(name, "{} is {}, but must be at least the {} elements of a row", argument, given,
               row);
    }
    return given == 0 ? row : given;
}

const jit::DotAtom& atom_of(const char* name, const jit::Target& target, DataType a, DataType b) {
    const jit::DotAtom* atom = target.atom(a, b);
    if (atom == nullptr) {
        unsupported(name, "A is {} and B is {}, but both must be floating point, or both s8 or u8",
                    name_of(a), name_of(b));
    }
    return *atom;
}

// The result and the epilogue, as those of any other operator.
ops::Problem result_of(const char* name, const Brgemm& brgemm, const Tensor& c) {
    ops::Problem problem;
    problem.dst = brgemm.dst ? ops::resolve_output(name, *brgemm.dst, c) : c;
    ops::require_type(name, "dst", problem.dst, number_types);
    problem.epilogue = ops::resolve_epilogue(name, brgemm.epilogue, problem.dst, 1);
    for (const Tensor* tensor : cpu::epilogue_tensors(problem)) {
        if (tensor->layout.is_strided()) continue;
        unsupported(name, "{} is blocked, but dst and the operands must be strided",
                    tensor->to_string());
    }
    return problem;
}

}  // namespace

int interleave(DataType a, DataType b) {
    return atom_of("microkernel", jit::targets().back(), a, b).k;
}

struct BrgemmKernel::State : Code {
    // Where an epilogue's tensor lies, from its pointer.
    struct View {
        Index origin;
        Index column_stride;
        Index row_stride;
        bool is_dst;
    };

    State(const Brgemm& brgemm, const PlanOptions& options)
        : Code("brgemm", options),
          batch(brgemm.batch),
          has_dst(brgemm.dst.has_value()),
          needs_c(!has_dst || brgemm.accumulate) {
        if (batch > Brgemm::Batch::addresses)
            reject(name, "{} is no Batch", static_cast<int>(batch));
        const jit::DotAtom& atom = atom_of(name, target, brgemm.a_type, brgemm.b_type);
        const Index m = checked_size(name, "m", brgemm.m);
        const Index n = checked_size(name, "n", brgemm.n);
        const Index k = checked_size(name, "k", brgemm.k);
        const Index lda = leading_dimension(name, "lda", brgemm.lda, k);
        const Index ldb = leading_dimension(name, "ldb", brgemm.ldb, n);
        const Index ldc = leading_dimension(name, "ldc", brgemm.ldc, n);
        const bool strided = batch == Brgemm::Batch::stride;
        if (!strided && (brgemm.a_stride != 0 || brgemm.b_stride != 0)) {
            reject(name, "a_stride and b_stride are {} and {}, but only Batch::stride has them",
                   brgemm.a_stride, brgemm.b_stride);
        }
        cpu::FixedBrgemm spec{.atom = atom,
                              .m = m,
                              .n = n,
                              .k = k,
                              .a_row = lda * bytes_of(atom.a),
                              .b_row = ldb * atom.lane_bytes(),
                              .c_row = ldc * 4,
                              .a_stride = brgemm.a_stride,
                              .b_stride = brgemm.b_stride,
                              .batch = batch,
                              .accumulate = brgemm.accumulate};
        if (has_dst || !brgemm.epilogue.empty()) {
            const ops::Problem result =
                result_of(name, brgemm, Tensor::strided(atom.sum, {m, n}, {ldc, 1}));
            spec.epilogue.emplace(atom.sum, result, 1);
            add_view(result.dst, true);
            for (const Step& step : result.epilogue) {
                if (has_operand(step.kind)) add_view(step.operand, !step.takes_pointer());
            }
        }
        is_empty = m == 0 || n == 0;
        reads_matrices = k > 0;
        is_simple = is_quiet && views.empty() && batch != Brgemm::Batch::addresses;
        spec.fit(target);
        cpu::Planner planner(target);
        kernel = planner.kernel(spec);
        finish(planner, text("{}x{}x{}, {} by {}, in tiles of up to {}x{}", m, n, k,
                             name_of(atom.a), name_of(atom.b), std::min<Index>(spec.rows, m),
                             std::min(Index{spec.vectors} * target.lanes, n)));
    }

    void add_view(const Tensor& tensor, bool is_dst) {
        const Index bytes = bytes_of(tensor.type);
        views.push_back({tensor.layout.offset() * bytes, tensor.layout.stride(1) * bytes,
                         tensor.layout.stride(0) * bytes, is_dst});
        operands += is_dst ? 0 : 1;
    }

    void check(const Arguments& arguments) const {
        if (arguments.count < 0)
            reject(name, "count is {}, but must be 0 or more", arguments.count);
        if (arguments.operands.size() != operands) {
            reject(name, "operands has {} pointers, but the epilogue reads {} tensors",
                   arguments.operands.size(), operands);
        }
        if (is_empty) return;
        if (needs_c) require(arguments.c, "c");
        if (arguments.count == 0) return;
        if (batch == Brgemm::Batch::addresses) return require(arguments.addresses, "addresses");
        if (batch == Brgemm::Batch::offsets) require(arguments.offsets, "offsets");
        if (!reads_matrices) return;
        require(arguments.a, "a");
        require(arguments.b, "b");
    }

    [[gnu::noinline]] void run(const Arguments& arguments) const {
        check(arguments);
        call([&] { views.empty() ? kernel(arguments) : run_with_views(arguments); });
    }

    void run_with_views(const Arguments& arguments) const {
        if (is_empty) return;
        if (has_dst) require(arguments.dst, "dst");
        cpu::FixedBrgemm::ArgumentsWithViews all;
        all.given = arguments;
        auto operand = arguments.operands.begin();
        const void* const dst = has_dst ? arguments.dst : arguments.c;
        for (std::size_t i = 0; i < views.size(); ++i) {
            const void* data = views[i].is_dst ? dst : *operand++;
            require(data, "an operand");
            all.views[i] = {static_cast<const std::byte*>(data) + views[i].origin,
                            views[i].column_stride, views[i].row_stride, 0};
        }
        kernel(all.given);
    }

    Brgemm::Batch batch;
    bool has_dst;
    bool needs_c;
    bool is_simple = false;  // Whether a call with all its pointers needs nothing but the kernel.
    bool is_empty = false;
    bool reads_matrices = false;
    std::size_t operands = 0;
    std::vector<View> views;
    cpu::KernelRef<Arguments> kernel;
};

BrgemmKernel::BrgemmKernel(const Brgemm& brgemm, const PlanOptions& options) {
    const jit::StandardFloatMode mode;  // Generators compute in floating point.
    state_ = reporting_bad_alloc([&] { return std::make_shared<const State>(brgemm, options); });
}

void BrgemmKernel::operator()(const Arguments& arguments) const {
    // The smallest products take ten nanoseconds, so the usual call passes as few tests as can be.
    const State* state = state_.get();
    const void* list = state != nullptr && state->batch == Brgemm::Batch::offsets
                           ? arguments.offsets
                           : arguments.a;
    if (state != nullptr && state->is_simple && list != nullptr && arguments.a != nullptr &&
        arguments.b != nullptr && arguments.c != nullptr && arguments.count >= 0 &&
        arguments.operands.empty()) [[likely]] {
        return state->kernel(arguments);
    }
    checked(state_).run(arguments);
}

std::string BrgemmKernel::explain() const { return checked(state_).explain(); }

KernelListing BrgemmKernel::listing() const { return checked(state_).kernels.front()->listing(); }

struct PackKernel::State : Code {
    State(const Pack& pack, const PlanOptions& options)
        : Code("pack", options), k(checked_size(name, "k", pack.k)), width(pack.panel_width) {
        const Index n = checked_size(name, "n", pack.n);
        if (width < 16 || width > 64 || width % 16 != 0)
            reject(name, "panel_width is {}, but must be 16, 32, 48 or 64", width);
        ops::require_type(name, "src", {pack.src_type}, number_types);
        const jit::DotAtom& atom =
            atom_of(name, target, pack.a_type.value_or(pack.dst_type), pack.dst_type);
        const Index ld = leading_dimension(name, "ld", pack.ld, pack.transposed ? k : n);
        row_stride = bytes_of(pack.src_type) * (pack.transposed ? 1 : ld);
        column_stride = bytes_of(pack.src_type) * (pack.transposed ? ld : 1);
        panels = ceil_div(n, width);
        panel_bytes = ceil_div(k, atom.k) * atom.lane_bytes() * width;

        using enum cpu::PackPanel::Source;
        cpu::Planner planner(target);
        const auto kernel_for = [&](Index columns) {
            return planner.kernel(cpu::PackPanel{atom, static_cast<int>(columns),
                                                 pack.transposed ? adjacent_rows : adjacent_columns,
                                                 pack.src_type, pack.panel_width});
        };
        if (panels > 1) full = kernel_for(width);
        if (panels > 0) last = kernel_for(n - (panels - 1) * width);
        finish(planner, text("{}x{} {}{} to {} in panels of {}", k, n, name_of(pack.src_type),
                             pack.transposed ? " transposed" : "", name_of(pack.dst_type), width));
    }

    Index k;
    Index width;
    Index row_stride = 0;
    Index column_stride = 0;
    Index panels = 0;
    Index panel_bytes = 0;
    cpu::KernelRef<cpu::PackPanel::Arguments> full;
    cpu::KernelRef<cpu::PackPanel::Arguments> last;
};

PackKernel::PackKernel(const Pack& pack, const PlanOptions& options) {
    const jit::StandardFloatMode mode;
    state_ = reporting_bad_alloc([&] { return std::make_shared<const State>(pack, options); });
}

void PackKernel::operator()(const void* src, void* dst) const {
    const State& state = checked(state_);
    if (state.panels == 0 || state.k == 0) return;
    state.require(src, "src");
    state.require(dst, "dst");
    state.call([&] {
        for (Index panel = 0; panel < state.panels; ++panel) {
            (panel + 1 < state.panels ? state.full : state.last)(
                {.src =
                     static_cast<const std::byte*>(src) + panel * state.width * state.column_stride,
                 .row_stride = state.row_stride,
                 .column_stride = state.column_stride,
                 .count = state.k,
                 .dst = static_cast<std::byte*>(dst) + panel * state.panel_bytes});
        }
    });
}

std::size_t PackKernel::bytes() const { return panel_bytes() * checked(state_).panels; }

std::size_t PackKernel::panel_bytes() const { return checked(state_).panel_bytes; }

std::string PackKernel::explain() const { return checked(state_).explain(); }

}  // namespace lanewise::microkernel
