// Looks for problems on which Lanewise is slower than oneDNN. README.md has the method.

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "common/command_line.hpp"
#include "common/fail.hpp"
#include "common/pinning.hpp"
#include "common/report.hpp"
#include "common/targets.hpp"
#include "lanewise/machine.hpp"
#include "layers.hpp"
#include "peer.hpp"
#include "workload/syntax.hpp"

namespace lanewise::bench {
namespace {

using namespace cli;

// A problem beyond these is drawn again. They keep a call to about 10 ms on one core.
constexpr double most_operations = 1e9;
constexpr double most_bytes = 24e6;

// oneDNN's reference code is not run on more operations and bytes than this: it would take seconds.
constexpr double most_reference_work = 1e6;

constexpr double first_seconds = 0.008;
constexpr double later_seconds = 0.03;

constexpr double doubtful = 0.95;  // A ratio under this is measured twice more.
constexpr double level = 0.9;
constexpr double cliff = 0.7;

struct Options {
    int seed = 1;
    int count = 2000;
    int threads = 1;
    int worst = 50;
    std::string family;
    std::string target;
    bool list = false;
};

struct Timing {
    double ours;
    double theirs;

    [[nodiscard]] double ratio() const { return theirs / ours; }
};

// It has no timings if it failed, or if oneDNN has nothing to race.
struct Finding {
    std::string_view family;
    std::string line;
    std::string error{};
    std::string strategy{};
    std::string implementation{};
    std::vector<Timing> timings{};  // By their ratios.

    [[nodiscard]] const Timing& median() const { return timings[timings.size() / 2]; }
    [[nodiscard]] double ratio() const { return median().ratio(); }
};

Problem read_line(const std::string& line) { return make_problem(Statement(words_of(line))); }

const Layers& draw_family(Dice& dice, const std::string& named) {
    int total = 0;
    Words names;
    for (const Layers& layers : all_layers()) {
        if (layers.name == named) return layers;
        total += layers.weight;
        names.emplace_back(layers.name);
    }
    if (!named.empty()) fail_unknown("family", named, names);
    const Layers* found = all_layers().data();
    for (auto left = dice.between(0, total - 1); left >= found->weight; ++found)
        left -= found->weight;
    return *found;
}

Finding draw(Dice& dice, const Options& options) {
    const Layers& family = draw_family(dice, options.family);
    for (;;) {
        Finding finding{family.name, family.draw(dice)};
        try {
            const Problem problem = read_line(finding.line);
            const Effort effort(problem, problem.plan({.target = options.target}));
            if (effort.operations > most_operations || effort.bytes > most_bytes) continue;
        } catch (const std::exception& error) {
            finding.error = error.what();
        }
        return finding;
    }
}

// The reference code of a concat, a sum or a shuffle is as fast as its other code.
bool would_crawl(const Problem& problem, const Plan& plan, const Peer& peer) {
    if (problem.name == "concat" || problem.name == "sum" || problem.name == "shuffle")
        return false;
    const Effort effort(problem, plan);
    return is_reference(peer.implementation()) &&
           effort.operations + effort.bytes > most_reference_work;
}

// Adds a timing, on fresh memory. Before the first, the results are compared.
void measure(Finding& finding, const Options& options) {
    const bool is_first = finding.timings.empty();
    const double seconds = is_first ? first_seconds : later_seconds;
    try {
        const Problem problem = read_line(finding.line);
        const Plan plan = problem.plan({.target = options.target});
        finding.strategy = plan.strategy();
        Peer peer(problem, plan);
        if (would_crawl(problem, plan, peer)) return;

        const Trial trial(problem, {.target = options.target}, options.threads);
        peer.bind(trial.tensors(), seconds / 2);
        finding.implementation = peer.implementation();
        if (is_first) peer.check_against(trial, problem.tolerance);
        const auto times = best_times({[&] { trial.run(); }, [&] { peer.run(); }}, seconds);
        finding.timings.push_back({times[0], times[1]});
        std::ranges::sort(finding.timings, {}, &Timing::ratio);
    } catch (const Unsupported&) {
        return;
    } catch (const std::exception& error) {
        finding.error = error.what();
        finding.timings.clear();
    }
}

// A row of the summary: of one family, or of "all".
void print_share(std::string_view name, const std::vector<Finding>& findings) {
    int drawn = 0;
    int raced = 0;
    int good = 0;
    int cliffs = 0;
    double logarithms = 0;
    for (const Finding& finding : findings) {
        if (name != "all" && finding.family != name) continue;
        ++drawn;
        if (finding.timings.empty()) continue;
        ++raced;
        good += finding.ratio() >= level ? 1 : 0;
        cliffs += finding.ratio() < cliff ? 1 : 0;
        logarithms += std::log(finding.ratio());
    }
    if (raced == 0) return;
    fmt::print("# {:<9} {:>6} {:>6} {:>12.1f}% {:>10} {:>6.2f}\n", name, drawn, raced,
               100.0 * good / raced, cliffs, std::exp(logarithms / raced));
}

// All but the problems are comments, so that the report is a workload file.
void report(const std::vector<Finding>& findings, const Options& options) {
    std::vector<const Finding*> low;
    for (const Finding& finding : findings) {
        if (!finding.error.empty()) fmt::print("{}  # FAILED: {}\n", finding.line, finding.error);
        if (!finding.timings.empty() && finding.ratio() < level) low.push_back(&finding);
    }
    std::ranges::sort(low, {}, &Finding::ratio);
    low.resize(std::min<std::size_t>(low.size(), options.worst));
    for (const Finding* finding : low) {
        fmt::print("{}  # {:.2f}: {} {}, {} {}\n", finding->line, finding->ratio(),
                   finding->strategy, time_text(finding->median().ours), finding->implementation,
                   time_text(finding->median().theirs));
    }
    fmt::print("\n# {:<9} {:>6} {:>6} {:>13} {:>10} {:>6}\n", "family", "drawn", "raced",
               "0.9 or better", "under 0.7", "mean");
    for (const Layers& layers : all_layers()) print_share(layers.name, findings);
    if (options.family.empty()) print_share("all", findings);
}

void hunt(const Options& options) {
    // Memory that went back to the system would cost more in page faults than the timing does.
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);

    const Machine host = machine();
    const std::string target = runnable_target(host, options.target);
    Dice dice(options.seed);
    std::vector<Finding> findings(options.count);
    std::ranges::generate(findings, [&] { return draw(dice, options); });
    if (options.list) {
        for (const Finding& finding : findings) fmt::print("{}\n", finding.line);
        return;
    }

    Peer::match_target(target);
    Peer::set_threads(options.threads);
    const Pinning pinning(options.threads);
    const LoadWatch load;
    fmt::print("# Lanewise {} ({}) beside {} on {}\n# Seed {}, {}\n", version(), target,
               Peer::name(), host.cpu, options.seed, counted(options.threads, "thread"));
    std::vector<Finding*> again;
    for (std::size_t i = 0; Finding & finding : findings) {
        std::optional<Progress> progress;
        if (isatty(STDERR_FILENO) != 0) progress.emplace(i++, findings.size(), finding.line);
        if (finding.error.empty()) measure(finding, options);
        if (!finding.timings.empty() && finding.ratio() < doubtful) again.push_back(&finding);
    }
    // In passes of their own, so that no one disturbance meets two timings of a problem.
    for (int pass = 0; pass < 2; ++pass) {
        for (Finding* finding : again) measure(*finding, options);
    }
    report(findings, options);
    load.warn_if_busy();
    const auto failures =
        std::ranges::count_if(findings, [](const Finding& each) { return !each.error.empty(); });
    if (failures > 0) fail("{} failed", counted(failures, "line"));
}

}  // namespace
}  // namespace lanewise::bench

int main(int argc, char** argv) {
    using namespace lanewise;
    bench::Options options;
    return cli::run_program(
        "lanewise-hunt", "Draws realistic problems, and shows those on which oneDNN is faster.",
        argc, argv, [&](cli::Command command) {
            command.option("--seed", options.seed, "Fixes the draw; 1");
            command.option("--count", options.count, "How many problems to draw; 2000");
            command.option("--family", options.family, "Draws only these, such as conv or norm");
            command.option("--threads", options.threads, "For both sides; 1");
            command.option("--target", options.target, "Lanewise's; avx2 caps oneDNN too");
            command.option("--worst", options.worst, "How many lines under 0.9 to show; 50");
            command.flag("--list", options.list, "Prints the draw, and times nothing");
            command.action([&] { bench::hunt(options); });
        });
}
