#include "cpu/kernels/steps.hpp"

#include "ops/step_math.hpp"

namespace lanewise::cpu {

jit::Vec apply_step(jit::Builder& b, const Step& step, jit::Vec x, jit::Vec y) {
    return ops::StepMath<jit::Builder, jit::Vec, jit::Compare>{b}.apply(step, x, y);
}

int operations_of(const Step& step) {
    using Kind = Step::Kind;
    switch (step.kind) {
        case Kind::relu:
        case Kind::square:
        case Kind::abs:
        case Kind::bias:
        case Kind::add:
        case Kind::subtract:
        case Kind::multiply:
        case Kind::add_dst: return 1;
        case Kind::hard_swish: return 5;
        case Kind::exp: return 18;
        case Kind::divide:
        case Kind::sqrt:
        case Kind::sigmoid:
        case Kind::silu:
        case Kind::elu: return 24;
        case Kind::tanh:
        case Kind::gelu_tanh:
        case Kind::gelu:
        case Kind::mish: return 32;
        case Kind::softplus:
        case Kind::log: return 44;
        case Kind::pow:
            if (!ops::is_simple_exponent(step.parameters[0])) return 90;
            return step.parameters[0] >= 1 ? 2 : 24;
        default: return 3;
    }
}

}  // namespace lanewise::cpu
