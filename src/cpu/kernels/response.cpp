#include "cpu/kernels/response.hpp"

#include <limits>

#include "core/text.hpp"
#include "cpu/kernels/reduction.hpp"
#include "cpu/kernels/steps.hpp"

namespace lanewise::cpu {

using namespace jit;

namespace {

using Arguments = ResponseKernel::Arguments;
using Stage = ResponseKernel::Stage;

void sum_window(Builder& b, const ResponseKernel& kernel, const Accumulators& sums, Int start,
                int axis) {
    Walk taps = load_walk(b, b.argument_address(&Arguments::taps), axis);
    taps.dst = 0;
    if (axis > 0) {
        walk(b, {start, 0}, taps,
             [&](Pointers at) { sum_window(b, kernel, sums, at.src, axis - 1); });
        return;
    }
    const auto add = [&](Int tap) {
        for (int v = 0; v < ResponseKernel::tile(b.target()); ++v) {
            const Vec term = b.load({tap, v * b.vector_bytes()});
            kernel.stage == Stage::gradient ? sums.add(v, term) : sums.add_product(v, term, term);
        }
    };
    for (int tap = 0; tap < kernel.unrolled; ++tap, start = start + taps.src) add(start);
    if (kernel.unrolled > 0) return;
    sums.collect({start, 0}, taps, {1}, [&](Pointers at, int /*step*/) { add(at.src); });
}

// s^-beta. Nearly every network has beta = 3/4. For that and normal s, the bits of s give y within
// 3.2% of s^(-1/4), and the power is y^3 (1 + e)^(-3/4) with e = s y^4 - 1, within 1.6e-6.
Vec inverse_power(Builder& b, const ResponseKernel& kernel, Vec s) {
    if (kernel.beta != 0.75F || kernel.scale < 0 || kernel.k < 0x1p-100F) {
        return apply_step(b, pow(-kernel.beta), s);
    }
    constexpr std::array series{0.535015225F, -0.611087561F, 0.656665385F, -0.749964833F,
                                0.999999404F};
    const Vec y = b.integer_subtract(Vec::from_bits(0x4F58CAE5), b.shift_right(s, 2));
    const Vec square = y * y;
    const Vec cube = square * y;
    const Vec e = b.fma(s * square, square, -1.0F);
    Vec sum = series.front();
    for (const float coefficient : std::span(series).subspan(1)) sum = b.fma(sum, e, coefficient);
    return b.select(s, Compare::equal, std::numeric_limits<float>::infinity(), 0.0F, cube * sum);
}

}  // namespace

std::string ResponseKernel::name() const {
    constexpr std::array stages{"forward", "shares", "gradient"};
    return text("response_{}_{}d_{}{} scale={} beta={} k={}", stages[static_cast<int>(stage)], axes,
                unrolled, blocked ? "_blocked" : "", scale, beta, k);
}

void ResponseKernel::generate(Builder& b) const {
    const int vectors = tile(b.target());
    const Int inputs = b.argument(&Arguments::x);
    const Int values = b.argument(&Arguments::values);
    const Int shares = b.argument(&Arguments::shares);
    const Int window =
        (stage == Stage::gradient ? shares : inputs) + b.argument(&Arguments::first_tap);
    std::vector<Int> streams{b.argument(&Arguments::first_stream)};
    if (stage != Stage::gradient) streams.push_back(b.argument(&Arguments::second_stream));
    const IntVariable done = b.variable(0);
    b.loop(done < b.argument(&Arguments::bytes), [&] {
        const Accumulators sums(b, Reduction::sum, vectors, blocked);
        sum_window(b, *this, sums, window + done, axes - 1);
        b.side_by_side(vectors, [&](int v) {
            const auto in = [&](Int array) { return Address(array, done, v * b.vector_bytes()); };
            if (v * b.vector_bytes() % cache_line == 0) {
                for (const Int stream : streams) b.prefetch(in(stream), 2);
            }
            if (stage == Stage::gradient) {
                const Vec x = b.load(in(inputs)) * (-2 * scale * beta);
                return b.store(in(values), b.fma(x, sums.result(v), b.load(in(values))));
            }
            const Vec s = b.fma(sums.result(v), scale, k);
            const Vec power = inverse_power(b, *this, s);
            const Vec x = b.load(in(inputs));
            const Vec value = power * (stage == Stage::forward ? x : b.load(in(values)));
            b.store(in(values), value);
            if (stage == Stage::shares) {
                b.store(in(shares), b.select(x, Compare::equal, 0.0F, 0.0F, value * (x / s)));
            }
        });
        done += vectors * b.vector_bytes();
    });
}

}  // namespace lanewise::cpu
