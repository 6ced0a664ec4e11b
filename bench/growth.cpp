// Times each family at a usual size, and at ten times its batch, image or sequence. README.md has
// the method.

#include <algorithm>

#include "common/command_line.hpp"
#include "common/fail.hpp"
#include "common/report.hpp"
#include "common/trial.hpp"
#include "lanewise/machine.hpp"

namespace lanewise::bench {
namespace {

using namespace cli;

// Each number in brackets grows in its turn.
constexpr const char* lines[] = {
    "conv n=[1] ic=64 oc=64 in=[56]x56 k=3 pad=1",
    "conv n=[1] ic=64 oc=64 in=56x[56] k=3 pad=1 dir=bwd",
    "conv n=[1] ic=64 oc=64 in=56x[56] k=3 pad=1 dir=bwd_w",
    "conv n=[1] ic=96 oc=96 g=96 in=56x[56] k=3 pad=1",
    "conv n=[1] ic=256 oc=64 in=[28]x28 k=1 layout=nchw",
    "matmul m=[128] k=768 n=768",
    "matmul m=128 k=[768] n=[768] dt=int8",
    "attention n=[1] heads=12 q=[128] kv=[128] d=64",
    "softmax dims=[12]x128x[128]",
    "softmax dims=[12]x128x[128] dir=bwd",
    "pool n=[1] c=64 in=112x[112] k=3 stride=2 pad=1",
    "pool n=[1] c=64 in=112x[112] k=3 stride=2 pad=1 dir=bwd",
    "resample n=[1] c=128 in=40x40 out=80x[80] alg=linear",
    "lrn n=[1] c=96 in=55x[55] k=5",
    "layer_norm dims=[256]x[768]",
    "group_norm n=[1] c=128 g=32 in=[56]x56 dir=bwd",
    "batch_norm n=[2] c=64 in=[56]x56 stats=written",
    "reduce dims=[256]x[1024] axes=0",
    "eltwise dims=[128]x3072 alg=gelu",
    "concat dims=[1]x256x28x[28] sizes=128x128 layout=nhwc",
    "shuffle dims=[1]x384x28x[28] g=8 layout=nhwc",
    "reorder dims=[1]x64x56x[56] from=nchw to=nhwc",
};

struct Options {
    PlanOptions plan;
    int threads = 1;
    double seconds = 0.2;
};

// With a 0 behind the number that ends at `grown`, if any does.
Problem problem_of(std::string line, std::size_t grown = std::string::npos) {
    if (grown != std::string::npos) line.insert(grown, 1, '0');
    std::erase_if(line, [](char letter) { return letter == '[' || letter == ']'; });
    return read_workloads({line}).front().problems.front();
}

// Its operations, or if it counts none its bytes.
double work_of(const Problem& problem, const Plan& plan) {
    const Effort effort(problem, plan);
    return effort.operations > 0 ? effort.operations : effort.bytes;
}

// Prints a line of the table, and returns the growth of the time over that of the work.
double compare(const Problem& usual, const Problem& larger, const Options& options) {
    const Trial small(usual, options.plan, options.threads);
    const Trial large(larger, options.plan, options.threads);

    // With ten copies in turn, both sizes fill as much of the caches.
    std::list<Trial> copies;
    while (copies.size() < 9) copies.emplace_back(usual, small);
    const Work run_copies = [&] {
        small.run();
        for (const Trial& copy : copies) copy.run();
    };
    const std::vector<double> times =
        best_times({run_copies, [&] { large.run(); }}, options.seconds);

    const double time = 10 * times[1] / times[0];
    const double work = work_of(larger, large.plan()) / work_of(usual, small.plan());
    const auto workspace = [&](const Trial& trial) {
        return static_cast<double>(trial.plan().workspace_size(options.threads));
    };
    fmt::print("{:<62}{:>10}{:>7.1f}{:>7.1f}{:>11.1f}{:>11.2f}\n", larger.text, time_text(times[1]),
               work, time, workspace(large) / workspace(small), time / work);
    return time / work;
}

void measure_growth(const Options& options) {
    fmt::print("Lanewise {} on {}, {}\n", version(), machine().cpu,
               counted(options.threads, "thread"));
    fmt::print("{:<72}{:^25}\n", "", "growth from a tenth");
    fmt::print("{:<62}{:>10}{:>7}{:>7}{:>11}{:>11}\n", "problem", "time", "work", "time",
               "workspace", "time/work");
    std::vector<double> quotients;
    for (const std::string line : lines) {
        for (auto end = line.find(']'); end != std::string::npos; end = line.find(']', end + 1)) {
            quotients.push_back(compare(problem_of(line), problem_of(line, end), options));
        }
    }
    std::ranges::sort(quotients);
    fmt::print("\nTime over work: {:.2f} in the median, {:.2f} at most.\n",
               quotients[quotients.size() / 2], quotients.back());
}

}  // namespace
}  // namespace lanewise::bench

int main(int argc, char** argv) {
    using namespace lanewise;
    bench::Options options;
    return cli::run_program(
        "lanewise-growth", "Shows how time and workspace grow with a problem.", argc, argv,
        [&](cli::Command command) {
            command.option("--threads", options.threads, "The number of threads; 1");
            command.option("--target", options.plan.target, "The instruction set");
            command.option("--seconds", options.seconds, "The time to spend on a line; 0.2");
            command.action([&] { bench::measure_growth(options); });
        });
}
