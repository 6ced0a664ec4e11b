#pragma once

#include <optional>
#include <string>

#include "cpu/jit/builder.hpp"
#include "cpu/sweep.hpp"

namespace lanewise::cpu {

struct Conversion {
    std::optional<DataType> from;  // Without it nothing is read, and zeros are written.
    DataType to = f32;
};

// From the lanes that Builder::load gives for one type to those that Builder::store takes for
// another, with one rounding. Not for s64.
jit::Vec convert(jit::Builder& b, jit::Vec x, DataType from, DataType to);

// How many bytes ahead a stream is prefetched. The hardware stops at each page's end.
inline constexpr Index stream_lead = 2048;

// Prefetches so many bytes into L1.
void prefetch_run(jit::Builder& b, const jit::Address& address, Index bytes);

// Copies planes of rows of columns, of 8 to 32 bits. It takes any sizes, and is fastest for those
// with its tails.
struct CopyKernel {
    // The bytes from what it copies to what it prefetches.
    struct Ahead {
        Index src = 0;
        Index dst = 0;
    };

    struct Arguments {
        const std::byte* src = nullptr;
        std::byte* dst = nullptr;
        Sweep planes{};
        Sweep rows{};
        Sweep columns{};
        Ahead ahead{};
    };

    // Vectors lie along the columns, unless src is transposed.
    enum class Source : std::uint8_t {
        adjacent,
        gathered,
        transposed,  // Its rows are adjacent, and so are dst's columns.
    };

    Conversion conversion;
    Source source = Source::adjacent;
    bool scattered = false;  // Whether dst's columns are not adjacent.
    int row_tail = 0;        // Only if transposed.
    int column_tail = 0;     // Past whole vectors of per_lane() columns in each lane.
    bool narrow = false;     // Whether rows are so short that the inner loop should go down them.

    bool prefetches = true;  // Only if adjacent.

    // If transposed: whether one tensor weaves a few rows or columns together without gaps, as an
    // image does its colours. The tail says how many.
    enum class Woven : std::uint8_t { neither, src, dst };
    Woven woven = Woven::neither;

    // If transposed, and not 0: what lies ahead is another block, with runs of so many cache lines,
    // and is prefetched in the order of its memory. A power of two up to 16.
    int src_lines = 0;
    int dst_lines = 0;

    // If transposed: whether it moves whole vectors of narrow elements, unconverted. It then takes
    // only multiples of packed_granule(), and its tails are those past whole vectors. If it is
    // woven, it takes the tail by whole vectors.
    bool packed = false;

    // Whether its whole vectors of dst are aligned, and pass the caches.
    bool streams = false;

    // If transposed, for vectors of half a cache line: whether it takes two by two squares, and so
    // is done with each line at once.
    bool whole_lines = false;

    [[nodiscard]] int packed_granule(int lanes) const { return std::max(lanes, 4 * per_lane()); }

    // How many columns share a lane.
    [[nodiscard]] int per_lane() const;

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
