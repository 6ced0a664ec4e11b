#pragma once

#include "support/trial.hpp"

namespace lanewise::test {

// An epilogue with the tensors that its steps read.
struct EpilogueInputs {
    Epilogue steps{};
    std::vector<Input> operands{};
};

// Up to max_epilogue_steps steps for a result of this shape, with operands of any type, layout and
// broadcast. Some read dst, if it fixes a layout. Most epilogues only add and rectify, since a
// function that saturates would hide a wrong sum; `variety` is the share that draw on every step.
EpilogueInputs random_epilogue(Random& random, const Dims& shape, int channel_dim,
                               const Output& dst, double variety = 0.25);

// Appends the step by which a dst of this type saturates if it has scales.
void saturate(Epilogue& steps, DataType type);

// A step in float64; `y` is its operand's value.
double exact_step(const Step& step, double x, double y = 0);

// How far lanewise/epilogue.hpp lets the step's result at x lie from the `exact` one.
double step_error(const Step& step, double x, double exact);

// Applies the steps in float64. Carries the expected bound through them, and adds their own errors.
void apply_epilogue(const Epilogue& steps, const std::vector<Input>& operands, int channel_dim,
                    Expected& expected);

}  // namespace lanewise::test
