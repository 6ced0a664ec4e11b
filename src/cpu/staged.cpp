#include "cpu/staged.hpp"

#include "core/fail.hpp"
#include "cpu/kernels/epilogue.hpp"
#include "cpu/map/strategies.hpp"
#include "cpu/reorder/strategies.hpp"

namespace lanewise::cpu {
namespace {

ops::ReorderProblem reorder_between(const Tensor& src, const Tensor& dst) {
    ops::ReorderProblem problem;
    problem.src = src;
    problem.dst = dst;
    if (!src.layout.is_strided() || !dst.layout.is_strided()) return problem;

    // What the copy repeats, as its source does, is written once.
    for (Tensor* tensor : {&problem.src, &problem.dst}) {
        Dims shape = dst.shape();
        Dims strides(shape.size());
        for (int dim = 0; dim < dst.rank(); ++dim) {
            if (dst.layout.stride(dim) == 0) shape[dim] = 1;
            strides[dim] = tensor->layout.stride(dim);
        }
        if (shape != dst.shape()) tensor->layout = Layout::strided(shape, strides);
    }
    return problem;
}

Strategy<ops::ReorderProblem> reorder_for(const ops::ReorderProblem& copy, const Planner& planner) {
    if (is_int4(copy.src.type)) return reorder_strategies().front();
    const bool pads_pixels = padded_pixels_reorder().offer(copy, planner).refusal == nullptr;
    return pads_pixels ? padded_pixels_reorder() : direct_reorder();
}

// Calls visit(from, to) for src, dst, each operand and each extra that is read, in turn, in the
// direction of its reorder.
template <class Visit>
void for_each_tensor(const ops::Problem& given, const ops::Problem& plain, const Visit& visit) {
    visit(given.src, plain.src);
    visit(plain.dst, given.dst);
    const auto given_views = epilogue_tensors(given);
    const auto plain_views = epilogue_tensors(plain);
    for (std::size_t i = 1; i < given_views.size(); ++i) visit(*given_views[i], *plain_views[i]);
    for (const ops::Extra& extra : plain.extras) {
        if (!extra.written) visit(*given.extra(extra.role), extra.tensor);
    }
}

// One tensor's way through the shared workspace. It has no routine if the tensor stays in place.
struct Detour {
    Detour(const Tensor& from, const Tensor& to, const Tensor& copy, Workspace& workspace,
           Planner& planner) {
        if (from == to || to.elements() == 0) return;
        const ops::ReorderProblem problem = reorder_between(from, to);
        reorder = reorder_for(problem, planner).build(problem, planner);
        expect(reorder->workspace().shared == 0, "a staged copy passes through no other");
        workspace.per_worker = std::max(workspace.per_worker, reorder->workspace().per_worker);
        at = round_up(workspace.shared, cache_line);
        const auto end = checked_multiply_add(copy.layout.reach().end, bytes_for(1, copy.type), at);
        if (!end) reject("workspace", "a copy of {} overflows it", copy.to_string());
        workspace.shared = *end;
    }

    // Copies an input, and tells where it is now.
    const std::byte* fetch(const std::byte* input, const Team& team) const {
        if (!reorder) return input;
        std::byte* copy = team.shared() + at;
        std::array<std::byte*, ops::role_count> by_role{};
        by_role[static_cast<int>(Role::src)] = const_cast<std::byte*>(input);
        by_role[static_cast<int>(Role::dst)] = copy;
        reorder->run({.src = input, .dst = copy, .by_role = by_role.data()}, team);
        return copy;
    }

    std::unique_ptr<Routine> reorder;
    Index at = 0;
};

class StagedPacker final : public Packer {
public:
    StagedPacker(const Tensor& given, const Tensor& plain, const Packer& inner, Planner& planner)
        : inner_(inner),
          workspace_(inner.workspace()),
          weights_(given, plain, plain, workspace_, planner) {}

    [[nodiscard]] Index packed_bytes() const override { return inner_.packed_bytes(); }
    [[nodiscard]] Workspace workspace() const override { return workspace_; }

    void pack(const std::byte* plain, std::byte* packed, const Team& team) const override {
        inner_.pack(weights_.fetch(plain, team), packed, team);
    }

private:
    const Packer& inner_;
    Workspace workspace_;
    Detour weights_;
};

class Staged final : public Routine {
public:
    Staged(const ops::Problem& given, std::unique_ptr<ops::Problem> plain,
           std::unique_ptr<Routine> inner, Planner& planner)
        : plain_(std::move(plain)), inner_(std::move(inner)), workspace_(inner_->workspace()) {
        for_each_tensor(given, *plain_, [&](const Tensor& from, const Tensor& to) {
            const Tensor& copy = detours_.size() == dst ? from : to;
            if (detours_.emplace_back(from, to, copy, workspace_, planner).reorder) {
                copies_ += (copies_.empty() ? "through " : " and ") + copy.to_string();
            }
        });
        if (given.weights != plain_->weights) {
            packer_.emplace(*given.weights, *plain_->weights, *inner_->packer(), planner);
        }
    }

    void run(const Buffers& buffers, const Team& team) const override {
        std::array<const std::byte*, max_operands> operands{};
        for (std::size_t i = 0; i < buffers.operands.size(); ++i) {
            operands[i] = detours_[first_operand + i].fetch(buffers.operands[i], team);
        }
        std::array<std::byte*, ops::role_count> extras{};
        auto detour = detours_.begin() + first_operand + std::ssize(buffers.operands);
        for (const ops::Extra& extra : plain_->extras) {
            std::byte*& data = extras[static_cast<int>(extra.role)] = buffers[extra.role];
            if (!extra.written) data = const_cast<std::byte*>(detour++->fetch(data, team));
        }
        const Detour& result = detours_[dst];
        Buffers staged = buffers;
        staged.by_role = extras.data();
        staged.src = detours_[src].fetch(buffers.src, team);
        staged.operands = std::span(operands).first(buffers.operands.size());
        if (result.reorder) staged.dst = team.shared() + result.at;
        inner_->run(staged, team);
        if (result.reorder) result.reorder->run({.src = staged.dst, .dst = buffers.dst}, team);
    }

    [[nodiscard]] std::string describe() const override {
        return copies_ + (copies_.empty() ? "" : "; ") + inner_->describe();
    }

    [[nodiscard]] Workspace workspace() const override { return workspace_; }

    [[nodiscard]] const Packer* packer() const override {
        return packer_ ? &*packer_ : inner_->packer();
    }

    [[nodiscard]] bool reads_plain_weights() const override {
        return !packer_ && inner_->reads_plain_weights();
    }

private:
    enum Tensors : std::uint8_t { src, dst, first_operand };

    std::unique_ptr<ops::Problem> plain_;
    std::unique_ptr<Routine> inner_;
    Workspace workspace_;  // What the inner routine wants, then the copies.
    std::vector<Detour> detours_;
    std::optional<StagedPacker> packer_;
    std::string copies_;
};

}  // namespace

double staging_cycles(const ops::Problem& given, const ops::Problem& plain,
                      const Planner& planner) {
    double cycles = 0;
    for_each_tensor(given, plain, [&](const Tensor& from, const Tensor& to) {
        if (from == to || to.elements() == 0) return;
        // The copy is also written and read back.
        const jit::Core& core = planner.target().core;
        const Index bytes = to.elements() * bytes_of(to.type);
        const double bandwidth =
            bytes <= planner.caches().l2 / 2 ? core.l3_bandwidth : core.memory_bandwidth;
        const ops::ReorderProblem copy = reorder_between(from, to);
        cycles += reorder_for(copy, planner).offer(copy, planner).cycles +
                  2 * static_cast<double>(bytes) / bandwidth;
    });
    return cycles;
}

std::unique_ptr<Routine> stage(const ops::Problem& given, std::unique_ptr<ops::Problem> plain,
                               std::unique_ptr<Routine> inner, Planner& planner) {
    return std::make_unique<Staged>(given, std::move(plain), std::move(inner), planner);
}

}  // namespace lanewise::cpu
