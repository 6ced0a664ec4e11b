#include "report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace resnet50 {
namespace {

// The layers of one kind that share a strategy.
struct Group {
    std::string kind;
    std::string_view strategy;
    int layers = 0;
    double milliseconds = 0;
    double operations = 0;  // Of the definition: Winograd needs fewer, so it can pass the peak.
};

std::vector<Group> group_layers(const Network& network, const Classifier& classifier,
                                const PassTimes& pass) {
    std::vector<Group> groups;
    for (std::size_t i = 0; i < network.size(); ++i) {
        const Layer& layer = network[i];
        const Group key{.kind = layer.description(), .strategy = classifier.plan(i).strategy()};
        auto group = std::ranges::find_if(groups, [&](const Group& other) {
            return other.kind == key.kind && other.strategy == key.strategy;
        });
        if (group == groups.end()) group = groups.insert(group, key);
        group->layers += 1;
        group->milliseconds += pass.layers[i];
        group->operations +=
            static_cast<double>(2 * std::ssize(layer.weights) * layer.dst.side * layer.dst.side);
    }
    std::ranges::sort(groups, std::greater{}, &Group::milliseconds);
    return groups;
}

}  // namespace

void print_top_five(std::span<const float> probabilities, std::span<const std::string> labels) {
    std::vector<std::size_t> classes(probabilities.size());
    std::iota(classes.begin(), classes.end(), 0);
    std::ranges::partial_sort(classes, classes.begin() + 5, std::greater{},
                              [&](std::size_t id) { return probabilities[id]; });
    for (const std::size_t id : std::span(classes).first(5)) {
        fmt::print("{:7.2f}%  {}\n", 100 * probabilities[id],
                   labels.empty() ? fmt::format("class {}", id) : labels[id]);
    }
}

void print_times(const Network& network, const Classifier& classifier, const PassTimes& pass) {
    fmt::print("planning  {:8.2f} ms  once: {} layers, {} generated kernels\n",
               classifier.planning_milliseconds(), network.size(),
               lanewise::code_cache_statistics().kernels);
    fmt::print("packing   {:8.2f} ms  once\n", classifier.packing_milliseconds());
    fmt::print("inference {:8.2f} ms  a photo\n\n", pass.total());

    fmt::print("{:<20}{:<16}{:>6}{:>10}{:>8}{:>9}\n", "kind", "strategy", "layers", "ms", "share",
               "GFLOP/s");
    for (const Group& group : group_layers(network, classifier, pass)) {
        fmt::print("{:<20}{:<16}{:>6}{:>10.3f}{:>7.1f}%", group.kind, group.strategy, group.layers,
                   group.milliseconds, 100 * group.milliseconds / pass.total());
        if (group.operations > 0)
            fmt::print("{:>9.0f}", group.operations / group.milliseconds / 1e6);
        fmt::print("\n");
    }
}

}  // namespace resnet50
