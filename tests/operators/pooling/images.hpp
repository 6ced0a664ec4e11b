#pragma once

#include <cmath>

#include "support/epilogue.hpp"
#include "support/random_layout.hpp"

// The random tensors of the tests in this folder.
namespace lanewise::test {

using Types = std::initializer_list<DataType>;

inline constexpr Types wide_floats = {f32, f32, f32, bf16, f16};
inline constexpr Types number_types = {f32, f32, bf16, f16, f8_e4m3, f8_e5m2, s32, s8, u8};

inline Tensor random_image(Random& random, const Dims& shape, Types types) {
    const DataType type = random.pick(types);
    if (random.chance(0.15)) return Tensor::dense(type, shape);
    return {type, random_layout(random, shape, {.broadcast = true})};
}

// Some have many ties, some no positive value, and some a few special ones.
inline Array random_values(Random& random, const Tensor& tensor) {
    Array values = Array::random(random, tensor.shape(), tensor.type);
    if (tensor.type != s8 && tensor.type != u8) {
        const double shift = random.pick({0.0, 0.0, -2.0});
        const bool coarse = random.chance(0.3);
        for (double& value : values.values)
            value = (coarse ? std::round(2 * value) : value) + shift;
        for (Index left = random.pick({0, 0, 4}); left > 0 && values.size() > 0; --left) {
            const double special = random.pick({-HUGE_VAL, HUGE_VAL, std::nan("")});
            values[random.between(0, values.size() - 1)] = special;
        }
    }
    return values.rounded_to(tensor.type);
}

inline Output random_result(Random& random, const Dims& shape, Types types) {
    Output result;
    if (random.chance(0.4)) result.type = random.pick(types);
    if (random.chance(0.6)) result.layout = random_layout(random, shape);
    return result;
}

// Gives the trial a random epilogue, and returns its steps. They may fix the type of `dst`.
inline Epilogue add_epilogue(Random& random, Output& dst, Trial& trial) {
    if (dst.layout && !dst.type) dst.type = f32;
    const Output readable = dst.type == f32 ? dst : Output();
    EpilogueInputs epilogue = random_epilogue(random, trial.expected.values.shape, 1, readable);
    apply_epilogue(epilogue.steps, epilogue.operands, 1, trial.expected);
    trial.operands = std::move(epilogue.operands);
    return epilogue.steps;
}

}  // namespace lanewise::test
