#include "cpu/kernels/window.hpp"

#include "core/text.hpp"

namespace lanewise::cpu {

using jit::Builder;
using jit::Int;
using jit::Vec;

namespace {

// Lanes 0, 2, 4... of `low` and then of `high`. Each stage moves one bit of the lane number down.
Vec even_lanes(Builder& b, Vec low, Vec high) {
    for (int group = b.lanes() / 2; group > 0; group /= 2) {
        const Vec even = b.interleave_even(low, high, group);
        high = b.interleave_odd(low, high, group);
        low = even;
    }
    return low;
}

class WindowGenerator {
public:
    using Arguments = WindowKernel::Arguments;
    using Source = WindowKernel::Source;

    WindowGenerator(Builder& b, const WindowKernel& kernel)
        : b_(b), kernel_(kernel), spread_(kernel.source == Source::alternate ? 2 : 1) {}

    void generate() {
        const Pointers start{b_.argument(&Arguments::src), b_.argument(&Arguments::dst)};
        walk(b_, start, outputs(0), [&](Pointers plane) {
            walk(b_, plane, outputs(1), [&](Pointers row) {
                const Walk columns = outputs(2);
                const int most = kernel_.outputs;
                walk(b_, row, columns, {most, most / 2, most / 4, most / 8},
                     [&](Pointers at, int count) {
                         src_offsets_ = multiples(columns.src, count);
                         all_lanes(at);
                     });
            });
        });
    }

private:
    Walk outputs(int index) {
        return load_walk(b_, b_.argument_address(&Arguments::outputs), index);
    }

    Walk lanes() {
        Walk lanes = load_walk(b_, b_.argument_address(&Arguments::lanes));
        if (kernel_.source != Source::gathered) lanes.src = spread_ * f32_bytes;
        if (!kernel_.scattered) lanes.dst = f32_bytes;
        return lanes;
    }

    void all_lanes(Pointers start) {
        const jit::IntVariable scales = b_.variable(b_.argument(&Arguments::scales));
        const auto room =
            WindowKernel::accumulators / spread_ / static_cast<int>(src_offsets_.size());
        walk(b_, start, lanes(), vector_steps(b_, std::min(kernel_.vectors, room), kernel_.tail),
             [&](Pointers at, int step) {
                 count_ = std::min(step, b_.lanes());
                 vectors_ = step / count_;
                 const auto size = static_cast<int>(src_offsets_.size()) * vectors_ * spread_;
                 const Accumulators results(b_, kernel_.reduction, size, kernel_.blocked);
                 all_taps(results, {at.src, 0}, kernel_.axes - 1);
                 store(results, at.dst, scales);
                 if (kernel_.scale_by_lane) scales += step * f32_bytes;
             });
    }

    void all_taps(const Accumulators& results, Pointers start, int axis) {
        Walk taps = load_walk(b_, b_.argument_address(&Arguments::taps), axis);
        taps.dst = 0;
        if (axis > 0) {
            walk(b_, start, taps, [&](Pointers at) { all_taps(results, at, axis - 1); });
            return;
        }
        const Int stride = spread_ > 1 ? f32_bytes : lanes().src;
        results.collect(start, taps, {1}, [&](Pointers at, int /*step*/) {
            int index = 0;
            for (const Int output : src_offsets_) {
                for (Index vector = 0; vector < Index{vectors_} * spread_; ++vector) {
                    const jit::Address address = beside(at.src, output, stride, vector);
                    results.add(index++,
                                b_.gather(address, stride, {f32, spread_ > 1 ? 0 : count_}));
                }
            }
        });
    }

    void store(const Accumulators& results, Int dst, Int scales) {
        const Int stride = lanes().dst;
        int index = 0;
        for (const Int output : multiples(outputs(2).dst, static_cast<int>(src_offsets_.size()))) {
            for (Index vector = 0; vector < vectors_; ++vector) {
                Vec result = results.result(index++);
                if (spread_ > 1) result = even_lanes(b_, result, results.result(index++));
                if (kernel_.scale_by_lane) {
                    result = result * b_.load({scales, vector * b_.vector_bytes()}, {f32, count_});
                } else if (kernel_.reduction == Reduction::sum) {
                    result = result * b_.broadcast(scales);
                }
                b_.scatter(beside(dst, output, stride, vector), stride, result, {f32, count_});
            }
        }
    }

    // Where a vector of an output begins.
    [[nodiscard]] jit::Address beside(Int base, Int output, Int stride, Index vector) const {
        const Int offset = stride * (vector * b_.lanes());
        if (offset.is_known()) return {base, output, offset.value()};
        return {base + offset, output, 0};
    }

    Builder& b_;
    const WindowKernel& kernel_;
    int spread_;  // The vectors that are read for each that is written.

    // The tile that is being generated: its outputs, its vectors, and the lanes of each.
    std::vector<Int> src_offsets_;
    int vectors_ = 0;
    int count_ = 0;
};

}  // namespace

std::string WindowKernel::name() const {
    constexpr std::array sources{"", "_alternate", "_gather"};
    return text("window_{}_{}d_{}x{}_tail{}{}{}{}{}", name_of(reduction), axes, outputs, vectors,
                tail, sources[static_cast<int>(source)], scattered ? "_scatter" : "",
                blocked ? "_blocked" : "", scale_by_lane ? "_by_lane" : "");
}

void WindowKernel::generate(Builder& b) const { WindowGenerator(b, *this).generate(); }

std::string RowReductionKernel::name() const {
    return text("rows_{}_{}", name_of(reduction), form.name());
}

void RowReductionKernel::generate(Builder& b) const {
    RowTile::for_each(b, form, b.argument_address(&Arguments::rows), [&](const RowTile& tile) {
        int stream = 0;
        const auto load = [&](const RowTile::Place& at) { return b.load(at.src, at.elements); };
        for (Vec result : tile.reduce(reduction, load)) {
            if (reduction == Reduction::sum) {
                result = result * b.broadcast(b.argument_address(&Arguments::scale));
            }
            const RowTile::Place first = tile.first(stream++);
            b.store(first.dst, result, first.elements);
        }
    });
}

}  // namespace lanewise::cpu
