#include "core/loop_nest.hpp"

#include "core/fail.hpp"

namespace lanewise {

void LoopNest::push(Index extent, std::span<const Index> strides) {
    expect(std::ssize(strides) == tensors_, "a loop needs one stride per tensor");
    if (extent == 1) return;
    const auto continues = [&](Index outer, Index inner) { return outer == inner * extent; };
    if (!loops_.empty() && std::ranges::equal(loops_.back().strides, strides, continues)) {
        loops_.back().extent *= extent;
        std::ranges::copy(strides, loops_.back().strides.begin());
    } else {
        loops_.push_back({extent, {strides.begin(), strides.end()}});
    }
}

LoopNest::Loop LoopNest::pop() {
    if (loops_.empty()) return {1, std::vector<Index>(tensors_)};
    Loop innermost = std::move(loops_.back());
    loops_.pop_back();
    return innermost;
}

Index LoopNest::iterations() const {
    Index product = 1;
    for (const Loop& loop : loops_) product *= loop.extent;
    return product;
}

void LoopNest::locate(Index iteration, std::span<Index> offsets) const {
    std::fill_n(offsets.begin(), tensors_, 0);
    for (auto loop = loops_.rbegin(); loop != loops_.rend() && iteration != 0; ++loop) {
        const Index outer = iteration < loop->extent ? 0 : iteration / loop->extent;
        const Index position = iteration - outer * loop->extent;
        iteration = outer;
        for (int tensor = 0; tensor < tensors_; ++tensor) {
            offsets[tensor] += position * loop->strides[tensor];
        }
    }
}

}  // namespace lanewise
