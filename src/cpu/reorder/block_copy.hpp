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
        const Index high = packs() ? wide : lanes;
        return {swapped_ ? wide : high, swapped_ ? high : wide};
    }

    [[nodiscard]] bool transposes() const { return spec_.source == CopyKernel::Source::transposed; }

    // Whether a transposition moves whole vectors of narrow elements, but at the edges.
    [[nodiscard]] bool packs() const { return packed_spec_.packed; }

    // For a copy of runs that fit the cache.
    void stop_prefetching() { spec_.prefetches = false; }

    // Whether it copies long runs, by whole vectors of dst.
    [[nodiscard]] bool writes_runs() const {
        return spec_.source == CopyKernel::Source::adjacent && !spec_.scattered && !spec_.narrow &&
               !swapped_ && spec_.per_lane() * bytes_of(spec_.conversion.to) == 4;
    }

    // Makes that or a transposition write past the caches. Each row of dst must start a cache line.
    void stream();

    // Makes a transposition prefetch the next block, which has runs of so many bytes in src and
    // dst.
    void look_ahead(Index src_run, Index dst_run);

    // Must come before the first copy.
    void fetch_kernel(Planner& planner);

    // Copies one block for each of the planes. `next` is the way to the block that it looks ahead
    // to.
    void operator()(const std::byte* src, std::byte* dst, Index rows, Index columns,
                    Sweep planes = {}, CopyKernel::Ahead next = {}) const {
        if (swapped_) std::swap(rows, columns);
        if (spec_.src_lines == 0) next.src = ahead_.src + planes_ahead_ * planes.src;
        if (spec_.dst_lines == 0) next.dst = ahead_.dst + planes_ahead_ * planes.dst;
        const CopyKernel::Arguments all{
            src, dst, planes, rows_.first(rows), columns_.first(columns), next};
        packs() ? copy_packed(all) : kernel_(all);
    }

private:
    void choose_packing(int lanes);
    void choose_lead();
    void copy_packed(const CopyKernel::Arguments& all) const;

    Sweep rows_;  // As the kernel has them.
    Sweep columns_;
    bool swapped_ = false;
    double cycles_ = 0;
    CopyKernel::Ahead ahead_;
    Index planes_ahead_ = 0;
    CopyKernel spec_;
    KernelRef<CopyKernel::Arguments> kernel_;

    // It takes multiples of these rows and columns, and leaves the rest to the other.
    CopyKernel packed_spec_;
    std::array<Index, 2> packed_granule_{};
    KernelRef<CopyKernel::Arguments> packed_;
};

}  // namespace lanewise::cpu
