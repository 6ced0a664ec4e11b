#pragma once

#include "core/loop_nest.hpp"
#include "cpu/gemm/chunks.hpp"
#include "cpu/gemm/panels.hpp"
#include "cpu/routine.hpp"
#include "ops/matmul.hpp"

// What matmul's strategies share: the walk over a batch, and weights packed as Panels.
namespace lanewise::cpu {

// In bytes, rounded down; 0 for a dimension below 0, which the tensor lacks.
Index stride_of(const Tensor& tensor, int dim);

// The strides of a tensor that is shaped like the weights, in elements. Where one is free, because
// the size is 1, it is chosen so that elements of 4 bits pair up.
struct MatrixStrides {
    MatrixStrides(const ops::MatmulProblem& problem, const Tensor& tensor);

    Index k = 0;
    Index n = 0;
};

// dst's batch and M, over Products::Tensors and then two `parts`, which are shaped like the weights
// or null.
LoopNest product_loops(const ops::MatmulProblem& problem, const Panels& panels,
                       std::array<const Tensor*, 2> parts);

std::string weights_format(const ops::MatmulProblem& problem, const Panels& panels);

class MatrixPacker final : public Packer {
public:
    MatrixPacker(Planner& planner, const ops::MatmulProblem& problem, const Panels& panels);

    [[nodiscard]] const PanelPacker& chunk_packer() const { return pack_; }

    [[nodiscard]] Index packed_bytes() const override {
        return matrices_.iterations() * panels_.bytes();
    }

    void pack(const std::byte* plain, std::byte* packed, const Team& team) const override;

private:
    Panels panels_;
    Chunks chunks_;
    double cycles_;
    PanelPacker pack_;
    LoopNest matrices_{1};
};

}  // namespace lanewise::cpu
