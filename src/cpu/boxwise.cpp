#include "cpu/boxwise.hpp"

#include "core/text.hpp"
#include "cpu/reorder/box_copy.hpp"

namespace lanewise::cpu {
namespace {

class Sequence final : public Routine {
public:
    explicit Sequence(std::vector<std::unique_ptr<Routine>> routines)
        : routines_(std::move(routines)) {}

    void run(const Buffers& buffers, const Team& team) const override {
        for (const auto& routine : routines_) routine->run(buffers, team);
    }

    [[nodiscard]] std::string describe() const override {
        if (routines_.empty()) return "nothing";
        return text("{}; {} boxes in all", routines_.front()->describe(), routines_.size());
    }

    [[nodiscard]] Workspace workspace() const override {
        Workspace most;
        for (const auto& routine : routines_) most = larger(most, routine->workspace());
        return most;
    }

    [[nodiscard]] const Packer* packer() const override {
        return routines_.empty() ? nullptr : routines_.front()->packer();
    }

private:
    std::vector<std::unique_ptr<Routine>> routines_;
};

}  // namespace

std::unique_ptr<Routine> in_sequence(std::vector<std::unique_ptr<Routine>> routines,
                                     const Tensor& dst, Planner& planner) {
    for (const Region& region : cover_padding(dst.layout)) {
        const Box box = Box::of(region, bytes_of(dst.type));
        auto zeros = std::make_unique<BoxCopy>(Conversion{std::nullopt, dst.type}, box, planner);
        zeros->fetch_kernels(planner);
        routines.push_back(std::move(zeros));
    }
    if (routines.size() == 1) return std::move(routines.front());
    return std::make_unique<Sequence>(std::move(routines));
}

}  // namespace lanewise::cpu
