#include "onednn_network.hpp"

#include <algorithm>

namespace resnet50 {
namespace {

using Kind = Layer::Kind;
using Tag = OneDnnNetwork::Tag;

constexpr auto inference = dnnl::prop_kind::forward_inference;

dnnl::memory::desc floats(const Shape& shape, Tag tag) {
    return {shape, dnnl::memory::data_type::f32, tag};
}

dnnl::memory::desc row_of(Activation x) { return floats({1, x.channels}, Tag::nc); }

dnnl::primitive_attr attributes_of(const Layer& layer) {
    dnnl::post_ops post_ops;
    if (layer.residual) post_ops.append_sum();
    if (layer.relu) post_ops.append_eltwise(dnnl::algorithm::eltwise_relu, 0, 0);
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(post_ops);
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    return attributes;
}

}  // namespace

OneDnnNetwork::OneDnnNetwork(const Network& network, std::span<const float> input, Tag activations)
    : network_(network), buffers_(network) {
    const Layer& first = network.front();
    contents_.at(first.src.buffer) =
        reordered(view(floats(first.src.shape(), Tag::nhwc), input.data()),
                  describe(first, activations).src_desc());

    std::size_t scratchpad_bytes = 0;
    for (const Layer& layer : network) {
        const dnnl::primitive_desc descriptor = describe(layer, activations);
        scratchpad_bytes = std::max(scratchpad_bytes, descriptor.scratchpad_desc().get_size());
        append(layer, descriptor);
    }
    share_scratchpad(scratchpad_bytes);
}

PassTimes OneDnnNetwork::run() {
    PassTimes times;
    Stopwatch watch;
    for (const Step& step : steps_) {
        for (const Call& call : step.calls) call.primitive.execute(stream_, call.arguments);
        stream_.wait();
        times.layers.push_back(watch.lap());
    }
    return times;
}

dnnl::primitive_desc OneDnnNetwork::describe(const Layer& layer, Tag activations) const {
    const auto held = [&](Activation x) { return contents_.at(x.buffer).get_desc(); };
    const Shape window(2, layer.window.size);
    const Shape stride(2, layer.window.stride);
    const Shape padding(2, layer.window.padding);
    const auto bias = floats({layer.dst.channels}, Tag::x);
    const auto attributes = attributes_of(layer);

    switch (layer.kind) {
        case Kind::convolution: {
            // Three channels make no block, so oneDNN chooses the photo's layout for those.
            const bool free_src = layer.src.channels == 3 && activations != Tag::nhwc;
            return dnnl::convolution_forward::primitive_desc(
                engine_, inference, dnnl::algorithm::convolution_auto,
                floats(layer.src.shape(), free_src ? Tag::any : activations),
                floats(layer.weights_shape(), Tag::any), bias,
                layer.residual ? held(layer.dst) : floats(layer.dst.shape(), activations), stride,
                padding, padding, attributes);
        }
        case Kind::max_pool:
        case Kind::average_pool:
            return dnnl::pooling_forward::primitive_desc(
                engine_, inference,
                layer.kind == Kind::max_pool ? dnnl::algorithm::pooling_max
                                             : dnnl::algorithm::pooling_avg_exclude_padding,
                held(layer.src), floats(layer.dst.shape(), Tag::any), stride, window, {0, 0},
                padding, padding, attributes);
        case Kind::linear:
            return dnnl::inner_product_forward::primitive_desc(
                engine_, inference, row_of(layer.src), floats(layer.weights_shape(), Tag::any),
                bias, row_of(layer.dst), attributes);
        case Kind::softmax: break;
    }
    return dnnl::softmax_forward::primitive_desc(
        engine_, inference, dnnl::algorithm::softmax_accurate, row_of(layer.src), row_of(layer.dst),
        1, attributes);
}

void OneDnnNetwork::append(const Layer& layer, const dnnl::primitive_desc& descriptor) {
    Step& step =
        steps_.emplace_back(Step{.implementation = descriptor.impl_info_str(), .calls = {}});

    dnnl::memory src = contents_.at(layer.src.buffer);
    if (layer.src.side == 1) {  // One pixel lies alike in every layout.
        src = view(descriptor.src_desc(), src.get_data_handle());
    } else if (src.get_desc() != descriptor.src_desc()) {
        const dnnl::memory wanted = allocate(descriptor.src_desc());
        step.calls.push_back(
            {dnnl::reorder(src, wanted), {{DNNL_ARG_FROM, src}, {DNNL_ARG_TO, wanted}}});
        step.implementation += " after a reorder";
        src = wanted;
    }
    const dnnl::memory dst = view(descriptor.dst_desc(), buffers_[layer.dst].data());
    contents_.at(layer.dst.buffer) = dst;

    Call call{dnnl::primitive(descriptor), {{DNNL_ARG_SRC, src}, {DNNL_ARG_DST, dst}}};
    if (!layer.weights.empty()) {
        const Tag plain = layer.kind == Kind::linear ? Tag::oi : Tag::oihw;
        call.arguments[DNNL_ARG_WEIGHTS] =
            reordered(view(floats(layer.weights_shape(), plain), layer.weights.data()),
                      descriptor.weights_desc());
        call.arguments[DNNL_ARG_BIAS] = view(descriptor.weights_desc(1), layer.bias.data());
    }
    step.calls.push_back(call);
}

void OneDnnNetwork::share_scratchpad(std::size_t bytes) {
    const dnnl::memory scratchpad =
        allocate({{static_cast<std::int64_t>(bytes)}, dnnl::memory::data_type::u8, Tag::x});
    for (Step& step : steps_) step.calls.back().arguments[DNNL_ARG_SCRATCHPAD] = scratchpad;
}

dnnl::memory OneDnnNetwork::view(const dnnl::memory::desc& layout, const void* data) const {
    return {layout, engine_, const_cast<void*>(data)};
}

dnnl::memory OneDnnNetwork::allocate(const dnnl::memory::desc& layout) {
    return view(layout, allocations_.emplace_back(layout.get_size()).bytes().data());
}

dnnl::memory OneDnnNetwork::reordered(dnnl::memory from, const dnnl::memory::desc& layout) {
    dnnl::memory to = allocate(layout);
    dnnl::reorder(from, to).execute(stream_, from, to);
    stream_.wait();
    return to;
}

}  // namespace resnet50
