#pragma once

#include "cpu/attention/division.hpp"
#include "cpu/kernels/brgemm.hpp"
#include "cpu/reorder/block_copy.hpp"

namespace lanewise::cpu::attention {

// Where each tensor begins, for a head of keys or for a panel.
using Origins = std::array<const std::byte*, operand_count>;

// A panel of queries in the hands of a worker.
struct Panel {
    Queries queries;
    Origins origins{};
    std::byte* packed = nullptr;  // The queries, scaled.
    std::byte* scores = nullptr;  // Of one block.
    std::byte* mask = nullptr;    // Likewise.
    Errands* errands = nullptr;
};

// The steps of attention, for the panels of one form. Each takes their totals: see QueryPanel.
class PanelSteps {
public:
    // The form is that of `sample`. Copies are fastest for its tail of rows, or for none.
    PanelSteps(Planner& planner, const Geometry& geometry, const Division& division,
               const Queries& sample);

    [[nodiscard]] const QueryPanel& form() const { return form_; }

    // What a Panel points to.
    [[nodiscard]] Index packed_bytes() const { return queries_.bytes; }
    [[nodiscard]] Index scores_bytes() const { return scores_.bytes; }
    [[nodiscard]] Index mask_bytes() const { return mask_bytes_; }

    void pack_queries(const Panel& panel) const;
    void clear(std::byte* totals) const;

    // Fetches the mask of a block, if there is one. Gives the part of the block that must be added.
    [[nodiscard]] Interval open(const Panel& panel, Interval block) const;

    // Adds the block that was opened. Without care a hidden value may spoil the totals.
    void add(const Panel& panel, Index first_key, const KeyRows& keys, const KeyRows& values,
             std::byte* totals, bool careful) const;
    [[nodiscard]] bool may_be_spoilt(std::byte* totals) const;

    void merge(std::byte* totals, const std::byte* part) const { merge_({totals, part}); }

    // Writes dst.
    void finish(const Panel& panel, std::byte* totals) const;

private:
    void load(const BlockCopy& copy, Operand operand, const Panel& panel, Interval columns,
              std::byte* to, const PanelMatrix& matrix) const;
    void score(const Panel& panel, Index first_key, const KeyRows& keys) const;

    const Geometry& geometry_;
    QueryPanel form_;
    PanelMatrix queries_;
    PanelMatrix scores_;
    PanelMatrix outputs_;
    bool shares_mask_;
    Index mask_bytes_ = 0;
    int tile_rows_ = 0;

    BlockCopy load_queries_;
    BlockCopy load_mask_;
    BlockCopy store_;
    KernelRef<Brgemm::Arguments> score_across_;
    KernelRef<ScoresKernel::Arguments> score_along_;
    KernelRef<WeighKernel::Arguments> weigh_;
    KernelRef<WeighKernel::Arguments> weigh_carefully_;  // If any key can be hidden.
    KernelRef<TotalsKernel::Arguments> merge_;
    KernelRef<TotalsKernel::Arguments> normalise_;
    KernelRef<ScanKernel::Arguments> scale_;
    KernelRef<ScanKernel::Arguments> find_other_;
    KernelRef<ScanKernel::Arguments> find_not_finite_;
};

// How a block of keys or of values reaches the kernels: where it lies, or as a copy in f32.
class BlockSource {
public:
    BlockSource(Planner& planner, const Geometry& geometry, const Division& division,
                Operand operand);

    [[nodiscard]] Index copy_bytes() const { return bytes_; }

    KeyRows fetch(const std::byte* head, Interval block, std::byte* copy) const;

private:
    Index stride_;
    Index length_;
    Index pitch_;
    Index bytes_ = 0;
    BlockCopy copy_;
};

}  // namespace lanewise::cpu::attention
