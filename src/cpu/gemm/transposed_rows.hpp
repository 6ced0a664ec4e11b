#pragma once

#include "cpu/gemm/gemm.hpp"
#include "cpu/kernels/copy.hpp"

// An A whose rows are adjacent becomes plain rows inside the cache, a chunk at a time.
namespace lanewise::cpu {

class ChunkTransposer {
public:
    ChunkTransposer(Planner& planner, const GemmShape& shape)
        : lanes_(planner.target().lanes),
          from_bytes_(bytes_of(*shape.copied_a)),
          to_bytes_(bytes_of(shape.panels.atom().a)),
          step_(shape.a_step),
          row_bytes_(odd_lines(shape.chunks.size() * to_bytes_)) {
        CopyKernel copy{.conversion = {shape.copied_a, shape.panels.atom().a},
                        .source = CopyKernel::Source::transposed};
        strip_ = lanes_ * copy.per_lane();
        copy.column_tail = static_cast<int>(shape.panels.k() % strip_);
        kernel_ = planner.kernel(copy);
    }

    [[nodiscard]] Index row_bytes() const { return row_bytes_; }

    // It takes a strip of K along all rows, which reads A in the order of its memory, while the
    // next strip is fetched. The last square of a strip may overlap the one before it.
    void operator()(const std::byte* a, Index rows, Interval k, std::byte* dst) const {
        const Index whole = rows < lanes_ ? rows : rows - rows % lanes_;
        for (Index first = k.begin; first < k.end; first += strip_, dst += strip_ * to_bytes_) {
            const auto copy = [&](Index row, Index count) {
                kernel_({.src = a + first * step_ + row * from_bytes_,
                         .dst = dst + row * row_bytes_,
                         .rows = {count, from_bytes_, row_bytes_},
                         .columns = {std::min(strip_, k.end - first), step_, to_bytes_},
                         .ahead = {strip_ * step_, strip_ * to_bytes_}});
            };
            copy(0, whole);
            if (whole < rows) copy(rows - lanes_, lanes_);
        }
    }

private:
    Index lanes_;
    Index from_bytes_;
    Index to_bytes_;
    Index step_;
    Index row_bytes_;
    Index strip_;
    KernelRef<CopyKernel::Arguments> kernel_;
};

class TransposedRows final : public RowSource {
public:
    TransposedRows(const ChunkTransposer& transposer, const std::byte* a, Index rows,
                   std::byte* copy)
        : RowSource(rows), transposer_(transposer), a_(a), copy_(copy) {}

    void multiply(ChunkProduct& product) const override {
        if (product.k() != copied_) transposer_(a_, rows(), copied_ = product.k(), copy_);
        const Brgemm::Segment whole{.count = copied_.size()};
        product.strided(copy_, transposer_.row_bytes(), rows(), {&whole, 1});
    }

private:
    const ChunkTransposer& transposer_;
    const std::byte* a_;
    std::byte* copy_;
    mutable Interval copied_;
};

}  // namespace lanewise::cpu
