#pragma once

#include "lanewise/attention.hpp"
#include "ops/problem.hpp"

namespace lanewise::ops {

// src is the query. The key, the value and the mask are extras, not yet broadcast.
struct AttentionProblem final : Problem {
    Index group = 1;  // How many heads of dst share one of the key and the value.
    float scale = 1;

    // Query i sees the keys j <= i + diagonal.
    std::optional<Index> diagonal;

    [[nodiscard]] const Tensor& key() const { return *extra(Role::key); }
    [[nodiscard]] const Tensor& value() const { return *extra(Role::value); }
    [[nodiscard]] const Tensor* mask() const { return extra(Role::mask); }

    [[nodiscard]] std::string attributes() const override;
};

AttentionProblem check(const Attention& attention);

}  // namespace lanewise::ops
