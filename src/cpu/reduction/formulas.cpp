#include "cpu/reduction/formulas.hpp"

namespace lanewise::cpu::passes::formulas {
namespace {

using jit::Compare;
using jit::Vec;

// The square of the offset may be so many times the variance. The error of the sums then grows by
// no more than 1 + 3 times that.
constexpr float offset_tolerance = 3;

Vec deviation(Point& at) {
    return at.reads(Slot::centre) ? at[Slot::src] - at[Slot::centre] : at[Slot::src];
}

Vec weighted(Point& at, Vec value) {
    return at.reads(Slot::weights) ? value * at[Slot::weights] : value;
}

// value * factor, plus a tensor if the pass has it.
Vec affine(Point& at, Vec value, Vec factor, Slot addend) {
    return at.reads(addend) ? at.b.fma(value, factor, at[addend]) : value * factor;
}

Vec normalized(Point& at) { return affine(at, deviation(at), at[Slot::scale], Slot::shift); }

// A pass writes one pair or the other.
void give_sums(Point& at, Vec first, Vec factor) {
    for (const Slot slot : {Slot::first_cell_sum, Slot::first_sum}) {
        at.give(slot, first);
        at.give(slot + 1, first, factor);
    }
}

// The sum of g times the normalised elements, from those of g and of g d.
Vec normalized_sum(Point& at, Slot first) {
    const Vec scaled = at[first + 1] * at[Slot::scale];
    return at.reads(Slot::shift) ? at.b.fma(at[first], at[Slot::shift], scaled) : scaled;
}

// What the sums say.
struct Spread {
    explicit Spread(Point& at) : variance(at[Slot::second_sum] / at.parameter(terms)) {
        if (!at.reads(Slot::first_sum)) return;
        offset = at[Slot::first_sum] / at.parameter(terms);
        variance = at.b.at_least(variance - offset * offset, 0.0F);
    }

    // Squares that overflow do not fit. An offset that is not finite cannot be bettered.
    Vec if_misfit(jit::Builder& b, Vec yes, Vec no) const {
        const Vec room = b.fma(variance, offset_tolerance, variance - variance);
        const Vec verdict = b.select(offset * offset, Compare::less_equal, room, no, yes);
        return b.select(offset - offset, Compare::equal, 0.0F, verdict, no);
    }

    Vec offset = 0.0F;
    Vec variance;
};

void give_moments(Point& at) {
    const Vec d = deviation(at);
    give_sums(at, d, d);
}

void give_misfit(Point& at) { at.give(Slot::misfit, Spread(at).if_misfit(at.b, 1.0F, 0.0F)); }

void give_centre(Point& at) {
    const Spread spread(at);
    const Vec centre = at[Slot::centre];
    at.give(Slot::centre, spread.if_misfit(at.b, centre + spread.offset, centre));
}

void give_statistics(Point& at) {
    const Spread spread(at);
    if (at.reads(Slot::centre)) at.give(Slot::mean, at[Slot::centre] + spread.offset);
    at.give(Slot::variance, spread.variance);
}

void give_coefficients(Point& at) {
    std::optional<Spread> spread;
    if (at.reads(Slot::second_sum)) spread.emplace(at);
    const Vec variance = spread ? spread->variance : at[Slot::variance];
    const Vec weight = at.reads(Slot::weights) ? at[Slot::weights] : 1.0F;
    const Vec scale = weight / at.b.sqrt(variance + at.parameter(epsilon));
    const Vec bias = at.reads(Slot::bias) ? at[Slot::bias] : 0.0F;
    at.give(Slot::scale, scale);
    at.give(Slot::shift, spread ? bias - spread->offset * scale : bias);
    if (at.reads(Slot::mean)) at.give(Slot::centre, at[Slot::mean]);
}

void give_dst(Point& at) {
    const Vec x = normalized(at);
    at.give(Slot::dst, at.reads(Slot::weights) ? affine(at, x, at[Slot::weights], Slot::bias)
                       : at.reads(Slot::bias)  ? x + at[Slot::bias]
                                               : x);
}

void give_gradient_moments(Point& at) {
    give_sums(at, weighted(at, at[Slot::dst_gradient]), deviation(at));
}

void give_weighted_sums(Point& at) {
    at.give(Slot::first_sum, weighted(at, at[Slot::first_cell_sum]));
    at.give(Slot::second_sum, weighted(at, at[Slot::second_cell_sum]));
}

void give_parameter_gradients(Point& at) {
    if (at.reads(Slot::dst_gradient)) {
        at.give(Slot::weights_gradient, at[Slot::dst_gradient], normalized(at));
        at.give(Slot::bias_gradient, at[Slot::dst_gradient]);
    } else {
        at.give(Slot::weights_gradient, normalized_sum(at, Slot::first_cell_sum));
        at.give(Slot::bias_gradient, at[Slot::first_cell_sum]);
    }
}

// With x normalised, src_gradient is scale * (g - mean(g) - x mean(g x)).
void give_slopes(Point& at) {
    const Vec scale = at[Slot::scale];
    at.give(Slot::scale, weighted(at, scale));
    if (!at.reads(Slot::second_sum)) return;
    const Vec factor = (0.0F - scale) / at.parameter(terms);
    const Vec along_x = factor * normalized_sum(at, Slot::first_sum);
    at.give(Slot::slope, along_x * scale);
    if (!at.reads(Slot::first_sum)) return;
    const Vec level = factor * at[Slot::first_sum];
    at.give(Slot::intercept,
            at.reads(Slot::shift) ? at.b.fma(along_x, at[Slot::shift], level) : level);
}

void give_src_gradient(Point& at) {
    const Vec g = weighted(at, at[Slot::dst_gradient]);
    if (!at.reads(Slot::slope)) return at.give(Slot::dst, g * at[Slot::scale]);
    const Vec rest = affine(at, deviation(at), at[Slot::slope], Slot::intercept);
    at.give(Slot::dst, at.b.fma(g, at[Slot::scale], rest));
}

}  // namespace

const Formula moments{"moments", give_moments};
const Formula misfits{"misfits", give_misfit};
const Formula recentre{"recentre", give_centre};
const Formula statistics{"statistics", give_statistics};
const Formula coefficients{"coefficients", give_coefficients};
const Formula normalize{"normalize", give_dst};
const Formula gradient_moments{"gradient_moments", give_gradient_moments};
const Formula weigh{"weigh", give_weighted_sums};
const Formula parameter_gradients{"parameter_gradients", give_parameter_gradients};
const Formula slopes{"slopes", give_slopes};
const Formula src_gradient{"src_gradient", give_src_gradient};

}  // namespace lanewise::cpu::passes::formulas
