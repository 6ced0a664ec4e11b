#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/integers.hpp"
#include "lanewise/epilogue.hpp"

namespace lanewise::ops {

// The tensors among a run's Arguments.
enum class Role : std::uint8_t { src, weights, dst, dst_gradient, src_gradient, weights_gradient };

// Which of them a problem's tensors are. A gradient, too, is computed from a src into a dst.
struct Roles {
    Role src = Role::src;
    Role weights = Role::weights;
    Role dst = Role::dst;
};

using lanewise::name_of;
const char* name_of(Role role);

// An operator that has passed its checks, with every default filled in. Each operator derives its
// own; this part is what a run's arguments are checked against.
struct Problem {
    const char* name = "";
    Tensor src;
    std::optional<Tensor> weights;
    Tensor dst;
    std::optional<Tensor> side_dst;  // Arguments::bias_gradient.
    Roles roles;
    Epilogue epilogue;      // Its operands are broadcast to dst's shape.
    bool in_place = false;  // Whether src may be exactly dst.

    Problem() = default;
    Problem(const Problem&) = default;
    Problem(Problem&&) = default;
    Problem& operator=(const Problem&) = default;
    Problem& operator=(Problem&&) = default;
    virtual ~Problem() = default;

    // Whether there is nothing to write.
    [[nodiscard]] bool is_empty() const {
        return dst.elements() == 0 && (!side_dst || side_dst->elements() == 0);
    }

    // One line: the name, the tensors, the attributes and the epilogue.
    [[nodiscard]] std::string describe() const;

    // Such as "stride 2x2, padding 1x1".
    [[nodiscard]] virtual std::string attributes() const { return {}; }
};

// A tensor as the caller fixed it, completed from `fallback`, which has the inferred shape. Rejects
// another shape.
Tensor resolve_input(const char* name, const char* argument, const Output& given, Tensor fallback);

// The same for a result. Also rejects a layout that overlaps itself.
Tensor resolve_output(const char* name, const Output& given, Tensor fallback,
                      const char* argument = "dst");

// The steps, checked, with their operands broadcast to dst's shape. A bias runs along
// `channel_dim`. add_dst gets dst as its operand, and so is like any other step to a strategy.
Epilogue resolve_epilogue(const char* name, const Epilogue& steps, const Tensor& dst,
                          int channel_dim);

// Rejects a tensor of another type as unsupported.
void require_type(const char* name, const char* argument, const Tensor& tensor, DataType type);

// Whether a dimension's elements are neighbours in memory, or it has at most one.
bool is_contiguous(const Layout& layout, int dim);

// The default layout of a convolution's or a pooling's result.
Layout image_layout_like(const Layout& src, const Dims& shape);

}  // namespace lanewise::ops
