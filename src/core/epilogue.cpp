#include "core/epilogue.hpp"

#include <cmath>

#include "core/fail.hpp"

namespace lanewise {
namespace {

using Kind = Step::Kind;

// The names of a step's function and of its parameters; null past the last.
struct Signature {
    const char* name;
    std::array<const char*, 2> parameters{};
};

Signature signature_of(Kind kind) {
    switch (kind) {
        case Kind::relu: return {"relu"};
        case Kind::leaky_relu: return {"leaky_relu", {"slope"}};
        case Kind::clip: return {"clip", {"low", "high"}};
        case Kind::linear: return {"linear", {"scale", "shift"}};
        case Kind::elu: return {"elu", {"alpha"}};
        case Kind::gelu: return {"gelu"};
        case Kind::gelu_tanh: return {"gelu_tanh"};
        case Kind::silu: return {"silu"};
        case Kind::sigmoid: return {"sigmoid"};
        case Kind::hard_sigmoid: return {"hard_sigmoid", {"alpha", "beta"}};
        case Kind::hard_swish: return {"hard_swish"};
        case Kind::mish: return {"mish"};
        case Kind::softplus: return {"softplus", {"beta"}};
        case Kind::tanh: return {"tanh"};
        case Kind::exp: return {"exp"};
        case Kind::log: return {"log"};
        case Kind::sqrt: return {"sqrt"};
        case Kind::square: return {"square"};
        case Kind::abs: return {"abs"};
        case Kind::pow: return {"pow", {"exponent"}};
        case Kind::round: return {"round"};
        case Kind::bias: return {"bias"};
        case Kind::add: return {"add"};
        case Kind::subtract: return {"subtract"};
        case Kind::multiply: return {"multiply"};
        case Kind::divide: return {"divide"};
        case Kind::minimum: return {"minimum"};
        case Kind::maximum: return {"maximum"};
        case Kind::is_equal: return {"is_equal"};
        case Kind::is_not_equal: return {"is_not_equal"};
        case Kind::is_less: return {"is_less"};
        case Kind::is_less_equal: return {"is_less_equal"};
        case Kind::is_greater: return {"is_greater"};
        case Kind::is_greater_equal: return {"is_greater_equal"};
        case Kind::prelu: return {"prelu"};
        case Kind::add_dst: return {"add_dst", {"scale", "zero_point"}};
    }
    reject("epilogue", "{} is no Step::Kind", static_cast<int>(kind));
}

// Null if the step's parameter is allowed.
const char* broken_rule(const Step& step, std::size_t parameter) {
    const float value = step.parameters[parameter];
    if (step.kind == Kind::clip) {
        if (std::isnan(value)) return "a number";
        return value < step.parameters[0] ? "at least low" : nullptr;
    }
    if (step.kind == Kind::softplus) {
        const bool moderate = std::abs(value) >= 1e-30F && std::abs(value) <= 1e30F;
        return moderate ? nullptr : "from 1e-30 to 1e30 in magnitude";
    }
    return std::isfinite(value) ? nullptr : "finite";
}

}  // namespace

Step relu() { return {Kind::relu}; }
Step leaky_relu(float slope) { return {Kind::leaky_relu, {}, {slope}}; }
Step clip(float low, float high) { return {Kind::clip, {}, {low, high}}; }
Step linear(float scale, float shift) { return {Kind::linear, {}, {scale, shift}}; }
Step elu(float alpha) { return {Kind::elu, {}, {alpha}}; }
Step gelu() { return {Kind::gelu}; }
Step gelu_tanh() { return {Kind::gelu_tanh}; }
Step silu() { return {Kind::silu}; }
Step sigmoid() { return {Kind::sigmoid}; }
Step hard_sigmoid(float alpha, float beta) { return {Kind::hard_sigmoid, {}, {alpha, beta}}; }
Step hard_swish() { return {Kind::hard_swish}; }
Step mish() { return {Kind::mish}; }
Step softplus(float beta) { return {Kind::softplus, {}, {beta}}; }
Step tanh() { return {Kind::tanh}; }
Step exp() { return {Kind::exp}; }
Step log() { return {Kind::log}; }
Step sqrt() { return {Kind::sqrt}; }
Step square() { return {Kind::square}; }
Step abs() { return {Kind::abs}; }
Step pow(float exponent) { return {Kind::pow, {}, {exponent}}; }
Step round() { return {Kind::round}; }

Step bias(DataType type) { return {Kind::bias, {.type = type}}; }
Step add(Tensor operand) { return {Kind::add, std::move(operand)}; }
Step subtract(Tensor operand) { return {Kind::subtract, std::move(operand)}; }
Step multiply(Tensor operand) { return {Kind::multiply, std::move(operand)}; }
Step divide(Tensor operand) { return {Kind::divide, std::move(operand)}; }
Step minimum(Tensor operand) { return {Kind::minimum, std::move(operand)}; }
Step maximum(Tensor operand) { return {Kind::maximum, std::move(operand)}; }
Step is_equal(Tensor operand) { return {Kind::is_equal, std::move(operand)}; }
Step is_not_equal(Tensor operand) { return {Kind::is_not_equal, std::move(operand)}; }
Step is_less(Tensor operand) { return {Kind::is_less, std::move(operand)}; }
Step is_less_equal(Tensor operand) { return {Kind::is_less_equal, std::move(operand)}; }
Step is_greater(Tensor operand) { return {Kind::is_greater, std::move(operand)}; }
Step is_greater_equal(Tensor operand) { return {Kind::is_greater_equal, std::move(operand)}; }
Step prelu(Tensor slopes) { return {Kind::prelu, std::move(slopes)}; }
Step add_dst(float scale, float zero_point) { return {Kind::add_dst, {}, {scale, zero_point}}; }

Step multiply_by_reciprocal(Tensor operand) { return {Kind::divide, std::move(operand), {1}}; }

bool takes_reciprocal(const Step& step) {
    return step.kind == Kind::divide && step.parameters[0] != 0;
}

bool has_operand(Kind kind) { return kind >= Kind::bias; }

bool Step::takes_pointer() const { return has_operand(kind) && kind != Kind::add_dst; }

// Kernels are named by this, so it gives as many digits as tell the parameters from any others.
std::string Step::to_string() const {
    const auto [name, names] = signature_of(kind);
    if (takes_reciprocal(*this)) return "multiply_by_reciprocal";
    if (names[0] == nullptr) return name;
    if (names[1] == nullptr || (kind == Kind::add_dst && parameters[1] == 0))
        return text("{}({})", name, parameters[0]);
    return text("{}({}, {})", name, parameters[0], parameters[1]);
}

void check_parameters(const char* subject, std::size_t number, const Step& step) {
    const auto [name, names] = signature_of(step.kind);
    for (std::size_t i = 0; i < names.size() && names[i] != nullptr; ++i) {
        if (const char* rule = broken_rule(step, i)) {
            reject(subject, "epilogue step {} is {}, but {} must be {}", number, step.to_string(),
                   names[i], rule);
        }
    }
}

}  // namespace lanewise
