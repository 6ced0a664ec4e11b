#include <gtest/gtest.h>

#include <cmath>

#include "gpu/driver.hpp"
#include "support/epilogue.hpp"
#include "support/pooling.hpp"
#include "support/random_layout.hpp"
#include "support/softmax.hpp"

// Softmax, pooling, element-wise and reorder. The suites named Sample* have one problem for each
// shape of kernel, and are those that the slow OpenCL devices run.
namespace lanewise::test {
namespace {

constexpr double infinity = HUGE_VAL;
const double nan = std::nan("");

DataType random_float(Random& random) { return random.pick({f32, f32, bf16, f16}); }

Tensor random_tensor(Random& random, const Dims& shape, bool input) {
    const DataType type = random_float(random);
    return {type, random_layout(random, shape, {.broadcast = input})};
}

// Half are given by their type alone.
Output random_output(Random& random, const Dims& shape) {
    const Tensor tensor = random_tensor(random, shape, false);
    return random.chance(0.5) ? Output(tensor) : Output(tensor.type);
}

Dims random_shape(Random& random, Index elements) {
    Dims shape(random.between(1, 4));
    for (Index& size : shape) {
        const Index wanted = random.pick<Index>({1, 2, 3, 7, 8, 16, 24, 33, 64, 200, 1000, 4096});
        size = std::min(wanted, elements);
        elements /= size;
    }
    random.shuffle(shape);
    return shape;
}

Array with_special_values(Random& random, Array values) {
    for (Index count = random.pick({0, 0, 0, 1, 5}); count > 0 && values.size() > 0; --count) {
        const double special = random.pick({nan, infinity, -infinity, -infinity});
        values[random.between(0, values.size() - 1)] = special;
    }
    return values;
}

template <class Operator>
GpuTrial with_epilogue(Operator operation, Trial trial, const EpilogueInputs& epilogue,
                       int channel_dim) {
    operation.epilogue = epilogue.steps;
    trial.operands = epilogue.operands;
    apply_epilogue(epilogue.steps, epilogue.operands, channel_dim, trial.expected);
    return {operation, std::move(trial)};
}

EpilogueInputs maybe_epilogue(Random& random, const Dims& shape, int channel_dim,
                              const Output& dst) {
    return random.chance(0.4) ? random_epilogue(random, shape, channel_dim, dst) : EpilogueInputs{};
}

GpuTrial softmax_trial(const Softmax& softmax, const Array& values,
                       const EpilogueInputs& epilogue = {}, bool in_place = false) {
    Input src = make_input(softmax.src, values);
    src.in_place = in_place;
    return with_epilogue(softmax, {.src = src, .expected = expected_softmax(softmax, src.values)},
                         epilogue, (softmax.axis + softmax.src.rank()) % softmax.src.rank());
}

GpuTrial softmax_trial(const Softmax& softmax) {
    Random random(1);
    return softmax_trial(softmax, Array::uniform(random, softmax.src.shape(), -8, 8));
}

// The forward dst and dst_gradient must be given in full.
GpuTrial gradient_trial(const SrcGradient<Softmax>& gradient, Random& random,
                        const EpilogueInputs& epilogue = {}) {
    const Softmax& forward = gradient.forward;
    const Array x = Array::uniform(random, forward.src.shape(), -4, 4);
    const Input y =
        make_input({*forward.dst.type, *forward.dst.layout}, expected_softmax(forward, x).values);
    const Input g =
        random_input(random, {*gradient.dst_gradient.type, *gradient.dst_gradient.layout});
    return with_epilogue(gradient,
                         {.expected = expected_softmax_gradient(forward, y.values, g.values),
                          .dst_gradient = g,
                          .inputs = {{Role::forward_dst, y}}},
                         epilogue, forward.axis);
}

GpuTrial pooling_trial(const Pooling& pooling, const Array& values,
                       const EpilogueInputs& epilogue = {}) {
    const Input src = make_input(pooling.src, values);
    const Pooled pooled = pool(pooling, src.values);
    Trial trial{.src = src, .expected = pooled.dst};
    if (pooling.indices != Pooling::Indices::none)
        trial.results = {{Role::indices, pooled.indices}};
    return with_epilogue(pooling, trial, epilogue, 1);
}

GpuTrial pooling_trial(const Pooling& pooling) {
    Random random(2);
    return pooling_trial(pooling, Array::random(random, pooling.src.shape(), pooling.src.type));
}

GpuTrial gradient_trial(const SrcGradient<Pooling>& gradient, Random& random,
                        const EpilogueInputs& epilogue = {}) {
    const Pooling& forward = gradient.forward;
    const gpu::Plan plan = gpu::plan(gradient, gpu::Device("opencl"));
    const Array src = Array::random(random, forward.src.shape(), f32);
    const Input g = random_input(random, plan.tensor(Role::dst_gradient));
    Trial trial{.expected = pool_gradient(forward, src, g.values), .dst_gradient = g};
    if (forward.indices != Pooling::Indices::none) {
        trial.inputs = {{Role::indices, make_input(plan.tensor(Role::indices),
                                                   pool(forward, src).indices.values)}};
    }
    return with_epilogue(gradient, trial, epilogue, 1);
}

Pooling random_gpu_pooling(Random& random, bool needs_indices) {
    using Indices = Pooling::Indices;
    Pooling pooling = random_pooling(random, random.pick({60, 600, 2000}));
    pooling.src = random_tensor(random, pooling.src.shape(), !needs_indices);
    if (pooling.kind == Pooling::Kind::max && (needs_indices || random.chance(0.5))) {
        pooling.indices = random.pick({Indices::compact, Indices::flat});
        if (random.chance(0.3)) pooling.indices_tensor = s32;
    }
    return pooling;
}

GpuTrial reorder_trial(const Tensor& src, const Tensor& dst) {
    Random random(3);
    const Input input = random_input(random, src);
    return {Reorder{src, dst}, {.src = input, .expected = {input.values}}};
}

TEST(GpuSoftmax, RandomForward) {
    check_random_on_gpus(60, [](Random& random) {
        const Dims shape = random_shape(random, 5000);
        Softmax softmax{.src = random_tensor(random, shape, true)};
        softmax.dst = random_output(random, shape);
        softmax.axis = static_cast<int>(random.between(0, std::ssize(shape) - 1));
        softmax.log = random.chance(0.4);
        softmax.masked = random.chance(0.3);
        const double spread = random.pick({1.0, 10.0, 200.0});
        const Array values =
            with_special_values(random, Array::uniform(random, shape, -spread, spread));
        if (random.chance(0.15)) {
            softmax.dst = softmax.src = random_tensor(random, shape, false);
            return softmax_trial(softmax, values, {}, true);
        }
        return softmax_trial(softmax, values,
                             maybe_epilogue(random, shape, softmax.axis, softmax.dst));
    });
}

TEST(GpuSoftmax, RandomGradient) {
    check_random_on_gpus(30, [](Random& random) {
        const Dims shape = random_shape(random, 5000);
        SrcGradient<Softmax> gradient{{.src = Tensor::dense(f32, shape)}};
        gradient.forward.dst = random_tensor(random, shape, false);
        gradient.forward.axis = static_cast<int>(random.between(0, std::ssize(shape) - 1));
        gradient.forward.log = random.chance(0.4);
        gradient.dst_gradient = random_tensor(random, shape, true);
        gradient.src_gradient = random_output(random, shape);
        const auto epilogue =
            maybe_epilogue(random, shape, gradient.forward.axis, gradient.src_gradient);
        return gradient_trial(gradient, random, epilogue);
    });
}

TEST(GpuSoftmax, SpecialRows) {
    for (const bool log : {false, true}) {
        for (const bool masked : {false, true}) {
            const Softmax softmax{.src = Tensor::dense(f32, {5, 2}), .log = log, .masked = masked};
            check_on_gpus(softmax_trial(softmax, {{5, 2},
                                                  {-infinity, -infinity, -1e30, -1e30, nan, 1,
                                                   infinity, 1, -infinity, -3e38}}));
        }
    }
    GpuTrial ones = softmax_trial({.src = Tensor::dense(f32, {16, 1})});
    ones.trial.expected.bound = 0;
    check_on_gpus(ones);
}

// Each turn brings a new maximum, and the first turns bring only -inf.
TEST(GpuSoftmax, LongRisingRows) {
    for (const Dims& shape : {Dims{1, 300'000}, Dims{3000, 32}}) {
        const int axis = shape[0] == 1 ? 1 : 0;
        Array values = Array::filled(shape, -infinity);
        for (Index i = values.size() / 4; i < values.size(); ++i)
            values[i] = 2e-5 * static_cast<double>(i);
        check_on_gpus(softmax_trial({.src = Tensor::dense(f32, shape), .axis = axis}, values));
    }
}

TEST(GpuPooling, RandomForward) {
    check_random_on_gpus(60, [](Random& random) {
        Pooling pooling = random_gpu_pooling(random, false);
        Array values = with_special_values(random, Array::random(random, pooling.src.shape(), f32));
        if (random.chance(0.3)) {
            for (double& value : values.values) value = std::round(2 * value);  // For ties.
        }
        const Dims shape = pool(pooling, values).dst.values.shape;
        pooling.dst = random_output(random, shape);
        return pooling_trial(pooling, values, maybe_epilogue(random, shape, 1, pooling.dst));
    });
}

TEST(GpuPooling, RandomGradient) {
    check_random_on_gpus(40, [](Random& random) {
        SrcGradient<Pooling> gradient{random_gpu_pooling(random, true)};
        const Dims& shape = gradient.forward.src.shape();
        gradient.dst_gradient = random_tensor(
            random, pool(gradient.forward, Array::filled(shape, 0)).dst.values.shape, true);
        gradient.src_gradient = random_output(random, shape);
        return gradient_trial(gradient, random,
                              maybe_epilogue(random, shape, 1, gradient.src_gradient));
    });
}

TEST(GpuPooling, NoAdaptiveWindowsGiveAZeroGradient) {
    Random random(1);
    const SrcGradient<Pooling> gradient{{.src = Tensor::dense(f32, {2, 3, 5, 7}),
                                         .kind = Pooling::Kind::average,
                                         .output_size = {0, 3}}};
    check_on_gpus(gradient_trial(gradient, random));
}

TEST(GpuPooling, SpecialWindows) {
    // The second is shared by lanes, which must agree on the first maximum and on the last NaN.
    for (const Index side : {3, 12}) {
        const Pooling pooling{.src = Tensor::dense(f32, {1, 2, side, side}),
                              .window = {side},
                              .indices = Pooling::Indices::flat};
        for (const double value : {nan, -infinity, 1.0}) {
            check_on_gpus(pooling_trial(pooling, Array::filled(pooling.src.shape(), value)));
        }
    }
    check_on_gpus(pooling_trial({.src = Tensor::dense(f32, {1, 1, 4, 4}),
                                 .kind = Pooling::Kind::average_with_padding,
                                 .window = {3},
                                 .stride = {2},
                                 .padding = {1},
                                 .ceil_mode = true}));
    check_on_gpus(pooling_trial({.src = Tensor::channels_last(s8, {1, 8, 4, 6}), .window = {2}}));
    check_on_gpus(pooling_trial(
        {.src = Tensor::dense(f32, {2, 3, 50}), .window = {3}, .stride = {Index{1} << 32}}));
    check_on_gpus(
        pooling_trial({.src = Tensor::dense(f32, {2, 3, 0}), .window = {2}, .padding = {1}}));
}

TEST(GpuPooling, LongSumsKeepTheirBound) {
    const Pooling pooling{.src = Tensor::dense(f32, {1, 1, 400'000}),
                          .kind = Pooling::Kind::average,
                          .output_size = {1}};
    check_on_gpus(pooling_trial(pooling, Array::filled(pooling.src.shape(), 0.1)));
}

TEST(GpuReorder, RandomLayoutsAndTypes) {
    check_random_on_gpus(60, [](Random& random) {
        const Dims shape = random_shape(random, 6000);
        Tensor src = random_tensor(random, shape, true);
        Tensor dst = random_tensor(random, shape, false);
        if (random.chance(0.3)) src.type = random.pick({s8, u8, s32, f8_e4m3, f8_e5m2});
        if (random.chance(0.3)) dst.type = random.pick({s8, u8, s32, f8_e4m3, f8_e5m2});
        return reorder_trial(src, dst);
    });
}

TEST(GpuReorder, ScalarsAndEmptyTensors) {
    check_on_gpus(reorder_trial(Tensor::dense(f32, {}), Tensor::dense(bf16, {})));
    check_on_gpus(reorder_trial(Tensor::dense(f32, {3, 0}), Tensor::dense(f32, {3, 0})));
}

// A lane takes more when there is enough to fill the device, and an NVIDIA GPU is large.
TEST(GpuStreaming, LargeTensors) {
    const Index scale = test_devices().front().info().runtime == gpu::Runtime::cuda ? 32 : 1;
    check_on_gpus(softmax_trial({.src = Tensor::dense(f32, {scale * 9001, 2})}));
    check_on_gpus(pooling_trial({.src = Tensor::dense(bf16, {scale, 3, 12001}), .window = {2}}));
    const Tensor image = Tensor::dense(bf16, {scale, 72, 3700});
    check_on_gpus(reorder_trial(image, Tensor::channels_last(f16, image.shape())));
    check_on_gpus(reorder_trial(Tensor::dense(bf16, {scale * 9000 + 1}),
                                Tensor::dense(f32, {scale * 9000 + 1})));
}

TEST(SampleSoftmax, AlongRows) {
    check_on_gpus(softmax_trial({.src = Tensor::dense(bf16, {5, 1000})}));
}

TEST(SampleSoftmax, AcrossRowsInTurns) {
    check_on_gpus(softmax_trial({.src = Tensor::dense(f32, {600, 36}), .axis = 0, .log = true}));
}

TEST(SampleSoftmax, Gradient) {
    Random random(4);
    const Tensor tensor = Tensor::dense(f16, {9, 50});
    check_on_gpus(gradient_trial({{.src = tensor, .dst = tensor, .axis = 1}, tensor}, random));
}

TEST(SamplePooling, MaximumWithIndicesAndItsGradient) {
    Random random(5);
    const Pooling pooling{.src = Tensor::channels_last(f32, {2, 8, 9, 9}),
                          .window = {3},
                          .stride = {2},
                          .padding = {1},
                          .indices = Pooling::Indices::flat};
    check_on_gpus(pooling_trial(pooling));
    check_on_gpus(gradient_trial({pooling}, random));
}

TEST(SamplePooling, GlobalAverage) {
    check_on_gpus(pooling_trial({.src = Tensor::dense(bf16, {2, 10, 7, 7}),
                                 .kind = Pooling::Kind::average,
                                 .output_size = {1}}));
}

TEST(SampleReorder, TransposesIntoPaddedBlocks) {
    check_on_gpus(reorder_trial(Tensor::dense(f32, {2, 19, 5, 12}),
                                Tensor::channels_blocked(f16, {2, 19, 5, 12}, 16)));
}

}  // namespace
}  // namespace lanewise::test
