#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "support/buffer.hpp"
#include "support/epilogue.hpp"
#include "support/errors.hpp"
#include "support/numbers.hpp"
#include "support/random_layout.hpp"
#include "support/random_products.hpp"
#include "support/settings.hpp"

// Convolution and matmul on narrow floating-point types and on integers.
namespace lanewise::test {
namespace {

template <class Operator>
constexpr bool is_matmul = std::is_same_v<Operator, Matmul>;

Matmul random_matmul(Random& random, const Budget& budget) {
    const auto [src, weights] = random_matrix_shapes(random, budget);
    return {.src = {f32, random_matrix_layout(random, src, true)},
            .weights = {f32, random_matrix_layout(random, weights, true)},
            .constant_weights = random.chance(0.5)};
}

// Some are channels first throughout, for the strategies that need that.
template <class Operator>
Operator with_layouts(Random& random, Operator convolution) {
    if (random.chance(0.75)) {
        convolution.src.layout = random_image_layout(random, convolution.src.shape(), true);
        convolution.weights.layout = random_layout(random, convolution.weights.shape());
    }
    convolution.constant_weights = random.chance(0.5);
    return convolution;
}

Convolution random_convolution(Random& random, const Budget& budget) {
    return with_layouts(random, random_shapes(random, budget, random.chance(0.35)));
}

TransposedConvolution random_transposed(Random& random, const Budget& budget) {
    return with_layouts(random, random_transposed_shapes(random, budget));
}

// Gives the operator a dst of this type and an epilogue, and returns the operands.
template <class Operator>
std::vector<Input> randomise_result(Random& random, Operator& operation, DataType type) {
    const Dims shape = result_shape(operation);
    if (random.chance(0.6)) {
        operation.dst = is_matmul<Operator> ? random_matrix_layout(random, shape, false)
                                            : random_image_layout(random, shape, false);
    }
    operation.dst.type = type;
    const int channel_dim = is_matmul<Operator> ? static_cast<int>(shape.size()) - 1 : 1;
    const EpilogueInputs epilogue = random_epilogue(random, shape, channel_dim, operation.dst);
    operation.epilogue = epilogue.steps;
    return epilogue.operands;
}

DataType random_float(Random& random) {
    return random.pick({bf16, bf16, bf16, f16, f16, f32, f8_e4m3, f8_e5m2});
}

template <class Operator>
void randomise_float_types(Random& random, Operator& operation) {
    operation.src.type = random_float(random);
    operation.weights.type = random.chance(0.7) ? operation.src.type : random_float(random);
    if (random.chance(0.3)) operation.math = MathMode::allow_bf16;
}

// Where a plan may round its inputs, they are such that this changes nothing.
template <class Operator>
Array random_values(Random& random, const Operator& operation, const Dims& shape) {
    const Array values = Array::random(random, shape, f32);
    return operation.math == MathMode::strict ? values : values.rounded_to(bf16);
}

template <class Operator>
Trial float_trial(Random& random, Operator operation) {
    randomise_float_types(random, operation);
    const DataType dst = random.pick({f32, f32, operation.src.type, random_float(random), s8});
    const std::vector<Input> operands = randomise_result(random, operation, dst);
    const Array src = random_values(random, operation, operation.src.shape());
    return make_trial(operation, src, random_values(random, operation, operation.weights.shape()),
                      operands);
}

Trial gradient_trial(Random& random, Convolution forward, bool of_weights) {
    randomise_float_types(random, forward);
    const Array dst_gradient = random_values(random, forward, result_shape(forward));
    const Output result = random.chance(0.5) ? Output(f32) : Output();
    if (of_weights) {
        const WeightsGradient<Convolution> gradient{
            .forward = forward, .weights_gradient = result, .bias_gradient = true};
        return make_trial(gradient, random_values(random, forward, forward.src.shape()),
                          dst_gradient);
    }
    const SrcGradient<Convolution> gradient{.forward = forward, .src_gradient = result};
    return make_trial(gradient, dst_gradient,
                      random_values(random, forward, forward.weights.shape()));
}

// The shapes that the scales and zero points of an operator can have, other than one for all.
struct Channels {
    Dims src_scales;
    Dims src_zero_points;
    Dims weights;
    Dims dst;
};

// `shape` with all dimensions but one cut to size 1.
Dims only(Dims shape, std::size_t dim) {
    for (std::size_t other = 0; other < shape.size(); ++other) {
        if (other != dim) shape[other] = 1;
    }
    return shape;
}

Channels channels_of(const Convolution& operation) {
    return {{},
            only(operation.src.shape(), 1),
            only(operation.weights.shape(), 0),
            only(result_shape(operation), 1)};
}

Channels channels_of(const TransposedConvolution& operation) {
    return {{},
            only(operation.src.shape(), 1),
            operation.groups == 1 ? only(operation.weights.shape(), 1) : Dims{},
            only(result_shape(operation), 1)};
}

Channels channels_of(const Matmul& operation) {
    const Dims& src = operation.src.shape();
    Channels channels{src, {src.back()}, operation.weights.shape(), result_shape(operation)};
    channels.src_scales.back() = 1;
    channels.weights[std::max(operation.weights.rank() - 2, 0)] = 1;
    if (operation.src.rank() == 1 || operation.weights.rank() == 1)
        channels.src_scales = channels.weights = {};
    return channels;
}

// The trial is worked out for an operator whose tensors are less their zero points, and whose
// epilogue has the scales as steps.
template <class Operator>
class IntegerTrial {
public:
    IntegerTrial(Random& random, Operator operation)
        : random_(random), given_(std::move(operation)) {}

    Trial make() {
        given_.src.type = random_.pick({u8, u8, s8});
        given_.weights.type = random_.pick({s8, s8, u8});
        given_.dst = s32;
        const bool raw = random_.chance(0.4);
        const std::vector<Input> operands =
            raw ? std::vector<Input>{}
                : randomise_result(random_, given_,
                                   random_.pick({f32, f32, u8, s8, bf16, s32, f8_e4m3}));
        plain_ = given_;
        plain_.epilogue.clear();
        plain_.src = Tensor::dense(s32, given_.src.shape());
        plain_.weights = Tensor::dense(s32, given_.weights.shape());

        const Channels channels = channels_of(given_);
        const Input src = random_src();
        const Input weights = random_input(random_, given_.weights);
        const Array a = less_zero_points(src, given_.src_quantization, Role::src_zero_points,
                                         channels.src_zero_points);
        const Array b = less_zero_points(weights, given_.weights_quantization,
                                         Role::weights_zero_points, channels.weights);
        if (!raw) {
            scale(given_.src_quantization, Role::src_scales, channels.src_scales);
            scale(given_.weights_quantization, Role::weights_scales, channels.weights);
            plain_.epilogue.insert(plain_.epilogue.end(), given_.epilogue.begin(),
                                   given_.epilogue.end());
            operands_.insert(operands_.end(), operands.begin(), operands.end());
            quantize_dst(channels.dst);
        }

        Trial trial = make_trial(plain_, a, b, operands_);
        trial.plan = planner(given_);
        trial.src = src;
        trial.weights = weights;
        trial.operands = operands;
        trial.inputs = inputs_;
        return trial;
    }

private:
    // Some targets have a faster way for bytes below 128, which a single larger one must turn off.
    Input random_src() {
        Array values = Array::random(random_, given_.src.shape(), given_.src.type);
        if (given_.src.type == u8 && values.size() > 0 && random_.chance(0.4)) {
            for (double& value : values.values) value = std::max(std::floor(value / 2), 100.0);
            const Index last = values.size() - 1;
            if (random_.chance(0.6))
                values[random_.pick({Index{0}, last, random_.between(0, last)})] = 255;
        }
        return make_input(given_.src, values);
    }

    Tensor random_part(DataType type, const Dims& channels) {
        return {type, random_.chance(0.5) ? Layout() : Layout::dense(channels)};
    }

    const Input& keep(Role role, const Tensor& tensor, const Array& values) {
        return inputs_.emplace_back(role, make_input(tensor, values)).second;
    }

    void add_step(Step step, const Array& values) {
        step.operand = Tensor::dense(f32, values.shape);
        operands_.push_back({step.operand, values});
        plain_.epilogue.push_back(step);
    }

    Array less_zero_points(const Input& input, Quantization& quantization, Role role,
                           const Dims& channels) {
        Array values = input.values;
        if (random_.chance(0.5)) return values;
        const Tensor& tensor = quantization.zero_points.emplace(
            random_part(random_.pick({s32, input.tensor.type}), channels));
        const Array points =
            keep(role, tensor, Array::random(random_, tensor.shape(), input.tensor.type))
                .values.broadcast_to(values.shape);
        for (Index i = 0; i < values.size(); ++i) values[i] -= points[i];
        return values;
    }

    void scale(Quantization& quantization, Role role, const Dims& channels) {
        if (random_.chance(0.2)) return;
        const Tensor& tensor =
            quantization.scales.emplace(random_part(random_.pick({f32, f32, bf16}), channels));
        Array scales =
            keep(role, tensor, Array::uniform(random_, tensor.shape(), 0.005, 0.03)).values;
        if (std::is_same_v<Operator, Convolution> && tensor.rank() > 0)
            std::swap(scales.shape[0], scales.shape[1]);
        add_step(multiply({}), scales);
    }

    void quantize_dst(const Dims& channels) {
        if (random_.chance(0.5)) {
            const Tensor& tensor =
                given_.dst_quantization.scales.emplace(random_part(f32, channels));
            Array scales =
                keep(Role::dst_scales, tensor, Array::uniform(random_, tensor.shape(), 0.3, 3))
                    .values;
            for (double& value : scales.values) value = 1 / value;
            add_step(multiply({}), scales.rounded_to(f32));
            saturate(plain_.epilogue, given_.dst.type.value_or(f32));
        }
        if (!is_floating(given_.dst.type.value_or(f32)) && random_.chance(0.5)) {
            const Tensor& tensor =
                given_.dst_quantization.zero_points.emplace(random_part(s32, channels));
            add_step(add({}),
                     keep(Role::dst_zero_points, tensor, Array::random(random_, tensor.shape(), s8))
                         .values);
        }
    }

    Random& random_;
    Operator given_;
    Operator plain_;
    std::vector<Input> operands_;  // Of `plain_`.
    std::vector<std::pair<Role, Input>> inputs_;
};

constexpr Coverage some_strategies{.every_strategy = false};

template <auto make, Budget (*budget)(Random&) = Budget::usual>
Trial on_floats(Random& random) {
    return float_trial(random, make(random, budget(random)));
}

template <auto make, Budget (*budget)(Random&) = Budget::usual>
Trial on_integers(Random& random) {
    return IntegerTrial(random, make(random, budget(random))).make();
}

TEST(NarrowFloats, RandomConvolutions) {
    check_random(90, on_floats<random_convolution>, some_strategies);
}
TEST(NarrowFloats, RandomTransposedConvolutions) {
    check_random(20, on_floats<random_transposed>, some_strategies);
}
TEST(NarrowFloats, RandomMatmuls) { check_random(80, on_floats<random_matmul>, some_strategies); }

TEST(NarrowFloats, RandomGradients) {
    const auto trial = [](Random& random) {
        const bool of_weights = random.chance(0.6);
        return gradient_trial(random, random_convolution(random, Budget::usual(random)),
                              of_weights);
    };
    check_random(40, trial, some_strategies);
}

TEST(Integers, RandomConvolutions) {
    check_random(160, on_integers<random_convolution>, some_strategies);
}
TEST(Integers, RandomTransposedConvolutions) {
    check_random(30, on_integers<random_transposed>, some_strategies);
}
TEST(Integers, RandomMatmuls) { check_random(140, on_integers<random_matmul>, some_strategies); }

TEST(HeavyPrecision, RandomLargeProblems) {
    check_random(3, on_floats<random_convolution, Budget::large>, some_strategies);
    check_random(4, on_integers<random_convolution, Budget::large>, some_strategies);
    check_random(3, on_integers<random_matmul, Budget::large>, some_strategies);
}

// A caller's block looks like the copy that pads each tap to a group of the atom, but holds poison.
TEST(Precision, PaddedChannelsOfSrcAreNotRead) {
    Random random(1);
    for (const auto& [channels, block] : {std::pair(3, 4), {7, 8}, {15, 16}, {35, 64}}) {
        const Layout layout = Layout::channels_blocked({1, channels, 5}, block);
        const Dims filters{8, channels, 2};
        check(make_trial(Convolution{.src = Tensor{bf16, layout},
                                     .weights = Tensor::dense(bf16, filters),
                                     .algorithm = Algorithm::direct},
                         random));

        const Tensor point = Tensor::dense(s32, {1, 1, 1});
        Convolution bytes{.src = Tensor{u8, layout}, .weights = Tensor::dense(s8, filters)};
        Trial trial =
            make_trial(bytes, Array::filled(layout.shape(), 2), Array::filled(filters, 2));
        trial.weights = make_input(bytes.weights, Array::filled(filters, 3));
        bytes.weights_quantization.zero_points = point;
        trial.plan = planner(bytes);
        trial.inputs = {
            {Role::weights_zero_points, make_input(point, Array::filled(point.shape(), 1))}};
        check_answer(trial, Array::filled({1, 8, 4}, 2 * 2 * 2 * channels));
    }
}

TEST(NarrowFloats, NothingIsReadPastTheEndOfK) {
    Array src = Array::filled({16, 33}, std::nan(""));
    std::fill_n(src.values.begin(), 33, 1);
    Array answer = Array::filled({16, 64}, std::nan(""));
    std::fill_n(answer.values.begin(), 64, 33);
    const Matmul matmul{.src = Tensor::dense(bf16, src.shape),
                        .weights = Tensor::dense(bf16, {33, 64})};
    check_answer(make_trial(matmul, src, Array::filled({33, 64}, 1)), answer);
}

TEST(NarrowFloats, SmallPlainWeightsOfF16) {
    const Matmul matmul{.src = Tensor::dense(f16, {16, 8}), .weights = Tensor::dense(f16, {8, 70})};
    check_answer(make_trial(matmul, Array::filled({16, 8}, 3), Array::filled({8, 70}, 0.5)),
                 Array::filled({16, 70}, 12));
}

TEST(Integers, PairsOfProductsDoNotSaturate) {
    const Convolution convolution{.src = Tensor::channels_last(u8, {1, 2, 1, 1}),
                                  .weights = Tensor::dense(s8, {20, 2, 1, 1})};
    check_answer(make_trial(convolution, Array::filled({1, 2, 1, 1}, 255),
                            Array::filled({20, 2, 1, 1}, 127)),
                 Array::filled({1, 20, 1, 1}, 64770));
}

// 2^24 + 1 is no f32.
TEST(Integers, SumsBeyondTheRangeOfF32AreExact) {
    const Index inputs = 601;
    const Convolution convolution{.src = Tensor::channels_last(u8, {1, inputs, 1, 1}),
                                  .weights = Tensor::dense(s8, {1, inputs, 1, 1})};
    check_answer(make_trial(convolution, Array::filled(convolution.src.shape(), 255),
                            Array::filled(convolution.weights.shape(), 127)),
                 Array::filled({1, 1, 1, 1}, 601 * 255 * 127));
}

TEST(Integers, IndependentRowsRoundTheirScalesAndBiasAlike) {
    constexpr Index k = 64;
    constexpr Index n = 256;
    Random random(1);
    const auto filled = [&](DataType type, const Dims& shape) {
        return Buffer(Tensor::dense(type, shape), Array::random(random, shape, type));
    };
    const Buffer src = filled(s8, {4, k});
    const Buffer weights = filled(s8, {k, n});
    const Buffer scales = filled(f32, {4, 1});
    const Buffer shifts = filled(f32, {n});
    const auto first_row = [&](Index m) {
        const Plan planned = plan(Matmul{.src = Tensor::dense(s8, {m, k}),
                                         .weights = weights.tensor(),
                                         .epilogue = {bias()},
                                         .src_quantization = {.scales = Tensor::dense(f32, {m, 1})},
                                         .independent_rows = true},
                                  {.target = test_targets().front()});
        const Buffer dst(planned.dst());
        planned.run({.src = src.data(),
                     .weights = weights.data(),
                     .dst = dst.data(),
                     .src_scales = scales.data(),
                     .operands = {shifts.data()}});
        std::vector<double> values = dst.read().values;
        values.resize(n);
        return values;
    };
    EXPECT_EQ(first_row(1), first_row(4));
}

Convolution small_convolution(DataType src, DataType weights) {
    return {.src = Tensor::channels_last(src, {1, 4, 3, 3}),
            .weights = Tensor::dense(weights, {6, 4, 1, 1})};
}

TEST(Precision, DstHasTheTypeThatCallersExpect) {
    EXPECT_EQ(plan(small_convolution(bf16, f32)).dst().type, bf16);
    Convolution integers = small_convolution(s8, u8);
    EXPECT_EQ(plan(integers).dst().type, s32);
    integers.src_quantization.scales = Tensor{f32};
    EXPECT_EQ(plan(integers).dst().type, f32);
    EXPECT_EQ(plan(WeightsGradient<Convolution>{small_convolution(f16, f16)}).dst().type, f16);
}

TEST(Precision, WrongQuantisationIsNamed) {
    const auto refused = [](DataType type, Quantization Convolution::* part,
                            const Quantization& value, const char* message) {
        Convolution convolution = small_convolution(type, type);
        convolution.*part = value;
        expect_error([&] { (void)plan(convolution); }, message);
    };
    refused(s8, &Convolution::weights_quantization, {.scales = Tensor::dense(f32, {5, 1, 1, 1})},
            "convolution: weights_scales have shape (5, 1, 1, 1), but for weights (6, 4, 1, 1) "
            "their size along dimension 0 must be 1 or 6");
    refused(s8, &Convolution::src_quantization, {.scales = Tensor::dense(f32, {4, 1, 1})},
            "convolution: src_scales have shape (4, 1, 1), but for src (1, 4, 3, 3) they cannot "
            "vary along dimension 1");
    refused(bf16, &Convolution::src_quantization, {.zero_points = Tensor{s32}},
            "convolution: src is bf16 and has zero points, but only integers can");
}

TEST(Precision, ARunChecksItsScalesAndZeroPoints) {
    Convolution convolution = small_convolution(u8, s8);
    convolution.src_quantization.zero_points = Tensor{s32};
    const Plan planned = plan(convolution);
    const Buffer src(convolution.src);
    const Buffer weights(convolution.weights);
    const Buffer dst(planned.dst());
    const std::int32_t zero_point = 256;
    Arguments arguments{.src = src.data(), .weights = weights.data(), .dst = dst.data()};
    const auto run = [&] { planned.run(arguments); };
    expect_error(run, "convolution: src_zero_points is null");
    arguments.src_zero_points = &zero_point;
    expect_error(run,
                 "convolution: src_zero_points hold 256, but for u8 they must be from 0 to 255");
    arguments.dst_scales = &zero_point;
    expect_error(run, "convolution: it takes no dst_scales");
    EXPECT_TRUE(dst.is_untouched());
}

}  // namespace
}  // namespace lanewise::test
