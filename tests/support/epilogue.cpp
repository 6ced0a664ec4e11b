#include "support/epilogue.hpp"

#include <cfloat>
#include <cmath>

#include "support/random_layout.hpp"

namespace lanewise::test {
namespace {

DataType random_type(Random& random) { return random.pick({f32, f32, f32, s32, s8, u8}); }

Input random_addend(Random& random, const Dims& shape) {
    const DataType type = random_type(random);
    const Dims smaller = random_broadcast_shape(random, shape);
    const LayoutRules rules{.broadcast = true, .blocked = random.chance(0.3)};
    return random_input(random, {type, random_layout(random, smaller, rules)});
}

}  // namespace

EpilogueInputs random_epilogue(Random& random, const Dims& shape, int channel_dim,
                               const Output& dst) {
    Index count = random.pick({0, 0, 0, 1, 1, 2, 2, 3, 5});
    if (random.chance(0.05) && element_count(shape) < 20'000) {
        count = random.chance(0.5) ? max_epilogue_steps : random.between(6, max_epilogue_steps);
    }
    std::optional<Input> old_dst;
    if (dst.layout && random.chance(0.4)) {
        old_dst = random_input(random, {f32, *dst.layout});
        old_dst->in_place = true;
    }

    EpilogueInputs epilogue;
    const double relus = count > 5 ? random.pick({0.0, 0.1}) : 0.3;
    for (Index step = 0; step < count; ++step) {
        if (random.chance(relus)) {
            epilogue.steps.push_back(relu());
        } else if (!shape.empty() && random.chance(0.4)) {
            const Tensor vector = Tensor::dense(random_type(random), {shape[channel_dim]});
            epilogue.operands.push_back(random_input(random, vector));
            epilogue.steps.push_back(bias(vector.type));
        } else {
            const bool in_place = old_dst && random.chance(0.7);
            epilogue.operands.push_back(in_place ? *old_dst : random_addend(random, shape));
            epilogue.steps.push_back(add(epilogue.operands.back().tensor));
        }
    }
    return epilogue;
}

void apply_epilogue(const Epilogue& steps, const std::vector<Input>& operands, int channel_dim,
                    Expected& expected) {
    Array& result = expected.values;
    expected.extra.resize(result.size());
    std::size_t next = 0;
    for (const Step& step : steps) {
        if (step.kind == Step::Kind::relu) {
            for (double& value : result.values) value = value < 0 ? 0 : value;
            continue;
        }
        Array operand = operands.at(next++).values;
        if (step.kind == Step::Kind::bias) {
            operand.shape.resize(result.shape.size() - channel_dim, 1);
        }
        operand = operand.broadcast_to(result.shape);
        for (Index i = 0; i < result.size(); ++i) {
            result[i] += operand[i];
            if (std::isfinite(result[i])) expected.extra[i] += FLT_EPSILON * std::abs(result[i]);
        }
    }
}

}  // namespace lanewise::test
