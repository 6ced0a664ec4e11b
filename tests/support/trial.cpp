#include "support/trial.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <list>
#include <map>

#include "support/buffer.hpp"
#include "support/executor.hpp"
#include "support/reproducer.hpp"
#include "support/settings.hpp"

namespace lanewise::test {
namespace {

constexpr double interpreter_work_limit = 2e5;
constexpr int most_failures = 5;

using Mode = CountingExecutor::Mode;

// One way to run a plan.
struct Manner {
    int threads;
    Mode mode;
    bool packed;
    bool workspace;

    [[nodiscard]] std::string describe() const {
        return std::to_string(threads) + (mode == Mode::backwards ? " serial" : "") + " threads" +
               (packed ? ", packed" : "") + (workspace ? ", workspace" : "");
    }
};

// Any two of the three choices meet in every way. Every other seed inverts `workspace`, which gives
// the remaining combinations.
constexpr std::array<Manner, 6> manners = {{{1, Mode::backwards, false, true},
                                            {1, Mode::backwards, true, false},
                                            {2, Mode::openmp, false, false},
                                            {2, Mode::openmp, true, true},
                                            {5, Mode::backwards, false, true},
                                            {5, Mode::threads, true, false}}};

// It gets only small problems, which need not reach everything.
bool interpreter_only() { return test_targets() == std::vector<std::string>{"interpreter"}; }

// What trials have reached so far.
struct Tally {
    struct Strategy {
        bool ran = false;
        bool split = false;
    };

    std::map<std::string, Strategy> strategies;
    int problems = 0;
    int split_problems = 0;
    int failures = 0;

    // Whether some strategy is still to be split, and none of those takes this trial.
    [[nodiscard]] bool would_learn_nothing(const Trial& trial) const {
        const auto is_open = [](const auto& entry) { return !entry.second.split; };
        const auto helps = [&](const Candidate& candidate) {
            const auto entry = strategies.find(candidate.strategy);
            return candidate.refusal.empty() && (entry == strategies.end() || is_open(*entry));
        };
        return std::ranges::any_of(strategies, is_open) &&
               std::ranges::none_of(trial.plan({.target = test_targets().front()}).candidates(),
                                    helps);
    }

    // Empty if nothing is missing.
    [[nodiscard]] std::string missing(const Coverage& coverage) const {
        if (problems == 0) return "no problem ran";
        if (interpreter_only()) return {};
        for (const auto& [name, strategy] : strategies) {
            if (coverage.every_strategy && !strategy.split) {
                return "strategy " + name + (strategy.ran ? " was never split" : " never ran");
            }
        }
        if (split_problems >= coverage.split_share * problems) return {};
        return "only " + std::to_string(split_problems) + " of " + std::to_string(problems) +
               " problems were split";
    }
};

std::string_view bytes_in(const Buffer& buffer) {
    return {reinterpret_cast<const char*>(buffer.bytes().data()), buffer.bytes().size()};
}

std::string fault_in(const Buffer& result, const Expected& expected, double bound_factor) {
    const std::string fault = result.destination_fault();
    return fault.empty() ? mismatch(result.read(), expected, bound_factor, result.tensor().type)
                         : fault;
}

// The check of one trial.
class Examination {
public:
    Examination(const Trial& trial, std::optional<std::uint64_t> seed, Tally& tally)
        : trial_(trial), random_(~seed.value_or(0)), reproducer_(seed), tally_(tally) {
        seeded_ = seed.has_value();
        odd_ = seed.value_or(0) % 2 == 1;
        if (trial.src.values.size() == trial.src.tensor.elements()) place(Role::src, trial.src);
        if (trial.dst_gradient) place(Role::dst_gradient, *trial.dst_gradient);
        if (trial.weights) weights_ = place(Role::weights, *trial.weights);
        for (const Input& operand : trial.operands) place(Role::operands, operand);
        for (const auto& [role, input] : trial.inputs) place(role, input);
        results_ = trial.results;
        if (trial.bias_gradient) results_.emplace_back(Role::bias_gradient, *trial.bias_gradient);
        dst_edge_ = random_edge();
    }

    // Stops at the first fault.
    void run() {
        std::string fault;
        for (const std::string& target : test_targets()) {
            if (target == "interpreter" && work() > interpreter_work_limit) continue;
            try {
                fault = check_target(target);
            } catch (const Error& error) {
                fault = std::string("threw \"") + error.what() + '"';
            }
            if (!fault.empty()) break;
        }
        if (!fault.empty()) reproducer_.fail(fault);
        tally_.failures += fault.empty() ? 0 : 1;
        tally_.problems += ran_ ? 1 : 0;
        tally_.split_problems += split_ ? 1 : 0;
    }

private:
    struct Placed {
        Role role;
        const Input* input;
        const void* data;
    };

    // Mostly the end, since kernels mostly overrun that way.
    Edge random_edge() { return seeded_ && random_.chance(0.3) ? Edge::start : Edge::end; }

    const void* place(Role role, const Input& input) {
        const void* data =
            input.in_place ? nullptr
                           : inputs_.emplace_back(input.tensor, input.values, random_edge()).data();
        placed_.push_back({role, &input, data});
        return data;
    }

    [[nodiscard]] double work() const {
        if (trial_.work > 0) return trial_.work;
        return 10 * static_cast<double>(trial_.src.values.size() + trial_.expected.values.size());
    }

    std::string check_target(const std::string& target) {
        std::string tensors =
            (trial_.dst_gradient ? *trial_.dst_gradient : trial_.src).tensor.to_string();
        if (trial_.weights) tensors += " by " + trial_.weights->tensor.to_string();
        for (const Input& operand : trial_.operands) tensors += ", " + operand.tensor.to_string();
        reproducer_.now_running("planning " + tensors, target);
        const std::vector<Plan> plans = every_plan(trial_.plan, target);
        ran_ = true;
        for (const Candidate& candidate : plans.front().candidates()) {
            tally_.strategies.try_emplace(candidate.strategy);
        }
        for (const Plan& plan : plans) {
            if (std::string fault = check_plan(plan); !fault.empty()) return fault;
        }
        return {};
    }

    std::string check_plan(const Plan& plan) {
        const std::string target(plan.target());
        const std::string explanation = plan.explain();
        const std::string heading = explanation.substr(0, explanation.find('\n')) + " | " + target +
                                    ", " + std::string(plan.strategy()) + ", ";
        std::list<Buffer> results;
        const Buffer& dst = results.emplace_back(plan.dst(), dst_edge_);
        for (const auto& result : results_)
            results.emplace_back(plan.tensor(result.first), dst_edge_);
        std::optional<std::string> first;
        for (Manner manner : manners) {
            manner.workspace = manner.workspace != odd_;
            manner.packed = manner.packed && trial_.weights.has_value();
            reproducer_.now_running(heading + manner.describe(), target);
            if (!run_plan(plan, manner, results)) return "memory outside the workspace was written";

            // A run that gave the bits of a right one needs no closer look.
            std::string bytes;
            for (const Buffer& result : results) bytes += bytes_in(result);
            if (bytes == first && std::ranges::all_of(results, &Buffer::slack_is_poisoned))
                continue;
            std::string fault = fault_in(dst, trial_.expected, bound_factor(plan));
            if (!fault.empty()) return fault;
            for (auto result = results.begin(); const auto& [role, expected] : results_) {
                fault = fault_in(*++result, expected, 1);
                if (!fault.empty()) return "in " + std::string(name_of(role)) + ", " + fault;
            }
            if (first) return "the bits differ from those on one thread and plain weights";
            first = std::move(bytes);
        }
        return {};
    }

    // False if the run left its workspace.
    bool run_plan(const Plan& plan, const Manner& manner, std::list<Buffer>& results) {
        CountingExecutor executor(manner.threads, manner.mode);
        Arguments arguments{.executor = &executor};
        for (Buffer& result : results) result.poison();
        Buffer& dst = results.front();
        arguments.set(plan.parameters().front().role, dst.data());
        for (auto result = results.begin(); const auto& each : results_) {
            arguments.set(each.first, (++result)->data());
        }
        std::vector<const void*> sources;
        for (auto [role, input, data] : placed_) {
            if (input->in_place) {
                dst.write(input->values);
                data = dst.data();
            }
            if (role == Role::sources) {
                sources.push_back(data);
            } else if (input->passed) {
                arguments.set(role, data);
            }
        }
        arguments.sources = sources;

        Packed packed;
        if (manner.packed) {
            CountingExecutor packers(manner.threads, manner.mode);
            packed = plan.pack(weights_, &packers);
            arguments.weights = packed;
        }
        std::optional<GuardedMemory> workspace;
        if (manner.workspace) {
            const std::size_t size = manner.packed ? plan.workspace_size(manner.threads, packed)
                                                   : plan.workspace_size(manner.threads);
            // One byte past a page's start is the alignment that costs the most.
            workspace.emplace(size, dst_edge_, dst_edge_ == Edge::start ? 1 : 0);
            arguments.workspace = workspace->bytes();
        }
        plan.run(arguments);

        if (plan.dst().elements() > 0) {
            Tally::Strategy& strategy = tally_.strategies[std::string(plan.strategy())];
            strategy.ran = true;
            // On plain weights, the packing alone may have been split.
            const bool computed_only = manner.packed || !trial_.weights;
            if (computed_only && executor.most_workers() > 1) strategy.split = split_ = true;
        }
        return !workspace || workspace->slack_is_poisoned();
    }

    const Trial& trial_;
    Random random_;
    Reproducer reproducer_;
    Tally& tally_;
    std::list<Buffer> inputs_;
    std::vector<Placed> placed_;
    std::vector<std::pair<Role, Expected>> results_;  // Beside dst.
    const void* weights_ = nullptr;
    Edge dst_edge_ = Edge::end;
    bool seeded_ = false;
    bool odd_ = false;
    bool ran_ = false;
    bool split_ = false;
};

// So that tests which share a generator do not share their problems.
std::uint64_t first_seed_of_this_test() {
    std::uint64_t hash = 0;
    const std::string_view name = testing::UnitTest::GetInstance()->current_test_info()->name();
    for (const unsigned char letter : name) hash = Random(hash + letter).bits();
    return hash;
}

}  // namespace

Input make_input(const Tensor& tensor, const Array& values) {
    return {tensor, Buffer(tensor, values).read()};
}

Input random_input(Random& random, const Tensor& tensor) {
    return make_input(tensor, Array::random(random, tensor.shape(), tensor.type));
}

std::vector<Plan> every_plan(const MakePlan& make_plan, const std::string& target) {
    std::vector<Plan> plans = {make_plan({.target = target})};
    for (const Candidate& candidate : plans.front().candidates()) {
        if (!candidate.refusal.empty() || candidate.strategy == plans.front().strategy()) continue;
        plans.push_back(make_plan({.target = target, .strategy = candidate.strategy}));
        EXPECT_EQ(plans.back().strategy(), candidate.strategy);
    }
    return plans;
}

double bound_factor(const Plan& plan) { return plan.strategy().starts_with("winograd") ? 2 : 1; }

void check(const Trial& trial) {
    Tally tally;
    Examination(trial, std::nullopt, tally).run();
}

void check_answer(const Trial& trial, const Array& answer) {
    EXPECT_EQ(mismatch(trial.expected.values, {answer}), "") << "in the reference";
    check(trial);
}

void check_random(int count, const std::function<Trial(Random&)>& make_trial, Coverage coverage) {
    const Seeds seeds = test_seeds(count);
    const std::uint64_t limit =
        seeds.single ? seeds.end : std::max<std::uint64_t>(seeds.end, count);
    Tally tally;
    for (std::uint64_t seed = seeds.begin; seed < limit && tally.failures < most_failures; ++seed) {
        if (seed >= seeds.end && tally.missing(coverage).empty()) break;
        Random random(first_seed_of_this_test() + seed);
        const Trial trial = make_trial(random);
        if (seed >= seeds.end && coverage.every_strategy && tally.would_learn_nothing(trial))
            continue;
        Examination(trial, seed, tally).run();
    }
    if (seeds.single || tally.failures > 0) return;
    if (tally.problems == 0 && interpreter_only()) GTEST_SKIP() << "all problems are too large";
    EXPECT_EQ(tally.missing(coverage), "");
    testing::Test::RecordProperty("problems", tally.problems);
    testing::Test::RecordProperty("split_problems", tally.split_problems);
}

}  // namespace lanewise::test
