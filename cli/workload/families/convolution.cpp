#include "lanewise/convolution.hpp"

#include <algorithm>
#include <cmath>

#include "common/fail.hpp"
#include "workload/reading.hpp"

namespace lanewise::cli {
namespace {

Convolution read_convolution(const Statement& line) {
    const std::int64_t groups = line.positive("g");
    if (line.integer("ic") % groups != 0) {
        line.reject("ic", fmt::format("must be a multiple of g={}", groups));
    }

    const std::size_t axes = line.integers("in").size();
    Dims filter = line.integers("k");
    if (filter.size() == 1) filter.resize(axes, line.integer("k"));
    if (filter.size() != axes) {
        line.reject("k", fmt::format("expected one number, or one for each axis of in={}",
                                     line.text("in")));
    }

    constexpr std::array algorithms{Algorithm::automatic, Algorithm::direct, Algorithm::winograd};
    Convolution op{
        .src = read_image(line, "ic"),
        .weights = Tensor::dense(read_types(line).weights,
                                 joined({line.integer("oc"), line.integer("ic") / groups}, filter)),
        .stride = line.integers("stride"),
        .padding = line.integers("pad"),
        .padding_end = line.integers("padr"),
        .dilation = line.integers("dil"),
        .groups = groups,
        .constant_weights = line.choice("weights", {"packed", "plain"}) == 0,
        .algorithm = algorithms[line.choice("algorithm", {"auto", "direct", "winograd"})],
    };
    if (op.weights.type == s8) {
        Dims channels(op.weights.rank(), 1);
        channels.front() = op.weights.size(0);
        op.weights_quantization.scales = Tensor::dense(f32, channels);
        op.dst.type = u8;
    }
    read_result_layout(line, op);
    op.epilogue = read_epilogue(line, [&] { return plan(op).dst(); }, 1, true);
    return op;
}

Problem problem_of(Convolution op, Direction direction) {
    if (direction == Direction::forward) return Problem::of(op);
    op.dst = plan(op).dst();
    if (direction == Direction::src_gradient) {
        return Problem::of(SrcGradient<Convolution>{.forward = op, .src_gradient = op.src});
    }
    return Problem::of(
        WeightsGradient<Convolution>{.forward = op, .bias_gradient = !op.epilogue.empty()});
}

Problem make_convolution(const Statement& line) {
    const Convolution op = read_convolution(line);
    const Direction direction = read_direction(line);
    Problem problem = problem_of(op, direction);
    problem.packs_weights = op.constant_weights && direction != Direction::weights_gradient;

    const double terms = static_cast<double>(op.weights.elements()) /
                         std::max(static_cast<double>(op.weights.size(0)), 1.0);
    const Role sums = direction == Direction::forward ? Role::dst : Role::dst_gradient;
    problem.operations = [terms, sums](const Plan& plan) {
        return 2 * terms * static_cast<double>(plan.tensor(sums).elements());
    };

    // A product of two random bytes is about 5,400. This spreads the sums over the range of u8.
    const double root = std::sqrt(std::max(terms, 1.0));
    problem.ranges = {{Role::weights_scales, 0.01 / root, 0.02 / root}};

    // Sums near 1, as in a network. A clip would hide larger ones, but not their rounding errors.
    const auto clips = [](const Step& step) { return step.kind == Step::Kind::clip; };
    if (op.weights.type == f32 && std::ranges::any_of(op.epilogue, clips)) {
        problem.ranges.push_back({Role::weights, -3 / root, 3 / root});
    }
    return problem;
}

}  // namespace

Family convolution_family() {
    return {{"conv", "ic oc in k", "n g stride pad padr dil layout algorithm weights bias post",
             make_convolution, "fwd bwd bwd_w"}};
}

}  // namespace lanewise::cli
