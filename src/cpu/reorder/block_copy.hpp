#pragma once

#include "cpu/kernels/copy.hpp"
#include "cpu/planner.hpp"

namespace lanewise::cpu {

// Copies a strided 2-D block on the calling thread: by whole vectors, by transposing squares in
// registers, or by gathering and scattering, as the strides demand.
class BlockCopy {
public:
    BlockCopy() = default;

    // The counts are those of the usual block. Any others work too, their tails more slowly.
    BlockCopy(const jit::Target& target, Conversion conversion, Sweep rows, Sweep columns);

    // For the usual block, if it is in the cache.
    [[nodiscard]] double cycles() const { return cycles_; }

    // The least rows and columns that fill its vectors.
    [[nodiscard]] std::array<Index, 2> granule(Index lanes) const {
        const Index wide = lanes * spec_.per_lane();
        return {swapped_ ? wide : lanes, swapped_ ? lanes : wide};
    }

    // Must come before the first copy.
    void fetch_kernel(Planner& planner) { kernel_ = planner.kernel(spec_); }

    // Copies one block for each of the planes.
    void operator()(const std::byte* src, std::byte* dst, Index rows, Index columns,
                    Sweep planes = {}) const {
        if (swapped_) std::swap(rows, columns);
        kernel_({src, dst, planes, rows_.first(rows), columns_.first(columns)});
    }

private:
    Sweep rows_;  // As the kernel has them.
    Sweep columns_;
    bool swapped_ = false;
    double cycles_ = 0;
    CopyKernel spec_;
    KernelRef<CopyKernel::Arguments> kernel_;
};

}  // namespace lanewise::cpu
