#include <gtest/gtest.h>

#include <cmath>

#include "images.hpp"
#include "lanewise/local_response_norm.hpp"
#include "support/errors.hpp"
#include "support/pooling.hpp"

namespace lanewise::test {
namespace {

using EvenWindow = LocalResponseNorm::EvenWindow;
using Kind = LocalResponseNorm::Kind;

// Sums over the windows of a norm. Across channels they see src as (N, 1, C, pixels).
class Reference {
public:
    Reference(const LocalResponseNorm& norm, const Array& src) : norm_(norm), src_(src) {
        const bool across = norm.kind == Kind::across_channels;
        const Dims& shape = src.shape;
        view_ = across ? Dims{shape[0], 1, shape[1], src.size() / shape[0] / shape[1]} : shape;
        const bool even = norm.size % 2 == 0;
        const Index before =
            norm.size / 2 - (even && norm.even_window != EvenWindow::longer_in_front);
        const Index after = norm.size / 2 - (even && norm.even_window != EvenWindow::longer_behind);
        for (std::size_t dim = 2; dim < view_.size(); ++dim) {
            const bool moves = !across || dim == 2;
            if (moves) scale_ /= static_cast<double>(norm.size);
            for (Index out = 0; auto& taps : windows_.emplace_back(view_[dim])) {
                const Index last = std::min(moves ? out + after : out, view_[dim] - 1);
                for (Index i = std::max<Index>(moves ? out - before : out, 0); i <= last; ++i) {
                    taps.push_back({i});
                }
                ++out;
            }
        }
        Array squares{view_, src.values};
        for (double& value : squares.values) value *= value;
        bases_ = sum_windows(windows_, squares).values;
        for (double& value : bases_.values) value = norm.k + scale_ * value;
    }

    [[nodiscard]] Expected forward() const {
        Array dst = src_;
        for (Index i = 0; i < dst.size(); ++i) dst[i] *= std::pow(bases_[i], -norm_.beta);
        return {dst, error_bound(dst)};
    }

    [[nodiscard]] Expected gradient(Array result) const {
        Array shares{view_, src_.values};
        for (Index i = 0; i < result.size(); ++i) {
            result[i] *= std::pow(bases_[i], -norm_.beta);
            if (src_[i] != 0) shares[i] *= result[i] / bases_[i];
        }
        const double first_terms = error_bound(result);
        const Array sums = sum_windows_gradient(windows_, view_, shares).values;
        for (Index i = 0; i < result.size(); ++i) {
            result[i] -= 2 * scale_ * norm_.beta * src_[i] * sums[i];
        }
        return {result, std::max(error_bound(result), first_terms)};
    }

private:
    LocalResponseNorm norm_;
    Array src_;
    double scale_ = norm_.alpha;
    Dims view_;
    Windows windows_;
    Array bases_;
};

LocalResponseNorm random_norm(Random& random) {
    const bool across = random.chance(0.6);
    const Index rank = random.pick({across ? 0 : 1, 1, 2, 2, 3});
    Dims shape{random.between(1, 3), random.between(1, random.pick({4, 20, 70, 200}))};
    const double area = random.pick({1e3, 1e4, 5e4}) / static_cast<double>(shape[0] * shape[1]);
    for (Index axis = 0; axis < rank; ++axis) {
        const auto side = static_cast<Index>(std::pow(area, 1 / static_cast<double>(rank)));
        shape.push_back(random.between(1, side + 1));
    }
    const Index largest = across || rank == 1 ? random.pick({6, 6, 6, 150}) : 18 / rank - 1;
    return {.src = random_image(random, shape, wide_floats),
            .kind = across ? Kind::across_channels : Kind::within_channel,
            .size = random.between(1, largest),
            .alpha = random.pick({1e-4F, 1.0F, 30.0F}),
            .beta = random.pick({0.75F, 0.75F, 0.5F, 1.0F, 1.3F, -0.6F}),
            .k = random.pick({1.0F, 2.0F, 1e-3F}),
            .even_window = random.pick(
                {EvenWindow::longer_in_front, EvenWindow::longer_behind, EvenWindow::shortened})};
}

// Sometimes makes an input the result.
void maybe_in_place(Random& random, Input& input, Output& result) {
    if (!random.chance(0.25)) return;
    const Tensor tensor{input.tensor.type, random_layout(random, input.tensor.shape())};
    input = {tensor, input.values, true};
    result = Output(tensor);
}

Trial random_trial(Random& random) {
    LocalResponseNorm norm = random_norm(random);
    Trial trial{.src = make_input(norm.src, random_values(random, norm.src))};
    trial.work = 300 * static_cast<double>(norm.src.elements());
    trial.expected = Reference(norm, trial.src.values).forward();
    norm.dst = random_result(random, norm.src.shape(), number_types);
    maybe_in_place(random, trial.src, norm.dst);
    if (!trial.src.in_place) norm.epilogue = add_epilogue(random, norm.dst, trial);
    norm.src = trial.src.tensor;
    trial.plan = planner(norm);
    return trial;
}

Trial random_gradient(Random& random) {
    SrcGradient<LocalResponseNorm> gradient{random_norm(random)};
    Tensor& src = gradient.forward.src;
    Trial trial{.src = make_input(src, random_values(random, src))};
    trial.work = 400 * static_cast<double>(src.elements());
    trial.dst_gradient = random_input(random, random_image(random, src.shape(), wide_floats));
    trial.expected =
        Reference(gradient.forward, trial.src.values).gradient(trial.dst_gradient->values);
    gradient.src_gradient = random_result(random, src.shape(), wide_floats);
    Input& input = random.chance(0.5) ? trial.src : *trial.dst_gradient;
    maybe_in_place(random, input, gradient.src_gradient);
    if (!input.in_place) gradient.epilogue = add_epilogue(random, gradient.src_gradient, trial);
    src = trial.src.tensor;
    gradient.dst_gradient = trial.dst_gradient->tensor;
    trial.plan = planner(gradient);
    return trial;
}

TEST(LocalResponseNorm, RandomProblems) { check_random(24, random_trial); }
TEST(LocalResponseNorm, RandomGradients) { check_random(24, random_gradient); }

// With dst and the gradients like src. An input may be the result.
Trial trial_in_one_layout(Random& random, LocalResponseNorm norm, bool is_gradient) {
    norm.dst = norm.src.layout;
    Trial trial{.src = make_input(norm.src, random_values(random, norm.src))};
    trial.work = 400 * static_cast<double>(norm.src.elements());
    trial.src.in_place = random.chance(0.3);
    const Reference reference(norm, trial.src.values);
    if (!is_gradient) {
        trial.expected = reference.forward();
        trial.plan = planner(norm);
        return trial;
    }
    SrcGradient<LocalResponseNorm> gradient{norm};
    trial.dst_gradient = random_input(random, norm.src);
    trial.dst_gradient->in_place = !trial.src.in_place && random.chance(0.4);
    gradient.dst_gradient = norm.src;
    gradient.src_gradient = norm.src.layout;
    trial.expected = reference.gradient(trial.dst_gradient->values);
    trial.plan = planner(gradient);
    return trial;
}

// The kernels then use the tensors where they lie.
TEST(LocalResponseNorm, OneLayoutForAllTensors) {
    check_random(16, [](Random& random) {
        LocalResponseNorm norm = random_norm(random);
        const Dims shape = norm.src.shape();
        norm.src.layout = random.pick({Layout::dense(shape), Layout::channels_last(shape),
                                       Layout::channels_blocked(shape, 16)});
        return trial_in_one_layout(random, norm, random.chance(0.7));
    });
}

// Small windows, on channels that are adjacent and fill their vectors.
TEST(LocalResponseNorm, InOnePass) {
    const auto make_trial = [](Random& random) {
        const bool across = random.chance(0.5);
        const Dims shape{random.between(1, 2),
                         random.pick<Index>({16, 29, random.between(44, 170)}),
                         random.between(2, across ? 2 : 5), random.between(1, across ? 3 : 11)};
        const Index block = random.pick({4, 8, 16});
        LocalResponseNorm norm = random_norm(random);
        norm.src = {random.pick(wide_floats), random.chance(0.6)
                                                  ? Layout::channels_last(shape)
                                                  : Layout::channels_blocked(shape, block)};
        norm.kind = across ? Kind::across_channels : Kind::within_channel;
        norm.size = across ? random.between(1, 9) : 3;
        if (norm.src.layout.is_strided()) {
            norm.dst = norm.src.layout;
            EXPECT_NE(plan(norm, {.strategy = "channels"}).explain().find("one pass"),
                      std::string::npos);
        }
        return trial_in_one_layout(random, norm, random.chance(0.7));
    };
    check_random(30, make_trial, {.every_strategy = false, .split_share = 0});
}

TEST(LocalResponseNorm, EvenWindows) {
    const auto check_window = [](EvenWindow window, const std::vector<double>& sums) {
        const LocalResponseNorm norm{.src = Tensor::dense(f32, {1, 3}),
                                     .size = 2,
                                     .alpha = 2,
                                     .beta = -1,
                                     .k = 0,
                                     .even_window = window};
        const Array src{{1, 3}, {1, 2, 3}};
        check_answer({.plan = planner(norm),
                      .src = make_input(norm.src, src),
                      .expected = Reference(norm, src).forward()},
                     {src.shape, {sums[0], 2 * sums[1], 3 * sums[2]}});
    };
    check_window(EvenWindow::longer_in_front, {1, 5, 13});
    check_window(EvenWindow::longer_behind, {5, 13, 9});
    check_window(EvenWindow::shortened, {1, 4, 9});
}

TEST(LocalResponseNorm, Errors) {
    using Norm = LocalResponseNorm;
    const Tensor src = Tensor::dense(f32, {1, 2});
    expect_refusal(Norm{.src = src}, "local response norm: size is 0, but must be 1 or more");
    expect_refusal(Norm{.src = src, .kind = Kind{2}, .size = 3}, "kind is 2");
    expect_refusal(Norm{.src = src, .size = 3, .even_window = EvenWindow{3}}, "even_window is 3");
    expect_refusal(Norm{.src = src, .size = 3, .beta = HUGE_VALF},
                   "beta is inf, but must be finite");
    expect_refusal(Norm{.src = src, .kind = Kind::within_channel, .size = 3},
                   "src has shape (1, 2), but must be (N, C) and 1 to 3 spatial axes");
    expect_refusal(Norm{.src = Tensor::dense(f32, {4}), .size = 3}, "up to 3 spatial axes");
    expect_refusal(Norm{.src = {s8, src.layout}, .size = 3}, "src is s8", Error::Kind::unsupported);
}

}  // namespace
}  // namespace lanewise::test
