#include "lanewise/matmul.hpp"

#include "workload/reading.hpp"

namespace lanewise::cli {
namespace {

Problem make_matmul(const Statement& line) {
    const Types types = read_types(line);
    const Dims batch = line.has("b") ? Dims{line.integer("b")} : Dims{};
    const std::int64_t m = line.integer("m");
    const std::int64_t n = line.integer("n");
    const std::int64_t k = line.integer("k");
    Matmul op{
        .src = Tensor::dense(types.src, joined(batch, {m, k})),
        .weights = line.flag("tb")
                       ? Tensor::dense(types.weights, joined(batch, {n, k})).transposed()
                       : Tensor::dense(types.weights, joined(batch, {k, n})),
        .constant_weights = batch.empty(),
    };
    op.epilogue = read_epilogue(line, [&] { return plan(op).dst(); }, -1);

    Problem problem = Problem::of(op);
    problem.packs_weights = op.constant_weights;
    problem.operations = [k](const Plan& plan) {
        return 2 * static_cast<double>(k) * static_cast<double>(plan.dst().elements());
    };
    return problem;
}

}  // namespace

Family matmul_family() { return {{"matmul", "m n k", "b tb bias post", make_matmul}}; }

}  // namespace lanewise::cli
