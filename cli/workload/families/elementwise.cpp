#include "lanewise/elementwise.hpp"

#include "workload/reading.hpp"

namespace lanewise::cli {
namespace {

// A second tensor, by default like src. Its shape has src's rank.
Tensor read_beside(const Statement& line, std::string_view key, const Tensor& src) {
    const Dims shape = line.has(key) ? line.integers(key) : src.shape();
    if (std::ssize(shape) != src.rank()) line.reject(key, "expected as many sizes as dims has");
    const std::string_view name = shape == src.shape() ? line.text("layout", "nchw") : "nchw";
    return {src.type, read_layout(line, "other_layout", shape, name)};
}

Problem make_unary(const Statement& line) {
    const Tensor src = read_tensor(line);
    const Step step = read_step(line, "alg", line.text("alg"));
    if (step.kind >= Step::Kind::bias) line.reject("alg", "it has an operand: use binary");
    const Elementwise op{src, src, {step}, line.flag("from_dst")};
    Problem problem = Problem::of(op);
    if (read_direction(line) != Direction::forward) {
        problem = Problem::of(SrcGradient<Elementwise>{.forward = op, .src_gradient = src});
        if (op.gradient_from_dst) problem.forward = planner_of(op);
    }
    using enum Step::Kind;
    const bool wants_positive = step.kind == log || step.kind == sqrt || step.kind == pow;
    problem.ranges = {{Role::src, wants_positive ? 1.0 : -8.0, 8}};
    if (src.type == u8 || src.type == s8) problem.ranges.clear();
    return problem;
}

Problem make_binary(const Statement& line) {
    const Tensor src = read_tensor(line);
    Step step = read_step(line, "alg", line.text("alg"));
    if (!step.takes_pointer()) line.reject("alg", "it has no operand: use eltwise");
    step.operand = read_beside(line, "other", src);
    Elementwise op{src, src, read_epilogue(line, [&] { return Tensor(src); }, 1)};
    op.epilogue.insert(op.epilogue.begin(), step);
    Problem problem = Problem::of(op);
    if (step.kind == Step::Kind::divide) problem.ranges = {{Role::operands, 1, 4}};
    return problem;
}

Problem make_select(const Statement& line) {
    const Tensor src = read_tensor(line);
    Problem problem = Problem::of(Select{
        .mask = Tensor{s8, read_beside(line, "mask", src).layout},
        .src = src,
        .other = read_beside(line, "other", src),
        .dst = src,
    });
    problem.ranges = {{Role::mask, 0, 2}};
    problem.tolerance = 0;
    return problem;
}

Problem make_sum(const Statement& line) {
    constexpr std::int64_t most = 1024;
    if (line.positive("sources") > most) line.reject("sources", "must be 1024 at most");
    const Tensor src = read_tensor(line);
    Sum op{.sources = std::vector(line.positive("sources"), src), .dst = src};
    for (std::size_t i = 0; line.flag("scaled") && i < op.sources.size(); ++i) {
        op.scales.push_back(1 / static_cast<float>(i + 2));
    }
    return Problem::of(op);
}

Problem make_prelu(const Statement& line) {
    const Tensor src = read_tensor(line);
    const Prelu op{src, read_beside(line, "slopes", src), src};
    if (read_direction(line) == Direction::forward) return Problem::of(op);
    return Problem::of(
        Gradients<Prelu>{.forward = op, .src_gradient = src, .weights_gradient = true});
}

}  // namespace

Family elementwise_family() {
    return {
        {"eltwise", "dims alg", "layout from_dst", make_unary, "fwd bwd"},
        {"binary", "dims alg", "other layout other_layout post", make_binary},
        {"select", "dims", "mask other layout", make_select},
        {"sum", "dims sources", "scaled layout", make_sum},
        {"prelu", "dims slopes", "layout", make_prelu, "fwd bwd"},
    };
}

}  // namespace lanewise::cli
