#pragma once

#include <cmath>
#include <cstdint>
#include <deque>
#include <lanewise/lanewise.hpp>
#include <random>
#include <vector>

namespace digits {

namespace lw = lanewise;

// An array without gaps, and the gradient of the loss with respect to it.
struct Variable {
    lw::Tensor tensor;
    std::vector<float> values = std::vector<float>(tensor.elements());
    std::vector<float> gradient = std::vector<float>(tensor.elements());
};

// A chain of layers. Each plans its operators once, and lists their runs for the forward pass, the
// backward pass and the optimiser's step.
class Network {
public:
    explicit Network(std::mt19937& random) : random_(random) {}

    Variable& variable(const lw::Tensor& tensor) {
        return variables_.emplace_back(Variable{tensor});
    }

    // 3x3, keeping the size of the image.
    Variable& convolution(Variable& x, std::int64_t channels) {
        const std::int64_t inputs = x.tensor.size(1);
        Variable& w = parameter({channels, inputs, 3, 3}, 0, 9 * inputs);
        const lw::Convolution layer{.src = x.tensor, .weights = w.tensor, .padding = {1}};
        Variable& y = forward(layer, {.src = x.values.data(), .weights = w.values.data()});
        const lw::Arguments all{.src = x.values.data(),
                                .weights = w.values.data(),
                                .dst_gradient = y.gradient.data(),
                                .src_gradient = x.gradient.data(),
                                .weights_gradient = w.gradient.data()};
        backward(lw::WeightsGradient<lw::Convolution>{layer}, all);
        if (&x != &variables_.front()) backward(lw::SrcGradient<lw::Convolution>{layer}, all);
        return y;
    }

    // Group normalisation with a ReLU as its epilogue.
    Variable& normalize_and_rectify(Variable& x, std::int64_t groups) {
        Variable& w = parameter({x.tensor.size(1)}, 1);
        Variable& b = parameter({x.tensor.size(1)}, 0);
        const lw::Tensor statistics = lw::Tensor::dense(lw::f32, {x.tensor.size(0), groups});
        const lw::GroupNormalization layer{.src = x.tensor,
                                           .groups = groups,
                                           .weights = w.tensor,
                                           .bias = b.tensor,
                                           .statistics = lw::Statistics::written,
                                           .epilogue = {lw::relu()}};
        lw::Arguments all{.src = x.values.data(),
                          .weights = w.values.data(),
                          .bias = b.values.data(),
                          .mean = variable(statistics).values.data(),
                          .variance = variable(statistics).values.data()};
        Variable& y = forward(layer, all);
        all.dst_gradient = y.gradient.data();
        all.src_gradient = x.gradient.data();
        all.weights_gradient = w.gradient.data();
        all.bias_gradient = b.gradient.data();
        backward(
            lw::Gradients<lw::GroupNormalization>{
                .forward = layer, .weights_gradient = true, .bias_gradient = true},
            all);

        // An epilogue is differentiated by itself. This runs first, in place.
        const lw::Elementwise relu{
            .src = y.tensor, .epilogue = {lw::relu()}, .gradient_from_dst = true};
        backward(lw::SrcGradient<lw::Elementwise>{relu}, {.forward_dst = y.values.data(),
                                                          .dst_gradient = y.gradient.data(),
                                                          .src_gradient = y.gradient.data()});
        return y;
    }

    Variable& max_pooling(Variable& x) {
        const lw::Pooling layer{
            .src = x.tensor, .window = {2}, .indices = lw::Pooling::Indices::compact};
        std::byte* winners =
            bytes_.emplace_back(lw::plan(layer).tensor(lw::Role::indices).bytes()).data();
        Variable& y = forward(layer, {.src = x.values.data(), .indices = winners});
        backward(lw::SrcGradient<lw::Pooling>{layer}, {.dst_gradient = y.gradient.data(),
                                                       .src_gradient = x.gradient.data(),
                                                       .indices = winners});
        return y;
    }

    // Its gradients are products of transposed views, and a sum for the bias.
    Variable& fully_connected(Variable& x, std::int64_t outputs) {
        const std::int64_t batch = x.tensor.size(0);
        const lw::Tensor rows = lw::Tensor::dense(lw::f32, {batch, x.tensor.elements() / batch});
        Variable& w = parameter({rows.size(1), outputs}, 0, rows.size(1));
        Variable& b = parameter({outputs}, 0);
        Variable& y = forward(
            lw::Matmul{.src = rows, .weights = w.tensor, .epilogue = {lw::bias()}},
            {.src = x.values.data(), .weights = w.values.data(), .operands = {b.values.data()}});
        backward(lw::Matmul{.src = y.tensor, .weights = w.tensor.transposed()},
                 {.src = y.gradient.data(), .weights = w.values.data(), .dst = x.gradient.data()});
        backward(lw::Matmul{.src = rows.transposed(), .weights = y.tensor},
                 {.src = x.values.data(), .weights = y.gradient.data(), .dst = w.gradient.data()});
        backward(lw::Reduction{.src = y.tensor, .axes = {0}},
                 {.src = y.gradient.data(), .dst = b.gradient.data()});
        return y;
    }

    // The mean cross-entropy of the scores x. `targets` has a 1 for each image's class, among
    // zeros.
    Variable& loss(Variable& x, const Variable& targets) {
        const lw::Softmax softmax{.src = x.tensor, .log = true};
        Variable& y = forward(softmax, {.src = x.values.data()});
        backward(lw::SrcGradient<lw::Softmax>{softmax}, {.forward_dst = y.values.data(),
                                                         .dst_gradient = y.gradient.data(),
                                                         .src_gradient = x.gradient.data()});
        const lw::Step mean = lw::linear(-1 / static_cast<float>(x.tensor.size(0)));
        backward(lw::Elementwise{.src = targets.tensor, .epilogue = {mean}},
                 {.src = targets.values.data(), .dst = y.gradient.data()});
        const Variable& terms =
            forward(lw::Elementwise{.src = y.tensor, .epilogue = {lw::multiply(targets.tensor)}},
                    {.src = y.values.data(), .operands = {targets.values.data()}});
        return forward(lw::Reduction{.src = terms.tensor, .epilogue = {mean}},
                       {.src = terms.values.data()});
    }

    void predict() const { run(forward_); }

    // One step of gradient descent with momentum.
    void learn(float rate) {
        step_ = -rate;
        run(forward_);
        run(backward_);
        run(update_);
    }

private:
    struct Call {
        lw::Plan plan;
        lw::Arguments arguments;
    };

    static void run(const std::deque<Call>& calls) {
        for (const Call& call : calls) call.plan.run(call.arguments);
    }

    template <class Operator>
    Variable& forward(const Operator& operation, const lw::Arguments& arguments) {
        Call& call = forward_.emplace_back(Call{lw::plan(operation), arguments});
        Variable& result = variable(call.plan.dst());
        call.arguments.dst = result.values.data();
        return result;
    }

    // What is listed last runs first.
    template <class Operator>
    void backward(const Operator& operation, const lw::Arguments& arguments) {
        backward_.push_front({lw::plan(operation), arguments});
    }

    // It starts at `centre`, with He's noise if it has `inputs`.
    Variable& parameter(const lw::Dims& shape, float centre, std::int64_t inputs = 0) {
        Variable& w = variable(lw::Tensor::dense(lw::f32, shape));
        const float reach = inputs > 0 ? std::sqrt(6 / static_cast<float>(inputs)) : 0;
        for (float& value : w.values)
            value = centre + reach * (static_cast<float>(random_()) * 0x1p-31F - 1);

        // velocity = gradient + 0.9 velocity, and then w += step * velocity.
        float* velocity = variable(w.tensor).values.data();
        const lw::Elementwise accelerate{.src = w.tensor, .epilogue = {lw::add_dst(0.9F)}};
        const lw::Elementwise move{.src = w.tensor,
                                   .epilogue = {lw::multiply(lw::Tensor{lw::f32}), lw::add_dst()}};
        update_.push_back({lw::plan(accelerate), {.src = w.gradient.data(), .dst = velocity}});
        update_.push_back(
            {lw::plan(move), {.src = velocity, .dst = w.values.data(), .operands = {&step_}}});
        return w;
    }

    std::mt19937& random_;
    std::deque<Variable> variables_;  // The first is the input.
    std::deque<std::vector<std::byte>> bytes_;
    std::deque<Call> forward_;
    std::deque<Call> backward_;
    std::deque<Call> update_;
    float step_ = 0;
};

}  // namespace digits
