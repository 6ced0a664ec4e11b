#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/integers.hpp"
#include "lanewise/epilogue.hpp"

namespace lanewise::ops {

// An operator that has passed its checks, with every default filled in. Each operator derives its
// own; this part is what a run's arguments are checked against.
struct Problem {
    const char* name = "";
    Tensor src;
    std::optional<Tensor> weights;
    Tensor dst;
    Epilogue epilogue;      // Its operands are broadcast to dst's shape.
    bool in_place = false;  // Whether src may be exactly dst.

    Problem() = default;
    Problem(const Problem&) = default;
    Problem(Problem&&) = default;
    Problem& operator=(const Problem&) = default;
    Problem& operator=(Problem&&) = default;
    virtual ~Problem() = default;

    // One line: the name, the tensors, the attributes and the epilogue.
    [[nodiscard]] std::string describe() const;

    // Such as "stride 2x2, padding 1x1".
    [[nodiscard]] virtual std::string attributes() const { return {}; }
};

// The result as the caller fixed it, completed from `fallback`, which has the inferred shape.
// Rejects another shape, and a layout that overlaps itself.
Tensor resolve_output(const char* name, const Output& given, Tensor fallback);

// The steps with their operands broadcast to dst's shape. A bias runs along `channel_dim`.
Epilogue resolve_epilogue(const char* name, const Epilogue& steps, const Dims& dst_shape,
                          int channel_dim);

// Rejects a tensor of another type as unsupported.
void require_type(const char* name, const char* argument, const Tensor& tensor, DataType type);

// Whether a dimension's elements are neighbours in memory, or it has at most one.
bool is_contiguous(const Layout& layout, int dim);

// The default layout of a convolution's or a pooling's result.
Layout image_layout_like(const Layout& src, const Dims& shape);

}  // namespace lanewise::ops
