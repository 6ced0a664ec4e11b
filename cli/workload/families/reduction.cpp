#include "lanewise/reduction.hpp"

#include "lanewise/normalization.hpp"
#include "workload/reading.hpp"

namespace lanewise::cli {
namespace {

Problem make_reduction(const Statement& line) {
    const Words kinds{"sum", "mean", "max", "min", "product", "power_sum", "norm"};
    Reduction op{
        .src = read_tensor(line),
        .kind = static_cast<Reduction::Kind>(line.choice("alg", kinds)),
        .axes = line.integers("axes"),
        .keep_dims = true,
        .p = static_cast<float>(line.integer("p", 2)),
    };
    op.epilogue = read_epilogue(line, [&] { return plan(op).dst(); }, -1);
    return Problem::of(op);
}

// Reads the keys that the four share.
template <class Normalization>
Problem complete(const Statement& line, Normalization op, const Dims& weights, int channels) {
    const bool forward = read_direction(line) == Direction::forward;
    const bool centred = !std::is_same_v<Normalization, RmsNormalization>;
    op.dst = Tensor{read_type(line, "to_dt", op.src.type), op.src.layout};
    op.epsilon = 1e-5F;
    if (line.flag("affine", true)) {
        op.weights = Tensor::dense(f32, weights);
        if (centred) op.bias = op.weights;
    }
    if (line.has("stats")) {
        op.statistics =
            static_cast<Statistics>(line.choice("stats", {"computed", "written", "given"}));
    } else if (!forward) {
        op.statistics = Statistics::written;
    }
    op.epilogue = read_epilogue(line, [&] { return op.src; }, channels);

    Problem problem =
        forward ? Problem::of(op)
                : Problem::of(Gradients<Normalization>{
                      op, {}, op.src.layout, op.weights.has_value(), op.bias.has_value()});
    if (!forward && op.statistics == Statistics::written) problem.forward = planner_of(op);
    problem.ranges = {{Role::variance, 0.5, 2}};
    if (const auto mean = static_cast<double>(line.integer("mean")); mean != 0) {
        problem.ranges.push_back({Role::src, mean - 1, mean + 1});
    }
    return problem;
}

template <class Normalization>
Problem make_by_layer(const Statement& line) {
    const Normalization op{.src = read_tensor(line), .axis = read_axis(line, "axis", -1)};
    const Dims& shape = op.src.shape();
    const int first = op.axis < 0 ? op.axis + op.src.rank() : op.axis;
    if (first < 0 || first >= op.src.rank()) line.reject("axis", "dims has no such axis");
    return complete(line, op, {shape.begin() + first, shape.end()}, -1);
}

Problem make_group_normalization(const Statement& line) {
    const GroupNormalization op{.src = read_image(line, "c"), .groups = line.integer("g")};
    return complete(line, op, {op.src.size(1)}, 1);
}

Problem make_batch_normalization(const Statement& line) {
    const BatchNormalization op{.src = read_image(line, "c")};
    return complete(line, op, {op.src.size(1)}, 1);
}

}  // namespace

Family reduction_family() {
    constexpr std::string_view layer_keys = "axis layout stats affine mean to_dt post";
    constexpr std::string_view channel_keys = "n in layout stats affine mean to_dt post";
    return {
        {"reduce", "dims", "axes alg p layout post", make_reduction},
        {"layer_norm", "dims", layer_keys, make_by_layer<LayerNormalization>, "fwd bwd"},
        {"rms_norm", "dims", layer_keys, make_by_layer<RmsNormalization>, "fwd bwd"},
        {"group_norm", "c g", channel_keys, make_group_normalization, "fwd bwd"},
        {"batch_norm", "c", channel_keys, make_batch_normalization, "fwd bwd"},
    };
}

}  // namespace lanewise::cli
