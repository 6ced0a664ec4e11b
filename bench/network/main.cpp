// Races the example's ResNet-50 against the same network on oneDNN, on seeded weights.
//
// In each round every side makes one whole pass. A pass reads 100 MB of weights or more, and the
// other sides' passes come between, so each layer's weights arrive cold.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/command_line.hpp"
#include "common/pinning.hpp"
#include "common/targets.hpp"
#include "onednn_network.hpp"
#include "peer.hpp"
#include "record.hpp"
#include "resnet50/classifier.hpp"
#include "resnet50/seeded.hpp"

namespace resnet50 {
namespace {

using lanewise::bench::Peer;
using Tag = OneDnnNetwork::Tag;

struct Options {
    std::vector<int> threads{1, 2};
    int rounds = 20;
    bool quick = false;
    bool layers = false;
    lanewise::PlanOptions plan;
};

// Which layout suits oneDNN best depends on the CPU, so they all race.
std::vector<std::pair<std::string, Tag>> peer_layouts() {
    std::vector<std::pair<std::string, Tag>> layouts{{"nhwc", Tag::nhwc}, {"any", Tag::any}};
#ifdef __x86_64__
    const auto isa = static_cast<unsigned>(dnnl::get_effective_cpu_isa());
    if ((isa & dnnl_cpu_isa_avx512_core) == dnnl_cpu_isa_avx512_core) {
        layouts.emplace_back("nChw16c", Tag::nChw16c);
    } else {
        layouts.emplace_back("nChw8c", Tag::nChw8c);
    }
#endif
    return layouts;
}

// Throws unless they agree within 1e-4 of the largest magnitude.
void compare(const std::string& what, std::span<const float> ours, std::span<const float> peers) {
    const auto magnitude = [](float x) { return std::abs(x); };
    const float bound = 1e-4f * magnitude(std::ranges::max(peers, {}, magnitude));
    for (std::size_t i = 0; i < ours.size(); ++i) {
        if (magnitude(ours[i] - peers[i]) <= bound) continue;
        throw std::runtime_error(
            fmt::format("{} {} is {}, but Lanewise's is {}", what, i, peers[i], ours[i]));
    }
}

void race(const Network& network, int threads, const Options& options) {
    Peer::set_threads(threads);
    const lanewise::cli::Pinning pinning(threads);
    const std::vector<float> input = seeded_input(network.front().src.elements());

    Classifier ours(network, threads, options.plan);
    std::ranges::copy(input, ours.input().begin());
    ours.run();
    Record our_record{.name = "Lanewise"};
    for (std::size_t i = 0; i < network.size(); ++i) {
        our_record.implementations.emplace_back(ours.plan(i).strategy());
    }

    std::vector<OneDnnNetwork> peers;
    std::vector<Record> records;
    for (const auto& [name, tag] : peer_layouts()) {
        OneDnnNetwork& peer = peers.emplace_back(network, input, tag);
        Record& record = records.emplace_back(Record{.name = "oneDNN " + name});
        for (std::size_t i = 0; i < network.size(); ++i) {
            record.implementations.push_back(peer.implementation(i));
        }
        peer.run();
        compare(record.name + ": logit", ours.logits(), peer.logits());
        compare(record.name + ": probability", ours.probabilities(), peer.probabilities());
    }

    const int rounds = options.quick ? std::min(options.rounds, 5) : options.rounds;
    fmt::print("\n{}, {} thread{}, {} rounds; the results agree\n", ours.plan(0).target(), threads,
               threads == 1 ? "" : "s", rounds);
    std::fflush(stdout);
    for (int round = 0; round < rounds; ++round) {
        our_record.passes.push_back(ours.run());
        for (std::size_t i = 0; i < peers.size(); ++i) records[i].passes.push_back(peers[i].run());
    }
    if (options.layers) print_layers(network, our_record, records);
    print_totals(our_record, records);
}

void benchmark(const Options& options) {
    const lanewise::Machine host = lanewise::machine();
    Peer::match_target(lanewise::cli::runnable_target(host, options.plan.target));
    fmt::print("ResNet-50 on {}: Lanewise {}, {}\n", host.cpu, lanewise::version(), Peer::name());
    const Network network = describe_network(seeded_parameters, 224);
    for (const int threads : options.threads) race(network, threads, options);
}

}  // namespace
}  // namespace resnet50

int main(int argc, char** argv) {
    resnet50::Options options;
    return lanewise::cli::run_program(
        "lanewise-network", "Times a whole ResNet-50 on Lanewise and on oneDNN.", argc, argv,
        [&](lanewise::cli::Command command) {
            command.option("--threads", options.threads, "By default 1,2");
            command.option("--target", options.plan.target, "Lanewise's; avx2 caps oneDNN too");
            command.option("--rounds", options.rounds, "Timed passes of each side; 20");
            command.flag("--quick", options.quick, "At most 5 rounds");
            command.flag("--layers", options.layers, "Shows each layer's best time inside a pass");
            command.action([&] { resnet50::benchmark(options); });
        });
}
