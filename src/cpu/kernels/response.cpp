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

// s^-beta, and 1 / s.
struct Powers {
    Vec inverse;
    Vec reciprocal;
};

// Nearly every network has beta = 3/4. For that and normal s, the bits of s give y within 3.4% of
// s^(-1/4), which is y (1 + e)^(-1/4) with e = s y^4 - 1. Its cube and fourth power are
// within 1.3e-6.
Powers powers_of(Builder& b, const ResponseFormula& formula, Vec squares) {
    const Vec s = b.fma(squares, formula.scale, formula.k);
    if (formula.beta != 0.75F || formula.scale < 0 || formula.k < 0x1p-100F) {
        return {apply_step(b, pow(-formula.beta), s), 1.0F / s};
    }
    constexpr std::array series{0.0912550688F, -0.118664235F, 0.156305447F, -0.249994382F,
                                0.99999994F};
    const Vec y = b.integer_subtract(Vec::from_bits(0x4F58CAE5), b.shift_right(s, 2));
    const Vec y_squared = y * y;
    const Vec e = b.fma(s * y_squared, y_squared, -1.0F);
    Vec sum = series.front();
    for (const float coefficient : std::span(series).subspan(1)) sum = b.fma(sum, e, coefficient);
    const Vec root =
        b.select(s, Compare::equal, std::numeric_limits<float>::infinity(), 0.0F, y * sum);
    const Vec cube = root * root * root;
    return {cube, cube * root};
}

class ResponseGenerator {
public:
    ResponseGenerator(Builder& b, const ResponseKernel& kernel) : b_(b), kernel_(kernel) {}

    // Short rows share a tile.
    void generate() {
        const auto vectors = static_cast<int>(ceil_div(kernel_.step, b_.lanes()));
        const int together = std::min(ResponseKernel::tile(b_.target()) / vectors, 4);
        const Pointers start{b_.argument(&Arguments::x), b_.argument(&Arguments::tensor)};
        values_ = b_.argument(&Arguments::values) - start.src;
        shares_ = b_.argument(&Arguments::shares) - start.src;
        walk(b_, start, load_walk(b_, b_.argument_address(&Arguments::lines)), [&](Pointers line) {
            const Walk rows = load_walk(b_, b_.argument_address(&Arguments::rows));
            walk(b_, line, rows, {together, 1}, [&](Pointers row, int height) {
                const Walk columns{b_.argument(&Arguments::columns), f32_bytes,
                                   bytes_of(kernel_.type)};
                walk(b_, row, columns, {kernel_.step, kernel_.rest},
                     [&](Pointers at, int width) { tile(at, rows, height, width); });
            });
        });
    }

private:
    // A vector of a tile, so many elements behind its row's pointers to x and to the tensor.
    struct Place {
        Pointers row;
        Index column;
        int count;
    };

    void tile(Pointers row, const Walk& rows, int height, int width) {
        places_.clear();
        for (int i = 0; i < height; ++i, row = {row.src + rows.src, row.dst + rows.dst}) {
            for (int column = 0; column < width; column += b_.lanes())
                places_.push_back({row, column, std::min(b_.lanes(), width - column)});
        }
        const auto count = static_cast<int>(places_.size());
        const Accumulators sums(b_, Reduction::sum, count, kernel_.blocked);
        const bool is_gradient = kernel_.stage == Stage::gradient;
        sum_window(sums, b_.argument(&Arguments::first_tap) + (is_gradient ? shares_ : 0),
                   kernel_.axes - 1);
        prefetch(b_.argument(&Arguments::first_ahead));
        if (!is_gradient) prefetch(b_.argument(&Arguments::second_ahead));
        b_.side_by_side(count, [&](int i) { finish(places_[i], sums.result(i)); });
    }

    void sum_window(const Accumulators& sums, Int start, int axis) {
        Walk taps = load_walk(b_, b_.argument_address(&Arguments::taps), axis);
        taps.dst = 0;
        if (axis > 0) {
            return walk(b_, {start, 0}, taps,
                        [&](Pointers at) { sum_window(sums, at.src, axis - 1); });
        }
        const auto add = [&](Int tap) {
            for (int i = 0; const Place& place : places_) {
                const Vec term = b_.load({place.row.src, tap, place.column * f32_bytes});
                kernel_.stage == Stage::gradient ? sums.add(i, term)
                                                 : sums.add_product(i, term, term);
                ++i;
            }
        };
        for (int tap = 0; tap < kernel_.unrolled; ++tap, start = start + taps.src) add(start);
        if (kernel_.unrolled > 0) return;
        sums.collect({start, 0}, taps, {1}, [&](Pointers at, int /*step*/) { add(at.src); });
    }

    void prefetch(Int ahead) {
        for (const Place& place : places_) {
            const Index bytes = place.column * bytes_of(kernel_.type);
            if (bytes % cache_line == 0) b_.prefetch({place.row.dst, ahead, bytes}, 2);
        }
    }

    void finish(const Place& place, Vec sum) {
        const auto in = [&](Int array) {
            return Address(place.row.src, array, place.column * f32_bytes);
        };
        const Address tensor(place.row.dst, place.column * bytes_of(kernel_.type));
        const Elements elements{kernel_.type, place.count};
        const ResponseFormula& formula = kernel_.formula;
        const auto x = [&] { return b_.load(in(0)); };
        if (kernel_.stage == Stage::gradient) {
            const Vec value = b_.load(in(values_));
            return b_.store_f32(tensor, formula.gradient(b_, sum, x(), value), elements);
        }
        if (kernel_.stage == Stage::forward)
            return b_.store_f32(tensor, formula.forward(b_, sum, x), elements);
        const auto [value, share] =
            formula.terms(b_, sum, x, [&] { return b_.load_f32(tensor, elements); });
        b_.store(in(values_), value);
        b_.store(in(shares_), share);
    }

    Builder& b_;
    const ResponseKernel& kernel_;
    Int values_;  // From x.
    Int shares_;
    std::vector<Place> places_;
};

}  // namespace

Vec ResponseFormula::forward(Builder& b, Vec squares, const std::function<Vec()>& x) const {
    if (beta == 0.75F && b.target().core.quick_roots) {
        const Vec root = b.sqrt(b.fma(squares, scale, k));
        const Vec divisor = root * b.sqrt(root);
        return x() / divisor;
    }
    const Vec power = powers_of(b, *this, squares).inverse;
    return x() * power;
}

ResponseFormula::Terms ResponseFormula::terms(Builder& b, Vec squares,
                                              const std::function<Vec()>& x,
                                              const std::function<Vec()>& dst_gradient) const {
    const auto [power, reciprocal] = powers_of(b, *this, squares);
    const Vec value = power * dst_gradient();
    const Vec own = x();
    return {value, b.select(own, Compare::equal, 0.0F, 0.0F, value * (own * reciprocal))};
}

Vec ResponseFormula::gradient(Builder& b, Vec shares, Vec x, Vec value) const {
    return b.fma(x * (-2 * scale * beta), shares, value);
}

std::string ResponseFormula::name() const { return text("scale={} beta={} k={}", scale, beta, k); }

std::string ResponseKernel::name() const {
    constexpr std::array stages{"forward", "shares", "gradient"};
    return text("response_{}_{}_{}n+{}_{}d_{}{} {}", stages[static_cast<int>(stage)], name_of(type),
                step, rest, axes, unrolled, blocked ? "_blocked" : "", formula.name());
}

void ResponseKernel::generate(Builder& b) const { ResponseGenerator(b, *this).generate(); }

}  // namespace lanewise::cpu
