#include "cpu/softmax/nest.hpp"

#include "cpu/kernels/epilogue.hpp"

namespace lanewise::cpu::softmax {
namespace {

using Loop = LoopNest::Loop;
using Tensors = std::vector<const Tensor*>;

// Loops in any order.
struct Part {
    std::vector<Index> origin;
    std::vector<Loop> loops;
};

// A dimension as whole blocks and the indices in one. Without blocks, all are in one.
struct Blocks {
    Loop whole;
    Loop inner;
};

std::optional<Blocks> blocks_of(const Tensors& tensors, int dim) {
    const Index size = tensors.front()->size(dim);
    Index block = size;
    for (const Tensor* tensor : tensors) {
        const auto pieces = tensor->layout.pieces(dim);
        if (pieces.empty() || pieces.back().extent >= size) continue;
        if (pieces.size() > 2 || (block != size && block != pieces.back().extent)) {
            return std::nullopt;
        }
        block = pieces.back().extent;
    }
    Blocks blocks{{size / block, {}}, {block, {}}};
    blocks.inner.strides.reserve(tensors.size());
    for (const Tensor* tensor : tensors) {
        const auto pieces = tensor->layout.pieces(dim);
        const Index bytes = bytes_of(tensor->type);
        const Index inner = pieces.empty() ? 0 : pieces.back().stride;
        blocks.inner.strides.push_back(inner * bytes);
        if (block == size) continue;
        const bool blocked = pieces.size() == 2 && pieces.back().extent == block;
        blocks.whole.strides.push_back((blocked ? pieces.front().stride : inner * block) * bytes);
    }
    return blocks;
}

void advance(std::vector<Index>& origin, const Loop& loop, Index steps) {
    for (std::size_t i = 0; i < origin.size(); ++i) origin[i] += steps * loop.strides[i];
}

// The loops go forwards in dst, and in the order of its memory.
Nest nest_of(Part part, const Loop& elements) {
    for (Loop& loop : part.loops) {
        if (loop.strides[dst] >= 0) continue;
        advance(part.origin, loop, loop.extent - 1);
        for (Index& stride : loop.strides) stride = -stride;
    }
    std::ranges::sort(part.loops, {}, [](const Loop& loop) { return -loop.strides[dst]; });
    LoopNest outer(static_cast<int>(part.origin.size()));
    for (const Loop& loop : part.loops) outer.push(loop.extent, loop.strides);
    Loop rows = outer.pop();
    Loop planes = outer.pop();
    return {std::move(part.origin), std::move(outer), std::move(planes), std::move(rows), elements};
}

}  // namespace

Tensors tensors_of(const ops::SoftmaxProblem& problem) {
    Tensors tensors = epilogue_tensors(problem);
    tensors.insert(
        tensors.begin(),
        {&problem.src, problem.gradient ? problem.extra(Role::forward_dst) : &problem.src});
    return tensors;
}

std::optional<std::vector<Nest>> nests_of(const ops::SoftmaxProblem& problem) {
    const Tensors tensors = tensors_of(problem);
    const std::optional<Blocks> axis = blocks_of(tensors, problem.axis);
    if (!axis || !axis->whole.strides.empty()) return std::nullopt;

    std::vector<Part> parts{{std::vector<Index>(tensors.size()), {}}};
    for (int dim = 0; dim < problem.dst.rank(); ++dim) {
        if (dim == problem.axis || problem.dst.size(dim) == 1) continue;
        const std::optional<Blocks> blocks = blocks_of(tensors, dim);
        if (!blocks) return std::nullopt;
        const Index rest = problem.dst.size(dim) % blocks->inner.extent;
        for (std::size_t i = parts.size(); i-- > 0;) {
            if (rest > 0) {
                Part last = parts[i];
                advance(last.origin, blocks->whole, blocks->whole.extent);
                last.loops.push_back({rest, blocks->inner.strides});
                parts.push_back(std::move(last));
            }
            if (blocks->whole.extent > 1) parts[i].loops.push_back(blocks->whole);
            parts[i].loops.push_back(blocks->inner);
        }
    }
    std::vector<Nest> nests;
    for (Part& part : parts) nests.push_back(nest_of(std::move(part), axis->inner));
    return nests;
}

}  // namespace lanewise::cpu::softmax
