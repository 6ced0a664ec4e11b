#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <optional>
#include <type_traits>
#include <vector>

#include "array.hpp"
#include "lanewise/lanewise.hpp"

// Reads the dataclasses of lanewise.ops into the structs of the same names.
namespace lanewise::python {
namespace {

// The names of each enumeration, in its order.
using Names = std::vector<std::string_view>;

Names names_of(Algorithm) { return {"automatic", "direct", "winograd"}; }
Names names_of(MathMode) { return {"strict", "allow_bf16"}; }
Names names_of(Statistics) { return {"computed", "written", "given"}; }
Names names_of(Attention::Causal) { return {"none", "top_left", "bottom_right"}; }
Names names_of(Pooling::Kind) { return {"max", "average", "average_with_padding"}; }
Names names_of(Pooling::Indices) { return {"none", "compact", "flat"}; }
Names names_of(Resampling::Kind) { return {"nearest", "nearest_exact", "linear"}; }
Names names_of(LocalResponseNorm::Kind) { return {"across_channels", "within_channel"}; }

Names names_of(LocalResponseNorm::EvenWindow) {
    return {"longer_in_front", "longer_behind", "shortened"};
}

Names names_of(Reduction::Kind) {
    return {"sum", "mean", "maximum", "minimum", "product", "power_sum", "norm"};
}

// clang-format off
Names names_of(Step::Kind) {
    return {"relu", "leaky_relu", "clip", "linear", "elu", "gelu", "gelu_tanh", "silu", "sigmoid",
            "hard_sigmoid", "hard_swish", "mish", "softplus", "tanh", "exp", "log", "sqrt",
            "square", "abs", "pow", "round", "bias", "add", "subtract", "multiply", "divide",
            "minimum", "maximum", "is_equal", "is_not_equal", "is_less", "is_less_equal",
            "is_greater", "is_greater_equal", "prelu", "add_dst"};
}
// clang-format on

// A value in a field of a Python object.
struct Field {
    nb::handle owner;
    const char* name;
    nb::object value;

    [[nodiscard]] std::string subject() const { return join(class_of(owner), ": ", name); }

    [[noreturn]] void expect(std::string_view what) const {
        raise_type_error(subject(), " is ", nb::repr(value).c_str(), ", but must be ", what);
    }

    void expect_class(const char* module, const char* type) const {
        if (!nb::isinstance(value, nb::module_::import_(module).attr(type)))
            expect(join("a ", module, ".", type));
    }

    [[nodiscard]] int choice(const Names& names) const {
        std::string_view given;
        nb::try_cast(value, given);
        if (const auto found = std::ranges::find(names, given); found != names.end())
            return static_cast<int>(found - names.begin());
        std::string list;
        for (const std::string_view known : names) list += join(" '", known, "'");
        reject(subject(), " is ", nb::repr(value).c_str(), ", but must be one of", list);
    }
};

// Copies the fields of an object into variables: read("src", op.src)("dst", op.dst).
class Reader {
public:
    explicit Reader(nb::handle object) : object_(object) {}

    template <class Member>
    const Reader& operator()(const char* name, Member& member) const {
        convert(Field{object_, name, object_.attr(name)}, member);
        return *this;
    }

private:
    nb::handle object_;
};

void convert(const Field& field, bool& flag) {
    if (!nb::try_cast(plain_number(field.value), flag)) field.expect("True or False");
}

template <std::signed_integral Integer>
void convert(const Field& field, Integer& number) {
    if (PyIndex_Check(field.value.ptr()) == 0 || !nb::try_cast(field.value, number))
        field.expect(join("an integer of ", std::to_string(8 * sizeof number), " bits"));
}

template <std::floating_point Real>
void convert(const Field& field, Real& number) {
    if (!nb::try_cast(field.value, number)) field.expect("a number");
}

template <class Enumeration>
    requires std::is_enum_v<Enumeration>
void convert(const Field& field, Enumeration& value) {
    value = static_cast<Enumeration>(field.choice(names_of(value)));
}

void convert(const Field& field, Tensor& tensor) {
    if (!nb::try_cast(field.value, tensor))
        field.expect("a lanewise.Tensor, such as lanewise.Tensor.of(array)");
}

void convert(const Field& field, Output& output) {
    if (field.value.is_none()) return;
    if (nb::isinstance<Tensor>(field.value)) {
        output = nb::cast<Tensor>(field.value);
    } else {
        output = data_type_of(field.value, field.subject());
    }
}

template <class Value>
void convert(const Field& field, std::optional<Value>& value) {
    if (!field.value.is_none()) convert(field, value.emplace());
}

// One value counts as a list of one, and None as an empty list.
template <class Value>
void convert(const Field& field, std::vector<Value>& values) {
    if (field.value.is_none()) return;
    if (!nb::isinstance<nb::tuple>(field.value) && !nb::isinstance<nb::list>(field.value))
        return convert(field, values.emplace_back());
    for (const nb::handle item : field.value)
        convert(Field{field.owner, field.name, nb::borrow(item)}, values.emplace_back());
}

void convert(const Field& field, Step& step) {
    field.expect_class("lanewise", "Step");
    std::optional<Tensor> operand;
    std::vector<float> parameters;
    Reader{field.value}("kind", step.kind)("operand", operand)("parameters", parameters);
    if (operand.has_value() != step.takes_pointer() || parameters.size() > step.parameters.size() ||
        (operand && !parameters.empty()))
        field.expect("made by a function of lanewise.steps");
    if (operand) step.operand = *operand;
    std::ranges::copy(parameters, step.parameters.begin());
}

void convert(const Field& field, Quantization& quantization) {
    if (field.value.is_none()) return;
    field.expect_class("lanewise.ops", "Quantization");
    Reader{field.value}("scales", quantization.scales)("zero_points", quantization.zero_points);
}

// clang-format off
template <class Operator>
void fill_product(const Reader& read, Operator& op) {
    read("src", op.src)("weights", op.weights)("dst", op.dst)("epilogue", op.epilogue)
        ("constant_weights", op.constant_weights)("math", op.math)
        ("src_quantization", op.src_quantization)("weights_quantization", op.weights_quantization)
        ("dst_quantization", op.dst_quantization);
}

template <class Operator>
void fill_window(const Reader& read, Operator& op) {
    read("stride", op.stride)("padding", op.padding)("padding_end", op.padding_end)
        ("dilation", op.dilation);
}

template <class Operator>
void fill_normalization(const Reader& read, Operator& op) {
    read("src", op.src)("dst", op.dst)("weights", op.weights)("bias", op.bias)
        ("epsilon", op.epsilon)("statistics", op.statistics)("epilogue", op.epilogue)
        ("dst_quantization", op.dst_quantization);
}

void fill(const Reader& read, Convolution& op) {
    fill_product(read, op);
    fill_window(read, op);
    read("groups", op.groups)("algorithm", op.algorithm);
}

void fill(const Reader& read, TransposedConvolution& op) {
    fill_product(read, op);
    fill_window(read, op);
    read("groups", op.groups)("algorithm", op.algorithm)("output_padding", op.output_padding);
}

void fill(const Reader& read, Matmul& op) {
    fill_product(read, op);
    read("quantize_rows", op.quantize_rows)("independent_rows", op.independent_rows);
}

void fill(const Reader& read, Attention& op) {
    read("query", op.query)("key", op.key)("value", op.value)("dst", op.dst)("mask", op.mask)
        ("causal", op.causal)("scale", op.scale);
}

void fill(const Reader& read, Softmax& op) {
    read("src", op.src)("dst", op.dst)("axis", op.axis)("log", op.log)("masked", op.masked)
        ("relaxed", op.relaxed)("epilogue", op.epilogue)("src_quantization", op.src_quantization)
        ("dst_quantization", op.dst_quantization);
}

void fill(const Reader& read, Pooling& op) {
    fill_window(read, op);
    read("src", op.src)("dst", op.dst)("kind", op.kind)("window", op.window)
        ("ceil_mode", op.ceil_mode)("output_size", op.output_size)("epilogue", op.epilogue)
        ("indices", op.indices)("indices_tensor", op.indices_tensor);
}

void fill(const Reader& read, Resampling& op) {
    read("src", op.src)("dst", op.dst)("kind", op.kind)("output_size", op.output_size)
        ("scale_factors", op.scale_factors)("align_corners", op.align_corners)
        ("epilogue", op.epilogue);
}

void fill(const Reader& read, LocalResponseNorm& op) {
    read("src", op.src)("dst", op.dst)("kind", op.kind)("size", op.size)("alpha", op.alpha)
        ("beta", op.beta)("k", op.k)("even_window", op.even_window)("epilogue", op.epilogue);
}

void fill(const Reader& read, LayerNormalization& op) {
    fill_normalization(read("axis", op.axis), op);
}

void fill(const Reader& read, RmsNormalization& op) {
    fill_normalization(read("axis", op.axis), op);
}

void fill(const Reader& read, GroupNormalization& op) {
    fill_normalization(read("groups", op.groups), op);
}

void fill(const Reader& read, BatchNormalization& op) { fill_normalization(read, op); }

void fill(const Reader& read, Reduction& op) {
    read("src", op.src)("dst", op.dst)("kind", op.kind)("axes", op.axes)("keep_dims", op.keep_dims)
        ("p", op.p)("epsilon", op.epsilon)("at_least", op.at_least)("epilogue", op.epilogue);
}

void fill(const Reader& read, Elementwise& op) {
    read("src", op.src)("dst", op.dst)("epilogue", op.epilogue)
        ("gradient_from_dst", op.gradient_from_dst);
}

void fill(const Reader& read, Select& op) {
    read("mask", op.mask)("src", op.src)("other", op.other)("dst", op.dst)("epilogue", op.epilogue);
}

void fill(const Reader& read, Sum& op) {
    read("sources", op.sources)("scales", op.scales)("dst", op.dst)("epilogue", op.epilogue);
}

void fill(const Reader& read, Prelu& op) {
    read("src", op.src)("weights", op.weights)("dst", op.dst);
}

void fill(const Reader& read, Reorder& op) {
    read("src", op.src)("dst", op.dst)("epilogue", op.epilogue)
        ("src_quantization", op.src_quantization)("dst_quantization", op.dst_quantization);
}

void fill(const Reader& read, Concat& op) {
    read("sources", op.sources)("axis", op.axis)("dst", op.dst);
}

void fill(const Reader& read, Shuffle& op) {
    read("src", op.src)("dst", op.dst)("groups", op.groups)("axis", op.axis);
}

template <class Operator>
void fill(const Reader& read, SrcGradient<Operator>& gradient) {
    read("dst_gradient", gradient.dst_gradient)("src_gradient", gradient.src_gradient)
        ("epilogue", gradient.epilogue);
}

template <class Operator>
void fill(const Reader& read, WeightsGradient<Operator>& gradient) {
    read("dst_gradient", gradient.dst_gradient)("weights_gradient", gradient.weights_gradient)
        ("bias_gradient", gradient.bias_gradient);
}

template <class Operator>
void fill(const Reader& read, Gradients<Operator>& gradients) {
    read("dst_gradient", gradients.dst_gradient)("src_gradient", gradients.src_gradient)
        ("weights_gradient", gradients.weights_gradient)("bias_gradient", gradients.bias_gradient);
}
// clang-format on

// An operator, or a gradient with its operator.
struct Request {
    nb::handle forward;
    nb::handle gradient;
    const PlanOptions& options;
};

template <template <class> class Gradient, class Operator>
Plan plan_gradient(const Operator& op, const Request& request) {
    if constexpr (requires(Gradient<Operator> gradient) { plan(gradient); }) {
        Gradient<Operator> gradient{op};
        fill(Reader(request.gradient), gradient);
        return plan(gradient, request.options);
    } else {
        raise_type_error("plan: ", class_of(request.forward), " has no ",
                         class_of(request.gradient));
    }
}

template <class Operator>
Plan plan_as(const Request& request) {
    Operator op;
    fill(Reader(request.forward), op);
    if (!request.gradient.is_valid()) return plan(op, request.options);
    const std::string kind = class_of(request.gradient);
    if (kind == "SrcGradient") return plan_gradient<SrcGradient>(op, request);
    if (kind == "WeightsGradient") return plan_gradient<WeightsGradient>(op, request);
    return plan_gradient<Gradients>(op, request);
}

struct Planner {
    std::string_view name;
    Plan (*plan)(const Request&);
};

constexpr std::array planners = std::to_array<Planner>({
    {"Attention", plan_as<Attention>},
    {"BatchNormalization", plan_as<BatchNormalization>},
    {"Concat", plan_as<Concat>},
    {"Convolution", plan_as<Convolution>},
    {"Elementwise", plan_as<Elementwise>},
    {"GroupNormalization", plan_as<GroupNormalization>},
    {"LayerNormalization", plan_as<LayerNormalization>},
    {"LocalResponseNorm", plan_as<LocalResponseNorm>},
    {"Matmul", plan_as<Matmul>},
    {"Pooling", plan_as<Pooling>},
    {"Prelu", plan_as<Prelu>},
    {"Reduction", plan_as<Reduction>},
    {"Reorder", plan_as<Reorder>},
    {"Resampling", plan_as<Resampling>},
    {"RmsNormalization", plan_as<RmsNormalization>},
    {"Select", plan_as<Select>},
    {"Shuffle", plan_as<Shuffle>},
    {"Softmax", plan_as<Softmax>},
    {"Sum", plan_as<Sum>},
    {"TransposedConvolution", plan_as<TransposedConvolution>},
});

}  // namespace

Plan plan_of(nb::handle op, const PlanOptions& options) {
    const std::string name = class_of(op);
    const bool is_gradient =
        name == "SrcGradient" || name == "WeightsGradient" || name == "Gradients";
    const nb::object forward = is_gradient ? nb::getattr(op, "forward") : nb::borrow(op);
    const auto* planner = std::ranges::find(planners, class_of(forward), &Planner::name);
    if (planner == planners.end())
        raise_type_error("plan: ", class_of(forward), " is no operator of lanewise.ops");
    return planner->plan({forward, is_gradient ? op : nb::handle(), options});
}

}  // namespace lanewise::python
