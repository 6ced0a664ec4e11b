#include "cpu/softmax/shared.hpp"

namespace lanewise::cpu::softmax {

std::optional<std::vector<Box>> boxes_of(const ops::SoftmaxProblem& problem) {
    if (problem.src.type != f32 || problem.dst.type != f32 || problem.masked ||
        !problem.extras.empty() || !problem.epilogue.empty()) {
        return std::nullopt;
    }
    if (!even_stride(problem.src, problem.axis) || !even_stride(problem.dst, problem.axis)) {
        return std::nullopt;
    }
    return cover(problem.src, problem.dst, DimSet().set().reset(problem.axis));
}

Sweep elements_of(const ops::SoftmaxProblem& problem) {
    return {problem.src.size(problem.axis), *even_stride(problem.src, problem.axis),
            *even_stride(problem.dst, problem.axis)};
}

Pace pace(const Planner& planner, bool along, Index rows, Index length) {
    const jit::Target& target = planner.target();
    const auto cycles = [&](Index streams, Index vectors, double stream_operations) {
        constexpr double vector_operations = 16;
        return static_cast<double>(streams) / target.core.multiply_adds *
               (static_cast<double>(vectors) * vector_operations + stream_operations);
    };
    constexpr int streams = 4;
    if (!along) {
        return {RowForm::across_rows(target, length, rows, streams),
                cycles(ceil_div(rows, target.lanes), length, 16)};
    }
    // Long rows hide their own latency, and one at a time they stay in the cache between passes.
    const bool fit = 2 * streams * length * Index{sizeof(float)} <= planner.caches().l1 / 2;
    return {RowForm::along_rows(target, length, fit ? streams : 1),
            cycles(rows, ceil_div(length, target.lanes), 32)};
}

}  // namespace lanewise::cpu::softmax
