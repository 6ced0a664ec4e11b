#include "ops/matmul.hpp"

#include "core/fail.hpp"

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

void check_types(const MatmulProblem& problem) {
    const DataType src = problem.src.type;
    const DataType weights = problem.weights->type;
    if (!(src == f32 && weights == f32) && !(src == u8 && weights == s8)) {
        unsupported(name,
                    "src is {} and weights are {}, but they must be f32 and f32, or u8 and s8",
                    name_of(src), name_of(weights));
    }
    const bool may_be_s32 = src == u8 && problem.epilogue.empty();
    if (problem.dst.type != f32 && !(may_be_s32 && problem.dst.type == s32)) {
        unsupported(name, "dst is {}, but must be f32{}", name_of(problem.dst.type),
                    may_be_s32 ? " or s32" : "");
    }
}

}  // namespace

MatmulProblem check(const Matmul& matmul) {
    const Tensor& src = matmul.src;
    const Tensor& weights = matmul.weights;
    if (src.rank() == 0) reject(name, "src has rank 0, but must be (batch..., M, K) or (K)");
    if (weights.rank() == 0)
        reject(name, "weights have rank 0, but must be (batch..., K, N) or (K)");

    MatmulProblem problem;
    problem.name = name;
    problem.src = src;
    problem.weights = weights;
    problem.constant_weights = matmul.constant_weights;
    problem.k = src.size(-1);
    if (const Index k = weights.size(problem.has_n() ? -2 : -1); k != problem.k) {
        reject(name, "src {} has K = {}, but weights {} have K = {}", tuple_text(src.shape()),
               problem.k, tuple_text(weights.shape()), k);
    }
    problem.batch = broadcast_batch(src, weights);

    Dims shape = problem.batch;
    if (problem.has_m()) shape.push_back(problem.m = src.size(-2));
    if (problem.has_n()) shape.push_back(problem.n = weights.size(-1));
    const DataType type = src.type == u8 && matmul.epilogue.empty() ? s32 : f32;
    problem.dst = resolve_output(name, matmul.dst, Tensor::dense(type, shape));
    problem.epilogue = resolve_epilogue(name, matmul.epilogue, problem.dst, problem.dst.rank() - 1);
    check_types(problem);
    return problem;
}

}  // namespace lanewise::ops
