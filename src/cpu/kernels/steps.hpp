#pragma once

#include "cpu/jit/builder.hpp"
#include "lanewise/epilogue.hpp"

// The arithmetic of an epilogue's steps on one vector. lanewise/epilogue.hpp states their errors.
namespace lanewise::cpu {

// `y` is the operand's value, if the step has one.
jit::Vec apply_step(jit::Builder& b, const Step& step, jit::Vec x, jit::Vec y = {});

// About how long that takes, counted in simple vector operations.
int operations_of(const Step& step);

}  // namespace lanewise::cpu
