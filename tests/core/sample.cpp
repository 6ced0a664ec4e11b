#include "sample.hpp"

#include <utility>

#include "lanewise/lanewise.hpp"
#include "support/settings.hpp"

namespace lanewise::test {
namespace {

// Enough for the inputs of any sample.
constexpr Index input_size = 1 << 17;

std::vector<float> random_floats(std::uint64_t seed, Index count, double scale) {
    Random random(seed);
    const Array array = Array::uniform(random, {count}, -scale, scale);
    return {array.values.begin(), array.values.end()};
}

}  // namespace

Sample::Sample(Plan given, bool weighted, float scale)
    : plan(std::move(given)),
      src(random_floats(1, input_size, scale)),
      weights(random_floats(2, weighted ? input_size : 0, 1)),
      bias(random_floats(3, weighted ? plan.dst().size(1) : 0, scale)) {}

Arguments Sample::arguments(Bits& dst, Executor* executor) const {
    dst.resize(plan.dst().bytes() / sizeof(float));
    Arguments arguments{.src = src.data(), .dst = dst.data(), .executor = executor};
    if (!weights.empty()) {
        arguments.weights = weights.data();
        arguments.operands = {bias.data()};
    }
    return arguments;
}

Bits Sample::run(Executor* executor) const {
    Bits dst;
    plan.run(arguments(dst, executor));
    return dst;
}

Bits Sample::run_serially() const {
    SerialExecutor serial;
    return run(&serial);
}

Convolution sample_convolution(Index batch, Index side) {
    return {.src = Tensor::channels_last(f32, {batch, 32, side, side}),
            .weights = Tensor::dense(f32, {32, 32, 3, 3}),
            .padding = {1},
            .epilogue = {bias()}};
}

Sample sample(Index side) {
    return {plan(sample_convolution(1, side), {.target = test_targets().front()}), true};
}

std::vector<Sample> samples(const std::string& target, float scale) {
    std::vector<Sample> all;
    const auto add_all = [&](const MakePlan& make_plan, bool weighted) {
        for (const Plan& each : every_plan(make_plan, target))
            all.emplace_back(each, weighted, scale);
    };
    Convolution pointwise = sample_convolution(1, 48);
    pointwise.weights = Tensor::dense(f32, {32, 32, 1, 1});
    pointwise.padding = {};
    add_all(planner(sample_convolution()), true);
    add_all(planner(pointwise), true);
    add_all(planner(Matmul{.src = Tensor::dense(f32, {48, 900}),
                           .weights = Tensor::dense(f32, {900, 70}),
                           .epilogue = {bias()}}),
            true);

    const Tensor image = Tensor::channels_last(f32, {2, 40, 40, 40});
    add_all(planner(Pooling{
                .src = image, .kind = Pooling::Kind::average, .window = {3}, .stride = {1}}),
            false);
    add_all(planner(Softmax{.src = image, .axis = 1}), false);
    add_all(planner(Reorder{.src = image}), false);
    return all;
}

}  // namespace lanewise::test
