#include "core/text.hpp"
#include "cpu/softmax/shared.hpp"

// Works on the tensors where they lie, with vectors along the rows or across them.
namespace lanewise::cpu {
namespace {

constexpr Index task_elements = 8192;

class Direct final : public Routine {
public:
    using Problem = ops::SoftmaxProblem;

    Direct(const Problem& problem, Box box, const Planner& planner)
        : elements_(softmax::elements_of(problem)),
          rows_(box.take_by_dst()),
          planes_(box.take_by_dst()),
          tiles_(box, {planes_, rows_}) {
        const bool along = !(rows_.count > 1 && rows_.adjacent()) && elements_.adjacent();
        const auto [form, cycles] = softmax::pace(planner, along, rows_.count, elements_.count);
        spec_ = {form, problem.log};
        cycles_ = cycles * static_cast<double>(planes_.count * box.elements());
        const Index granule = Index{form.streams} * (along ? 1 : planner.target().lanes);
        const Index rows = how_many(task_elements, elements_.count, rows_.count, granule);
        sizes_ = {how_many(task_elements, rows * elements_.count, planes_.count), rows};
    }

    [[nodiscard]] Offer offer() const {
        if (spec_.form.along || rows_.adjacent()) return {.cycles = cycles_};
        return decline("neither the elements of a row nor the rows are adjacent in src and dst");
    }

    void fetch_kernels(Planner& planner) { kernel_ = planner.kernel(spec_); }

    void run(const Buffers& buffers, const Team& team) const override {
        tiles_.for_each(buffers, team, team.workers_for(cycles_), sizes_, [&](const auto& tile) {
            const auto& [planes, rows] = tile.part;
            kernel_({{tile.src, tile.dst, planes_.first(planes.size()), rows_.first(rows.size()),
                      elements_}});
        });
    }

    [[nodiscard]] std::string describe() const override {
        return text("vectors {} rows, {} rows a task", spec_.form.along ? "along" : "across",
                    sizes_[0] * sizes_[1]);
    }

private:
    Sweep elements_;
    Sweep rows_;
    Sweep planes_;
    Tiles<2> tiles_;
    Tiles<2>::Sizes sizes_{};
    double cycles_ = 0;
    SoftmaxKernel spec_;
    KernelRef<SoftmaxKernel::Arguments> kernel_;
};

}  // namespace

Strategy<ops::SoftmaxProblem> direct_softmax() {
    return boxwise<Direct, softmax::boxes_of>("direct");
}

}  // namespace lanewise::cpu
