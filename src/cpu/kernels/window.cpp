#include "cpu/kernels/window.hpp"

#include "core/text.hpp"

namespace lanewise::cpu {

using jit::Builder;
using jit::Int;
using jit::Vec;

namespace {

// Lanes 0, 2, 4... of `low` and then of `high`.
Vec even_lanes(Builder& b, Vec low, Vec high) {
    const Vec even = b.table([&](int lane) { return 2 * lane % b.lanes(); });
    return b.keep_first(b.lanes() / 2, b.permute(low, even), b.permute(high, even));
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
        if (kernel_.source != Source::gathered) lanes.src = spread_ * bytes_of(kernel_.src);
        if (!kernel_.scattered) lanes.dst = bytes_of(kernel_.dst);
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
                 store(kernel_.unrolled[0] > 0 ? few_taps(at.src) : any_taps(at.src), at.dst,
                       scales);
                 if (kernel_.scale_by_lane) scales += step * f32_bytes;
             });
    }

    Walk taps(int axis) {
        Walk along = load_walk(b_, b_.argument_address(&Arguments::taps), axis);
        along.dst = 0;
        return along;
    }

    [[nodiscard]] int tile_size() const {
        return static_cast<int>(src_offsets_.size()) * vectors_ * spread_;
    }

    // Calls take(number, value) for each vector of the tile at one tap.
    void read(Int tap, Int stride, const std::function<void(int, Vec)>& take) {
        int index = 0;
        for (const Int output : src_offsets_) {
            for (Index vector = 0; vector < Index{vectors_} * spread_; ++vector) {
                take(index++, b_.gather_f32(beside(tap, output, stride, vector), stride,
                                            {kernel_.src, spread_ > 1 ? 0 : count_}));
            }
        }
    }

    Int lane_stride() { return spread_ > 1 ? f32_bytes : lanes().src; }

    std::vector<Vec> few_taps(Int start) {
        std::vector<Vec> results;
        const auto take = [&](int index, Vec value) {
            if (index == std::ssize(results)) return results.push_back(value);
            results[index] = combine(b_, kernel_.reduction, results[index], value);
        };
        const std::function<void(Int, int)> along = [&](Int tap, int axis) {
            if (axis < 0) return read(tap, lane_stride(), take);
            for (Index i = 0; i < kernel_.unrolled[axis]; ++i, tap = tap + taps(axis).src) {
                along(tap, axis - 1);
            }
        };
        along(start, kernel_.axes - 1);
        return results;
    }

    std::vector<Vec> any_taps(Int start) {
        const Accumulators running(b_, kernel_.reduction, tile_size(), kernel_.blocked);
        const std::function<void(Pointers, int)> along = [&](Pointers first, int axis) {
            if (axis > 0) {
                return walk(b_, first, taps(axis), [&](Pointers at) { along(at, axis - 1); });
            }
            const Int stride = lane_stride();
            running.collect(first, taps(0), {1}, [&](Pointers at, int /*step*/) {
                read(at.src, stride, [&](int index, Vec value) { running.add(index, value); });
            });
        };
        along({start, 0}, kernel_.axes - 1);
        std::vector<Vec> results;
        for (int i = 0; i < tile_size(); ++i) results.push_back(running.result(i));
        return results;
    }

    void store(const std::vector<Vec>& results, Int dst, Int scales) {
        const Int stride = lanes().dst;
        int index = 0;
        for (const Int output : multiples(outputs(2).dst, static_cast<int>(src_offsets_.size()))) {
            for (Index vector = 0; vector < vectors_; ++vector) {
                Vec result = results[index++];
                if (spread_ > 1) result = even_lanes(b_, result, results[index++]);
                if (kernel_.scale_by_lane) {
                    result = result * b_.load({scales, vector * b_.vector_bytes()}, {f32, count_});
                } else if (kernel_.reduction == Reduction::sum) {
                    result = result * b_.broadcast(scales);
                }
                const jit::Address address = beside(dst, output, stride, vector);
                b_.scatter_f32(address, stride, result, {kernel_.dst, count_});
                if (count_ * bytes_of(kernel_.dst) >= cache_line / 2) {
                    b_.prefetch(address.plus(store_lead), 1);
                }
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
    return text("window_{}_{}_to_{}_{}d_taps{}_{}x{}_tail{}{}{}{}{}", name_of(reduction),
                name_of(src), name_of(dst), axes, join(unrolled, "x"), outputs, vectors, tail,
                sources[static_cast<int>(source)], scattered ? "_scatter" : "",
                blocked ? "_blocked" : "", scale_by_lane ? "_by_lane" : "");
}

void WindowKernel::generate(Builder& b) const { WindowGenerator(b, *this).generate(); }

std::string RowReductionKernel::name() const {
    return text("rows_{}_{}", name_of(reduction), form.name());
}

void RowReductionKernel::generate(Builder& b) const {
    RowTile::for_each(b, form, b.argument_address(&Arguments::rows), [&](const RowTile& tile) {
        int stream = 0;
        const auto load = [&](const RowTile::Place& at) { return b.load_f32(at.src, at.elements); };
        for (Vec result : tile.reduce(reduction, load)) {
            if (reduction == Reduction::sum) {
                result = result * b.broadcast(b.argument_address(&Arguments::scale));
            }
            const RowTile::Place first = tile.first(stream++);
            b.store_f32(first.dst, result, first.dst_elements);
        }
    });
}

}  // namespace lanewise::cpu
