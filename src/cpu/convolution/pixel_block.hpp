#pragma once

#include "cpu/convolution/images.hpp"
#include "cpu/gemm/gemm.hpp"

namespace lanewise::cpu {

// Consecutive output pixels as the rows of a product. Pixels whose windows have the same taps
// inside the image are listed together, so that they share register tiles, and the taps that fall
// in padding are left out of their sums.
class PixelBlock final : public RowSource {
public:
    // What the memory for the lists holds. It starts as zeros.
    struct Listed {
        Interval pixels;
        Index runs;
    };

    static Index memory_bytes(const Images& images, Index most_pixels);

    // Pixels count through batch, depth, height and width. If `memory` still holds the lists of
    // the same pixels, they are used again. `src` is at the group's first channel. A tap takes
    // `tap_length` of K.
    PixelBlock(const ops::ConvolutionProblem& problem, const Images& images, Index tap_length,
               Interval pixels, const std::byte* src, Listed& listed, std::byte* memory);

    void multiply(ChunkProduct& product) const override;
    [[nodiscard]] bool has_seven_bits(const SevenBitTest& test, Index k) const override;

private:
    using Taps = std::array<Interval, 3>;
    struct Run;

    void find_runs(Interval pixels);
    void list_pixels();

    const ops::ConvolutionProblem& problem_;
    const Images& images_;
    Index tap_length_;
    const std::byte* src_;
    Index record_size_;
    Listed& listed_;
    Brgemm::Segment* segments_;
    Run* runs_;
    Index* list_;
};

}  // namespace lanewise::cpu
