#include "cpu/transposed/strategies.hpp"

#include <utility>

#include "cpu/convolution/bands.hpp"
#include "cpu/gemm/layouts.hpp"
#include "cpu/staged.hpp"
#include "cpu/transposed/phases.hpp"

namespace lanewise::cpu {
namespace {

using ops::TransposedProblem;

constexpr std::size_t most_strategies = 12;
constexpr ProductLayouts channels_last{.src_k_dim = 1, .column_dim = 1};

// A single phase is left to the forward strategy, in whatever layouts. Several share one staging.
// They also share src and the cache lines of dst, so they take turns on a band, unless each band
// would have to read large weights again.
bool runs_whole(const TransposedProblem& problem) {
    constexpr Index small_weights = 1 << 15;
    if (Phases::is_single(problem.window)) return problem.weights->layout.is_strided();
    return channels_last.fit(problem) && problem.weights->elements() > small_weights;
}

TransposedProblem simplify(TransposedProblem problem) {
    channels_last.simplify(problem);
    return problem;
}

template <std::size_t Number>
TransposedStrategy in_phases() {
    return {convolution_strategies()[Number].name,
            [](const TransposedProblem& problem, const Planner& planner) {
                return offer_in_phases(problem, planner, convolution_strategies()[Number]);
            },
            [](const TransposedProblem& problem, Planner& planner) {
                return build_in_phases(problem, planner, convolution_strategies()[Number]);
            }};
}

template <TransposedStrategy (*inner)()>
TransposedStrategy any_layout() {
    return either<TransposedProblem, runs_whole, inner,
                  in_bands<staged<TransposedProblem, simplify, inner>>>();
}

template <std::size_t... Numbers>
std::vector<TransposedStrategy> make_list(std::index_sequence<Numbers...> /*numbers*/) {
    constexpr std::array makers{any_layout<in_phases<Numbers>>...};
    std::vector<TransposedStrategy> list(convolution_strategies().size());
    for (std::size_t i = 0; i < list.size(); ++i) list[i] = makers.at(i)();
    return list;
}

}  // namespace

std::span<const TransposedStrategy> transposed_strategies() {
    // Never destroyed: plans may be made while the process exits.
    static const auto& list = *new auto(make_list(std::make_index_sequence<most_strategies>()));
    return list;
}

}  // namespace lanewise::cpu
