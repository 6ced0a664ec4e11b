#include "cpu/filter_gradient/strategies.hpp"

#include <array>

#include "cpu/boxwise.hpp"

namespace lanewise::cpu {
namespace {

using ops::FilterGradientProblem;

FilterGradientProblem without_input_bias(FilterGradientProblem problem) {
    if (problem.bias_of_inputs) problem.extras.clear();
    return problem;
}

// The sums of the input image's channels are the bias gradient of a pointwise convolution that has
// this image as its output, and no input channels.
FilterGradientProblem input_bias_of(const FilterGradientProblem& problem) {
    FilterGradientProblem bias = problem;
    bias.weights = problem.src;
    bias.src = bias.dst = Tensor::dense(f32, {0});
    bias.groups = 1;
    bias.group_inputs = 0;
    bias.group_outputs = problem.src.size(1);
    for (ops::WindowAxis& axis : bias.window.axes)
        axis = {.input = axis.input, .output = axis.input};
    return bias;
}

// A routine with the problem that it solves.
class Part final : public Routine {
public:
    Part(FilterGradientProblem problem, const FilterGradientStrategy& strategy, Planner& planner,
         bool sums_src)
        : problem_(std::move(problem)),
          inner_(strategy.build(problem_, planner)),
          sums_src_(sums_src) {}

    void run(const Buffers& buffers, const Team& team) const override {
        Buffers own = buffers;
        if (sums_src_) own.weights = buffers.src;
        inner_->run(own, team);
    }

    [[nodiscard]] std::string describe() const override { return inner_->describe(); }
    [[nodiscard]] Workspace workspace() const override { return inner_->workspace(); }

private:
    FilterGradientProblem problem_;
    std::unique_ptr<Routine> inner_;
    bool sums_src_;
};

template <FilterGradientStrategy (*inner)()>
FilterGradientStrategy completed() {
    const auto build = [](const FilterGradientProblem& problem, Planner& planner) {
        std::vector<std::unique_ptr<Routine>> parts;
        if (problem.group_outputs > 0) {
            parts.push_back(
                std::make_unique<Part>(without_input_bias(problem), inner(), planner, false));
        }
        if (problem.bias_of_inputs && problem.has_bias()) {
            parts.push_back(std::make_unique<Part>(input_bias_of(problem), direct_filter_gradient(),
                                                   planner, true));
        }
        return in_sequence(std::move(parts), problem.dst, planner);
    };
    return {inner().name, inner().offer, build};
}

}  // namespace

std::span<const FilterGradientStrategy> filter_gradient_strategies() {
    static const std::array list{
        completed<direct_filter_gradient>(),      completed<few_outputs_filter_gradient>(),
        completed<per_channel_filter_gradient>(), completed<depthwise_filter_gradient>(),
        completed<winograd2_filter_gradient>(),   completed<winograd4_filter_gradient>(),
    };
    return list;
}

}  // namespace lanewise::cpu
