#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "core/integers.hpp"

namespace lanewise {

// Nested loops, outermost first, that walk several tensors in step. It is built while planning;
// walking it allocates nothing.
class LoopNest {
public:
    LoopNest() = default;
    explicit LoopNest(int tensors) : tensors_(tensors) {}

    // Adds an innermost loop, with one stride per tensor. A loop of extent 1 is dropped, and one
    // that continues the loop around it in every tensor is merged into that.
    void push(Index extent, std::span<const Index> strides);
    void push(Index extent, std::initializer_list<Index> strides) {
        push(extent, std::span(strides.begin(), strides.size()));
    }

    struct Loop {
        Index extent = 1;
        std::vector<Index> strides;
    };

    // Takes the innermost loop out. An empty nest gives one of extent 1 with strides of 0.
    Loop pop();

    [[nodiscard]] std::span<const Loop> loops() const { return loops_; }

    // The product of the extents.
    [[nodiscard]] Index iterations() const;

    // Writes each tensor's offset at an iteration.
    void locate(Index iteration, std::span<Index> offsets) const;

private:
    int tensors_ = 0;
    std::vector<Loop> loops_;
};

}  // namespace lanewise
