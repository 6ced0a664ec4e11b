#include "cpu/matmul/matrices.hpp"

#include "core/text.hpp"
#include "cpu/gemm/products.hpp"

namespace lanewise::cpu {
namespace {

using ops::MatmulProblem;

// The weights' own batch, which may be smaller than the product's.
std::span<const Index> weights_batch(const MatmulProblem& problem) {
    return std::span(problem.weights->shape()).first(problem.weights_k_dim());
}

PanelPacker panel_packer(Planner& planner, const MatmulProblem& problem, const Panels& panels) {
    const MatrixStrides strides(problem, *problem.weights);
    const Index unit = bytes_for(1, problem.weights->type);
    return {planner, panels, strides.k * unit, strides.n * unit, problem.weights->type};
}

}  // namespace

Index stride_of(const Tensor& tensor, int dim) {
    if (dim < 0) return 0;
    const Index stride = tensor.layout.stride(dim);
    return is_int4(tensor.type) ? stride / 2 : stride * bytes_of(tensor.type);
}

MatrixStrides::MatrixStrides(const MatmulProblem& problem, const Tensor& tensor)
    : k(tensor.layout.stride(problem.weights_k_dim())),
      n(problem.has_n() ? tensor.layout.stride(-1) : 0) {
    if (problem.n == 1 && k != 1) n = 1;
    if (problem.k <= 1 && n != 1) k = 1;
}

LoopNest product_loops(const MatmulProblem& problem, const Panels& panels,
                       std::array<const Tensor*, 2> parts) {
    const std::vector<const Tensor*> views = epilogue_tensors(problem);
    const auto batch_rank = static_cast<int>(problem.batch.size());
    const auto own_batch = weights_batch(problem);

    // The dimensions of src and the weights align at the end.
    LoopNest loops(Products::first_view + static_cast<int>(views.size() + parts.size()));
    for (int dim = 0; dim < batch_rank + (problem.has_m() ? 1 : 0); ++dim) {
        const int src_dim = dim - batch_rank + problem.src.rank() - 2;
        const int weights_dim =
            dim < batch_rank ? dim - batch_rank + problem.weights->rank() - 2 : -1;
        Index packed_stride = 0;
        if (weights_dim >= 0 && own_batch[weights_dim] > 1) {
            packed_stride = panels.bytes();
            for (const Index size : own_batch.subspan(weights_dim + 1)) packed_stride *= size;
        }
        std::vector<Index> strides{stride_of(problem.src, src_dim), packed_stride,
                                   stride_of(*problem.weights, weights_dim)};
        for (const Tensor* view : views) strides.push_back(stride_of(*view, dim));
        for (const Tensor* part : parts)
            strides.push_back(part != nullptr ? stride_of(*part, weights_dim) : 0);
        loops.push(problem.dst.size(dim), strides);
    }
    return loops;
}

std::string weights_format(const MatmulProblem& problem, const Panels& panels) {
    return text("matrices {} of {}", tuple_text(weights_batch(problem)), panels.name());
}

MatrixPacker::MatrixPacker(Planner& planner, const MatmulProblem& problem, const Panels& panels)
    : panels_(panels),
      chunks_(problem.k),
      cycles_(PanelPacker::cycles(planner.target(), panels_)),
      pack_(panel_packer(planner, problem, panels)) {
    const auto batch = weights_batch(problem);
    for (int dim = 0; dim < std::ssize(batch); ++dim) {
        matrices_.push(batch[dim], {stride_of(*problem.weights, dim)});
    }
}

void MatrixPacker::pack(const std::byte* plain, std::byte* packed, const Team& team) const {
    const Index parts = chunks_.count() * panels_.count();
    const int workers = team.workers_for(static_cast<double>(matrices_.iterations()) * cycles_);
    team.for_each(matrices_.iterations() * parts, workers, [&](Index task, std::byte*) {
        const Index matrix = task / parts;
        const Index panel = task % panels_.count();
        const Interval rows = chunks_[task % parts / panels_.count()];
        Index offset = 0;
        matrices_.locate(matrix, {&offset, 1});
        pack_(plain + offset, panel, rows,
              packed + matrix * panels_.bytes() + panels_.offset(panel, rows.begin));
    });
}

}  // namespace lanewise::cpu
