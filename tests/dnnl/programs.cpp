// Programs as users write them, against oneDNN's C++ API.

#include <cmath>
#include <oneapi/dnnl/dnnl.hpp>

#include "call.hpp"

namespace lanewise::test {
namespace {

using dnnl::algorithm;
using dnnl::memory;
using dnnl::prop_kind;
using Tag = memory::format_tag;
using Arguments = std::unordered_map<int, memory>;

memory::desc any(const Dims& dims) { return {dims, memory::data_type::f32, Tag::any}; }

memory::desc plain(const Dims& dims) { return {dims, memory::data_type::f32, Dims()}; }

class Session {
public:
    memory allocate(const memory::desc& wanted) const { return {wanted, cpu}; }

    memory hold(const Dims& dims, const Values& values) const {
        memory made = allocate(plain(dims));
        std::ranges::copy(values, static_cast<float*>(made.get_data_handle()));
        return made;
    }

    memory draw(Case& test, const Dims& dims, double size) const {
        return hold(dims, random_values(test, Tensor{dims}.elements(), dnnl_f32, {-size, size}));
    }

    memory as(const memory::desc& wanted, memory given) {
        if (given.get_desc() == wanted) return given;
        memory converted = allocate(wanted);
        dnnl::reorder(given, converted).execute(queue_, given, converted);
        return converted;
    }

    Values read(const memory& given) {
        const memory rows = as(plain(given.get_desc().get_dims()), given);
        queue_.wait();
        const auto* first = static_cast<const float*>(rows.get_data_handle());
        return {first, first + rows.get_desc().get_size() / sizeof(float)};
    }

    // Reorders the inputs that lie otherwise than the primitive wants, and allocates the outputs.
    Arguments run(const dnnl::primitive_desc_base& described, Arguments arguments,
                  std::initializer_list<int> outputs) {
        const auto wanted = [&](int number) {
            return described.query_md(dnnl::query::exec_arg_md, number);
        };
        for (auto& [number, given] : arguments) given = as(wanted(number), given);
        for (const int number : outputs) arguments[number] = allocate(wanted(number));
        dnnl::primitive(described.get()).execute(queue_, arguments);
        return arguments;
    }

    const dnnl::engine cpu{dnnl::engine::kind::cpu, 0};

private:
    dnnl::stream queue_{cpu};
};

// Convolution, batch normalisation, GELU, max pooling, inner product and log-softmax. Each layer
// takes its input in the layout that the one before has chosen.
class Network {
public:
    explicit Network(Case& test)
        : test_(test),
          batch_(test.between(1, 3)),
          colors_(test.pick({3, 16, 32})),
          channels_(test.pick({16, 20, 32})),
          method_(test.seed() % 2 == 0 ? algorithm::convolution_direct
                                       : algorithm::convolution_auto),
          image_(session_.draw(test, {batch_, colors_, 12, 12}, 1)),
          filters_(session_.draw(test, {channels_, colors_, 3, 3}, 0.3)),
          scale_(session_.draw(test, {channels_}, 1)),
          weights_(session_.draw(test, {classes, channels_, 6, 6}, 0.1)),
          bias_(session_.draw(test, {classes}, 1)) {}

    void forward(prop_kind kind, const std::string& name) {
        const dnnl::engine& cpu = session_.cpu;
        const Dims features{batch_, channels_, 12, 12};
        const bool trains = kind == prop_kind::forward_training;
        convolve_ = {cpu,           kind,  method_, like(image_), like(filters_),
                     any(features), ones_, ones_,   ones_};
        convolved_ = session_.run(convolve_, {{DNNL_ARG_SRC, image_}, {DNNL_ARG_WEIGHTS, filters_}},
                                  {DNNL_ARG_DST});
        normalize_ = {cpu, kind, convolve_.dst_desc(), any(features), epsilon, flags};
        const Arguments given{{DNNL_ARG_SRC, convolved_[DNNL_ARG_DST]}, {DNNL_ARG_SCALE, scale_}};
        normalized_ = trains ? session_.run(normalize_, given,
                                            {DNNL_ARG_DST, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE})
                             : session_.run(normalize_, given, {DNNL_ARG_DST});
        activate_ = {cpu, kind, algorithm::eltwise_gelu_erf, normalize_.dst_desc(), any(features)};
        activated_ =
            session_.run(activate_, {{DNNL_ARG_SRC, normalized_[DNNL_ARG_DST]}}, {DNNL_ARG_DST});
        pool_ = {cpu,
                 kind,
                 algorithm::pooling_max,
                 activate_.dst_desc(),
                 any({batch_, channels_, 6, 6}),
                 twos_,
                 twos_,
                 zeros_,
                 zeros_,
                 zeros_};
        pooled_ = session_.run(pool_, {{DNNL_ARG_SRC, activated_[DNNL_ARG_DST]}},
                               {DNNL_ARG_DST, DNNL_ARG_WORKSPACE});
        classify_ = {cpu,
                     kind,
                     like(pooled_[DNNL_ARG_DST]),
                     like(weights_),
                     like(bias_),
                     any({batch_, classes})};
        Arguments logits = session_.run(classify_,
                                        {{DNNL_ARG_SRC, pooled_[DNNL_ARG_DST]},
                                         {DNNL_ARG_WEIGHTS, weights_},
                                         {DNNL_ARG_BIAS, bias_}},
                                        {DNNL_ARG_DST});
        score_ = {cpu, kind, algorithm::softmax_log, classify_.dst_desc(), any({batch_, classes}),
                  1};
        scores_ = session_.run(score_, {{DNNL_ARG_SRC, logits[DNNL_ARG_DST]}},
                               {DNNL_ARG_DST})[DNNL_ARG_DST];
        observe(name, scores_);
    }

    // One step down the gradient of the loss, for which image i is of class i.
    void train() {
        const dnnl::engine& cpu = session_.cpu;
        Values labels(batch_ * classes);
        for (Index i = 0; i < batch_; ++i) labels[i * classes + i] = -1;
        memory gradient = session_.hold({batch_, classes}, labels);
        const auto back = [&](const dnnl::primitive_desc_base& described, Arguments arguments,
                              std::initializer_list<int> outputs = {DNNL_ARG_DIFF_SRC}) {
            arguments[DNNL_ARG_DIFF_DST] = gradient;
            arguments = session_.run(described, arguments, outputs);
            if (arguments.contains(DNNL_ARG_DIFF_SRC)) gradient = arguments[DNNL_ARG_DIFF_SRC];
            return arguments;
        };

        back(dnnl::softmax_backward::primitive_desc(cpu, algorithm::softmax_log, like(gradient),
                                                    gradient.get_desc(), scores_.get_desc(), 1,
                                                    score_),
             {{DNNL_ARG_DST, scores_}});
        const memory pooled = pooled_[DNNL_ARG_DST];
        Arguments of_weights =
            back(dnnl::inner_product_backward_weights::primitive_desc(
                     cpu, like(pooled), like(weights_), like(bias_), like(gradient), classify_),
                 {{DNNL_ARG_SRC, pooled}}, {DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_BIAS});
        back(dnnl::inner_product_backward_data::primitive_desc(cpu, like(pooled), like(weights_),
                                                               like(gradient), classify_),
             {{DNNL_ARG_WEIGHTS, weights_}});
        back(dnnl::pooling_backward::primitive_desc(cpu, algorithm::pooling_max,
                                                    like(activated_[DNNL_ARG_DST]), like(gradient),
                                                    twos_, twos_, zeros_, zeros_, zeros_, pool_),
             {{DNNL_ARG_WORKSPACE, pooled_[DNNL_ARG_WORKSPACE]}});
        back(
            dnnl::eltwise_backward::primitive_desc(cpu, algorithm::eltwise_gelu_erf, like(gradient),
                                                   like(gradient), activate_.src_desc(), activate_),
            {{DNNL_ARG_SRC, activated_[DNNL_ARG_SRC]}});
        normalized_.erase(DNNL_ARG_DST);
        Arguments of_scale = back(dnnl::batch_normalization_backward::primitive_desc(
                                      cpu, prop_kind::backward, like(gradient), gradient.get_desc(),
                                      normalize_.src_desc(), epsilon, flags, normalize_),
                                  normalized_, {DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_SCALE});
        Arguments of_filters = back(dnnl::convolution_backward_weights::primitive_desc(
                                        cpu, method_, like(image_), like(filters_), like(gradient),
                                        ones_, ones_, ones_, convolve_),
                                    {{DNNL_ARG_SRC, image_}}, {DNNL_ARG_DIFF_WEIGHTS});
        // The weights go from the forward pass's layout straight to this one's.
        back(dnnl::convolution_backward_data::primitive_desc(cpu, method_, like(image_),
                                                             like(filters_), like(gradient), ones_,
                                                             ones_, ones_, convolve_),
             {{DNNL_ARG_WEIGHTS, convolved_[DNNL_ARG_WEIGHTS]}});
        observe("the image's gradient", gradient);

        descend("filters", filters_, of_filters[DNNL_ARG_DIFF_WEIGHTS]);
        descend("scale", scale_, of_scale[DNNL_ARG_DIFF_SCALE]);
        descend("weights", weights_, of_weights[DNNL_ARG_DIFF_WEIGHTS]);
        descend("bias", bias_, of_weights[DNNL_ARG_DIFF_BIAS]);
    }

private:
    static constexpr Index classes = 10;
    static constexpr float epsilon = 1e-5F;
    static constexpr auto flags = dnnl::normalization_flags::use_scale;

    static memory::desc like(const memory& given) { return any(given.get_desc().get_dims()); }

    void observe(const std::string& name, const memory& given) {
        test_.result(name, session_.read(given), dnnl_f32);
    }

    void descend(const std::string& name, memory& parameter, const memory& gradient) {
        observe("the gradient of the " + name, gradient);
        const memory::desc layout = parameter.get_desc();
        const dnnl::sum::primitive_desc step(session_.cpu, layout, {1, -0.002F}, {layout, layout});
        parameter = session_.run(
            step, {{DNNL_ARG_MULTIPLE_SRC, parameter}, {DNNL_ARG_MULTIPLE_SRC + 1, gradient}},
            {DNNL_ARG_DST})[DNNL_ARG_DST];
    }

    Case& test_;
    Session session_;
    const Dims zeros_{0, 0}, ones_{1, 1}, twos_{2, 2};
    Index batch_, colors_, channels_;
    algorithm method_;
    memory image_, filters_, scale_, weights_, bias_, scores_;
    dnnl::convolution_forward::primitive_desc convolve_;
    dnnl::batch_normalization_forward::primitive_desc normalize_;
    dnnl::eltwise_forward::primitive_desc activate_;
    dnnl::pooling_forward::primitive_desc pool_;
    dnnl::inner_product_forward::primitive_desc classify_;
    dnnl::softmax_forward::primitive_desc score_;
    Arguments convolved_, normalized_, activated_, pooled_;
};

}  // namespace

void network(Case& test) {
    test.tolerance.terms = 0;
    Network layers(test);
    layers.forward(prop_kind::forward_inference, "inference");
    layers.forward(prop_kind::forward_training, "training");
    layers.train();
    layers.forward(prop_kind::forward_inference, "inference after the step");
}

// What docs/onednn.md says that Lanewise does otherwise.
void differences(Case& test) {
    if (test.is_recording()) return;
    Session session;
    const dnnl::engine& cpu = session.cpu;
    const auto expect = [&](const char* name, const dnnl::primitive_desc_base& described,
                            const Arguments& inputs, int output, const Values& expected) {
        const memory result = session.run(described, inputs, {output})[output];
        test.expect(name, session.read(result), expected, dnnl_f32);
    };
    const auto inference = prop_kind::forward_inference;

    const memory odd = session.hold({1, 1, 4}, {NAN, 1, -HUGE_VAL, -HUGE_VAL});
    expect("ReLU",
           dnnl::eltwise_forward::primitive_desc(cpu, inference, algorithm::eltwise_relu,
                                                 odd.get_desc(), odd.get_desc(), 0.0F),
           {{DNNL_ARG_SRC, odd}}, DNNL_ARG_DST, {NAN, 1, 0, 0});
    expect("max pooling",
           dnnl::pooling_forward::primitive_desc(cpu, inference, algorithm::pooling_max,
                                                 odd.get_desc(), plain({1, 1, 2}), {2}, {2}, {0},
                                                 {0}, {0}),
           {{DNNL_ARG_SRC, odd}}, DNNL_ARG_DST, {NAN, -HUGE_VAL});

    const memory bias = session.hold({1, 2}, {3, 4});
    expect("an empty sum",
           dnnl::matmul::primitive_desc(cpu, plain({2, 0}), plain({0, 2}), bias.get_desc(),
                                        plain({2, 2})),
           {{DNNL_ARG_SRC, session.allocate(plain({2, 0}))},
            {DNNL_ARG_WEIGHTS, session.allocate(plain({0, 2}))},
            {DNNL_ARG_BIAS, bias}},
           DNNL_ARG_DST, {3, 4, 3, 4});

    const memory::desc pixels({1, 2}, memory::data_type::u8, Tag::ab);
    const memory::desc column({2, 1}, memory::data_type::s8, Tag::ab);
    expect("pairs that saturate 16 bits",
           dnnl::matmul::primitive_desc(cpu, pixels, column, plain({1, 1})),
           {{DNNL_ARG_SRC, session.hold({1, 2}, {255, 255})},
            {DNNL_ARG_WEIGHTS, session.hold({2, 1}, {127, 127})}},
           DNNL_ARG_DST, {64770});

    const memory square = session.hold({2, 2, 1}, {1, 10, 2, 20});
    const memory line = session.hold({1, 2, 2}, {1, 2, 3, 4});
    expect("a pointwise deconvolution",
           dnnl::deconvolution_forward::primitive_desc(
               cpu, inference, algorithm::deconvolution_direct, line.get_desc(), square.get_desc(),
               line.get_desc(), {1}, {0}, {0}),
           {{DNNL_ARG_SRC, line}, {DNNL_ARG_WEIGHTS, square}}, DNNL_ARG_DST, {31, 42, 62, 84});

    // For x = (1, 7), whose mean square is 25, the first row of the Jacobian is (49, -7) / 250.
    const memory::desc row = plain({1, 2});
    const auto rms = dnnl::normalization_flags::rms_norm;
    const dnnl::layer_normalization_forward::primitive_desc norm(cpu, prop_kind::forward_training,
                                                                 row, row, plain({1}), 0.0F, rms);
    expect("the gradient of the RMS norm",
           dnnl::layer_normalization_backward::primitive_desc(
               cpu, prop_kind::backward_data, row, row, row, plain({1}), 0.0F, rms, norm),
           {{DNNL_ARG_SRC, session.hold({1, 2}, {1, 7})},
            {DNNL_ARG_VARIANCE, session.hold({1}, {25})},
            {DNNL_ARG_DIFF_DST, session.hold({1, 2}, {1, 0})}},
           DNNL_ARG_DIFF_SRC, {49.0 / 250, -7.0 / 250});

    // oneDNN has this fusion on GPUs only. (x - 1) / 2 + addend is (1, -1).
    const auto fused =
        dnnl::normalization_flags::fuse_norm_add_relu | dnnl::normalization_flags::use_global_stats;
    const memory::desc pair = plain({2, 1});
    const dnnl::batch_normalization_forward::primitive_desc add(cpu, prop_kind::forward_training,
                                                                pair, pair, 0.0F, fused);
    Arguments added = session.run(add,
                                  {{DNNL_ARG_SRC, session.hold({2, 1}, {-1, 3})},
                                   {DNNL_ARG_SRC_1, session.hold({2, 1}, {2, -2})},
                                   {DNNL_ARG_MEAN, session.hold({1}, {1})},
                                   {DNNL_ARG_VARIANCE, session.hold({1}, {4})}},
                                  {DNNL_ARG_DST, DNNL_ARG_WORKSPACE});
    test.expect("a fused sum", session.read(added[DNNL_ARG_DST]), {1, 0}, dnnl_f32);
    added.erase(DNNL_ARG_DST);
    added.erase(DNNL_ARG_SRC_1);
    added[DNNL_ARG_DIFF_DST] = session.hold({2, 1}, {6, 8});
    added = session.run(dnnl::batch_normalization_backward::primitive_desc(
                            cpu, prop_kind::backward_data, pair, pair, pair, 0.0F, fused, add),
                        added, {DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_SRC_1});
    test.expect("its gradient", session.read(added[DNNL_ARG_DIFF_SRC]), {3, 0}, dnnl_f32);
    test.expect("its addend's gradient", session.read(added[DNNL_ARG_DIFF_SRC_1]), {6, 0},
                dnnl_f32);

    const auto method_of = [&](algorithm asked) {
        const memory::desc image = any({1, 128, 28, 28});
        return dnnl::convolution_forward::primitive_desc(cpu, inference, asked, image,
                                                         any({128, 128, 3, 3}), image, {1, 1},
                                                         {1, 1}, {1, 1})
            .get_algorithm();
    };
    test.require("direct stays direct",
                 method_of(algorithm::convolution_direct) == algorithm::convolution_direct);
    test.require("auto says what it chose",
                 method_of(algorithm::convolution_auto) != algorithm::convolution_auto);
    test.require("Winograd is there",
                 method_of(algorithm::convolution_winograd) == algorithm::convolution_winograd);

    const auto cells = dnnl::lstm_forward::primitive_desc(
        cpu, inference, dnnl::rnn_direction::unidirectional_left2right, plain({1, 1, 2}), {}, {},
        any({1, 1, 2, 4, 2}), any({1, 1, 2, 4, 2}), {}, plain({1, 1, 2}), {}, {}, {}, true);
    test.require("an LSTM is declined", !cells);
}

void probe() {
    Session session;
    const Dims image{1, 128, 28, 28};
    const Dims filters{128, 128, 3, 3};
    const dnnl::convolution_forward::primitive_desc described(
        session.cpu, prop_kind::forward_inference, algorithm::convolution_direct, any(image),
        any(filters), any(image), {1, 1}, {1, 1}, {1, 1});
    session.run(described,
                {{DNNL_ARG_SRC, session.hold(image, Values(Tensor{image}.elements()))},
                 {DNNL_ARG_WEIGHTS, session.hold(filters, Values(Tensor{filters}.elements()))}},
                {DNNL_ARG_DST});
    fmt::print("probe: {} {} {}\n", dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa()),
               dnnl_alg_kind2str(dnnl::convert_to_c(described.get_algorithm())),
               described.impl_info_str());
}

}  // namespace lanewise::test
