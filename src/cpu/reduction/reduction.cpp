#include <limits>

#include "cpu/reduction/slabs.hpp"
#include "cpu/reduction/strategies.hpp"
#include "cpu/staged.hpp"

// One pass folds a slab into a table, and another takes that through the epilogue to dst.
namespace lanewise::cpu::passes {
namespace {

using Problem = ops::ReductionProblem;
using Kind = lanewise::Reduction::Kind;

constexpr Formula squares{
    "squares", [](Point& at) { at.give(Slot::first_sum, at[Slot::src], at[Slot::src]); }};

constexpr Formula mean{
    "mean", [](Point& at) { at.give(Slot::dst, at[Slot::first_sum] / at.parameter(0)); }};

constexpr Formula bounded{"bounded", [](Point& at) {
                              const jit::Vec sum = at[Slot::first_sum] + at.parameter(0);
                              at.give(Slot::dst, at.b.at_least(sum, at.parameter(1)));
                          }};

std::vector<Operand> tensors_of(const Problem& problem) {
    std::vector<Operand> tensors{{Slot::src, problem.src}, {Slot::dst, problem.dst}};
    add_operands(tensors, problem);
    for (Operand& each : std::span(tensors).subspan(1))
        each.tensor = problem.with_axes(each.tensor);
    return tensors;
}

bool keeps_integers(const Problem& problem) {
    return is_int8(problem.src.type) && problem.kind == Kind::sum && problem.dst.type == s32 &&
           problem.epilogue.empty();
}

Fold fold_of(const Problem& problem) {
    switch (problem.kind) {
        case Kind::maximum: return Fold::maximum;
        case Kind::minimum: return Fold::minimum;
        case Kind::product: return Fold::product;
        case Kind::power_sum:
        case Kind::norm: return Fold::sum;
        default: break;
    }
    const bool fits = problem.terms() <= std::numeric_limits<std::int32_t>::max() / 255;
    return keeps_integers(problem) || (is_int8(problem.src.type) && fits) ? Fold::integer_sum
                                                                          : Fold::sum;
}

class SlabReduction final : public SlabRoutine {
public:
    SlabReduction(const Problem& problem, Planner& planner)
        : SlabRoutine(problem, tensors_of(problem), 0, 1, planner) {
        const Fold fold = fold_of(problem);
        const Operand sums = table(Slot::first_sum, fold == Fold::integer_sum ? s32 : f32);
        Pass::Spec gather{.fold = fold, .results = {sums}, .inputs = {*find(Slot::src)}};
        Pass::Spec finish{
            .results = {*find(Slot::dst)}, .inputs = {sums}, .steps = problem.epilogue};
        for (Slot slot = Slot::operands; find(slot) != nullptr; slot = slot + 1) {
            finish.inputs.push_back(*find(slot));
        }

        if (keeps_integers(problem)) finish.fold = fold;
        if (problem.kind == Kind::mean) {
            finish.formula = mean;
            finish.parameters = {static_cast<float>(problem.terms())};
        }
        if (problem.kind == Kind::power_sum || problem.kind == Kind::norm) {
            if (problem.p == 2) gather.formula = squares;
            if (problem.p != 2) gather.steps = {abs(), pow(problem.p)};
            finish.formula = bounded;
            finish.parameters = {problem.epsilon, problem.at_least};
        }
        if (problem.kind == Kind::norm)
            finish.steps.insert(finish.steps.begin(), pow(1 / problem.p));

        for (const Dims& shape : shapes()) {
            gather.shape = shape;
            finish.shape = problem.collapsed(shape);
            passes_.push_back({make_pass(gather, planner), make_pass(finish, planner)});
        }
    }

    void run(const Buffers& buffers, const Team& team) const override {
        run_slabs(places_of(buffers, team), team);
    }

private:
    void run_slab(std::size_t shape, const Places& places, const Team* team) const override {
        for (const Pass& pass : passes_[shape]) pass.run(places, team);
    }

    std::vector<std::array<Pass, 2>> passes_;  // By shape.
};

Strategy<Problem> direct() {
    return {"direct",
            [](const Problem& problem, const Planner& planner) {
                return offer_for(tensors_of(problem), planner);
            },
            build_padded<SlabReduction, Problem>};
}

Problem simplified(Problem problem) {
    problem.src.layout = ops::nested_like(problem.src.layout);
    unblock_results(problem);
    return problem;
}

}  // namespace
}  // namespace lanewise::cpu::passes

namespace lanewise::cpu {

std::span<const Strategy<ops::ReductionProblem>> reduction_strategies() {
    using namespace passes;
    static const std::array strategies{direct(), staged<Problem, simplified, direct>()};
    return strategies;
}

}  // namespace lanewise::cpu
