#include "peer.hpp"

#include <omp.h>

#include <algorithm>
#include <numeric>
#include <oneapi/dnnl/dnnl.hpp>

#include "common/fail.hpp"
#include "common/timing.hpp"

namespace lanewise::bench {
namespace {

using cli::Direction;
using Descriptor = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

constexpr auto inference = dnnl::prop_kind::forward_inference;
constexpr auto training = dnnl::prop_kind::forward_training;
constexpr double race_seconds = 0.05;

const dnnl::engine& engine() {
    static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
    return cpu;
}

dnnl::memory::data_type type_of(DataType type) {
    switch (type) {
        case f32: return dnnl::memory::data_type::f32;
        case s32: return dnnl::memory::data_type::s32;
        case s8: return dnnl::memory::data_type::s8;
        case u8: return dnnl::memory::data_type::u8;
    }
    return dnnl::memory::data_type::undef;
}

Descriptor describe_blocked(const Tensor& tensor) {
    struct Blocked {
        int rank;
        int block;
        Tag tag;
    };
    for (const auto& [rank, block, tag] :
         {Blocked{3, 8, Tag::nCw8c}, Blocked{4, 8, Tag::nChw8c}, Blocked{5, 8, Tag::nCdhw8c},
          Blocked{3, 16, Tag::nCw16c}, Blocked{4, 16, Tag::nChw16c},
          Blocked{5, 16, Tag::nCdhw16c}}) {
        if (tensor.rank() == rank &&
            tensor.layout == Layout::channels_blocked(tensor.shape(), block)) {
            return {tensor.shape(), type_of(tensor.type), tag};
        }
    }
    cli::fail("oneDNN has no layout for {}", tensor.to_string());
}

// For a tensor without gaps. oneDNN picks its kernels by the strides of size-1 dimensions too, so
// those get the strides that their place in a common layout implies.
Descriptor describe(const Tensor& tensor, bool is_image = false) {
    const Layout& layout = tensor.layout;
    if (!layout.is_strided()) return describe_blocked(tensor);

    std::vector<int> innermost_first(layout.shape().size());
    std::iota(innermost_first.rbegin(), innermost_first.rend(), 0);
    if (is_image && layout == Layout::channels_last(layout.shape())) {
        std::rotate(innermost_first.begin(), innermost_first.end() - 2, innermost_first.end() - 1);
    } else if (layout != Layout::dense(layout.shape())) {
        std::ranges::stable_sort(innermost_first, {}, [&](int dim) {
            return layout.size(dim) == 1 ? layout.elements() : layout.stride(dim);
        });
    }

    Dims strides(innermost_first.size());
    std::int64_t stride = 1;
    for (const int dim : innermost_first) {
        strides[dim] = stride;
        stride *= std::max<std::int64_t>(layout.size(dim), 1);
    }
    return {layout.shape(), type_of(tensor.type), strides};
}

Descriptor any_layout(const Descriptor& plain) {
    return {plain.get_dims(), plain.get_data_type(), Tag::any};
}

// The attributes of a sliding window, with one value for each axis.
struct Window {
    template <class Windowed>
    explicit Window(const Windowed& op)
        : axes(op.src.shape().size() - 2),
          stride(per_axis(op.stride, 1)),
          padding(per_axis(op.padding, 0)),
          padding_end(op.padding_end.empty() ? padding : per_axis(op.padding_end, 0)),
          gaps(per_axis(op.dilation, 1)) {
        for (std::int64_t& gap : gaps) --gap;
    }

    [[nodiscard]] Dims per_axis(const Dims& values, std::int64_t absent) const {
        return values.size() == axes ? values : Dims(axes, values.empty() ? absent : values[0]);
    }

    std::size_t axes;
    Dims stride;
    Dims padding;
    Dims padding_end;
    Dims gaps;  // oneDNN's dilation counts from 0.
};

struct PostOp {
    dnnl::algorithm algorithm;
    float alpha = 0;
    float beta = 0;
};

PostOp post_op_of(const Step& step) {
    using enum dnnl::algorithm;
    using Kind = Step::Kind;
    const auto [first, second] = step.parameters;
    switch (step.kind) {
        case Kind::relu: return {eltwise_relu};
        case Kind::leaky_relu: return {eltwise_relu, first};
        case Kind::clip: return {eltwise_clip, first, second};
        case Kind::linear: return {eltwise_linear, first, second};
        case Kind::elu: return {eltwise_elu, first};
        case Kind::gelu: return {eltwise_gelu_erf};
        case Kind::gelu_tanh: return {eltwise_gelu_tanh};
        case Kind::silu: return {eltwise_swish, 1};
        case Kind::sigmoid: return {eltwise_logistic};
        case Kind::hard_sigmoid: return {eltwise_hardsigmoid, first, second};
        case Kind::hard_swish: return {eltwise_hardswish, 1.0F / 6, 0.5F};
        case Kind::mish: return {eltwise_mish};
        case Kind::softplus: return {eltwise_soft_relu, first};
        case Kind::tanh: return {eltwise_tanh};
        case Kind::exp: return {eltwise_exp};
        case Kind::log: return {eltwise_log};
        case Kind::sqrt: return {eltwise_sqrt};
        case Kind::square: return {eltwise_square};
        case Kind::abs: return {eltwise_abs};
        case Kind::pow: return {eltwise_pow, 1, first};
        case Kind::round: return {eltwise_round};
        case Kind::add: return {binary_add};
        case Kind::subtract: return {binary_sub};
        case Kind::multiply: return {binary_mul};
        case Kind::divide: return {binary_div};
        case Kind::minimum: return {binary_min};
        case Kind::maximum: return {binary_max};
        case Kind::is_equal: return {binary_eq};
        case Kind::is_not_equal: return {binary_ne};
        case Kind::is_less: return {binary_lt};
        case Kind::is_less_equal: return {binary_le};
        case Kind::is_greater: return {binary_gt};
        case Kind::is_greater_equal: return {binary_ge};
        default: cli::fail("oneDNN has no algorithm for {}", step.to_string());
    }
}

// How oneDNN gets a convolution's weights, or gives their gradient.
enum class WeightsLayout : std::uint8_t { its_own, plain };

// Turns an operator into a primitive descriptor, and notes what its arguments will be.
class Translation {
public:
    Translation(const cli::Problem& problem, const Tensor& dst, WeightsLayout weights)
        : is_image_(std::holds_alternative<Convolution>(problem.op) ||
                    std::holds_alternative<Pooling>(problem.op)),
          direction_(problem.direction),
          weights_(weights),
          src_(describe(problem.src().value_or(dst), is_image_)),
          dst_(describe(problem.dst_gradient().value_or(dst), is_image_)) {
        attributes_.set_scratchpad_mode(dnnl::scratchpad_mode::user);
        read_epilogue(problem.epilogue());
        if (const auto bias = problem.bias_gradient()) bias_ = describe(*bias);
        descriptor = std::visit([&](const auto& op) { return translate(op); }, problem.op);
    }

    dnnl::primitive_desc_base descriptor;
    Descriptor plain_weights;
    std::vector<std::pair<int, Descriptor>> operands;  // With their arguments' numbers.

private:
    void read_epilogue(const Epilogue& epilogue) {
        dnnl::post_ops steps;
        for (const Step& step : epilogue) {
            const int post_op = DNNL_ARG_ATTR_MULTIPLE_POST_OP(steps.len());
            if (step.kind == Step::Kind::bias) {
                Dims shape(is_image_ ? 1 : dst_.get_ndims(), 1);
                shape.back() = is_image_ ? dst_.get_dims()[1] : dst_.get_dims().back();
                bias_ = describe(Tensor::dense(f32, shape));
                operands.emplace_back(DNNL_ARG_BIAS, bias_);
            } else if (step.kind == Step::Kind::add_dst) {
                steps.append_sum(step.parameters[0]);
            } else if (step.kind == Step::Kind::prelu) {
                operands.emplace_back(post_op | DNNL_ARG_WEIGHTS,
                                      describe(step.operand, is_image_));
                steps.append_prelu(1 << (is_image_ ? 1 : dst_.get_ndims() - 1));
            } else if (step.takes_pointer()) {
                operands.emplace_back(post_op | DNNL_ARG_SRC_1, describe(step.operand, is_image_));
                steps.append_binary(post_op_of(step).algorithm, operands.back().second);
            } else {
                const auto [algorithm, alpha, beta] = post_op_of(step);
                steps.append_eltwise(algorithm, alpha, beta);
            }
        }
        attributes_.set_post_ops(steps);
    }

    dnnl::primitive_desc_base translate(const Convolution& op) {
        Dims shape = op.weights.shape();
        if (op.groups > 1) {
            shape.front() /= op.groups;
            shape.insert(shape.begin(), op.groups);
        }
        plain_weights = describe(Tensor::dense(op.weights.type, shape));

        const Window window(op);
        const auto algorithm = op.algorithm == Algorithm::direct
                                   ? dnnl::algorithm::convolution_direct
                                   : dnnl::algorithm::convolution_auto;
        const Descriptor weights =
            weights_ == WeightsLayout::plain ? plain_weights : any_layout(plain_weights);
        dnnl::convolution_forward::primitive_desc forward(
            engine(), direction_ == Direction::forward ? inference : training, algorithm, src_,
            weights, bias_, dst_, window.stride, window.gaps, window.padding, window.padding_end,
            attributes_);
        if (direction_ == Direction::src_gradient) {
            return dnnl::convolution_backward_data::primitive_desc(
                engine(), algorithm, src_, weights, dst_, window.stride, window.gaps,
                window.padding, window.padding_end, forward, attributes_);
        }
        if (direction_ == Direction::weights_gradient) {
            return dnnl::convolution_backward_weights::primitive_desc(
                engine(), algorithm, src_, weights, bias_, dst_, window.stride, window.gaps,
                window.padding, window.padding_end, forward, attributes_);
        }
        return forward;
    }

    dnnl::primitive_desc_base translate(const Matmul& op) {
        plain_weights = describe(op.weights);
        const Descriptor weights = op.constant_weights ? any_layout(plain_weights) : plain_weights;
        return dnnl::matmul::primitive_desc(engine(), src_, weights, bias_, dst_, attributes_);
    }

    dnnl::primitive_desc_base translate(const Pooling& op) {
        Window window(op);
        const Dims size = window.per_axis(op.window, 1);

        // oneDNN has no ceil mode, but takes the padding that the last window needs.
        for (std::size_t i = 0; i < window.axes; ++i) {
            const std::int64_t needed = (dst_.get_dims()[i + 2] - 1) * window.stride[i] +
                                        (size[i] - 1) * (window.gaps[i] + 1) + 1 -
                                        op.src.shape()[i + 2] - window.padding[i];
            if (needed <= window.padding_end[i]) continue;
            if (op.kind == Pooling::Kind::average_with_padding) {
                cli::fail("oneDNN has no divisor for alg=avg_pad with ceil=1");
            }
            window.padding_end[i] = needed;
        }

        auto algorithm = dnnl::algorithm::pooling_max;
        if (op.kind == Pooling::Kind::average) {
            algorithm = dnnl::algorithm::pooling_avg_exclude_padding;
        } else if (op.kind == Pooling::Kind::average_with_padding) {
            algorithm = dnnl::algorithm::pooling_avg_include_padding;
        }
        return dnnl::pooling_forward::primitive_desc(
            engine(), inference, algorithm, src_, dst_, window.stride, size, window.gaps,
            window.padding, window.padding_end, attributes_);
    }

    dnnl::primitive_desc_base translate(const Softmax& op) {
        return dnnl::softmax_forward::primitive_desc(
            engine(), inference,
            op.log ? dnnl::algorithm::softmax_log : dnnl::algorithm::softmax_accurate, src_, dst_,
            op.axis < 0 ? op.axis + op.src.rank() : op.axis, attributes_);
    }

    dnnl::primitive_desc_base translate(const Reorder& /*op*/) {
        return dnnl::reorder::primitive_desc(engine(), src_, engine(), dst_, attributes_);
    }

    bool is_image_;
    Direction direction_;
    WeightsLayout weights_;
    Descriptor src_;  // These three are the forward operator's, in any direction.
    Descriptor dst_;
    Descriptor bias_;
    dnnl::primitive_attr attributes_;
};

// A primitive with its arguments.
class Call {
public:
    Call() = default;
    explicit Call(dnnl::primitive primitive) : primitive_(std::move(primitive)) {}

    void add(int number, const dnnl::memory& memory) {
        arguments_.push_back({number, memories_.emplace_back(memory).get()});
    }

    // The C interface spares oneDNN the map and the vector that its C++ wrapper builds for each
    // call. An OpenMP stream has finished when this returns. Without a primitive it does nothing.
    void run(const dnnl::stream& stream) const {
        if (!primitive_) return;
        dnnl::error::wrap_c_api(
            dnnl_primitive_execute(primitive_.get(), stream.get(),
                                   static_cast<int>(arguments_.size()), arguments_.data()),
            "oneDNN could not execute its primitive");
    }

private:
    dnnl::primitive primitive_;
    std::vector<dnnl::memory> memories_;
    std::vector<dnnl_exec_arg_t> arguments_;
};

Call reorder_call(const dnnl::memory& from, const dnnl::memory& to) {
    Call call(dnnl::reorder(from, to));
    call.add(DNNL_ARG_FROM, from);
    call.add(DNNL_ARG_TO, to);
    return call;
}

}  // namespace

struct Peer::State {
    State(const cli::Problem& problem, const Tensor& dst, WeightsLayout weights)
        : translation(problem, dst, weights),
          call(dnnl::primitive(translation.descriptor.get())),
          direction(problem.direction),
          times_reorder(!problem.has_constant_weights()) {}

    void add_argument(int number, const Descriptor& descriptor, const cli::Buffer& buffer) {
        if (!descriptor.is_zero()) call.add(number, {descriptor, engine(), buffer.data()});
    }

    // The weights or their gradient, by way of a reorder if the primitive's layout is not plain.
    void add_weights(int number, const Descriptor& descriptor, const cli::Buffer& buffer) {
        if (descriptor == translation.plain_weights) {
            add_argument(number, descriptor, buffer);
            return;
        }
        packed = cli::Buffer(descriptor.get_size());
        const dnnl::memory plain(translation.plain_weights, engine(), buffer.data());
        const dnnl::memory own(descriptor, engine(), packed.data());
        call.add(number, own);
        if (number == DNNL_ARG_WEIGHTS) {
            before = reorder_call(plain, own);
            before.run(stream);
        } else {
            after = reorder_call(own, plain);
        }
    }

    void bind(const cli::Tensors& tensors) {
        const dnnl::primitive_desc_base& descriptor = translation.descriptor;
        stream = dnnl::stream(engine());
        scratchpad = cli::Buffer(descriptor.scratchpad_desc().get_size());
        add_argument(DNNL_ARG_SCRATCHPAD, descriptor.scratchpad_desc(), scratchpad);
        add_argument(DNNL_ARG_SRC, descriptor.src_desc(0), tensors.src);
        add_argument(DNNL_ARG_DST, descriptor.dst_desc(0), tensors.dst);
        add_argument(DNNL_ARG_DIFF_DST, descriptor.diff_dst_desc(0), tensors.dst_gradient);
        add_argument(DNNL_ARG_DIFF_SRC, descriptor.diff_src_desc(0), tensors.dst);
        add_argument(DNNL_ARG_DIFF_BIAS, descriptor.diff_weights_desc(1), tensors.bias_gradient);
        for (std::size_t i = 0; const auto& [number, operand] : translation.operands) {
            add_argument(number, operand, tensors.operands[i++]);
        }
        if (direction == Direction::weights_gradient) {
            add_weights(DNNL_ARG_DIFF_WEIGHTS, descriptor.diff_weights_desc(0), tensors.dst);
        } else if (tensors.weights.data() != nullptr) {
            add_weights(DNNL_ARG_WEIGHTS, descriptor.weights_desc(0), tensors.weights);
        }
    }

    void run() const {
        if (times_reorder) before.run(stream);
        call.run(stream);
        if (times_reorder) after.run(stream);
    }

    Translation translation;
    Call before;
    Call call;
    Call after;
    Direction direction;
    bool times_reorder;
    dnnl::stream stream;
    cli::Buffer packed;
    cli::Buffer scratchpad;
};

void Peer::match_target(std::string_view target) {
    if (target == "avx2" && dnnl::set_max_cpu_isa(dnnl::cpu_isa::avx2) != dnnl::status::success) {
        cli::fail("this oneDNN cannot be capped to AVX2");
    }
}

void Peer::set_threads(int threads) { omp_set_num_threads(threads); }

std::string Peer::name() {
    const dnnl::version_t& version = *dnnl::version();
    return fmt::format("oneDNN {}.{}.{}", version.major, version.minor, version.patch);
}

Peer::Peer(const cli::Problem& problem, const Tensor& dst) {
    try {
        state_ = std::make_unique<State>(problem, dst, WeightsLayout::its_own);
        if (std::holds_alternative<Convolution>(problem.op) && !problem.has_constant_weights()) {
            rival_ = std::make_unique<State>(problem, dst, WeightsLayout::plain);
        }
    } catch (const dnnl::error& error) {
        if (!state_) cli::fail("oneDNN refuses it: {}", error.what());
    }
}

Peer::Peer(Peer&&) noexcept = default;
Peer& Peer::operator=(Peer&&) noexcept = default;
Peer::~Peer() = default;

void Peer::bind(const cli::Tensors& tensors) {
    state_->bind(tensors);
    std::unique_ptr<State> rival = std::move(rival_);

    // The reference implementation takes seconds where the others take milliseconds.
    if (!rival ||
        std::string_view(rival->translation.descriptor.impl_info_str()).starts_with("ref")) {
        return;
    }
    rival->bind(tensors);
    const std::vector<double> times =
        cli::best_times({[&] { state_->run(); }, [&] { rival->run(); }}, race_seconds);
    if (times[1] < times[0]) state_ = std::move(rival);
}

void Peer::run() const { state_->run(); }

void Peer::finish() const { state_->after.run(state_->stream); }

std::string Peer::implementation() const { return state_->translation.descriptor.impl_info_str(); }

}  // namespace lanewise::bench
