// Times the planning of convolutions of new shapes, beside oneDNN's creation of primitives.
// README.md has the method.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "common/command_line.hpp"
#include "common/fail.hpp"
#include "common/json.hpp"
#include "common/report.hpp"
#include "common/targets.hpp"
#include "common/timing.hpp"
#include "lanewise/convolution.hpp"
#include "lanewise/machine.hpp"
#include "peer.hpp"

namespace lanewise::bench {
namespace {

using namespace cli;

constexpr std::int64_t usual_side = 224;
constexpr std::int64_t shortest_side = 128;
constexpr std::int64_t sides = 513;

struct Options {
    PlanOptions plan;
    int sizes = 200;
    int threads = 1;
    bool json = false;
};

struct ImageSize {
    std::int64_t height = usual_side;
    std::int64_t width = usual_side;
    auto operator<=>(const ImageSize&) const = default;
};

// The seconds that each convolution took, on each side.
struct Times {
    std::vector<double> ours;
    std::vector<double> theirs;
};

class Experiment {
public:
    explicit Experiment(PlanOptions options)
        : options_(std::move(options)),
          layers_(read_workloads({"resnet50"}, LANEWISE_WORKLOADS).front().problems) {}

    // Plans the network for an image, first on one side and then on the other. A deep layer has
    // the same shape for many images, and is left out if it has had this one, as a cache's hit.
    void plan_network(ImageSize image, Times& times) {
        std::vector<Problem> problems;
        std::vector<Plan> plans;
        for (std::size_t layer = 0; layer < layers_.size(); ++layer) {
            const Tensor& usual = layers_[layer].as<Convolution>()->src;
            const std::int64_t scale = usual_side / usual.size(2);
            const ImageSize size{(image.height + scale - 1) / scale,
                                 (image.width + scale - 1) / scale};
            if (!seen_.emplace(layer, size).second) continue;

            Problem& problem = problems.emplace_back(layers_[layer]);
            auto& convolution = std::any_cast<Convolution&>(problem.op);
            const double start = now();
            convolution.src =
                Tensor::channels_last(f32, {1, usual.size(1), size.height, size.width});
            plans.push_back(plan(convolution, options_));
            times.ours.push_back(now() - start);
        }

        std::vector<Peer> peers;
        for (std::size_t i = 0; i < problems.size(); ++i) {
            const double start = now();
            peers.emplace_back(problems[i], plans[i]);
            times.theirs.push_back(now() - start);
        }
    }

private:
    PlanOptions options_;
    std::vector<Problem> layers_;
    std::set<std::pair<std::size_t, ImageSize>> seen_;
};

std::vector<ImageSize> unseen_sizes(int count) {
    if (count > sides * sides / 2) fail("--sizes may be {} at most", sides * sides / 2);
    std::mt19937 random(1);
    const auto side = [&] { return shortest_side + static_cast<std::int64_t>(random() % sides); };
    std::set<ImageSize> seen{ImageSize{}};
    std::vector<ImageSize> sizes;
    while (std::ssize(sizes) < count) {
        const ImageSize size{side(), side()};
        if (seen.insert(size).second) sizes.push_back(size);
    }
    return sizes;
}

double sum(const std::vector<double>& times) {
    return std::accumulate(times.begin(), times.end(), 0.0);
}

// By the nearest rank.
double percentile(std::vector<double> times, double percent) {
    std::ranges::sort(times);
    const double rank = std::ceil(percent / 100 * static_cast<double>(times.size()));
    return times[static_cast<std::size_t>(rank) - 1];
}

struct Figure {
    const char* name;
    double ours;
    double theirs;
};

void compare_planning(const Options& options) {
    const Machine host = machine();
    const std::string target = runnable_target(host, options.plan.target);
    Peer::match_target(target);
    Peer::set_threads(options.threads);

    Experiment experiment(options.plan);
    Times cold;
    Times warm;
    experiment.plan_network({}, cold);
    const CodeCacheStatistics before = code_cache_statistics();
    for (const ImageSize size : unseen_sizes(options.sizes)) experiment.plan_network(size, warm);
    const CodeCacheStatistics after = code_cache_statistics();

    const auto shapes = static_cast<double>(warm.ours.size());
    const std::vector<Figure> figures{
        {"cold start: first layer", cold.ours.front(), cold.theirs.front()},
        {"cold start: all layers", sum(cold.ours), sum(cold.theirs)},
        {"new shape: median", percentile(warm.ours, 50), percentile(warm.theirs, 50)},
        {"new shape: mean", sum(warm.ours) / shapes, sum(warm.theirs) / shapes},
        {"new shape: 99th percentile", percentile(warm.ours, 99), percentile(warm.theirs, 99)},
    };

    if (options.json) {
        std::vector<Json> records;
        for (const auto& [name, ours, theirs] : figures) {
            records.push_back(Json::object({{"name", name},
                                            {"seconds", ours},
                                            {"peer_seconds", theirs},
                                            {"ratio", theirs / ours}}));
        }
        Json::object({{"cpu", host.cpu},
                      {"target", target},
                      {"peer", Peer::name()},
                      {"threads", options.threads},
                      {"image_sizes", options.sizes},
                      {"new_shapes", warm.ours.size()},
                      {"cold_kernels", before.misses},
                      {"new_kernels", after.misses - before.misses},
                      {"cache_bytes", after.bytes},
                      {"figures", records}})
            .print();
        return;
    }

    fmt::print("Lanewise {} ({}) beside {} on {}\n", version(), target, Peer::name(), host.cpu);
    fmt::print("ResNet-50's {} distinct convolutions, then {} new shapes from {}\n\n",
               cold.ours.size(), warm.ours.size(), counted(options.sizes, "image size"));
    fmt::print("{:<28}{:>10}{:>10}{:>8}\n", "", "Lanewise", "oneDNN", "ratio");
    for (const auto& [name, ours, theirs] : figures) {
        fmt::print("{:<28}{:>10}{:>10}{:>8.1f}\n", name, time_text(ours), time_text(theirs),
                   theirs / ours);
    }
    fmt::print("\nLanewise generated {} at the start and {} later; its cache holds {} KiB.\n",
               counted(before.misses, "kernel"), after.misses - before.misses, after.bytes / 1024);
}

}  // namespace
}  // namespace lanewise::bench

int main(int argc, char** argv) {
    using namespace lanewise;
    bench::Options options;
    return cli::run_program(
        "lanewise-planning", "Times the planning of new convolutions on Lanewise and on oneDNN.",
        argc, argv, [&](cli::Command command) {
            command.option("--sizes", options.sizes, "The number of unseen image sizes; 200");
            command.option("--threads", options.threads, "Those that oneDNN plans for; 1");
            command.option("--target", options.plan.target, "Lanewise's; avx2 caps oneDNN too");
            command.flag("--json", options.json, "Prints JSON in place of a table");
            command.action([&] { bench::compare_planning(options); });
        });
}
