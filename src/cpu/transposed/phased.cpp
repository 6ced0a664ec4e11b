#include "core/text.hpp"
#include "cpu/staged.hpp"
#include "cpu/transposed/gaps.hpp"
#include "cpu/transposed/strategies.hpp"

// Composes the forward routines of the phases, and their packers.
namespace lanewise::cpu {
namespace {

using ops::ConvolutionProblem;
using ops::TransposedProblem;
using Phase = Phases::Phase;

constexpr Index most_phases = 1 << 20;

// Groups can give a phase's output channels two strides. Its weights are then packed from a copy.
ConvolutionProblem with_strided_weights(ConvolutionProblem problem) {
    Layout& layout = problem.weights->layout;
    if (layout.is_strided()) return problem;
    Dims order;
    for (int dim = 2; dim < layout.rank(); ++dim) order.push_back(dim);
    order.insert(order.end(), {1, 0});
    layout = Layout::ordered(layout.shape(), order);
    return problem;
}

// How one kind of phase is computed.
struct Choice {
    Choice(const ConvolutionProblem& phase, const Planner& planner,
           const ConvolutionStrategy& preferred)
        : problem(with_strided_weights(phase)),
          strategy(&preferred),
          offer(preferred.offer(problem, planner)),
          refusal(offer.refusal) {
        if (refusal == nullptr) return;
        const std::string_view direct = direct_convolution().name;
        strategy =
            &*std::ranges::find(convolution_strategies(), direct, &ConvolutionStrategy::name);
        problem.algorithm = Algorithm::direct;
        offer = strategy->offer(problem, planner);
    }

    ConvolutionProblem problem;
    const ConvolutionStrategy* strategy;
    Offer offer;
    const char* refusal;  // That of the preferred strategy.
};

// Calls body(number, team) for each phase. A few phases take turns with all threads. Many would
// spend their time at barriers, so each worker takes whole ones.
class Schedule {
public:
    explicit Schedule(std::size_t phases) : phases_(static_cast<Index>(phases)) {}

    void add(Workspace workspace, double cycles) {
        inner_ = larger(inner_, workspace);
        cycles_ += cycles;
    }

    [[nodiscard]] Workspace workspace() const {
        if (phases_ < phases_per_worker) return inner_;
        return {inner_.shared, Team::bytes_needed(inner_, 1)};
    }

    template <class Body>
    void run(const Team& team, const Body& body) const {
        const int workers = team.workers_for(cycles_);
        if (phases_ < phases_per_worker * workers) {
            for (Index phase = 0; phase < phases_; ++phase) body(phase, team);
            return;
        }
        team.for_each(phases_, workers, [&](Index phase, std::byte* scratch) {
            SerialExecutor serial;
            body(phase, Team(serial, 1, inner_, scratch));
        });
    }

private:
    static constexpr Index phases_per_worker = 6;

    Index phases_;
    Workspace inner_;
    double cycles_ = 0;
};

using Routines = std::vector<std::unique_ptr<Routine>>;

// The packed weights are those of each phase in turn.
class PhasePacker final : public Packer {
public:
    PhasePacker(const TransposedProblem& problem, const Phases& phases, const Routines& routines)
        : phases_(phases),
          routines_(routines),
          schedule_(phases.list.size()),
          strides_(problem.weights->elements() == 0
                       ? ops::ImageStrides{}
                       : ops::image_strides(problem.weights->layout, problem.weights->type)) {
        for (const Phase& phase : phases.list) {
            const Packer& packer = *routines[phase.kind]->packer();
            starts_.push_back(round_up(bytes_, cache_line));
            bytes_ = starts_.back() + packer.packed_bytes();
            schedule_.add(packer.workspace(), static_cast<double>(packer.packed_bytes()) / 4);
        }
    }

    [[nodiscard]] Index packed_bytes() const override { return bytes_; }
    [[nodiscard]] Workspace workspace() const override { return schedule_.workspace(); }

    [[nodiscard]] Index offset(Index phase, bool packed) const {
        return packed ? starts_[phase] : offset_of(phases_.list[phase].tap, strides_);
    }

    void pack(const std::byte* plain, std::byte* packed, const Team& team) const override {
        schedule_.run(team, [&](Index phase, const Team& own) {
            routines_[phases_.list[phase].kind]->packer()->pack(plain + offset(phase, false),
                                                                packed + offset(phase, true), own);
        });
    }

private:
    const Phases& phases_;
    const Routines& routines_;
    Schedule schedule_;
    ops::ImageStrides strides_;
    std::vector<Index> starts_;
    Index bytes_ = 0;
};

class Phased final : public Routine {
public:
    Phased(const TransposedProblem& problem, Planner& planner, const ConvolutionStrategy& forward)
        : phases_(problem),
          routines_(build_kinds(planner, forward)),
          packer_(problem, phases_, routines_),
          schedule_(phases_.list.size()) {
        for (const Phase& phase : phases_.list) {
            if (phase.occurs)
                schedule_.add(routines_[phase.kind]->workspace(), cycles_[phase.kind]);
        }
        const bool single = Phases::is_single(problem.window);
        for (const Tensor* tensor : epilogue_tensors(problem)) {
            views_.push_back(single ? ops::ImageStrides{}
                                    : ops::image_strides(tensor->layout, tensor->type));
        }
        if (Gaps::cycles(problem, phases_, planner) > 0) {
            gaps_.emplace(problem, phases_, planner);
            schedule_.add({.per_worker = gaps_->scratch_bytes()}, 0);
        }
    }

    void run(const Buffers& buffers, const Team& team) const override {
        if (gaps_) gaps_->fill(buffers, team);
        schedule_.run(team, [&](Index phase, const Team& own) { compute(buffers, phase, own); });
    }

    [[nodiscard]] std::string describe() const override {
        if (phases_.list.size() == 1 && !gaps_) return routines_.front()->describe();
        return text("{} phases of {} kinds{}, the first {}", phases_.list.size(), routines_.size(),
                    gaps_ ? " with gaps" : "", routines_.front()->describe());
    }

    [[nodiscard]] Workspace workspace() const override { return schedule_.workspace(); }
    [[nodiscard]] const Packer* packer() const override { return &packer_; }

    [[nodiscard]] bool reads_plain_weights() const override {
        return std::ranges::all_of(routines_, &Routine::reads_plain_weights);
    }

private:
    Routines build_kinds(Planner& planner, const ConvolutionStrategy& forward) {
        Routines routines;
        for (const ConvolutionProblem& kind : phases_.kinds) {
            Choice choice(kind, planner, forward);
            cycles_.push_back(choice.offer.cycles);
            auto plain = std::make_unique<ConvolutionProblem>(std::move(choice.problem));
            auto routine = choice.strategy->build(*plain, planner);
            routines.push_back(stage(kind, std::move(plain), std::move(routine), planner));
        }
        return routines;
    }

    void compute(const Buffers& buffers, Index number, const Team& team) const {
        const Phase& phase = phases_.list[number];
        if (!phase.occurs) return;
        std::array<const std::byte*, max_operands> operands{};
        for (std::size_t i = 0; i < buffers.operands.size(); ++i) {
            operands[i] = buffers.operands[i] + offset_of(phase.first, views_[i + 1]);
        }
        Buffers part = buffers;
        part.weights += packer_.offset(number, buffers.weights_packed);
        part.dst += offset_of(phase.first, views_[0]);
        part.operands = std::span(operands).first(buffers.operands.size());
        routines_[phase.kind]->run(part, team);
    }

    Phases phases_;
    std::vector<double> cycles_;  // By kind, as are the routines.
    Routines routines_;
    PhasePacker packer_;
    Schedule schedule_;
    std::vector<ops::ImageStrides> views_;
    std::optional<Gaps> gaps_;
};

}  // namespace

Offer offer_in_phases(const TransposedProblem& problem, const Planner& planner,
                      const ConvolutionStrategy& forward) {
    if (Phases::count(problem.window) > most_phases) {
        return decline("the taps fall into more than 2^20 phases of the stride");
    }
    const Phases phases(problem);
    std::vector<Choice> choices;
    choices.reserve(phases.kinds.size());
    for (const ConvolutionProblem& kind : phases.kinds)
        choices.emplace_back(kind, planner, forward);
    if (std::ranges::all_of(choices, &Choice::refusal)) return decline(choices.front().refusal);

    // How the phases fall into kinds depends on the size of dst, so the format names runs of them.
    std::string format = text("transposed {} at steps of", tuple_text(problem.weights->shape()));
    for (const ops::WindowAxis& axis : problem.window.axes)
        format += text(" {}", Phases::period(axis));
    double cycles = Gaps::cycles(problem, phases, planner);
    std::string_view previous;
    for (std::size_t number = 0; number < phases.list.size(); ++number) {
        const Phase& phase = phases.list[number];
        const Offer& offer = choices[phase.kind].offer;
        if (phase.occurs) cycles += offer.cycles;
        if (offer.weights_format != previous)
            format += text(", from {}: {}", number, offer.weights_format);
        previous = offer.weights_format;
    }
    return {.cycles = cycles, .weights_format = std::move(format)};
}

std::unique_ptr<Routine> build_in_phases(const TransposedProblem& problem, Planner& planner,
                                         const ConvolutionStrategy& forward) {
    return std::make_unique<Phased>(problem, planner, forward);
}

}  // namespace lanewise::cpu
