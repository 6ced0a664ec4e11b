#pragma once

#include "cpu/boxes.hpp"
#include "cpu/kernels/map.hpp"
#include "cpu/reorder/block_copy.hpp"

namespace lanewise::cpu {

// Cuts a region into parts that a RegionMap takes: in each, a tensor of 4 bits either has whole
// bytes along the innermost loop, or keeps to one half of its bytes. Parts may share bytes.
std::vector<Region> by_halves(const Region& region, std::span<const DataType> types);

// Computes a formula over a region, in independent tiles of planes, rows and columns.
//
// An input that runs across the columns is transposed into the worker's scratch, tile by tile. Rows
// too short for the vectors are joined into one, and then an input whose rows do not follow each
// other is copied there likewise.
//
// Tiles that would add to the same sums get a copy of those each, a slot.
class RegionMap {
public:
    // `types` are those of the formula's tensors. A slot has `slot_size` elements. For `block`
    // see MapKernel: dst's rows must then be adjacent, and shorter.
    RegionMap(const Formula& formula, std::span<const DataType> types, Region region,
              Index slot_size, int block, Planner& planner);

    [[nodiscard]] Index tasks() const { return tiles_.iterations(); }
    [[nodiscard]] Index slots() const { return slots_; }
    [[nodiscard]] double cycles() const { return cycles_; }
    [[nodiscard]] Index scratch_bytes() const { return scratch_bytes_; }
    [[nodiscard]] std::string describe() const;

    // `origins` point to each tensor's element (0, 0, ...), and to the first slot.
    void run_task(Index task, std::span<std::byte* const> origins, std::byte* scratch) const;

private:
    enum Level : std::uint8_t { planes, rows, columns };
    using Levels = std::array<Index, 3>;

    // In bytes, but along columns of 4 bits.
    struct Place {
        Index start = 0;
        Levels strides{};
    };

    struct Detour {
        std::size_t tensor = 0;
        Index bytes = 0;  // Of an element.
        BlockCopy copy;
        Index at = 0;  // In the scratch.
    };

    void take_loops(Region& region, std::span<const DataType> types);
    [[nodiscard]] Detour detour(std::size_t tensor, const jit::Target& target) const;
    void choose_detours(const jit::Target& target, double vector_cycles);
    void choose_sizes(const jit::Target& target, double vector_cycles, double total, bool streams);
    void lay_tiles(Region outer, Index slot_size);
    [[nodiscard]] bool can_stream() const;
    void take_detours(MapKernel::View* views, const Levels& sizes, std::byte* scratch) const;

    MapKernel spec_;
    KernelRef<MapKernel::Arguments> kernel_;
    KernelRef<MapKernel::Arguments> streaming_;  // Where that pays.
    std::vector<Place> places_;
    Levels extents_{};
    Levels sizes_{};  // Of a tile.
    bool joins_rows_ = false;
    bool stays_in_l2_ = false;
    Index joined_ = 0;  // So many at a time: a tile's, or fewer if the detours repeat in each row.
    std::vector<Detour> detours_;
    LoopNest tiles_;  // Gives each tensor's offset, and then the tile's first index at each level.
    Index slots_ = 1;
    Index scratch_bytes_ = 0;
    double cycles_ = 0;
};

}  // namespace lanewise::cpu
