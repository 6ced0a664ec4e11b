#include "cpu/staged.hpp"

#include "cpu/reorder/strategies.hpp"

namespace lanewise::cpu {
namespace {

ops::ReorderProblem reorder_between(const Tensor& src, const Tensor& dst) {
    ops::ReorderProblem problem;
    problem.src = src;
    problem.dst = dst;
    return problem;
}

Index whole_lines(const Tensor& tensor) {
    return round_up(static_cast<Index>(tensor.bytes()), cache_line);
}

// The shared workspace holds what the inner routine wants, then src, then dst.
class Staged final : public Routine {
public:
    Staged(const ops::Problem& given, std::unique_ptr<ops::Problem> plain,
           std::unique_ptr<Routine> inner, Staging staging, Planner& planner)
        : plain_(std::move(plain)),
          inner_(std::move(inner)),
          fetch_(direct_reorder().build(reorder_between(given.src, plain_->src), planner)),
          src_at_(round_up(inner_->workspace().shared, cache_line)),
          dst_at_(src_at_ + whole_lines(plain_->src)) {
        if (staging == Staging::src_and_dst) {
            deliver_ = direct_reorder().build(reorder_between(plain_->dst, given.dst), planner);
        }
    }

    void run(const Buffers& buffers, const Team& team) const override {
        std::byte* src = team.shared() + src_at_;
        std::byte* dst = deliver_ ? team.shared() + dst_at_ : buffers.dst;
        fetch_->run({.src = buffers.src, .dst = src}, team);
        inner_->run({.src = src, .dst = dst}, team);
        if (deliver_) deliver_->run({.src = dst, .dst = buffers.dst}, team);
    }

    [[nodiscard]] std::string describe() const override {
        return "through " + plain_->src.to_string() + "; " + inner_->describe();
    }

    [[nodiscard]] Workspace workspace() const override {
        return {dst_at_ + (deliver_ ? whole_lines(plain_->dst) : 0),
                inner_->workspace().per_worker};
    }

private:
    std::unique_ptr<ops::Problem> plain_;
    std::unique_ptr<Routine> inner_;
    std::unique_ptr<Routine> fetch_;
    std::unique_ptr<Routine> deliver_;
    Index src_at_;
    Index dst_at_;
};

}  // namespace

double staging_cycles(const ops::Problem& given, const ops::Problem& plain, Staging staging,
                      const Planner& planner) {
    // Each staged tensor is also written to memory and read back.
    const auto cycles = [&](const Tensor& src, const Tensor& dst) {
        const auto bytes = static_cast<double>(dst.elements() * bytes_of(dst.type));
        return direct_reorder().offer(reorder_between(src, dst), planner).cycles +
               2 * bytes / planner.target().core.memory_bandwidth;
    };
    return cycles(given.src, plain.src) +
           (staging == Staging::src_and_dst ? cycles(plain.dst, given.dst) : 0);
}

std::unique_ptr<Routine> stage(const ops::Problem& given, std::unique_ptr<ops::Problem> plain,
                               std::unique_ptr<Routine> inner, Staging staging, Planner& planner) {
    return std::make_unique<Staged>(given, std::move(plain), std::move(inner), staging, planner);
}

}  // namespace lanewise::cpu
