#pragma once

#include <array>
#include <memory>
#include <vector>

#include "cpu/kernels/taps.hpp"
#include "cpu/windows/image.hpp"
#include "ops/pooling.hpp"
#include "ops/resampling.hpp"

// Pooling, resampling and their gradients as one thing: along each axis, each output reads a few
// evenly spaced inputs. For a gradient the inputs are those of dst_gradient.
namespace lanewise::cpu::windows {

class Axis {
public:
    // Where entries for TapKernel go, and what they hold.
    struct Table {
        std::byte* entries;
        Index pitch;
        bool lists;  // Whether each tap has a value, or only the first.
        Index unit;  // Of the codes; 0 for weights.
        bool flat;   // As in Filter.
        bool gradient;
    };

    Axis(Index input_count, Index output_count) : inputs(input_count), outputs(output_count) {}
    Axis(const Axis&) = delete;
    Axis& operator=(const Axis&) = delete;
    virtual ~Axis() = default;

    // Gives the inputs that the outputs read. The entries count them from the first.
    [[nodiscard]] virtual Interval fill(const Table& table, Interval range) const = 0;

    // By how many inputs the table of some outputs moves to become that of others, if it does.
    [[nodiscard]] std::optional<Index> shift(Interval from, Interval to) const;

    // A bound on the inputs from the first to the last tap of so many neighbouring outputs.
    [[nodiscard]] Index reach(Index count) const;

    Index inputs;
    Index outputs;
    Index step = 1;  // From tap to tap.
    Index most_taps = 0;
    Index least_taps = 0;  // Or fewer.
    double usual_taps = 0;
    bool single = false;    // Whether each output has exactly one tap.
    bool weighted = false;  // Whether the weights of one output may differ.
    Index search = 1;       // The most steps that it takes to find an output's taps.
    Index places = 1;       // Of a forward window.

protected:
    // n outputs reach over at most (n - 1) slope + spread inputs.
    double slope_ = 0;
    double spread_ = 0;

    // Among the regular outputs, those that lie a period apart have the very same taps and weights,
    // an advance apart.
    Interval regular_;
    Index period_ = 1;
    Index advance_ = 1;
};

struct Filter {
    explicit Filter(const ops::PoolingProblem& problem);
    explicit Filter(const ops::ResamplingProblem& problem);

    // One that copies a tensor (N, C, space...).
    explicit Filter(const Tensor& tensor);

    [[nodiscard]] Extents outputs() const;
    [[nodiscard]] Extents reach(const Extents& counts) const;

    TapKernel::Mode mode = TapKernel::Mode::scaled_sum;
    std::array<std::unique_ptr<Axis>, 3> axes;

    // An index is the sum of a code for each axis: its unit times the tap's place in its window,
    // or if they are flat, times its place in the forward src. The units are 0 without indices.
    Extents units{};
    bool flat = false;
};

// The tables of TapKernel for one tile of outputs. The plan holds those of all tiles along an axis,
// unless that would take long. Then each worker fills its own, at the start of its scratch memory,
// and keeps it for as long as its tasks share it.
class Tables {
public:
    Tables() = default;

    // With `negate_rows`, the codes of the first two axes are negated.
    Tables(const Filter& filter, const Extents& tile, bool negate_rows = false);

    // Fills those that the plan holds.
    void hold();

    [[nodiscard]] Index bytes() const { return bytes_; }  // Of scratch memory.
    [[nodiscard]] Index pitch(int axis) const { return pitches_[axis]; }

    // True once for each worker of a run.
    static bool is_first_task(std::byte* scratch);

    // Gives the inputs that a tile reads. The tables count them from its corner.
    const Region& turn_to(std::byte* scratch, const Region& outputs) const;

    // For the tile that the worker has turned to.
    [[nodiscard]] const std::byte* entries(const std::byte* scratch, int axis) const;

private:
    struct Held {
        struct Tile {
            Index offset;
            Interval inputs;
        };

        std::vector<std::byte> entries;
        std::vector<Tile> tiles;
    };

    [[nodiscard]] Interval fill(int axis, std::byte* entries, Interval outputs) const;

    // If the entries of some outputs serve others too, moves their inputs.
    bool shift(int axis, Interval from, Interval to, Interval& inputs) const;

    const Filter* filter_ = nullptr;
    Extents tile_{};
    Extents units_{};
    bool lists_ = false;  // Whether each tap has a value.
    Extents pitches_{};
    Extents offsets_{};
    Index bytes_ = 0;
    std::array<Held, 3> held_;
};

}  // namespace lanewise::cpu::windows
