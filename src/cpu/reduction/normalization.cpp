#include <cstring>

#include "core/pieces.hpp"
#include "cpu/jit/float_mode.hpp"
#include "cpu/reduction/formulas.hpp"
#include "cpu/reduction/slabs.hpp"
#include "cpu/reduction/strategies.hpp"
#include "cpu/staged.hpp"

// The passes of the four normalisations and of their gradients; formulas.hpp has the arithmetic.
namespace lanewise::cpu::passes {
namespace {

using Problem = ops::NormalizationProblem;
using Pieces = std::vector<std::vector<Layout::Piece>>;
using enum Slot;

// Each slab of a layer normalisation leaves its own sums for the gradients of the weights and the
// bias. These keep them few beside the tensors.
constexpr Index least_summed_rows = 16;
constexpr Index most_summed_slabs = 128;

// Mostly the first centre is near enough. The second is the mean to f32's precision, and the third
// is for elements that differ from that in their last bits or not at all.
constexpr int most_rounds = 3;

constexpr Index sample_step = 8;
constexpr Index least_sampled_terms = 256;

constexpr std::array<std::pair<Slot, Role>, 7> roles{{{dst_gradient, Role::dst_gradient},
                                                      {weights, Role::weights},
                                                      {bias, Role::bias},
                                                      {mean, Role::mean},
                                                      {variance, Role::variance},
                                                      {weights_gradient, Role::weights_gradient},
                                                      {bias_gradient, Role::bias_gradient}}};

bool has_parameter_gradients(const Problem& problem) {
    return problem.extra(Role::weights_gradient) || problem.extra(Role::bias_gradient);
}

// A view with src's rank of a tensor shaped like the weights.
Tensor along_weights(const Problem& problem, const Tensor& tensor) {
    Dims shape(problem.src.rank(), 1);
    Dims strides(problem.src.rank());
    for (int dim = 0, own = 0; dim < problem.src.rank(); ++dim) {
        if (!problem.weights_vary(dim)) continue;
        shape[dim] = tensor.size(own);
        strides[dim] = tensor.layout.stride(own++);
    }
    return Tensor::strided(tensor.type, shape, strides);
}

// Dense statistics as the cells see them: the channels of a group share an element.
Tensor by_groups(const Problem& problem, const Dims& cells) {
    Pieces pieces(cells.size());
    Index stride = 1;
    for (std::size_t dim = cells.size(); dim-- > 0;) {
        const Index group = dim == 1 ? problem.group : 1;
        pieces[dim] = {{cells[dim] / group, stride}, {group, 0}};
        stride *= cells[dim] / group;
    }
    return {f32, Layout::from_pieces(cells, pieces)};
}

// Those whose layouts decide the loops.
std::vector<Operand> large_tensors(const Problem& problem) {
    std::vector<Operand> tensors{{src, problem.src}, {dst, problem.dst}};
    if (problem.is_gradient())
        tensors.push_back({dst_gradient, *problem.extra(Role::dst_gradient)});
    add_operands(tensors, problem);
    return tensors;
}

Index least_slab_size(const Problem& problem) {
    if (problem.by_channel || !has_parameter_gradients(problem)) return 0;
    return std::max(
        {least_summed_rows * problem.terms(), problem.src.elements() / most_summed_slabs});
}

// Among many channels some have a mean far from 0, so their first centres come from a sample: every
// few indices of the outermost dimension that has enough. Rows mostly do without.
std::optional<Tensor> sample_of(const Problem& problem) {
    const Layout& layout = problem.src.layout;
    if (!problem.by_channel || problem.terms() < least_sampled_terms) return std::nullopt;
    int thinned = -1;
    Index longest = 1;
    for (int dim = 0; dim < layout.rank(); ++dim) {
        const auto own = layout.pieces(dim);
        if (!problem.reduced[dim] || own.size() != 1 || layout.size(dim) < sample_step) continue;
        if (own.front().stride > longest) thinned = dim;
        longest = std::max(longest, own.front().stride);
    }
    if (thinned < 0) return std::nullopt;
    const Index size = layout.size(thinned) / sample_step;
    return Tensor{problem.src.type,
                  with_pieces(layout, thinned, size, {{size, longest * sample_step}})};
}

class SlabNormalization final : public SlabRoutine {
public:
    SlabNormalization(const Problem& problem, Planner& planner)
        : SlabRoutine(problem, large_tensors(problem), least_slab_size(problem), problem.group,
                      planner),
          problem_(problem),
          measures_(problem.statistics == Statistics::computed ||
                    (problem.statistics == Statistics::written && !problem.is_gradient())) {
        for (const auto& [slot, role] : roles) {
            const Tensor* tensor = problem.extra(role);
            if (tensor == nullptr) continue;
            if (slot == weights || slot == bias)
                add_tensor({slot, along_weights(problem, *tensor)});
            if (slot == mean || slot == variance) {
                add_tensor({slot, by_groups(problem, problem.collapsed(problem.src.shape()))});
            }
        }
        if (has_parameter_gradients(problem)) plan_parameter_gradients(planner);
        if (problem.is_gradient() && problem.src.elements() == 0) return;
        for (const Dims& shape : shapes()) {
            const Slab slab{shape, problem.collapsed(shape), planner};
            Schedule& schedule = schedules_.emplace_back();
            if (measures_) plan_statistics(slab, schedule);
            problem.is_gradient() ? plan_backward(slab, schedule.rest)
                                  : plan_forward(slab, schedule.rest);
        }
    }

    void run(const Buffers& buffers, const Team& team) const override {
        Places places = places_of(buffers, team);
        for (const auto& [slot, role] : roles) places[slot] = buffers[role];
        if (!total_) return run_slabs(places, team);

        Places summing = places;
        summing[weights_gradient] = team.shared();
        summing[bias_gradient] = team.shared() + summed_bytes_;
        if (!schedules_.empty()) run_slabs(summing, team);
        places[first_sum] = summing[weights_gradient];
        places[second_sum] = summing[bias_gradient];
        const jit::StandardFloatMode mode;
        total_->run(places, &team);
    }

private:
    struct Slab {
        Dims elements;
        Dims cells;
        Planner& planner;
    };

    // The passes for slabs of one shape.
    struct Schedule {
        std::vector<Pass> guess;
        std::vector<Pass> measure;
        Pass check;
        Pass recentre;
        std::vector<Pass> rest;
    };

    using Slots = std::initializer_list<Slot>;

    // Whether the problem has a tensor, or needs a table.
    [[nodiscard]] bool has(Slot slot) const {
        const bool varying = problem_.statistics != Statistics::given;
        switch (slot) {
            case centre: return problem_.centred;
            case first_sum:
            case intercept: return problem_.centred && varying;
            case second_sum:
            case slope: return varying;
            case shift:
                return (problem_.centred && measures_) || (problem_.by_channel && has(bias));
            default: return (slot > bias_gradient && slot < operands) || find(slot) != nullptr;
        }
    }

    // Those of the slots that it has.
    std::vector<Operand> operands_of(Slots slots) {
        std::vector<Operand> found;
        for (const Slot slot : slots) {
            if (!has(slot)) continue;
            found.push_back(find(slot) != nullptr ? *find(slot) : table(slot));
            if (problem_.group > 1 && (slot == first_sum || slot == second_sum)) {
                found.back().tensor = by_groups(problem_, problem_.collapsed(tile()));
            }
        }
        return found;
    }

    Pass::Spec spec_of(const Dims& shape, const Formula& formula, Fold fold, Slots results,
                       Slots inputs) {
        const auto terms = static_cast<float>(problem_.terms() * problem_.group);
        return {shape,
                formula,
                fold,
                operands_of(results),
                operands_of(inputs),
                {},
                {terms, problem_.epsilon}};
    }

    Pass over_elements(const Slab& slab, const Formula& formula, Fold fold, Slots results,
                       Slots inputs) {
        return make_pass(spec_of(slab.elements, formula, fold, results, inputs), slab.planner);
    }

    Pass over_cells(const Slab& slab, const Formula& formula, Fold fold, Slots results,
                    Slots inputs) {
        return make_pass(spec_of(slab.cells, formula, fold, results, inputs), slab.planner);
    }

    // Where the channels of a group have given the same result, its maximum is that.
    [[nodiscard]] Fold into_groups(Fold fold) const {
        return problem_.group > 1 ? fold : Fold::none;
    }

    // The passes that give the sums of a slab of `source`.
    std::vector<Pass> sums_of(const Slab& slab, const Tensor& source) {
        const bool grouped = problem_.group > 1;
        const Slot first = grouped ? first_cell_sum : first_sum;
        Pass::Spec spec =
            spec_of(slab.elements, formulas::moments, Fold::sum, {first, first + 1}, {src, centre});
        spec.inputs.front().tensor = source;
        std::vector<Pass> passes;
        passes.push_back(make_pass(spec, slab.planner));
        if (!grouped) return passes;
        passes.push_back(
            over_cells(slab, {}, Fold::sum, {first_sum, second_sum}, {first, first + 1}));
        return passes;
    }

    Pass recentring(const Slab& slab, Index terms) {
        Pass::Spec spec = spec_of(slab.cells, formulas::recentre, Fold::none, {centre},
                                  {centre, first_sum, second_sum});
        spec.parameters[formulas::terms] = static_cast<float>(terms * problem_.group);
        return make_pass(spec, slab.planner);
    }

    void plan_statistics(const Slab& slab, Schedule& schedule) {
        using namespace formulas;
        if (const std::optional<Tensor> sample = sample_of(problem_)) {
            Slab part = slab;
            for (int dim = 0; dim < sample->rank(); ++dim) {
                if (problem_.reduced[dim]) part.elements[dim] = sample->size(dim);
            }
            schedule.guess = sums_of(part, *sample);
            const Index cells = problem_.src.elements() / problem_.terms();
            schedule.guess.push_back(recentring(slab, sample->elements() / cells));
        }
        schedule.measure = sums_of(slab, problem_.src);
        if (has(variance)) {
            schedule.rest.push_back(over_cells(slab, statistics, into_groups(Fold::maximum),
                                               {mean, variance}, {centre, first_sum, second_sum}));
        }
        if (!problem_.centred) return;
        Pass::Spec check =
            spec_of(slab.cells, misfits, Fold::maximum, {misfit}, {first_sum, second_sum});
        check.results.front().tensor = Tensor::dense(f32, Dims(slab.cells.size(), 1));
        schedule.check = make_pass(check, slab.planner);
        schedule.recentre = recentring(slab, problem_.terms());
    }

    // Weights along the channels go into each cell's coefficients, and others meet each element.
    [[nodiscard]] Slot in_cells(Slot slot) const { return problem_.by_channel ? slot : none; }
    [[nodiscard]] Slot in_elements(Slot slot) const { return problem_.by_channel ? none : slot; }

    Pass coefficients_of(const Slab& slab, Slot weight, Slot addend) {
        using formulas::coefficients;
        if (measures_) {
            return over_cells(slab, coefficients, Fold::none, {scale, shift},
                              {second_sum, first_sum, weight, addend});
        }
        return over_cells(slab, coefficients, Fold::none, {scale, shift, centre},
                          {variance, mean, weight, addend});
    }

    void plan_forward(const Slab& slab, std::vector<Pass>& passes) {
        passes.push_back(coefficients_of(slab, in_cells(weights), in_cells(bias)));
        Pass::Spec last =
            spec_of(slab.elements, formulas::normalize, Fold::none, {dst},
                    {src, centre, scale, shift, in_elements(weights), in_elements(bias)});
        last.steps = problem_.epilogue;
        add_operands(last.inputs, problem_);
        passes.push_back(make_pass(last, slab.planner));
    }

    // src_gradient comes last, since it may overwrite what the others read.
    void plan_backward(const Slab& slab, std::vector<Pass>& passes) {
        using namespace formulas;
        const bool varying = has(slope);
        const bool parameters = has_parameter_gradients(problem_);
        const Slots results = {weights_gradient, bias_gradient};
        passes.push_back(coefficients_of(slab, none, none));
        if (problem_.by_channel) {
            if (varying || parameters) {
                passes.push_back(over_elements(slab, gradient_moments, Fold::sum,
                                               {first_cell_sum, second_cell_sum},
                                               {src, dst_gradient, centre}));
            }
            if (parameters) {
                passes.push_back(over_cells(slab, parameter_gradients, Fold::sum, results,
                                            {first_cell_sum, second_cell_sum, scale, shift}));
            }
            if (varying) {
                passes.push_back(over_cells(slab, weigh, into_groups(Fold::sum),
                                            {first_sum, second_sum},
                                            {first_cell_sum, second_cell_sum, weights}));
            }
        } else {
            if (varying) {
                passes.push_back(over_elements(slab, gradient_moments, Fold::sum,
                                               {first_sum, second_sum},
                                               {src, dst_gradient, centre, weights}));
            }
            if (parameters) {
                passes.push_back(over_elements(slab, parameter_gradients, Fold::sum, results,
                                               {src, dst_gradient, centre, scale, shift}));
            }
        }
        passes.push_back(over_cells(slab, slopes, Fold::none, {scale, slope, intercept},
                                    {scale, shift, first_sum, second_sum, in_cells(weights)}));
        passes.push_back(over_elements(slab, src_gradient, Fold::none, {dst},
                                       {dst_gradient, varying ? src : none, centre, scale, slope,
                                        intercept, in_elements(weights)}));
    }

    // Slabs that share weights each write a row of sums, and a last pass adds the rows up.
    void plan_parameter_gradients(Planner& planner) {
        const Dims& shape = problem_.src.shape();
        const Tensor one_row =
            along_weights(problem_, Tensor::dense(f32, problem_.weights_shape()));
        const Index width = one_row.elements();
        Index rows = problem_.src.elements() > 0 ? 1 : 0;
        Pieces pieces(shape.size());
        for (int dim = 0; dim < std::ssize(shape) && rows > 0; ++dim) {
            const Index count = ceil_div(shape[dim], tile()[dim]);
            pieces[dim] = {{count, rows * width}, {tile()[dim], 0}};
            if (problem_.weights_vary(dim))
                pieces[dim] = {{shape[dim], one_row.layout.stride(dim)}};
            if (!problem_.weights_vary(dim)) rows *= count;
        }

        Pass::Spec total{.shape = {rows, width}, .fold = Fold::sum};
        for (const auto& [slot, role] : std::span(roles).last(2)) {
            if (problem_.extra(role) == nullptr) continue;
            if (rows > 0) add_tensor({slot, {f32, Layout::from_pieces(shape, pieces)}});
            total.results.push_back({slot, Tensor::dense(f32, {1, width})});
            total.inputs.push_back({slot == weights_gradient ? first_sum : second_sum,
                                    Tensor::dense(f32, total.shape)});
        }
        if (rows == 1) return;
        summed_bytes_ = round_up(rows * width * bytes_of(f32), cache_line);
        reserve(2 * summed_bytes_);
        total_ = make_pass(total, planner);
    }

    void run_slab(std::size_t shape, const Places& places, const Team* team) const override {
        const Schedule& schedule = schedules_[shape];
        const bool seeks_centre = measures_ && problem_.centred;
        if (seeks_centre) std::memset(places[centre], 0, table_bytes());
        for (const Pass& pass : schedule.guess) pass.run(places, team);
        for (int round = 1;; ++round) {
            for (const Pass& pass : schedule.measure) pass.run(places, team);
            if (!seeks_centre || round == most_rounds) break;
            schedule.check.run(places, team);
            if (*reinterpret_cast<const float*>(places[misfit]) == 0) break;
            schedule.recentre.run(places, team);
        }
        for (const Pass& pass : schedule.rest) pass.run(places, team);
    }

    const Problem& problem_;
    bool measures_;  // Whether it computes the statistics.
    std::vector<Schedule> schedules_;
    std::optional<Pass> total_;
    Index summed_bytes_ = 0;
};

Strategy<Problem> direct() {
    return {"direct",
            [](const Problem& problem, const Planner& planner) {
                return offer_for(large_tensors(problem), planner);
            },
            build_padded<SlabNormalization, Problem>};
}

// dst_gradient stays where it is, and so decides the layout.
Problem simplified(Problem problem) {
    const Tensor& lead = problem.is_gradient() ? *problem.extra(Role::dst_gradient) : problem.dst;
    problem.src.layout = problem.dst.layout = ops::nested_like(lead.layout);
    unblock_results(problem);
    return problem;
}

}  // namespace
}  // namespace lanewise::cpu::passes

namespace lanewise::cpu {

std::span<const Strategy<ops::NormalizationProblem>> normalization_strategies() {
    using namespace passes;
    static const std::array strategies{direct(), staged<Problem, simplified, direct>()};
    return strategies;
}

}  // namespace lanewise::cpu
