#pragma once

#include "cpu/kernels/pass.hpp"

// The arithmetic of normalisations. A formula uses those of its inputs that a pass has.
//
// Elements are measured from a centre, which f32 can subtract from them all but exactly. The mean
// is the centre plus a small offset, and is never rounded to one number on the way to dst. Below, d
// is src - centre, and the normalised element is d * scale + shift.
namespace lanewise::cpu::passes::formulas {

// The parameters of every pass.
inline constexpr int terms = 0;  // So many elements share their statistics.
inline constexpr int epsilon = 1;

// d and d^2, for the first and the second sum.
extern const Formula moments;

// From those sums: 1 where the centre is so far from the mean that they cancel, else 0.
extern const Formula misfits;

// Moves such centres to the mean.
extern const Formula recentre;

// The mean and the variance.
extern const Formula statistics;

// The scale and the shift, from the sums or from a given mean, which becomes the centre, and
// variance. Weights and a bias are folded in.
extern const Formula coefficients;

// dst, with weights and a bias that were not.
extern const Formula normalize;

// With g = dst_gradient * weights: g and g d, for the first and the second sum.
extern const Formula gradient_moments;

// The sums of cells, times weights that were left out of them.
extern const Formula weigh;

// The terms of the gradients of the weights and the bias, from elements or from the sums of cells.
extern const Formula parameter_gradients;

// src_gradient is g * scale + d * slope + intercept. This gives the last two, and folds weights
// into the scale.
extern const Formula slopes;
extern const Formula src_gradient;

}  // namespace lanewise::cpu::passes::formulas
