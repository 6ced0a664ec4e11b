#include "cpu/map/strategies.hpp"

#include "core/pieces.hpp"
#include "cpu/map/passes.hpp"
#include "ops/quantization.hpp"

namespace lanewise::cpu {
namespace {

using Value = Formula::Value;

// A longer sum passes through a temporary.
constexpr std::size_t most_sources = max_map_tensors - max_epilogue_steps - 1;

Term src_of(const ops::Problem& problem) { return {problem.src, problem.roles.src}; }
Term dst_of(const ops::Problem& problem) { return {problem.dst, problem.roles.dst}; }

Term source_of(const ops::Problem& problem, int number) {
    const Tensor& source = problem.sources[number];
    return {source, Role::sources, number, source.layout.offset() * bytes_of(source.type)};
}

// A formula with its inputs, as it is put together.
struct Map {
    void add_step(const Step& step) { formula.steps.push_back({step.kind, {}, step.parameters}); }

    void add_epilogue(const Epilogue& epilogue) {
        for (int number = 0; const Step& step : epilogue) {
            add_step(step);
            if (has_operand(step.kind)) inputs.push_back({step.operand, Role::operands, number++});
        }
    }

    Formula formula;
    std::vector<Term> inputs;
};

Map sum_of(const ops::ElementwiseProblem& problem, Passes& passes) {
    Map map{{.value = Value::sum}, {}};
    std::optional<Term> partial;
    for (int number = 0; const float scale : problem.scales) {
        if (map.inputs.size() == most_sources) {
            if (!partial) partial = passes.temporary({f32, ops::nested_like(problem.dst.layout)});
            passes.map(map.formula, *partial, map.inputs);
            map = {Formula{.value = Value::sum, .scales = {1}}, {*partial}};
        }
        map.formula.scales.push_back(scale);
        map.inputs.push_back(source_of(problem, number++));
    }
    return map;
}

Map value_of(const ops::ElementwiseProblem& problem) {
    Map map{Formula{.value = problem.value, .step = problem.step}, {src_of(problem)}};
    for (const ops::Extra& extra : problem.extras) {
        if (extra.written || problem.value == Value::src) continue;
        map.inputs.push_back(
            {{extra.tensor.type, extra.tensor.layout.broadcast_to(problem.dst.shape())},
             extra.role});
    }
    return map;
}

void spell_out(const ops::ElementwiseProblem& problem, Passes& passes) {
    const Tensor* sums = problem.extra(Role::weights_gradient);
    if (problem.dst.elements() == 0) return passes.fill_with_zeros({*sums, Role::weights_gradient});

    Map map = problem.value == Value::sum ? sum_of(problem, passes) : value_of(problem);
    map.add_epilogue(problem.epilogue);
    map.formula.sums = sums != nullptr;
    if (sums == nullptr) return passes.map(map.formula, dst_of(problem), map.inputs);
    passes.map_and_sum(map.formula, dst_of(problem), map.inputs, {*sums, Role::weights_gradient});
}

void spell_out(const ops::ReorderProblem& problem, Passes& passes) {
    Map map{{}, {src_of(problem)}};
    const auto apply = [&](Step::Kind kind, Role role) {
        const Tensor* part = problem.extra(role);
        if (part == nullptr) return;
        map.add_step({kind});
        map.inputs.push_back({ops::spread(*part, problem.dst.shape()), role});
    };
    apply(Step::Kind::subtract, Role::src_zero_points);
    apply(Step::Kind::multiply, Role::src_scales);
    map.add_epilogue(problem.epilogue);
    apply(Step::Kind::divide, Role::dst_scales);
    if (problem.extra(Role::dst_zero_points) != nullptr) map.add_step(round());
    apply(Step::Kind::add, Role::dst_zero_points);
    if (const std::optional<Step> step = ops::saturation(problem)) map.add_step(*step);
    passes.map(map.formula, dst_of(problem), map.inputs);
}

// Nothing if the slice begins inside a block.
std::optional<Term> slice(Term term, int axis, Index begin, Index size) {
    const auto given = term.tensor.layout.pieces(axis);
    if (given.empty()) return term;
    const Index block = term.tensor.layout.padded_size(axis) / given.front().extent;
    if (begin % block != 0) return std::nullopt;
    std::vector pieces(given.begin(), given.end());
    pieces.front().extent = ceil_div(size, block);
    term.offset += begin / block * pieces.front().stride * bytes_of(term.tensor.type);
    term.tensor.layout = with_pieces(term.tensor.layout, axis, size, std::move(pieces));
    return term;
}

bool copy_sources(const ops::ConcatProblem& problem, const Term& dst, Passes& passes) {
    std::vector<std::pair<Term, Term>> pairs;
    Index begin = 0;
    for (int number = 0; number < std::ssize(problem.sources); ++number) {
        const Index size = problem.sources[number].size(problem.axis);
        if (size == 0) continue;
        const std::optional<Term> part = slice(dst, problem.axis, begin, size);
        if (!part) return false;
        pairs.emplace_back(*part, source_of(problem, number));
        begin += size;
    }
    passes.copy(pairs);
    return true;
}

void spell_out(const ops::ConcatProblem& problem, Passes& passes) {
    if (copy_sources(problem, dst_of(problem), passes)) return;
    const Term plain = passes.temporary({problem.dst.type, ops::nested_like(problem.dst.layout)});
    copy_sources(problem, plain, passes);
    passes.map({}, dst_of(problem), {plain});
}

// A shuffle is a view of src, in which the group is the less significant digit of the index.
void spell_out(const ops::ShuffleProblem& problem, Passes& passes) {
    const int axis = problem.axis;
    Term src = src_of(problem);
    const Index size = src.tensor.size(axis);
    const Index members = size / problem.groups;
    const auto given = src.tensor.layout.pieces(axis);
    std::vector<Layout::Piece> pieces;
    std::optional<Term> between;
    if (given.size() == 2 && members % given[1].extent == 0) {
        const Index blocks = members / given[1].extent;
        pieces = {{blocks, given[0].stride}, given[1], {problem.groups, blocks * given[0].stride}};
    } else {
        if (!even_stride(src.tensor, axis)) {
            src = passes.unblocked(src);

            // Whole rows are shuffled so much faster than blocks that a third pass pays.
            if (!problem.dst.layout.is_strided()) between = passes.temporary(src.tensor);
        }
        const Index stride = *even_stride(src.tensor, axis) / bytes_of(src.tensor.type);
        pieces = {{members, stride}, {problem.groups, members * stride}};
    }
    src.tensor.layout = with_pieces(src.tensor.layout, axis, size, std::move(pieces));
    if (between) passes.map({}, *between, {src});
    Map map{{}, {between.value_or(src)}};
    map.add_epilogue(problem.epilogue);
    passes.map(map.formula, dst_of(problem), map.inputs);
}

// With nothing to choose from, one pass over src and dst will do for an estimate.
template <class Problem>
constexpr Strategy<Problem> direct{
    "direct",
    [](const Problem& problem, const Planner& planner) {
        const double bytes =
            static_cast<double>(problem.dst.elements()) * bits_of(problem.dst.type) / 8;
        return Offer{.cycles = 2 * bytes / planner.target().core.l2_bandwidth};
    },
    [](const Problem& problem, Planner& planner) {
        Passes passes(planner);
        spell_out(problem, passes);
        passes.zero_padding(dst_of(problem));
        return std::move(passes).finish();
    },
};

}  // namespace

std::span<const Strategy<ops::ElementwiseProblem>> elementwise_strategies() {
    return {&direct<ops::ElementwiseProblem>, 1};
}

std::span<const Strategy<ops::ReorderProblem>> reorder_strategies() {
    return {&direct<ops::ReorderProblem>, 1};
}

std::span<const Strategy<ops::ConcatProblem>> concat_strategies() {
    return {&direct<ops::ConcatProblem>, 1};
}

std::span<const Strategy<ops::ShuffleProblem>> shuffle_strategies() {
    return {&direct<ops::ShuffleProblem>, 1};
}

}  // namespace lanewise::cpu
