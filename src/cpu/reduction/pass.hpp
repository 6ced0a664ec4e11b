#pragma once

#include <memory>

#include "cpu/kernels/pass.hpp"
#include "cpu/planner.hpp"
#include "cpu/team.hpp"

namespace lanewise::cpu::passes {

// Where each slot's element (0, 0, ...) lies. It has no initialiser, and so costs nothing to
// declare.
struct Places {
    std::array<std::byte*, slot_count> data;

    std::byte*& operator[](Slot slot) { return data[static_cast<int>(slot)]; }
    std::byte* operator[](Slot slot) const { return data[static_cast<int>(slot)]; }
};

// A tensor of a pass. It may be larger than the pass's shape, and repeats where its size is 1.
struct Operand {
    Slot slot{};
    Tensor tensor{};
    bool prefetched = false;
    bool streamed = false;  // Whether a map should write it past the caches, if it can.
};

// The bytes from a tensor's element (0, 0, ...) to an index along one dimension.
Index offset_along(const Tensor& tensor, int dim, Index index);

// The sizes of the blocks that the tensors have below `size` along a dimension, in rising order,
// after a leading 1. There is no answer unless each divides the next.
std::optional<Dims> common_blocks(std::span<const Operand> tensors, int dim, Index size);

// A PassKernel fitted to tensors of any layout whose blocks are common_blocks.
class Pass {
public:
    struct Spec {
        Dims shape{};
        Formula formula{};
        Fold fold = Fold::none;  // Along the dimensions in which the results repeat.
        std::vector<Operand> results{};
        std::vector<Operand> inputs{};  // The loops nest as the first is laid out.
        Epilogue steps{};               // Their operands are among the inputs.
        std::array<float, 2> parameters{};
    };

    Pass();
    Pass(const Spec& spec, Planner& planner);
    Pass(Pass&&) noexcept;
    Pass& operator=(Pass&&) noexcept;
    ~Pass();

    // What it needs at Slot::parts.
    [[nodiscard]] Index parts_bytes() const { return parts_bytes_; }

    // Shares the work with the team, if there is one. That changes no bit: a long fold is cut into
    // the same parts either way. The caller sets the floating-point mode.
    void run(const Places& places, const Team* team) const;

private:
    class Nest;

    std::vector<Nest> nests_;
    Index parts_bytes_ = 0;
};

}  // namespace lanewise::cpu::passes
