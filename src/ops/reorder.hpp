#pragma once

#include "lanewise/reorder.hpp"
#include "ops/problem.hpp"

namespace lanewise::ops {

struct ReorderProblem final : Problem {};

ReorderProblem check(const Reorder& reorder);

// A layout of the same shape without gaps or blocks, with its dimensions nested in the order of
// their innermost strides. Broadcast dimensions keep their places.
Layout nested_like(const Layout& layout);

}  // namespace lanewise::ops
