#include "record.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

namespace resnet50 {
namespace {

std::vector<double> sorted(const std::vector<PassTimes>& passes,
                           const std::function<double(const PassTimes&)>& time_of) {
    std::vector<double> times(passes.size());
    std::ranges::transform(passes, times.begin(), time_of);
    std::ranges::sort(times);
    return times;
}

using Measure = double (Record::*)() const;

const Record& fastest(std::span<const Record> records, Measure measure) {
    return *std::ranges::min_element(records, {}, measure);
}

}  // namespace

double Record::best() const { return sorted(passes, &PassTimes::total).front(); }

double Record::median() const { return sorted(passes, &PassTimes::total)[passes.size() / 2]; }

double Record::best_of_layer(std::size_t layer) const {
    return sorted(passes, [&](const PassTimes& pass) { return pass.layers[layer]; }).front();
}

double Record::sum_of_best_layers() const {
    double sum = 0;
    for (std::size_t layer = 0; layer < implementations.size(); ++layer)
        sum += best_of_layer(layer);
    return sum;
}

void print_totals(const Record& ours, std::span<const Record> peers) {
    const auto print_row = [](const std::string& name, const auto& value_of) {
        fmt::print("{:<24}{:>12.2f}{:>14.2f}{:>14.2f}\n", name, value_of(&Record::best),
                   value_of(&Record::median), value_of(&Record::sum_of_best_layers));
    };
    fmt::print("{:<24}{:>12}{:>14}{:>14}\n", "ms", "best pass", "median pass", "best layers");
    print_row(ours.name, [&](Measure measure) { return (ours.*measure)(); });
    for (const Record& peer : peers) {
        print_row(peer.name, [&](Measure measure) { return (peer.*measure)(); });
    }
    print_row("fastest peer / ours", [&](Measure measure) {
        return (fastest(peers, measure).*measure)() / (ours.*measure)();
    });
}

void print_layers(const Network& network, const Record& ours, std::span<const Record> peers) {
    const Record& peer = fastest(peers, &Record::sum_of_best_layers);
    fmt::print("{:<22}{:<18}{:>11}{:>5}{:>9}{:>9}{:>7}  {:<12}{}\n", "layer", "kind", "channels",
               "side", "ms", "peer ms", "ratio", "strategy", peer.name);
    for (std::size_t i = 0; i < network.size(); ++i) {
        const Layer& layer = network[i];
        const double our_time = ours.best_of_layer(i);
        const double peer_time = peer.best_of_layer(i);
        fmt::print("{:<22}{:<18}{:>11}{:>5}{:>9.3f}{:>9.3f}{:>7.2f}  {:<12}{}\n", layer.name,
                   layer.description(),
                   fmt::format("{}>{}", layer.src.channels, layer.dst.channels), layer.src.side,
                   our_time, peer_time, peer_time / our_time, ours.implementations[i],
                   peer.implementations[i]);
    }
    fmt::print("\n");
}

}  // namespace resnet50
