#pragma once

#include <memory>

#include "core/loop_nest.hpp"
#include "cpu/gemm/blocking.hpp"
#include "cpu/routine.hpp"

namespace lanewise::cpu {

// A batch of products of strided rows by packed matrices: a matmul, or a pointwise convolution.
struct Products {
    // The tensors that `loops` walks, in bytes. The epilogue's views follow the last of these, and
    // then, if the shape has any, the zero points of src and those of the weights.
    enum Tensors : std::uint8_t { src, packed_weights, plain_weights, first_view };

    // The innermost of the loops becomes the rows, unless the weights change along it.
    static LoopNest::Loop take_rows(LoopNest& loops);

    // The rows of a block that packs small weights for itself.
    static Index rows_for_packing(const Panels& panels, const Caches& caches);

    Products(const Planner& planner, GemmShape gemm_shape, LoopNest all_loops,
             std::vector<Index> view_column_strides);

    [[nodiscard]] double cycles() const;

    LoopNest loops;
    LoopNest::Loop rows;
    GemmShape shape;
    std::vector<Index> column_strides;  // By view.
    Blocking blocking;
};

// With `chunk_packer`, runs on plain weights pack them a chunk at a time, inside the cache.
std::unique_ptr<Routine> make_routine(Planner& planner, Products products,
                                      std::unique_ptr<const Packer> packer,
                                      const PanelPacker* chunk_packer = nullptr);

}  // namespace lanewise::cpu
