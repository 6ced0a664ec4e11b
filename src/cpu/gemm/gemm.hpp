#pragma once

#include <span>
#include <string>

#include "cpu/gemm/chunks.hpp"
#include "cpu/gemm/integers.hpp"
#include "cpu/gemm/panels.hpp"
#include "cpu/kernels/brgemm.hpp"

namespace lanewise::cpu {

// Memory that will be read soon.
struct Span {
    const std::byte* data = nullptr;
    Index bytes = 0;
};

// As many rows again, behind these; nothing if they lie too far apart to be fetched as one range.
inline Span following_rows(const std::byte* first, Index stride, Index rows, Index row_bytes) {
    if (stride <= 0 || stride > 2 * row_bytes) return {};
    return {first + rows * stride, rows * stride};
}

// Multiplies rows of A by one chunk of one panel. Gemm sets it up; a RowSource calls it.
class ChunkProduct {
public:
    using Segments = std::span<const Brgemm::Segment>;

    // The chunk's elements along K. A segment's `b` counts from the first of them.
    [[nodiscard]] Interval k() const { return k_; }

    // The next `rows` rows of the block, for kernels with strided rows and with listed ones.
    void strided(const std::byte* a, Index stride, Index rows, Segments segments);
    void listed(const std::byte* a, const Index* list, Index rows, Segments segments);

private:
    friend class Gemm;

    void run(Index rows, Segments segments);

    KernelRef<Brgemm::Arguments> kernel_;
    Brgemm::Arguments arguments_;
    Interval k_;
    unsigned tile_rows_ = 0;
    Index row_bytes_ = 0;
};

// A block of rows of A.
class RowSource {
public:
    explicit RowSource(Index rows) : rows_(rows) {}
    RowSource(const RowSource&) = delete;
    RowSource& operator=(const RowSource&) = delete;
    virtual ~RowSource() = default;

    [[nodiscard]] Index rows() const { return rows_; }

    // Passes each of its rows to the product once, always in the same order.
    virtual void multiply(ChunkProduct& product) const = 0;

    // For bytes: whether all that it reads, of so many along K, are known to be below 128.
    [[nodiscard]] virtual bool has_seven_bits(const SevenBitTest& /*test*/, Index /*k*/) const {
        return false;
    }

private:
    Index rows_;
};

// Rows a fixed number of bytes apart, whose elements are `step` bytes apart.
class StridedRows final : public RowSource {
public:
    StridedRows(const std::byte* a, Index stride, Index rows, Index step)
        : RowSource(rows), a_(a), stride_(stride), step_(step) {}

    void multiply(ChunkProduct& product) const override;

    [[nodiscard]] bool has_seven_bits(const SevenBitTest& test, Index k) const override {
        return test(a_, k, rows(), stride_);
    }

private:
    const std::byte* a_;
    Index stride_;
    Index step_;
};

// The height of a GemmShape::WideTile for a product of so many rows; 0 if it would gain nothing.
Index wide_tile_rows(const jit::Target& target, const Panels& panels, Index rows);

// What is known of a product before any kernel is fetched.
struct GemmShape {
    Panels panels;
    Chunks chunks;
    EpilogueSpec epilogue;
    bool listed_rows = false;
    ZeroPoints zero_points{};
    Index usual_segment = 0;  // Its length, if the rows have several.

    // If not 0, the bytes from one element to the next along K: in an A whose rows are adjacent,
    // and in plain weights that are read where they lie. See Brgemm::transposed_a.
    Index a_step = 0;
    Index weights_step = 0;

    // If set, such an A has this type, and its RowSource turns each chunk into plain rows.
    std::optional<DataType> copied_a{};

    bool packs_weights = false;  // Whether each block of rows is expected to pack them anew.

    // The strides along K and N, in bytes, of plain weights that are packed from beyond L2. They
    // are prefetched.
    std::optional<std::array<Index, 2>> far_weights{};

    // Whether A's rows lie end to end, and are each used so briefly that Block::next_rows should be
    // those of the next few tiles. They are then fetched into L1.
    bool streams_a = false;

    // A low tile across several panels, with the same bits. Few rows get more sums to hide their
    // latency and more streams of weights, and short sums get longer runs of dst.
    struct WideTile {
        static constexpr Index most_rows = 3;

        int rows = 0;
        Index panels = 1;
        bool has_all_rows = false;  // Of a call, as a rule.
    };
    WideTile wide{};

    // Sets that, for calls of so many rows.
    void widen_tiles(const jit::Target& target, Index rows);

    // All but a last panel of one vector, which orders its sums in another way.
    [[nodiscard]] Index wide_panels() const {
        return panels.count() -
               (panels.row_bytes(panels.count() - 1) < panels.row_bytes(0) ? 1 : 0);
    }

    [[nodiscard]] bool reads_transposed_a() const { return a_step != 0 && !copied_a; }
    [[nodiscard]] bool has_zero_row() const { return zero_points.a || panels.atom().flip_a; }

    [[nodiscard]] int tile_rows(const jit::Target& target, Index panel) const;

    // Where a chunk of a panel lies in far weights.
    [[nodiscard]] Ranges plain_chunk(const std::byte* weights, Index panel, Index chunk) const;

    // The cycles for a block of rows by all panels, with the operands in the L2 cache.
    [[nodiscard]] double cycles(const jit::Target& target, Index rows) const;
};

// The loops around Brgemm for a block of rows by some panels: chunks of K, their partial sums, and
// prefetch of the weights. Matmul and every convolution strategy are built on it.
class Gemm {
public:
    struct Block {
        Interval panels;
        const std::byte* weights = nullptr;   // The whole matrix.
        const PanelPacker* packer = nullptr;  // If set, the weights are plain.
        const View* views = nullptr;          // At the block's first row and at `view_column`.
        Index view_column = 0;
        const std::byte* a_zero_points = nullptr;
        const std::byte* b_zero_points = nullptr;

        // What the worker is likely to need next: a panel of another matrix, if it does not go on
        // round this one, and some rows of src or dst.
        const std::byte* next_weights = nullptr;
        Index next_panel = 0;
        Span next_rows{};

        // The worker's note of the last matrix that it has read to the end. Null if the weights do
        // not stay in L2 from one block to the next.
        const std::byte** resident = nullptr;
    };

    // `panel_group` panels take turns on a chunk of A before the next chunk is read.
    Gemm(Planner& planner, GemmShape shape, Index max_rows, Index panel_group);

    [[nodiscard]] const Panels& panels() const { return shape_.panels; }
    [[nodiscard]] const EpilogueSpec& epilogue() const { return shape_.epilogue; }
    [[nodiscard]] Index scratch_bytes(bool plain_weights) const;
    [[nodiscard]] std::string describe() const;

    // Weights that are not resident are prefetched a chunk ahead, and the next block's
    // during the last chunk. Otherwise the next rows are, all along.
    void multiply(const RowSource& rows, const Block& block, std::byte* scratch) const;

private:
    [[nodiscard]] Brgemm spec_of(const Planner& planner, const jit::DotAtom& atom,
                                 int columns) const;
    [[nodiscard]] PanelKernels<Brgemm> fetch_kernels(Planner& planner,
                                                     const jit::DotAtom& atom) const;
    [[nodiscard]] KernelRef<Brgemm::Arguments> fetch_wide_kernel(Planner& planner,
                                                                 Index first) const;
    [[nodiscard]] Interval wide_tile(const Block& block, Interval group) const;
    void choose_kernel(ChunkProduct& product, Interval tile, bool is_wide, bool seven_bits) const;
    void aim_at_chunk(Brgemm::Arguments& arguments, const Block& block, Index panel, Interval k,
                      std::byte* packed_chunk) const;
    [[nodiscard]] Ranges chunk_after(const Block& block, Interval group, Index panel,
                                     Index chunk) const;

    GemmShape shape_;
    Index panel_group_;
    Index partial_bytes_;  // Of one panel's sums, at one level.
    Index stack_bytes_;    // At all levels.
    int full_tile_rows_;
    int last_tile_rows_;
    int ahead_lines_;
    std::optional<Lookahead> lookahead_;
    Index zero_row_bytes_;
    PanelKernels<Brgemm> kernels_;
    std::array<KernelRef<Brgemm::Arguments>, 2> wide_kernels_;  // The second is for the last tile.
    std::optional<PanelKernels<Brgemm>> seven_bit_kernels_;
    SevenBitTest seven_bit_test_;
};

}  // namespace lanewise::cpu
