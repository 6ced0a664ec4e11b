#include "lanewise/convolution.hpp"

#include "packing.hpp"
#include "window.hpp"

// Convolution and deconvolution, in their three directions.
namespace lanewise::adapter {
namespace {

// A gradient stands in the place of its tensor.
struct Request {
    dnnl_prop_kind_t propagation;
    dnnl_alg_kind_t algorithm;
    const Descriptor* src;
    const Descriptor* weights;
    const Descriptor* bias;
    const Descriptor* dst;
    WindowArguments window;
};

// Channels last is the fastest, unless the other image has its many channels first.
Descriptor image_beside(const Descriptor& image, const Descriptor& other) {
    const bool first = other.kind == dnnl_blocked && other.blocks == 0 && other.dims[1] > 4 &&
                       other.strides[1] > 1;
    return first ? or_dense(image) : or_channels_last(image);
}

template <class Operator>
class Directions {
    static constexpr bool transposed = std::is_same_v<Operator, TransposedConvolution>;
    static constexpr auto direct = transposed ? dnnl_deconvolution_direct : dnnl_convolution_direct;
    static constexpr auto winograd =
        transposed ? dnnl_deconvolution_winograd : dnnl_convolution_winograd;

public:
    Directions(Builder& b, const Request& request)
        : b_(b),
          request_(request),
          src_(b.given(DNNL_ARG_SRC, request.src)),
          weights_(b.given(DNNL_ARG_WEIGHTS, request.weights)),
          dst_(b.given(DNNL_ARG_DST, request.dst)) {
        src_ = image_beside(src_, dst_);
        dst_ = image_beside(dst_, src_);

        // oneDNN's weights are ([G,] OC / G, IC / G, taps...), in a deconvolution too.
        const int grouped = weights_.ndims - src_.ndims;
        require((grouped == 0 || grouped == 1) && !weights_.is_empty(), "the weights are wrong");
        const dnnl_dim_t* filters = weights_.dims + grouped;
        forward_.groups = grouped == 1 ? weights_.dims[0] : 1;
        require(src_.dims[1] == forward_.groups * filters[1] &&
                    dst_.dims[1] == forward_.groups * filters[0],
                "the weights do not fit the channels");
        require(bias().is_zero() || bias().shape() == Dims{dst_.dims[1]},
                "the bias does not fit the channels");
        for (int dim = grouped; dim < weights_.ndims; ++dim) grouping_.push_back({dim});
        if (transposed) std::swap(grouping_[0], grouping_[1]);
        if (grouped == 1) grouping_[0].insert(grouping_[0].begin(), 0);

        Window window = request.window.checked(b, transposed ? dst_ : src_,
                                               transposed ? src_ : dst_, filters + 2);
        forward_.stride = std::move(window.stride);
        forward_.dilation = std::move(window.dilation);
        forward_.padding = std::move(window.padding);
        forward_.padding_end = std::move(window.padding_end);
        if constexpr (transposed) forward_.output_padding = std::move(window.slack);
        forward_.algorithm = algorithm();
        forward_.math = b.math();
    }

    // Training changes the weights at each step, so there `any` stays plain.
    void forward() {
        const bool training = b_.forward(request_.propagation);
        forward_.src = b_.bind(Role::src, b_.input(DNNL_ARG_SRC, src_));
        ProductWeights weights(b_, weights_, grouping_, !training);
        b_.bias(forward_.epilogue, bias());
        const Value dst = b_.output(DNNL_ARG_DST, dst_);
        forward_.dst = b_.bind(Role::dst, dst);
        b_.post_ops(forward_.epilogue, dst);
        forward_.src_quantization = b_.quantization(DNNL_ARG_SRC, src_.shape());
        forward_.weights_quantization =
            b_.quantization(DNNL_ARG_WEIGHTS, weights_.shape(), grouping_);
        forward_.dst_quantization = b_.quantization(DNNL_ARG_DST, dst_.shape());
        report(weights.run(std::move(forward_)));
    }

    void backward_data() {
        b_.set(dnnl_query_prop_kind, dnnl_backward_data);
        support(!weights_.is_packed(), "packed weights serve only a forward product");
        const Value weights = b_.input(DNNL_ARG_WEIGHTS, or_dense(weights_));
        forward_.weights = b_.bind(Role::weights, b_.regroup(weights, grouping_));
        forward_.src = b_.bind(Role::src_gradient, b_.output(DNNL_ARG_DIFF_SRC, src_));
        report(b_.run(SrcGradient<Operator>{
            .forward = forward_, .dst_gradient = dst_gradient(), .src_gradient = forward_.src}));
    }

    void backward_weights() {
        b_.set(dnnl_query_prop_kind, dnnl_backward_weights);
        const Value weights = b_.output(DNNL_ARG_DIFF_WEIGHTS, or_dense(weights_));
        forward_.weights = b_.bind(Role::weights_gradient, b_.regroup(weights, grouping_));
        forward_.src = b_.bind(Role::src, b_.input(DNNL_ARG_SRC, src_));
        if (!bias().is_zero()) {
            b_.bind(Role::bias_gradient,
                    b_.as_dense_f32(b_.output(DNNL_ARG_DIFF_BIAS, or_dense(bias()))));
        }
        report(b_.run(WeightsGradient<Operator>{.forward = forward_,
                                                .dst_gradient = dst_gradient(),
                                                .weights_gradient = forward_.weights,
                                                .bias_gradient = !bias().is_zero()}));
    }

private:
    [[nodiscard]] const Descriptor& bias() const { return or_zero(request_.bias); }

    Tensor dst_gradient() { return b_.bind(Role::dst_gradient, b_.input(DNNL_ARG_DIFF_DST, dst_)); }

    [[nodiscard]] Algorithm algorithm() const {
        if (request_.algorithm == winograd) return Algorithm::winograd;
        if (request_.algorithm == direct)
            return direct_allows_winograd() ? Algorithm::automatic : Algorithm::direct;
        require(!transposed && request_.algorithm == dnnl_convolution_auto,
                "there is no such algorithm");
        return Algorithm::automatic;
    }

    void report(const Plan& made) {
        const bool chosen = made.strategy().find("winograd") != std::string_view::npos;
        b_.set(dnnl_query_alg_kind, request_.algorithm != dnnl_convolution_auto ? request_.algorithm
                                    : chosen                                    ? winograd
                                                                                : direct);
    }

    Builder& b_;
    const Request& request_;
    Descriptor src_;
    Descriptor weights_;
    Descriptor dst_;
    Grouping grouping_;
    Operator forward_;
};

using Convolutions = Directions<Convolution>;
using Deconvolutions = Directions<TransposedConvolution>;

template <class Operator>
dnnl_status_t create_direction(dnnl_primitive_desc_t* result, dnnl_engine_t engine,
                               const dnnl_primitive_attr* attributes, const Request& request,
                               void (Directions<Operator>::*direction)()) {
    const auto kind = std::is_same_v<Operator, Convolution> ? dnnl_convolution : dnnl_deconvolution;
    return create(result, engine, kind, attributes,
                  [&](Builder& b) { (Directions<Operator>(b, request).*direction)(); });
}

}  // namespace

extern "C" {

dnnl_status_t dnnl_convolution_forward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    dnnl_alg_kind_t algorithm, const Descriptor* src, const Descriptor* weights,
    const Descriptor* bias, const Descriptor* dst, const dnnl_dims_t strides,
    const dnnl_dims_t dilation, const dnnl_dims_t left, const dnnl_dims_t right,
    const_dnnl_primitive_attr_t attributes) {
    return create_direction(
        result, engine, attributes,
        {propagation, algorithm, src, weights, bias, dst, {strides, dilation, left, right}},
        &Convolutions::forward);
}

dnnl_status_t dnnl_convolution_backward_data_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_alg_kind_t algorithm,
    const Descriptor* src, const Descriptor* weights, const Descriptor* dst,
    const dnnl_dims_t strides, const dnnl_dims_t dilation, const dnnl_dims_t left,
    const dnnl_dims_t right, const_dnnl_primitive_desc_t, const_dnnl_primitive_attr_t attributes) {
    return create_direction(result, engine, attributes,
                            {dnnl_backward_data,
                             algorithm,
                             src,
                             weights,
                             nullptr,
                             dst,
                             {strides, dilation, left, right}},
                            &Convolutions::backward_data);
}

dnnl_status_t dnnl_convolution_backward_weights_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_alg_kind_t algorithm,
    const Descriptor* src, const Descriptor* weights, const Descriptor* bias, const Descriptor* dst,
    const dnnl_dims_t strides, const dnnl_dims_t dilation, const dnnl_dims_t left,
    const dnnl_dims_t right, const_dnnl_primitive_desc_t, const_dnnl_primitive_attr_t attributes) {
    return create_direction(result, engine, attributes,
                            {dnnl_backward_weights,
                             algorithm,
                             src,
                             weights,
                             bias,
                             dst,
                             {strides, dilation, left, right}},
                            &Convolutions::backward_weights);
}

dnnl_status_t dnnl_deconvolution_forward_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_prop_kind_t propagation,
    dnnl_alg_kind_t algorithm, const Descriptor* src, const Descriptor* weights,
    const Descriptor* bias, const Descriptor* dst, const dnnl_dims_t strides,
    const dnnl_dims_t dilation, const dnnl_dims_t left, const dnnl_dims_t right,
    const_dnnl_primitive_attr_t attributes) {
    return create_direction(
        result, engine, attributes,
        {propagation, algorithm, src, weights, bias, dst, {strides, dilation, left, right}},
        &Deconvolutions::forward);
}

dnnl_status_t dnnl_deconvolution_backward_data_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_alg_kind_t algorithm,
    const Descriptor* src, const Descriptor* weights, const Descriptor* dst,
    const dnnl_dims_t strides, const dnnl_dims_t dilation, const dnnl_dims_t left,
    const dnnl_dims_t right, const_dnnl_primitive_desc_t, const_dnnl_primitive_attr_t attributes) {
    return create_direction(result, engine, attributes,
                            {dnnl_backward_data,
                             algorithm,
                             src,
                             weights,
                             nullptr,
                             dst,
                             {strides, dilation, left, right}},
                            &Deconvolutions::backward_data);
}

dnnl_status_t dnnl_deconvolution_backward_weights_primitive_desc_create(
    dnnl_primitive_desc_t* result, dnnl_engine_t engine, dnnl_alg_kind_t algorithm,
    const Descriptor* src, const Descriptor* weights, const Descriptor* bias, const Descriptor* dst,
    const dnnl_dims_t strides, const dnnl_dims_t dilation, const dnnl_dims_t left,
    const dnnl_dims_t right, const_dnnl_primitive_desc_t, const_dnnl_primitive_attr_t attributes) {
    return create_direction(result, engine, attributes,
                            {dnnl_backward_weights,
                             algorithm,
                             src,
                             weights,
                             bias,
                             dst,
                             {strides, dilation, left, right}},
                            &Deconvolutions::backward_weights);
}

}  // extern "C"

}  // namespace lanewise::adapter
