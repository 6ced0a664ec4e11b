#pragma once

#include <array>

#include "core/loop_nest.hpp"
#include "cpu/boxes.hpp"
#include "cpu/routine.hpp"

namespace lanewise::cpu {

// Deals a box to the threads: its inner sweeps in tiles, its outer ones an index at a time.
template <std::size_t rank>
class Tiles {
public:
    using Sizes = std::array<Index, rank>;

    struct Tile {
        const std::byte* src;
        std::byte* dst;
        std::array<Interval, rank> part;  // Of each inner sweep.
        std::byte* scratch;
    };

    Tiles() = default;

    // The inner sweeps have been taken out of `outer`. The last moves fastest from tile to tile.
    Tiles(const Box& outer, const std::array<Sweep, rank>& inner)
        : src_(outer.src), dst_(outer.dst), inner_(inner) {
        for (const Sweep& sweep : outer.sweeps) outer_.push(sweep.count, {sweep.src, sweep.dst});
    }

    [[nodiscard]] Index count(const Sizes& sizes) const {
        Index tiles = outer_.iterations();
        for (std::size_t i = 0; i < rank; ++i) tiles *= ceil_div(inner_[i].count, sizes[i]);
        return tiles;
    }

    // How many tiles lie along each inner sweep.
    [[nodiscard]] Sizes across(const Sizes& sizes) const {
        Sizes tiles{};
        for (std::size_t i = 0; i < rank; ++i) tiles[i] = ceil_div(inner_[i].count, sizes[i]);
        return tiles;
    }

    [[nodiscard]] Tile at(Index task, const std::byte* src, std::byte* dst, const Sizes& sizes,
                          const Sizes& tiles, std::byte* scratch = nullptr) const {
        Tile tile{src + src_, dst + dst_, {}, scratch};
        for (std::size_t i = rank; i-- > 0;) {
            Index begin = 0;
            if (tiles[i] > 1) {
                begin = task % tiles[i] * sizes[i];
                task /= tiles[i];
            }
            tile.part[i] = {begin, std::min(begin + sizes[i], inner_[i].count)};
            tile.src += begin * inner_[i].src;
            tile.dst += begin * inner_[i].dst;
        }
        std::array<Index, 2> offsets{};
        outer_.locate(task, offsets);
        tile.src += offsets[0];
        tile.dst += offsets[1];
        return tile;
    }

    template <class Body>
    void for_each(const Buffers& buffers, const Team& team, int workers, const Sizes& sizes,
                  const Body& body) const {
        const Sizes tiles = across(sizes);
        team.for_each(count(sizes), workers, [&](Index task, std::byte* scratch) {
            body(at(task, buffers.src, buffers.dst, sizes, tiles, scratch));
        });
    }

private:
    Index src_ = 0;
    Index dst_ = 0;
    LoopNest outer_{2};
    std::array<Sweep, rank> inner_{};
};

// How many items of a size fit a budget: a multiple of `granule`, but no more than there are.
inline Index how_many(Index budget, Index size, Index available, Index granule = 1) {
    return std::min(available, std::max<Index>(budget / size / granule, 1) * granule);
}

}  // namespace lanewise::cpu
