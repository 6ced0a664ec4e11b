#pragma once

#include "lanewise/quantization.hpp"
#include "ops/problem.hpp"

// Scales and zero points become extras of a problem. Those that can be applied to its result also
// become steps of its epilogue, so that no strategy needs to know of them.
namespace lanewise::ops {

// Checks the quantisation of src, the weights or dst, which `role` names, and adds its parts to the
// extras, with the rank of `tensor`. They may vary along the dimensions of the mask `varying`, and
// by groups along those of `grouped`.
struct Variation {
    unsigned varying = ~0U;
    unsigned grouped = 0;
};
void add_quantization(Problem& problem, Role role, const Tensor& tensor, const Quantization& given,
                      Variation scales = {}, Variation zero_points = {});

// A product subtracts the zero points of src as elements of its type, so each run checks their
// range.
void limit_src_zero_points(Problem& problem);

// Puts a multiplication by the extra of this role, if there is one, in front of the caller's steps,
// which must be resolved. `strides` are that extra's along the dimensions of dst.
void scale_result(Problem& problem, Role scales, const Dims& strides);

// The step that keeps an f8 dst with scales finite. Conversions to integers saturate by themselves.
std::optional<Step> saturation(const Problem& problem);

// Checks the quantisation of dst, and puts it behind the caller's steps, which must be resolved.
void quantize_result(Problem& problem, const Quantization& given, Variation variation = {});

}  // namespace lanewise::ops
