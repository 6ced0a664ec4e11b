#include <numeric>

#include "core/text.hpp"
#include "cpu/kernels/epilogue.hpp"
#include "cpu/matmul/gemv_scheme.hpp"
#include "cpu/matmul/strategies.hpp"
#include "cpu/reorder/strategies.hpp"

// A few columns, which fill vectors badly, are the few rows of the transposed product. So gemv
// computes that, with src as its plain weights. Packed weights are a dense copy, column by column.
namespace lanewise::cpu {
namespace {

using ops::MatmulProblem;

Tensor transposed(const Tensor& tensor) { return tensor.rank() < 2 ? tensor : tensor.transposed(); }

void swap_dims(Tensor& tensor, int a, int b) {
    Dims order(tensor.rank());
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[a], order[b]);
    tensor.layout = tensor.layout.permuted(order);
}

void swap_result_dims(MatmulProblem& problem, int a, int b) {
    swap_dims(problem.dst, a, b);
    for (Step& step : problem.epilogue) {
        if (has_operand(step.kind)) swap_dims(step.operand, a, b);
    }
}

// If the weights have no batch, any dimension of src's can be M. Vectors will lie along that.
void lengthen_m(MatmulProblem& problem) {
    const auto longest = std::ranges::max_element(problem.batch);
    if (problem.weights->rank() > 2 || problem.batch.empty() || *longest <= problem.m ||
        problem.m > GemvScheme::few_rows) {
        return;
    }
    const auto dim = static_cast<int>(longest - problem.batch.begin());
    const int m_dim = problem.src.rank() - 2;
    swap_dims(problem.src, dim, m_dim);
    swap_result_dims(problem, dim, m_dim);
    std::swap(*longest, problem.m);
}

MatmulProblem exchanged(MatmulProblem problem) {
    lengthen_m(problem);
    if (problem.has_m() && problem.has_n())
        swap_result_dims(problem, problem.column_dim() - 1, problem.column_dim());
    const Tensor columns = transposed(*problem.weights);
    problem.weights = transposed(problem.src);
    problem.src = Tensor::dense(columns.type, columns.shape());
    std::swap(problem.m, problem.n);
    problem.constant_weights = false;
    problem.extras.clear();  // All are scales, which the epilogue applies.
    return problem;
}

bool have_same_strides(const Layout& a, const Layout& b) {
    for (int dim = 0; dim < a.rank(); ++dim) {
        if (a.stride(dim) != b.stride(dim)) return false;
    }
    return true;
}

class FewColumns final : public Routine, Packer {
public:
    FewColumns(const MatmulProblem& problem, Planner& planner)
        : exchanged_(exchanged(problem)), gemv_(gemv_matmul().build(exchanged_, planner)) {
        ops::ReorderProblem copy;
        copy.src = transposed(*problem.weights);
        copy.dst = exchanged_.src;
        pack_ = direct_reorder().build(copy, planner);
        in_place_ = have_same_strides(copy.src.layout, copy.dst.layout);
    }

    void run(const Buffers& buffers, const Team& team) const override {
        Buffers swapped = buffers;
        std::swap(swapped.src, swapped.weights);
        swapped.weights_packed = false;
        gemv_->run(swapped, team);
    }

    [[nodiscard]] std::string describe() const override {
        return "transposed into " + gemv_->describe();
    }

    [[nodiscard]] Workspace workspace() const override {
        return larger(gemv_->workspace(), pack_->workspace());
    }

    [[nodiscard]] const Packer* packer() const override { return this; }
    [[nodiscard]] bool reads_plain_weights() const override { return in_place_; }

private:
    [[nodiscard]] Index packed_bytes() const override {
        return static_cast<Index>(exchanged_.src.bytes());
    }

    void pack(const std::byte* plain, std::byte* packed, const Team& team) const override {
        pack_->run({.src = plain, .dst = packed}, team);
    }

    MatmulProblem exchanged_;
    std::unique_ptr<Routine> gemv_;
    std::unique_ptr<Routine> pack_;
    bool in_place_ = false;
};

// No refusal depends on the rows, so that one packing serves any number of them.
Offer offer(const MatmulProblem& problem, const Planner& planner) {
    const jit::Target& target = planner.target();
    if (problem.n > GemvScheme::few_rows) return decline("there are too many columns");
    if (problem.k == 0) return decline("the sums are empty");
    if (problem.is_weight_only()) return decline("the weights must be unpacked");
    if (problem.independent_rows && !problem.is_integer())
        return decline("independent rows must get the same strategy, however many");
    if (problem.extra(Role::src_zero_points) != nullptr ||
        problem.extra(Role::weights_zero_points) != nullptr) {
        return decline("there are zero points");
    }

    const MatmulProblem product = exchanged(problem);
    const GemvScheme scheme(product, planner);
    const double vectors = real(product.dst.elements()) / target.lanes;
    const EpilogueSpec epilogue(f32, product, product.column_dim());

    // As measured beside Gemm, which may have a faster atom for bytes. As there, the weights are
    // taken to come from memory, and src and dst from L3.
    constexpr double cycles_to_copy = 4;  // A vector of the weights.
    double pace = problem.is_integer() ? 1.4 : 1;
    if (scheme.plain == GemvScheme::Plain::by_columns) pace += real(problem.n) / 64;
    const double products = real(scheme.loops.iterations());
    const double weights = products * real(scheme.rows.extent) * real(product.k);
    const double compute = pace * scheme.compute_cycles + cycles_to_copy * weights / target.lanes +
                           vectors * epilogue.cycles(target.lanes);
    const double others = products * real(product.n) * real(product.k + scheme.rows.extent);
    const double memory =
        weights * real(bytes_of(product.src.type)) / target.core.memory_bandwidth +
        others * real(bytes_of(problem.src.type)) / target.core.l3_bandwidth;

    // With hardly more rows than columns, the transposed product fills its vectors no better,
    // unless they lie along a few long columns.
    const bool is_thin = scheme.plain == GemvScheme::Plain::by_columns &&
                         problem.n <= Dots::together && problem.k >= Chunks::longest;
    const double reluctance = product.n < 2 * problem.n && !is_thin ? 2 : 1;
    return {.cycles = reluctance * overlapped(compute, memory),
            .weights_format = text("columns {} of {}", tuple_text(product.src.shape()),
                                   name_of(product.src.type))};
}

std::unique_ptr<Routine> build(const MatmulProblem& problem, Planner& planner) {
    return std::make_unique<FewColumns>(problem, planner);
}

}  // namespace

MatmulStrategy few_columns_matmul() { return {"few_columns", offer, build}; }

}  // namespace lanewise::cpu
