#pragma once

#include <bitset>

#include "cpu/windows/filter.hpp"

namespace lanewise::cpu::windows {

// Applies a filter along some of its axes, from one block to another.
class Pass {
public:
    using AxisSet = std::bitset<3>;
    static constexpr AxisSet down{0b011};
    static constexpr AxisSet sideways{0b100};

    // As for TapKernel. src and codes are at the corner of the inputs.
    struct Blocks {
        Block src;
        Block dst;
        std::optional<Block> codes{};
        std::optional<Block> indices{};
        std::span<const Block> operands{};
    };

    // The most lanes that the kernel can take at once.
    static Index widest_step(const jit::Target& target, const Filter& filter);

    Pass() = default;

    // The kernel takes `step` lanes at a time, and a call `part` of `all`, or what is left of them.
    // Unless it is all, the part is a multiple of the step.
    struct Lanes {
        Index step;
        Index part;
        Index all;
    };

    // It takes so many planes `together`, and a call a multiple of those, or what is left of `all`.
    struct Planes {
        Index together;
        Index all;
        bool are_blocks;  // Of `step` lanes. Then the rest of the lanes come in one plane.
    };

    Pass(const jit::Target& target, const Filter& filter, AxisSet axes, const Blocks& formats,
         Lanes lanes, Planes planes = {1, 1, false});

    // For one plane.
    [[nodiscard]] double cycles(const Extents& outputs, Index lanes) const;

    // `streams` says that dst is a tensor, and no scratch memory. `pads` is as for TapKernel, and
    // `bytes` are those of the problem's tensors.
    void fetch_kernel(Planner& planner, const Epilogue& steps = {}, bool streams = false,
                      bool pads = false, double bytes = 0);

    // Along the other axes, `outputs` counts the inputs.
    void operator()(const Tables& tables, const std::byte* scratch, const Blocks& blocks,
                    const Extents& outputs, Index lanes, Index planes = 1) const;

private:
    // Takes out the loops over few taps.
    void unroll();

    [[nodiscard]] EpilogueSpec epilogue_of(const Epilogue& steps) const;

    const Filter* filter_ = nullptr;
    std::vector<Block> views_;  // The formats of dst and the operands.
    Index vector_ = 0;
    double tile_cycles_ = 0;  // Those of a tile of lanes, and of each of its vectors.
    double vector_cycles_ = 0;
    TapKernel spec_;
    KernelRef<TapKernel::Arguments> kernel_;
    KernelRef<TapKernel::Arguments> bypassing_;
    KernelRef<TapKernel::Arguments> hasty_;  // Goes first, where there is one.
};

}  // namespace lanewise::cpu::windows
