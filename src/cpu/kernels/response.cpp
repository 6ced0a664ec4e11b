#include "cpu/kernels/response.hpp"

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
    sums.collect({start, 0}, taps, {1}, [&](Pointers at, int /*step*/) {
        for (int v = 0; v < ResponseKernel::tile(b.target()); ++v) {
            const Vec term = b.load({at.src, v * b.vector_bytes()});
            kernel.stage == Stage::gradient ? sums.add(v, term) : sums.add_product(v, term, term);
        }
    });
}

Vec inverse_power(Builder& b, const ResponseKernel& kernel, Vec s) {
    return apply_step(b, pow(-kernel.beta), s);
}

}  // namespace

std::string ResponseKernel::name() const {
    constexpr std::array stages{"forward", "shares", "gradient"};
    return text("response_{}_{}d{} scale={} beta={} k={}", stages[static_cast<int>(stage)], axes,
                blocked ? "_blocked" : "", scale, beta, k);
}

void ResponseKernel::generate(Builder& b) const {
    const int vectors = tile(b.target());
    const Int inputs = b.argument(&Arguments::x);
    const Int values = b.argument(&Arguments::values);
    const Int shares = b.argument(&Arguments::shares);
    const Int window =
        (stage == Stage::gradient ? shares : inputs) + b.argument(&Arguments::first_tap);
    const IntVariable done = b.variable(0);
    b.loop(done < b.argument(&Arguments::bytes), [&] {
        const Accumulators sums(b, Reduction::sum, vectors, blocked);
        sum_window(b, *this, sums, window + done, axes - 1);
        b.side_by_side(vectors, [&](int v) {
            const auto in = [&](Int array) { return Address(array, done, v * b.vector_bytes()); };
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
