#include "lanewise/matmul.hpp"

#include "workload/reading.hpp"

namespace lanewise::cli {
namespace {

// From the keys group, scale_dt and zp_dt. A group as long as K gives one value for each column.
Quantization read_weights_quantization(const Statement& line, const Tensor& weights) {
    if (!line.has("group")) {
        for (const char* key : {"scale_dt", "zp_dt"}) {
            if (line.has(key)) line.reject(key, "it needs the key 'group'");
        }
        return {};
    }
    Dims shape = weights.shape();
    std::int64_t& groups = shape[shape.size() - 2];
    const std::int64_t group = line.positive("group");
    if (groups % group != 0) line.reject("group", "it must divide k");
    groups /= group;
    Quantization quantization{.scales = Tensor::dense(read_type(line, "scale_dt", f32), shape)};
    if (line.has("zp_dt")) {
        quantization.zero_points = Tensor::dense(read_type(line, "zp_dt", s8), shape);
    }
    return quantization;
}

Problem make_matmul(const Statement& line) {
    const Types types = read_types(line);
    const DataType type = read_type(line, "weights_dt", types.weights);
    const std::int64_t m = line.integer("m");
    const std::int64_t n = line.integer("n");
    const std::int64_t k = line.integer("k");
    const std::size_t shared = line.choice("shared", {"none", "src", "weights"});
    const auto matrices = [&](DataType of, Dims sizes, bool transposed, bool is_shared) {
        if (transposed) std::swap(sizes[0], sizes[1]);
        if (line.has("b")) sizes.insert(sizes.begin(), is_shared ? 1 : line.integer("b"));
        return transposed ? Tensor::dense(of, sizes).transposed() : Tensor::dense(of, sizes);
    };
    Matmul op{
        .src = matrices(types.src, {m, k}, line.flag("ta"), shared == 1),
        .weights = matrices(type, {k, n}, line.flag("tb"), shared == 2),
        .constant_weights =
            line.has("weights") ? line.choice("weights", {"packed", "plain"}) == 0 : !line.has("b"),
        .quantize_rows = line.flag("quantize_rows"),
        .independent_rows = line.flag("independent_rows"),
    };
    op.weights_quantization = read_weights_quantization(line, op.weights);
    op.epilogue = read_epilogue(line, [&] { return plan(op).dst(); }, -1);

    Problem problem = Problem::of(op);
    problem.packs_weights = op.constant_weights;
    problem.cold = line.flag("cold");
    if (line.has("group") && op.src.type != f32)
        problem.tolerance = 1e-2;  // oneDNN rounds the weights to src's type.
    const double middle = type == u8 ? 128 : type == u4 ? 8 : 0;
    problem.ranges = {{Role::weights_scales, 0.01, 0.02},
                      {Role::weights_zero_points, middle, middle + 3}};
    problem.operations = [k](const Plan& plan) {
        return 2 * static_cast<double>(k) * static_cast<double>(plan.dst().elements());
    };
    return problem;
}

}  // namespace

Family matmul_family() {
    return {{"matmul", "m n k",
             "b ta tb shared weights cold weights_dt group scale_dt zp_dt quantize_rows "
             "independent_rows bias post",
             make_matmul}};
}

}  // namespace lanewise::cli
