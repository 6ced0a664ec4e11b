#include <cmath>

#include "common/agreement.hpp"
#include "common/command_line.hpp"
#include "common/fail.hpp"
#include "common/report.hpp"
#include "peers.hpp"

// Times products beside cuBLAS and cuDNN on the first CUDA device, after comparing their results.
namespace lanewise::bench {
namespace {

using namespace cli;

// The peers may add partial sums in the narrow type.
constexpr double narrow_tolerance = 1e-2;
constexpr double seconds_each = 0.5;

// Ours, and then the peer's.
std::vector<double> measure(const Problem& problem, const gpu::Queue& queue, std::size_t width) {
    const DeviceTrial trial(problem, queue);
    const GpuPeer peer = peer_of(problem, trial, queue);
    const Work ours = [&] { trial.run(); };
    const auto on_host = [&](const Work& work) {
        return [&] {
            trial.upload();
            work();
            trial.download();
        };
    };
    const double tolerance = trial.plan().dst().type == f32 ? problem.tolerance : narrow_tolerance;
    check_agreement(trial.tensors(), {Role::dst}, tolerance, on_host(ours), on_host(peer.run));

    std::vector<double> times = trial.times({ours, peer.run}, seconds_each);
    fmt::print("{:<{}}  {:>8} {:>17}  {:<6} {:>8}  {:.2f}\n", problem.text, width,
               time_text(times[0]), Effort(problem, trial.host_plan()).rate_text(times[0]),
               peer.name, time_text(times[1]), times[1] / times[0]);
    std::fflush(stdout);
    return times;
}

void compare(const std::vector<std::string>& arguments) {
    const gpu::Queue queue(gpu::Device("cuda:0"));
    fmt::print("{}. The ratio is the peer's time over ours.\n", queue.device().info().model);
    for (const Workload& workload : read_workloads(arguments)) {
        fmt::print("\n{}\n", workload.name);
        double ours = 0;
        double theirs = 0;
        double logarithms = 0;
        for (const Problem& problem : workload.problems) {
            const auto times = at_place(problem.text, [&] {
                return measure(for_gpu(problem), queue, problem_width(workload));
            });
            ours += static_cast<double>(problem.count) * times[0];
            theirs += static_cast<double>(problem.count) * times[1];
            logarithms += std::log(times[1] / times[0]);
        }
        if (workload.is_network()) {
            fmt::print("sum by count: {} against {}, ratio {:.2f}\n", time_text(ours),
                       time_text(theirs), theirs / ours);
        } else {
            fmt::print("geometric mean: {:.2f}\n",
                       std::exp(logarithms / static_cast<double>(workload.problems.size())));
        }
    }
}

}  // namespace
}  // namespace lanewise::bench

int main(int argc, char** argv) {
    std::vector<std::string> arguments;
    return lanewise::cli::run_program(
        "lanewise-gpu-compare", "Times Lanewise beside cuBLAS and cuDNN.", argc, argv,
        [&](lanewise::cli::Command command) {
            command.words("problems", arguments, "Problems, files of problems, and key=value");
            command.action([&] { lanewise::bench::compare(arguments); });
        });
}
