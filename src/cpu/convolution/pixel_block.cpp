#include "cpu/convolution/pixel_block.hpp"

#include <bit>
#include <cstring>
#include <tuple>
#include <utility>

namespace lanewise::cpu {
namespace {

using Unsigned = std::uint64_t;
using Pair = Unsigned __attribute__((vector_size(2 * sizeof(Unsigned))));

Pair pair(Index first, Index second) { return Pair{Unsigned(first), Unsigned(second)}; }

// Gives a field, or two, of so many records a value that grows by a step from each to the next.
template <class Value>
void write_ramp(Index* field, Index record_size, Index count, Value value, Value step) {
    for (const Index* end = field + count * record_size; field != end; field += record_size) {
        std::memcpy(field, &value, sizeof(value));
        value += step;
    }
}

// Where a window starts may lie far outside the tensor, and the offset of a tap brings it back.
// Only their sum is an address, so each is computed modulo 2^64.
Index wrapping_multiply_add(Index a, Index b, Index c) {
    return static_cast<Index>(Unsigned(a) * Unsigned(b) + Unsigned(c));
}

// The channels of a tap that src holds. A tap may be longer.
Index readable_channels(const ops::ConvolutionProblem& problem, Index tap_length) {
    if (problem.groups > 1 || !problem.has_zeroed_padding) return problem.group_inputs;
    return std::min(problem.src.layout.padded_size(1), tap_length);
}

// K runs through the filter's depth, height, width and input channels. A row of the filter is one
// segment where its taps are neighbours in src, and otherwise one for each tap and block of
// channels.
class SegmentFinder {
public:
    SegmentFinder(const ops::ConvolutionProblem& problem, const Images& images, Index tap_length,
                  Interval chunk)
        : chunk_(chunk),
          element_(bytes_of(problem.src.type)),
          tap_length_(tap_length),
          row_length_(problem.window.axes[2].taps * tap_length),
          rows_(problem.window.axes[1].taps),
          first_row_(chunk.empty() ? 0 : chunk.begin / row_length_),
          first_w_(chunk.empty() ? 0 : chunk.begin % row_length_ / tap_length),
          first_d_(first_row_ / rows_),
          readable_(readable_channels(problem, tap_length)) {
        for (int axis = 0; axis < 3; ++axis) {
            tap_stride_[axis] = wrapping_multiply_add(problem.window.axes[axis].dilation,
                                                      images.src.space[axis], 0);
        }
        const auto pieces = problem.src.layout.pieces(1);
        if (Images::is_blocked(problem.src) && pieces.back().extent < problem.group_inputs) {
            block_bits_ = std::countr_zero(static_cast<Unsigned>(pieces.back().extent));
            block_gap_ = (pieces.front().stride - pieces.back().extent) * element_;
        }
        taps_adjacent_ =
            block_gap_ == 0 && readable_ == tap_length && tap_stride_[2] == tap_length * element_;
    }

    // Writes those of the chunk for pixels with these taps inside.
    std::span<Brgemm::Segment> operator()(const std::array<Interval, 3>& taps,
                                          Brgemm::Segment* first) const {
        const auto& [depths, heights, widths] = taps;
        Brgemm::Segment* end = first;
        for (Index d = first_d_, h = first_row_ - d * rows_, k = first_row_ * row_length_;
             k < chunk_.end; k += row_length_) {
            if (depths.contains(d) && heights.contains(h)) {
                const Index row = wrapping_multiply_add(
                    d, tap_stride_[0], wrapping_multiply_add(h, tap_stride_[1], 0));
                end = write_row(row, k, widths, end);
            }
            if (++h == rows_) {
                h = 0;
                ++d;
            }
        }
        return {first, end};
    }

private:
    // For the row of the filter that begins at `k`, and `row` bytes into the window.
    Brgemm::Segment* write_row(Index row, Index k, Interval widths, Brgemm::Segment* end) const {
        const Interval inside =
            intersect(chunk_, {k + widths.begin * tap_length_, k + widths.end * tap_length_});
        if (taps_adjacent_ && !inside.empty()) {
            *end = {wrapping_multiply_add(inside.begin - k, element_, row),
                    inside.begin - chunk_.begin, inside.size()};
            return end + 1;
        }
        Index w = std::max(widths.begin, k < chunk_.begin ? first_w_ : 0);
        for (Index at = inside.begin; at < inside.end; at = k + ++w * tap_length_) {
            const Index tap = k + w * tap_length_;
            const Index pixel = wrapping_multiply_add(w, tap_stride_[2], row);
            const Index last = std::min(inside.end - tap, readable_);
            for (Index channel = at - tap; channel < last; channel += end++->count) {
                const Index block = channel >> block_bits_;
                *end = {
                    .a = wrapping_multiply_add(1, channel * element_ + block * block_gap_, pixel),
                    .b = tap + channel - chunk_.begin,
                    .count = std::min(last, (block + 1) << block_bits_) - channel};
            }
        }
        return end;
    }

    Interval chunk_;
    Index element_;
    Index tap_length_;
    Index row_length_;
    Index rows_;  // Of a plane of the filter.
    Index first_row_;
    Index first_w_;
    Index first_d_;
    Index readable_;
    std::array<Index, 3> tap_stride_{};
    int block_bits_ = 60;  // Blocks of channels are a power of two long.
    Index block_gap_ = 0;  // The bytes between them.
    bool taps_adjacent_ = false;
};

}  // namespace

// Neighbours in one line that have the same taps. Once they are listed, the runs with the same
// taps become one, which keeps only `taps` and `count`.
struct PixelBlock::Run {
    Taps taps;
    Index count;
    Index image;
    std::array<Index, 3> at;
};

Index PixelBlock::memory_bytes(const Images& images, Index most_pixels) {
    const std::size_t per_pixel = sizeof(Run) + (1 + images.views.size()) * sizeof(Index);
    const std::size_t fixed = 2 * Chunks::longest * sizeof(Brgemm::Segment);
    return round_up(static_cast<Index>(fixed + most_pixels * per_pixel), cache_line);
}

PixelBlock::PixelBlock(const ops::ConvolutionProblem& problem, const Images& images,
                       Index tap_length, Interval pixels, const std::byte* src, Listed& listed,
                       std::byte* memory)
    : RowSource(pixels.size()),
      problem_(problem),
      images_(images),
      tap_length_(tap_length),
      src_(src),
      record_size_(1 + std::ssize(images.views)),
      listed_(listed),
      segments_(reinterpret_cast<Brgemm::Segment*>(memory)),
      runs_(reinterpret_cast<Run*>(segments_ + 2 * Chunks::longest)),
      list_(reinterpret_cast<Index*>(runs_ + pixels.size())) {
    if (listed_.pixels == pixels) return;
    listed_.pixels = pixels;
    find_runs(pixels);
    list_pixels();
}

void PixelBlock::find_runs(Interval pixels) {
    const auto& axes = problem_.window.axes;
    Run run{};
    run.image = pixels.begin;
    for (int axis = 2; axis >= 0; --axis) {
        run.at[axis] = run.image % axes[axis].output;
        run.image /= axes[axis].output;
        run.taps[axis] = axes[axis].taps_inside(run.at[axis]);
    }

    Run* end = runs_;
    for (Index left = pixels.size(); left > 0; left -= run.count) {
        run.count = std::min(left, axes[2].same_taps_until(run.at[2]) - run.at[2]);
        *end++ = run;
        Index carry = run.count;
        for (int axis = 2; axis >= 0 && carry > 0; --axis) {
            run.at[axis] += carry;
            carry = run.at[axis] == axes[axis].output ? 1 : 0;
            if (carry > 0) run.at[axis] = 0;
            run.taps[axis] = axes[axis].taps_inside(run.at[axis]);
        }
        run.image += carry;
    }

    // A chunk of K seldom cuts a row of the filter, so runs that are alike along the width are the
    // likeliest to share its segments.
    const auto key = [](const Run& r) {
        return std::tie(r.taps[2].begin, r.taps[2].end, r.taps[1].begin, r.taps[1].end,
                        r.taps[0].begin, r.taps[0].end, r.image, r.at[0], r.at[1], r.at[2]);
    };
    std::sort(runs_, end, [&](const Run& a, const Run& b) { return key(a) < key(b); });
    listed_.runs = end - runs_;
}

void PixelBlock::list_pixels() {
    const auto& axes = problem_.window.axes;
    Index* records = list_;
    Index merged = 0;
    for (const Run& run : std::span(runs_, listed_.runs)) {
        const auto start_in = [&](const ops::ImageStrides& view) {
            Index offset = run.image * view.batch;
            for (int axis = 0; axis < 3; ++axis) offset += run.at[axis] * view.space[axis];
            return offset;
        };
        Index window = run.image * images_.src.batch;
        for (int axis = 0; axis < 3; ++axis) {
            window = wrapping_multiply_add(axes[axis].input_at(run.at[axis], 0),
                                           images_.src.space[axis], window);
        }
        const ops::ImageStrides& dst = images_.views.front();
        const Index step = wrapping_multiply_add(axes[2].stride, images_.src.space[2], 0);
        write_ramp(records, record_size_, run.count, pair(window, start_in(dst)),
                   pair(step, dst.space[2]));
        for (Index field = 2; field < record_size_; ++field) {
            const ops::ImageStrides& view = images_.views[field - 1];
            const auto& [z, y, x] = view.space;
            if ((view.batch | z | y | x) == 0) continue;  // Never read.
            write_ramp(records + field, record_size_, run.count, Unsigned(start_in(view)),
                       Unsigned(view.space[2]));
        }
        records += run.count * record_size_;

        if (merged > 0 && runs_[merged - 1].taps == run.taps) {
            runs_[merged - 1].count += run.count;
        } else {
            runs_[merged++] = run;
        }
    }
    listed_.runs = merged;
}

void PixelBlock::multiply(ChunkProduct& product) const {
    const SegmentFinder find_segments(problem_, images_, tap_length_, product.k());

    // Within one chunk, neighbouring runs often have the same segments, and then share their tiles.
    const Index* records = list_;
    Index rows = 0;
    std::span<Brgemm::Segment> pending(segments_, 0);
    for (const Run& run : std::span(runs_, listed_.runs)) {
        const auto segments = find_segments(
            run.taps, segments_ + (pending.data() == segments_ ? Chunks::longest : 0));
        if (rows > 0 && !std::ranges::equal(segments, pending)) {
            product.listed(src_, records, rows, pending);
            records += std::exchange(rows, 0) * record_size_;
        }
        pending = segments;
        rows += run.count;
    }
    product.listed(src_, records, rows, pending);
}

// Looks at the box of src around the block's part of each plane.
bool PixelBlock::has_seven_bits(const SevenBitTest& test, Index /*k*/) const {
    const auto& [depth, height, width] = problem_.window.axes;
    const ops::ImageStrides& strides = images_.src;
    const Index area = height.output * width.output;
    const Index channels = readable_channels(problem_, tap_length_);
    for (Index at = listed_.pixels.begin; at < listed_.pixels.end; at += area - at % area) {
        const Index first = at % area;
        const Index last = std::min(area, first + listed_.pixels.end - at) - 1;
        const Index z = at / area % depth.output;
        const Interval ys{first / width.output, last / width.output + 1};
        const Interval xs = ys.size() == 1 ? Interval{first % width.output, last % width.output + 1}
                                           : Interval{0, width.output};
        if (!reads_seven_bits(test, src_ + at / area / depth.output * strides.batch, channels,
                              strides, problem_.window, {{{z, z + 1}, ys, xs}})) {
            return false;
        }
    }
    return true;
}

}  // namespace lanewise::cpu
