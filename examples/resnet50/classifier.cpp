#include "classifier.hpp"

#include <algorithm>

namespace resnet50 {
namespace {

namespace lw = lanewise;

lw::Tensor as_image(Activation x) { return lw::Tensor::channels_last(lw::f32, x.shape()); }
lw::Tensor as_row(Activation x) { return lw::Tensor::dense(lw::f32, {1, x.channels}); }

// These steps run in registers, before the result is stored: none costs a pass over memory.
lw::Epilogue epilogue_of(const Layer& layer) {
    lw::Epilogue epilogue{lw::bias()};
    if (layer.residual) epilogue.push_back(lw::add(as_image(layer.dst)));
    if (layer.relu) epilogue.push_back(lw::relu());
    return epilogue;
}

lw::Convolution convolution_of(const Layer& layer) {
    return {
        .src = as_image(layer.src),
        .weights = lw::Tensor::dense(lw::f32, layer.weights_shape()),
        .stride = {layer.window.stride},
        .padding = {layer.window.padding},
        .epilogue = epilogue_of(layer),
        .constant_weights = true,
    };
}

lw::Pooling pooling_of(const Layer& layer, lw::Pooling::Kind kind) {
    return {
        .src = as_image(layer.src),
        .kind = kind,
        .window = {layer.window.size},
        .stride = {layer.window.stride},
        .padding = {layer.window.padding},
    };
}

lw::Matmul matmul_of(const Layer& layer) {
    return {
        .src = as_row(layer.src),
        // PyTorch stores (outputs, inputs). Transposing changes the layout, and moves no data.
        .weights = lw::Tensor::dense(lw::f32, layer.weights_shape()).transposed(),
        .epilogue = epilogue_of(layer),
        .constant_weights = true,
    };
}

lw::Plan plan_layer(const Layer& layer, const lw::PlanOptions& options) {
    using enum Layer::Kind;
    switch (layer.kind) {
        case convolution: return lw::plan(convolution_of(layer), options);
        case max_pool: return lw::plan(pooling_of(layer, lw::Pooling::Kind::max), options);
        case average_pool: return lw::plan(pooling_of(layer, lw::Pooling::Kind::average), options);
        case linear: return lw::plan(matmul_of(layer), options);
        case softmax: break;
    }
    return lw::plan(lw::Softmax{.src = as_row(layer.src)}, options);
}

}  // namespace

Classifier::Classifier(const Network& network, int threads, const lw::PlanOptions& options)
    : network_(network), executor_(threads), buffers_(network) {
    Stopwatch watch;
    for (const Layer& layer : network) {
        steps_.push_back({.layer = &layer, .plan = plan_layer(layer, options)});
    }
    planning_milliseconds_ = watch.lap();

    // The layers run one at a time, so a workspace for the neediest serves them all.
    std::size_t workspace_size = 0;
    for (auto& [layer, plan, weights] : steps_) {
        if (layer->weights.empty()) {
            workspace_size = std::max(workspace_size, plan.workspace_size(threads));
        } else {
            weights = plan.pack(layer->weights.data(), &executor_);
            workspace_size = std::max(workspace_size, plan.workspace_size(threads, weights));
        }
    }
    packing_milliseconds_ = watch.lap();
    workspace_ = Buffer(workspace_size);
}

PassTimes Classifier::run() {
    PassTimes times;
    Stopwatch watch;
    for (const Step& step : steps_) {
        run(step);
        times.layers.push_back(watch.lap());
    }
    return times;
}

void Classifier::run(const Step& step) {
    const Layer& layer = *step.layer;
    lw::Arguments arguments{
        .src = buffers_[layer.src].data(),
        .dst = buffers_[layer.dst].data(),
        .executor = &executor_,
        .workspace = workspace_.bytes(),
    };
    if (!layer.weights.empty()) {
        arguments.weights = step.weights;
        // One pointer for each step of the epilogue that reads a tensor. It may be dst itself.
        arguments.operands.push_back(layer.bias.data());
        if (layer.residual) arguments.operands.push_back(arguments.dst);
    }
    step.plan.run(arguments);
}

}  // namespace resnet50
