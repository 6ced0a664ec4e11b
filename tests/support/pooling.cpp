#include "support/pooling.hpp"

#include <algorithm>
#include <cmath>

namespace lanewise::test {
namespace {

using Kind = Pooling::Kind;
using Axis = std::vector<std::vector<Tap>>;

Index value_of(const Dims& values, int axis, Index fallback) {
    return values.empty() ? fallback : values[values.size() == 1 ? 0 : axis];
}

Axis adapt(Index size, Index outputs) {
    Axis axis(outputs);
    for (Index out = 0; out < outputs; ++out) {
        const Index first = out * size / outputs;
        for (Index input = first; input * outputs < (out + 1) * size; ++input) {
            axis[out].push_back({input, 1, input - first});
        }
        for (Tap& tap : axis[out]) tap.weight /= static_cast<double>(axis[out].size());
    }
    return axis;
}

Axis slide(const Pooling& pooling, int number) {
    const Index size = pooling.src.size(2 + number);
    const Index window = value_of(pooling.window, number, 0);
    const Index stride = value_of(pooling.stride, number, window);
    const Index dilation = value_of(pooling.dilation, number, 1);
    const Index padding = value_of(pooling.padding, number, 0);
    const Index end = size + value_of(pooling.padding_end, number, padding);
    const Index overhang = pooling.ceil_mode ? stride - 1 : 0;
    Axis axis;
    for (Index first = -padding; first + (window - 1) * dilation < end + overhang;
         first += stride) {
        std::vector<Tap>& taps = axis.emplace_back();
        double counted = 0;
        for (Index place = 0; place < window; ++place) {
            const Index input = first + place * dilation;
            const bool inside = input >= 0 && input < size;
            if (inside) taps.push_back({input, 1, place});
            if (pooling.kind == Kind::average ? inside : input < end) ++counted;
        }
        for (Tap& tap : taps) tap.weight /= counted;
    }
    const bool starts_behind = (std::ssize(axis) - 1) * stride - padding >= size;
    if (pooling.ceil_mode && starts_behind) axis.pop_back();
    return axis;
}

Windows windows_of(const Pooling& pooling) {
    Windows windows;
    for (int axis = 0; axis + 2 < pooling.src.rank(); ++axis) {
        const Index outputs = value_of(pooling.output_size, axis, -1);
        windows.push_back(outputs < 0 ? slide(pooling, axis)
                                      : adapt(pooling.src.size(2 + axis), outputs));
    }
    return windows;
}

Dims dst_shape_of(const Windows& windows, const Dims& src_shape) {
    Dims shape{src_shape[0], src_shape[1]};
    for (const Axis& axis : windows) shape.push_back(std::ssize(axis));
    return shape;
}

// Calls visit(output, tap) for each tap of each window in order, with positions in dst and src.
// `extents` are those of a window, which its places are counted in.
template <class Visit>
void for_each_tap(Windows windows, const Dims& src_shape, Dims extents, const Visit& visit) {
    Dims sizes(src_shape.begin() + 2, src_shape.end());
    extents.resize(sizes.size());
    windows.insert(windows.begin(), 3 - sizes.size(), {{Tap{}}});
    extents.insert(extents.begin(), 3 - sizes.size(), 1);
    sizes.insert(sizes.begin(), 3 - sizes.size(), 1);
    const auto nest = [&](const Tap& outer, const Tap& tap, int axis) {
        return Tap{outer.input * sizes[axis] + tap.input, outer.weight * tap.weight,
                   outer.place * extents[axis] + tap.place};
    };
    const Index rows = std::ssize(windows[1]);
    const Index columns = std::ssize(windows[2]);
    const Index pixels = std::ssize(windows[0]) * rows * columns;
    for (Index out = 0; out < src_shape[0] * src_shape[1] * pixels; ++out) {
        const Tap image{out / pixels};
        const std::vector<Tap>& heights = windows[1][out / columns % rows];
        const std::vector<Tap>& widths = windows[2][out % columns];
        for (const Tap& d : windows[0][out % pixels / rows / columns]) {
            for (const Tap& h : heights) {
                const Tap row = nest(nest(image, d, 0), h, 1);
                for (const Tap& w : widths) visit(out, nest(row, w, 2));
            }
        }
    }
}

class Sums {
public:
    explicit Sums(const Dims& shape) : sums_(Array::filled(shape, 0)), squares_(sums_) {}

    void add(Index position, double term) {
        sums_[position] += term;
        squares_[position] += term * term;
    }

    [[nodiscard]] Expected expected() const { return {sums_, error_bound(sums_, squares_)}; }

private:
    Array sums_;
    Array squares_;
};

// For each output. Its input is -1 if the window is empty.
std::vector<Tap> winners_of(const Pooling& pooling, const Windows& windows, const Array& src) {
    Dims extents;
    for (int axis = 0; const Axis& outputs : windows) {
        Index& extent = extents.emplace_back(value_of(pooling.window, axis++, 1));
        for (const auto& taps : outputs) extent = std::max(extent, std::ssize(taps));
    }
    std::vector<Tap> winners(element_count(dst_shape_of(windows, src.shape)), Tap{-1});
    for_each_tap(windows, src.shape, extents, [&](Index out, const Tap& tap) {
        const double x = src[tap.input];
        const Index best = winners[out].input;
        if (best < 0 || x > src[best] || std::isnan(x)) winners[out] = tap;
    });
    return winners;
}

}  // namespace

Expected sum_windows(const Windows& windows, const Array& src) {
    Sums sums(dst_shape_of(windows, src.shape));
    for_each_tap(windows, src.shape, {},
                 [&](Index out, const Tap& tap) { sums.add(out, tap.weight * src[tap.input]); });
    return sums.expected();
}

Expected sum_windows_gradient(const Windows& windows, const Dims& src_shape,
                              const Array& dst_gradient) {
    Sums sums(src_shape);
    for_each_tap(windows, src_shape, {}, [&](Index out, const Tap& tap) {
        sums.add(tap.input, tap.weight * dst_gradient[out]);
    });
    return sums.expected();
}

Pooled pool(const Pooling& pooling, const Array& src) {
    const Windows windows = windows_of(pooling);
    const Dims shape = dst_shape_of(windows, src.shape);
    double taps = 3 * static_cast<double>(shape[0] * shape[1]);
    for (const Axis& axis : windows) {
        double along = 0;
        for (const auto& each : axis) along += static_cast<double>(each.size());
        taps *= along;
    }
    const double work = taps + 30 * static_cast<double>(element_count(shape) + src.size());
    if (pooling.kind != Kind::max) return {sum_windows(windows, src), {}, work};

    Pooled pooled{{Array::filled(shape, -HUGE_VAL)}, {Array::filled(shape, 0)}, work};
    const bool flat = pooling.indices == Pooling::Indices::flat;
    const Index pixels = element_count({src.shape.begin() + 2, src.shape.end()});
    for (Index out = -1; const Tap& winner : winners_of(pooling, windows, src)) {
        ++out;
        const double freedom = winner.input < 0 ? HUGE_VAL : 0;
        pooled.indices.carried.push_back({freedom, freedom});
        if (winner.input < 0) continue;
        pooled.dst.values[out] = src[winner.input];
        pooled.indices.values[out] =
            static_cast<double>(flat ? winner.input % pixels : winner.place);
    }
    return pooled;
}

Expected pool_gradient(const Pooling& pooling, const Array& src, const Array& dst_gradient) {
    const Windows windows = windows_of(pooling);
    if (pooling.kind != Kind::max) return sum_windows_gradient(windows, src.shape, dst_gradient);
    Sums sums(src.shape);
    for (Index out = 0; const Tap& winner : winners_of(pooling, windows, src)) {
        if (winner.input >= 0) sums.add(winner.input, dst_gradient[out]);
        ++out;
    }
    return sums.expected();
}

Pooling random_pooling(Random& random, double elements) {
    const Index rank = random.pick({1, 2, 2, 2, 3});
    const bool global = random.chance(0.15);
    const bool adaptive = random.chance(global ? 0.5 : 0.15);
    Dims shape{random.between(1, 3), random.between(1, random.pick({4, 4, 20, 70, 200}))};
    const double area = std::max(4.0, elements / static_cast<double>(shape[0] * shape[1]));
    const auto side = static_cast<Index>(std::pow(area, 1 / static_cast<double>(rank)));
    Pooling pooling{
        .kind = random.pick({Kind::max, Kind::max, Kind::average, Kind::average_with_padding}),
        .ceil_mode = !adaptive && random.chance(0.3)};
    for (Index axis = 0; axis < rank; ++axis) {
        const Index size = shape.emplace_back(random.between(global ? (side + 1) / 2 : 1, side));
        if (adaptive) {
            const Index most = random.pick({Index{7}, size + 2});
            pooling.output_size.push_back(global ? 1 : random.between(1, most));
            continue;
        }
        const Index window =
            global ? size : random.between(1, random.pick({3, 3, rank == 3 ? 5 : 12}));
        const Index dilation = global ? 1 : random.pick({1, 1, 1, 2, 3});
        const Index padding = global ? 0 : random.between(0, random.pick({window / 2, window + 1}));
        const Index more = global ? 0 : random.between(pooling.ceil_mode ? 0 : -1, window / 2);
        pooling.window.push_back(window);
        pooling.stride.push_back(random.pick({1, 1, 2, 2, 3, 5}));
        pooling.dilation.push_back(dilation);
        pooling.padding.push_back(padding);
        pooling.padding_end.push_back(std::max(more, (window - 1) * dilation + 1 - size - padding));
    }
    pooling.src = Tensor::dense(f32, shape);
    return pooling;
}

}  // namespace lanewise::test
