#pragma once

#include <map>
#include <vector>

#include "descriptor.hpp"
#include "lanewise/epilogue.hpp"

namespace lanewise::adapter {

struct PostOp {
    dnnl_primitive_kind_t kind = dnnl_undefined_primitive;
    dnnl_alg_kind_t algorithm = dnnl_alg_kind_undef;
    float alpha = 0;  // A sum's scale too.
    float beta = 0;
    int zero_point = 0;
    dnnl_data_type_t type = dnnl_data_type_undef;
    int mask = 0;
    Descriptor operand{};
};

// How scales or zero points vary.
struct Variation {
    int mask = 0;
    Dims groups{};  // Their sizes, along the last dimensions.
    dnnl_data_type_t type = dnnl_f32;

    // The values for a tensor of this shape, row-major.
    [[nodiscard]] Descriptor values(const Dims& shape) const;
};

// The function outer * step(inner * x).
struct Activation {
    Step step;
    float inner = 1;
    float outer = 1;

    Activation(dnnl_alg_kind_t algorithm, float alpha, float beta);
    void append_to(Epilogue& epilogue) const;
};

// The step of a binary algorithm.
Step binary_step(dnnl_alg_kind_t algorithm, Tensor operand);

}  // namespace lanewise::adapter

struct dnnl_post_ops {
    std::vector<lanewise::adapter::PostOp> list;
};

struct dnnl_primitive_attr {
    dnnl_primitive_attr() { dnnl_get_default_fpmath_mode(&math); }

    dnnl_post_ops post_ops;

    // By DNNL_ARG_ATTR_SCALES or DNNL_ARG_ATTR_ZERO_POINTS, joined with the tensor's argument.
    std::map<int, lanewise::adapter::Variation> quantization;
    std::map<int, dnnl_rounding_mode_t> rounding;

    dnnl_fpmath_mode_t math = dnnl_fpmath_mode_strict;
    int math_applies_to_integers = 0;
    dnnl_accumulation_mode_t accumulation = dnnl_accumulation_mode_strict;
    dnnl_scratchpad_mode_t scratchpad = dnnl_scratchpad_mode_library;
    int deterministic = 0;
};
