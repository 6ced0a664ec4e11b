#pragma once

#include "cpu/filter_gradient/division.hpp"
#include "cpu/routine.hpp"

namespace lanewise::cpu {

// What the strategies for filter gradients share: the tasks, the order of the long sums, and the
// writing of the results. A strategy adds one stage's products to a task's sheets.
class Summation : public Routine {
public:
    void run(const Buffers& buffers, const Team& team) const final;
    [[nodiscard]] std::string describe() const override;
    [[nodiscard]] Workspace workspace() const final;

protected:
    struct Work {
        const Buffers& buffers;
        FilterBlock block;
        std::byte* sheets;  // By unit, then by panel.
        Index sheet_bytes;
        std::byte* scratch;                  // The strategy's own.
        OuterProducts::Arguments arguments;  // With the list to prefetch.

        [[nodiscard]] std::byte* sheet(Index unit, Index panel) const {
            return sheets + sheet_bytes * ((unit - block.units.begin) * block.panels.size() +
                                           panel - block.panels.begin);
        }
    };

    Summation(Planner& planner, const Division& division, const ImageTile& inputs,
              const ImageTile& outputs);

    // Adds products to a panel's sums, for the rows at `work.arguments.a`.
    void multiply(Work& work, Index panel, Index rows) const {
        const Kernel& kernel = kernels_[panel + 1 == division_.panels ? 1 : 0];
        work.arguments.set_rows(rows, kernel.tallest);
        kernel.code(work.arguments);
    }

    // Adds the terms, and those that lie `each.src` bytes further each time, to the sums.
    void add(std::byte* sums, const std::byte* terms, Index bytes, Sweep each = {}) const;

    [[nodiscard]] const Division& division() const { return division_; }
    [[nodiscard]] const ImageTile& inputs() const { return inputs_; }
    [[nodiscard]] const ImageTile& outputs() const { return outputs_; }
    [[nodiscard]] const std::byte* ones() const;

private:
    struct Kernel {
        Kernel(Planner& planner, const OuterProducts& spec)
            : code(planner.kernel(spec)), tallest(spec.tallest_tile(planner.target())) {}

        KernelRef<OuterProducts::Arguments> code;
        Index tallest;
    };

    class Tasks;

    [[nodiscard]] virtual Index scratch_bytes() const = 0;

    // Comes before a worker's first task.
    virtual void prepare(std::byte* scratch) const = 0;

    virtual void accumulate(Work& work, const Stage& stage) const = 0;

    // Leaves each of a sheet's rows with a line for each tap, if it had others.
    virtual void finish(std::byte* /*lines*/, Index /*rows*/) const {}

    [[nodiscard]] Index level_bytes() const;
    [[nodiscard]] Index split_bytes() const;
    [[nodiscard]] Work start(const Buffers& buffers, const FilterBlock& block,
                             std::byte* scratch) const;
    [[nodiscard]] TileBox filters_box(const FilterBlock& block) const;

    template <class Visit>
    void for_each_partial(const Work& work, std::byte* split, const Visit& visit) const;

    void sum(Work& work, const Tasks& tasks, Index task) const;
    void list_sources(const Buffers& buffers, const FilterBlock& block, const Stage& pixels,
                      AheadList& ahead) const;
    void write(const Work& work) const;

    Division division_;
    std::array<Kernel, 2> kernels_;  // For the full panels, and for the last.
    Kernel adder_;
    std::vector<float> ones_;
    ImageTile inputs_;
    ImageTile outputs_;
    TileCopy::Tile sheet_;
    TileCopy filters_;
};

}  // namespace lanewise::cpu
