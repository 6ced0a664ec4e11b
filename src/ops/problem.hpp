#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/epilogue.hpp"
#include "core/types.hpp"
#include "lanewise/arguments.hpp"

namespace lanewise::ops {

inline constexpr std::size_t role_count = static_cast<std::size_t>(Role::operands) + 1;

// Which of a run's arguments a problem's tensors are. A gradient, too, is computed from a src into
// a dst.
struct Roles {
    Role src = Role::src;
    Role weights = Role::weights;
    Role dst = Role::dst;
};

// A tensor of a run beside src, the weights, dst and the operands.
struct Extra {
    Role role{};
    Tensor tensor{};
    bool written = false;
    bool in_place = false;  // Whether it may be exactly dst.

    // If so, it holds integers along one dimension, which each run checks to fit this type.
    std::optional<DataType> limited_to{};
};

// An operator that has passed its checks, with every default filled in. Each operator derives its
// own; this part is what a run's arguments are checked against.
struct Problem {
    const char* name = "";
    Tensor src;
    std::vector<Tensor> sources;    // In place of src, if its role is Role::sources.
    std::optional<Tensor> weights;  // Under Role::weights, only such as the routine can pack.
    Tensor dst;
    Roles roles;
    std::vector<Extra> extras;
    bool in_place = false;  // Whether src, or any of the sources, may be exactly dst.

    // Its operands are broadcast to dst's shape. So many steps at each end are not the caller's,
    // but read the extras of these roles; see ops/quantization.hpp.
    Epilogue epilogue;
    std::vector<Role> leading_steps;
    std::vector<Role> trailing_steps;
    bool saturates = false;  // Whether one more step of ours, the last, clips to dst's range.

    Problem() = default;
    Problem(const Problem&) = default;
    Problem(Problem&&) = default;
    Problem& operator=(const Problem&) = default;
    Problem& operator=(Problem&&) = default;
    virtual ~Problem() = default;

    // The steps that the caller gave.
    [[nodiscard]] std::span<const Step> own_steps() const {
        return {epilogue.begin() + std::ssize(leading_steps),
                epilogue.end() - std::ssize(trailing_steps) - (saturates ? 1 : 0)};
    }

    // Null if there is none.
    [[nodiscard]] const Tensor* extra(Role role) const;

    // Whether there is nothing to write.
    [[nodiscard]] bool is_empty() const;

    // Whether a multiplication of the epilogue and the addition behind it may round once for both.
    [[nodiscard]] virtual bool may_fuse_steps() const { return weights && is_int8(src.type); }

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
void require_type(const char* name, std::string_view argument, const Tensor& tensor, DataType type);
void require_type(const char* name, std::string_view argument, const Tensor& tensor, Types types);

// The axis, counted from the front. Rejects one that the tensor lacks.
int checked_axis(const char* name, int axis, const char* argument, const Tensor& tensor);

// Whether a dimension's elements are neighbours in memory, or it has at most one.
bool is_contiguous(const Layout& layout, int dim);

// The default layout of a convolution's or a pooling's result.
Layout image_layout_like(const Layout& src, const Dims& shape);

// A layout of the same shape without gaps or blocks, with its dimensions nested in the order of
// their innermost strides. Broadcast dimensions keep their places.
Layout nested_like(const Layout& layout);

// The same nesting for another shape of that rank.
Layout nested_like(const Layout& layout, const Dims& shape);

// The dimension along which a bias runs in an operator that knows no channels.
inline int bias_dim(const Tensor& dst) { return std::min(dst.rank() - 1, 1); }

}  // namespace lanewise::ops
