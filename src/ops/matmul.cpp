#include "ops/matmul.hpp"

#include "core/fail.hpp"
#include "ops/product.hpp"
#include "ops/quantization.hpp"

namespace lanewise::ops {
namespace {

constexpr const char* name = "matmul";

Dims broadcast_batch(const Tensor& src, const Tensor& weights) {
    const int rank = std::max({src.rank(), weights.rank(), 2}) - 2;
    Dims batch(rank, 1);
    for (const Tensor* tensor : {&src, &weights}) {
        for (int dim = 0; dim < tensor->rank() - 2; ++dim) {
            Index& size = batch[rank - (tensor->rank() - 2) + dim];
            const Index own = tensor->size(dim);
            if (size != own && size != 1 && own != 1) {
                reject(name, "the batches of src {} and weights {} do not broadcast",
                       tuple_text(src.shape()), tuple_text(weights.shape()));
            }
            if (own != 1) size = own;
        }
    }
    return batch;
}

void check_types(const Matmul& matmul) {
    const DataType src = matmul.src.type;
    const DataType weights = matmul.weights.type;
    require_type(name, "src", matmul.src, {f32, bf16, f16, f8_e4m3, f8_e5m2, s8, u8});
    if (is_int8(src) && !is_int8(weights)) {
        unsupported(name, "weights are {}, but with a src of {} they must be s8 or u8",
                    name_of(weights), name_of(src));
    }
    if (!is_float(weights) && !is_int8(weights) && !is_int4(weights)) {
        unsupported(name, "weights are {}, but must be floating-point, s8, u8, s4 or u4",
                    name_of(weights));
    }
    if (matmul.quantize_rows && (!is_float(src) || is_float(weights))) {
        reject(name,
               "src is {} and weights are {}, but quantize_rows needs a floating-point src and "
               "integer weights",
               name_of(src), name_of(weights));
    }
}

// Scales the result by those of src or of the weights. `own` is the dimension of dst that their M
// or N is. They do not vary along K.
void scale_by(MatmulProblem& problem, Role role, int own) {
    const Tensor* scales = problem.extra(role);
    if (scales == nullptr) return;
    const int batches = scales->rank() - 2;
    Dims strides(problem.dst.rank());
    for (int dim = 0; dim < scales->rank(); ++dim) {
        if (scales->size(dim) <= 1) continue;
        strides[dim < batches ? dim + std::ssize(problem.batch) - batches : own] =
            scales->layout.stride(dim);
    }
    scale_result(problem, role, strides);
}

void add_quantizations(MatmulProblem& problem, const Matmul& matmul) {
    const unsigned src_k = 1U << (problem.src.rank() - 1);
    add_quantization(problem, Role::src, problem.src, matmul.src_quantization, {~src_k}, {src_k});
    scale_by(problem, Role::src_scales, static_cast<int>(problem.batch.size()));
    limit_src_zero_points(problem);

    const unsigned weights_k = 1U << problem.weights_k_dim();
    const Variation variation{~weights_k, problem.is_integer() ? 0 : weights_k};
    add_quantization(problem, Role::weights, *problem.weights, matmul.weights_quantization,
                     variation, variation);
    if (!problem.has_groups(Role::weights_scales))
        scale_by(problem, Role::weights_scales, problem.column_dim());
    quantize_result(problem, matmul.dst_quantization);
}

}  // namespace

std::string MatmulProblem::attributes() const {
    std::string list;
    if (math == MathMode::allow_bf16) list += ", bf16 allowed";
    if (quantize_rows) list += ", rows quantised";
    if (independent_rows) list += ", rows independent";
    return list.empty() ? list : list.substr(2);
}

MatmulProblem check(const Matmul& matmul) {
    const Tensor& src = matmul.src;
    const Tensor& weights = matmul.weights;
    if (src.rank() == 0) reject(name, "src has rank 0, but must be (batch..., M, K) or (K)");
    if (weights.rank() == 0)
        reject(name, "weights have rank 0, but must be (batch..., K, N) or (K)");
    check_types(matmul);

    MatmulProblem problem;
    problem.name = name;
    problem.src = src;
    problem.weights = weights;
    problem.constant_weights = matmul.constant_weights;
    problem.math = checked_math(name, matmul.math);
    problem.quantize_rows = matmul.quantize_rows;
    problem.independent_rows = matmul.independent_rows;
    problem.k = src.size(-1);
    if (const Index k = weights.size(problem.has_n() ? -2 : -1); k != problem.k) {
        reject(name, "src {} has K = {}, but weights {} have K = {}", tuple_text(src.shape()),
               problem.k, tuple_text(weights.shape()), k);
    }
    problem.batch = broadcast_batch(src, weights);

    Dims shape = problem.batch;
    if (problem.has_m()) shape.push_back(problem.m = src.size(-2));
    if (problem.has_n()) shape.push_back(problem.n = weights.size(-1));
    problem.dst = resolve_output(name, matmul.dst, Tensor::dense(default_dst_type(matmul), shape));
    require_type(name, "dst", problem.dst, number_types);
    problem.epilogue = resolve_epilogue(name, matmul.epilogue, problem.dst, problem.dst.rank() - 1);
    add_quantizations(problem, matmul);
    return problem;
}

}  // namespace lanewise::ops
