#pragma once

#include <array>

#include "cpu/reorder/block_copy.hpp"
#include "lanewise/tensor.hpp"

namespace lanewise::cpu::windows {

// For depth, height and width.
using Extents = std::array<Index, 3>;
using Region = std::array<Interval, 3>;

inline Extents sizes_of(const Region& region) {
    return {region[0].size(), region[1].size(), region[2].size()};
}

inline double volume(const Extents& extents) {
    return static_cast<double>(extents[0]) * static_cast<double>(extents[1]) *
           static_cast<double>(extents[2]);
}

// Planes of lanes by depth by height by width, with strides in bytes. It has no initialisers, so
// that a list of them costs nothing to declare.
struct Block {
    // Without gaps, the lanes innermost.
    static Block lanes_last(DataType type, Index lanes, const Extents& extents);

    [[nodiscard]] Block at(const std::byte* start) const {
        return {const_cast<std::byte*>(start), type, lane, strides, plane};
    }

    std::byte* data;
    DataType type;
    Index lane;
    Extents strides;
    Index plane;
};

// Some channels of some pixels of one image.
struct Part {
    Index image = 0;
    Interval channels;
    Region region;
};

// How many of a part's channels lie in its first block. A block of 0 holds all.
inline Index even_channels(const Part& part, Index block) {
    const Index channels = part.channels.size();
    return block == 0 ? channels : std::min(channels, block - part.channels.begin % block);
}

// A tensor (N, C, space...) whose spatial axes are not blocked. It refers to the layout.
class Image {
public:
    static bool fits(const Tensor& tensor);

    explicit Image(const Tensor& tensor);

    // Its strides, without data. The lanes are channels.
    [[nodiscard]] const Block& format() const { return format_; }

    // The channels between two multiples of this lie evenly; 0 if all do.
    [[nodiscard]] Index block() const { return block_; }

    // How many whole blocks of `run` channels start a part and lie evenly, at least 1; as `src`,
    // the bytes from each to the next.
    [[nodiscard]] Sweep even_blocks(const Part& part, Index run) const;

    [[nodiscard]] bool has_adjacent_channels() const {
        return block_ == 0 && format_.lane == bytes_of(format_.type);
    }

    // Whether the channels of all images lie evenly, and so can count as those of the first.
    [[nodiscard]] bool can_merge_batch() const;
    void merge_batch();

    // Whether runs of so many images (dimension 0) or channels (1) lie evenly, and so can be
    // planes.
    [[nodiscard]] bool has_planes(int dim, Index run) const;
    void take_planes(int dim, Index run) { format_.plane = offset_along(dim, run); }

    // Whether its only padding is that of a last block of so many adjacent channels.
    [[nodiscard]] bool pads_only(Index block) const;

    // Of s64 elements whose channels are not adjacent, sees only the low halves.
    void narrow();

    [[nodiscard]] Block at(const std::byte* origin, const Part& part) const;

private:
    [[nodiscard]] Index offset_along(int dim, Index index) const;

    const Layout* layout_;
    Index bytes_;
    Index block_ = 0;
    Block format_;
};

// What a vector loses on its way through scratch memory, since a copy hides no waiting behind work.
inline constexpr double exposed_cycles = 8;

// Copies parts of an image to or from scratch memory, converting and transposing as needed.
class PartCopy {
public:
    enum class Direction : std::uint8_t { in, out };

    PartCopy() = default;

    // The sizes are those of the usual part.
    PartCopy(const jit::Target& target, Direction direction, const Image& image,
             const Block& scratch, Index channels, const Extents& extents);

    // For the usual part.
    [[nodiscard]] double cycles() const { return cycles_; }

    void fetch_kernel(Planner& planner) { copy_.fetch_kernel(planner); }

    // `scratch` is where the part's first element goes, or comes from.
    void operator()(const std::byte* origin, std::byte* scratch, Part part) const;

private:
    // Takes rows and depths into the width, where they continue it on both sides.
    [[nodiscard]] Extents fused(Extents extents) const;
    [[nodiscard]] Sweep sweep(Index count, Index in_image, Index in_scratch) const;

    Direction direction_ = Direction::in;
    const Image* image_ = nullptr;
    Block scratch_{};
    Index vector_ = 0;
    Index tail_ = 0;  // Of the usual row.
    double cycles_ = 0;
    BlockCopy copy_;
};

}  // namespace lanewise::cpu::windows
