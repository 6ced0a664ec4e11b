#include "common/timing.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <limits>

namespace lanewise::cli {
namespace {

constexpr int fewest_rounds = 3;

// Long enough for a contender to win back the caches from the one before.
constexpr double longest_turn = 8e-3;

// A batch is long enough to dwarf the clock's cost, and short enough to often miss every interrupt.
constexpr double batches_per_turn = 16;

// A second. An idle machine causes a few, and one rival for the CPU over a hundred.
constexpr double busy_interruptions = 40;

long interruptions() {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nivcsw;
}

struct Score {
    long calls_per_batch = 1;
    double best = std::numeric_limits<double>::infinity();
};

void take_turn(const Work& work, double turn_seconds, Score& score) {
    const double batch_seconds = turn_seconds / batches_per_turn;
    const double turn_end = now() + turn_seconds;
    double batch_end = 0;
    do {
        const double start = now();
        for (long call = 0; call < score.calls_per_batch; ++call) work();
        batch_end = now();

        const double elapsed = batch_end - start;
        score.best = std::min(score.best, elapsed / static_cast<double>(score.calls_per_batch));
        if (elapsed < batch_seconds) score.calls_per_batch *= 2;
    } while (batch_end < turn_end);
}

}  // namespace

double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
}

std::vector<double> best_times(const std::vector<Work>& contenders, double seconds) {
    std::vector<Score> scores(contenders.size());
    const double turn =
        std::min(longest_turn, seconds / static_cast<double>(fewest_rounds * contenders.size()));
    const double end = now() + seconds;
    for (int round = 0; round < fewest_rounds || now() < end; ++round) {
        for (std::size_t i = 0; i < contenders.size(); ++i)
            take_turn(contenders[i], turn, scores[i]);
    }

    std::vector<double> times(scores.size());
    std::ranges::transform(scores, times.begin(), &Score::best);
    return times;
}

LoadWatch::LoadWatch() : interruptions_(interruptions()) {}

void LoadWatch::warn_if_busy() const {
    const double rate = static_cast<double>(interruptions() - interruptions_) / (now() - start_);
    if (rate < busy_interruptions) return;
    std::fflush(stdout);
    fmt::print(stderr,
               "warning: other work took the CPU {:.0f} times a second; distrust these figures\n",
               rate);
}

std::string time_text(double seconds) {
    const char* unit = "s";
    for (const char* smaller : {"ms", "us", "ns"}) {
        if (seconds >= 0.9995) break;
        seconds *= 1000;
        unit = smaller;
    }
    const int decimals = (seconds < 99.95 ? 1 : 0) + (seconds < 9.995 ? 1 : 0);
    return fmt::format("{:.{}f} {}", seconds, decimals, unit);
}

}  // namespace lanewise::cli
