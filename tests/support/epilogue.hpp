#pragma once

#include "support/trial.hpp"

namespace lanewise::test {

// An epilogue with the tensors that its steps read.
struct EpilogueInputs {
    Epilogue steps{};
    std::vector<Input> operands{};
};

// Up to max_epilogue_steps steps for a result of this shape, with operands of any type, layout and
// broadcast. Some add in place, if `dst` fixes a layout.
EpilogueInputs random_epilogue(Random& random, const Dims& shape, int channel_dim,
                               const Output& dst);

// Applies the steps in float64, and allows for the rounding of each in f32.
void apply_epilogue(const Epilogue& steps, const std::vector<Input>& operands, int channel_dim,
                    Expected& expected);

}  // namespace lanewise::test
