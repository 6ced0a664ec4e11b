#include "lanewise/reorder.hpp"

#include "common/elements.hpp"
#include "lanewise/concat.hpp"
#include "lanewise/shuffle.hpp"
#include "workload/reading.hpp"

namespace lanewise::cli {
namespace {

template <class Operator>
Problem exactly(const Operator& op) {
    Problem problem = Problem::of(op);
    problem.tolerance = 0;
    return problem;
}

Problem make_reorder(const Statement& line) {
    const Dims shape = line.integers("dims");
    const DataType from = read_type(line, "from_dt", read_types(line).src);
    const DataType to = read_type(line, "to_dt", from);
    Reorder op{
        .src = Tensor{from, read_layout(line, "from", shape, "nchw")},
        .dst = Tensor{to, read_layout(line, "to", shape, "nchw")},
    };
    if (!line.has("scales")) return exactly(op);

    Quantization& narrower =
        bits_of(from) < bits_of(to) ? op.src_quantization : op.dst_quantization;
    narrower.scales = Tensor::dense(f32, line.integers("scales"));
    Problem problem = Problem::of(op);
    const double scale = is_integer(to) ? 1.0 / (1 << std::min(bits_of(to) - 1, 15)) : 1;
    problem.ranges = {{Role::src_scales, 1, 2}, {Role::dst_scales, scale, 2 * scale}};
    return problem;
}

Problem make_concat(const Statement& line) {
    Dims shape = line.integers("dims");
    Concat op{.axis = read_axis(line, "axis", 1)};
    const std::int64_t axis = op.axis < 0 ? op.axis + std::ssize(shape) : op.axis;
    if (axis < 0 || axis >= std::ssize(shape)) line.reject("axis", "dims has no such axis");
    op.dst = read_tensor(line);
    for (const std::int64_t size : line.integers("sizes")) {
        shape[axis] = size;
        op.sources.push_back({read_types(line).src, read_layout(line, "layout", shape, "nchw")});
    }
    return exactly(op);
}

Problem make_shuffle(const Statement& line) {
    const Tensor src = read_tensor(line);
    const Shuffle op{src, src, line.positive("g"), read_axis(line, "axis", 1)};
    if (read_direction(line) == Direction::forward) return exactly(op);
    return exactly(SrcGradient<Shuffle>{.forward = op, .src_gradient = src});
}

}  // namespace

Family reorder_family() {
    return {
        {"reorder", "dims", "from to from_dt to_dt scales", make_reorder},
        {"concat", "dims sizes", "axis layout", make_concat},
        {"shuffle", "dims g", "axis layout", make_shuffle, "fwd bwd"},
    };
}

}  // namespace lanewise::cli
