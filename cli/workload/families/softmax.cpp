#include "lanewise/softmax.hpp"

#include "lanewise/attention.hpp"
#include "workload/reading.hpp"

namespace lanewise::cli {
namespace {

Problem make_softmax(const Statement& line) {
    Softmax op{
        .src = read_tensor(line),
        .axis = read_axis(line, "axis", -1),
        .log = line.flag("log"),
        .masked = line.flag("masked"),
        .relaxed = line.flag("relaxed"),
    };
    op.dst = Tensor{read_type(line, "to_dt", plan(op).dst().type), op.src.layout};
    op.epilogue = read_epilogue(line, [&] { return plan(op).dst(); }, op.axis);
    if (read_direction(line) != Direction::forward) {
        Problem problem = Problem::of(SrcGradient<Softmax>{op, op.dst, op.src});
        problem.forward = planner_of(op);
        return problem;
    }
    if (bits_of(op.src.type) == 8) op.src_quantization.scales = Tensor{f32};
    if (bits_of(*op.dst.type) == 8) op.dst_quantization.scales = Tensor{f32};
    Problem problem = Problem::of(op);
    problem.ranges = {{Role::src_scales, 0.02, 0.04}, {Role::dst_scales, 0.004, 0.008}};
    if (op.relaxed) problem.tolerance = 5e-4;
    return problem;
}

Problem make_attention(const Statement& line) {
    const std::int64_t batch = line.integer("n", 1);
    const std::int64_t heads = line.integer("heads");
    const std::int64_t key_heads = line.integer("kv_heads", heads);
    const std::int64_t queries = line.integer("q");
    const std::int64_t keys = line.integer("kv");
    const std::int64_t depth = line.integer("d");
    const std::int64_t width = line.integer("dv", depth);
    const DataType type = read_types(line).src;
    const Dims order =
        line.choice("layout", {"bhtd", "bthd"}) == 0 ? Dims{0, 1, 2, 3} : Dims{0, 2, 1, 3};
    const auto tensor = [&](std::int64_t count, std::int64_t tokens, std::int64_t size) {
        return Tensor{type, Layout::ordered({batch, count, tokens, size}, order)};
    };
    Attention op{.query = tensor(heads, queries, depth),
                 .key = tensor(key_heads, keys, depth),
                 .value = tensor(key_heads, keys, width),
                 .dst = tensor(heads, queries, width)};
    if (line.flag("causal")) op.causal = Attention::Causal::bottom_right;
    if (const std::size_t mask = line.choice("mask", {"none", "padding", "bool", "add"})) {
        op.mask = Tensor::dense(mask == 3 ? type : u8, {batch, 1, mask == 1 ? 1 : queries, keys});
    }

    // What the causal mask hides does not count.
    const auto all = static_cast<double>(keys);
    const auto rows = static_cast<double>(line.flag("causal") ? std::min(queries, keys) : queries);
    const double scores = rows * (line.flag("causal") ? all - (rows - 1) / 2 : all);
    Problem problem = Problem::of(op);
    problem.operations = [=](const Plan&) {
        return 2 * scores * static_cast<double>(batch * heads) * static_cast<double>(depth + width);
    };
    return problem;
}

}  // namespace

Family softmax_family() {
    return {
        {"softmax", "dims", "axis log masked relaxed layout to_dt post", make_softmax, "fwd bwd"},
        {"attention", "heads q kv d", "n kv_heads dv causal mask layout", make_attention},
    };
}

}  // namespace lanewise::cli
