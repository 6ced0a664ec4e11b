#pragma once

#include <span>
#include <string>
#include <vector>

#include "resnet50/network.hpp"
#include "resnet50/timing.hpp"

namespace resnet50 {

// How one side did in a race.
struct Record {
    std::string name;
    std::vector<std::string> implementations{};  // One a layer.
    std::vector<PassTimes> passes{};             // One a round.

    // In milliseconds.
    [[nodiscard]] double best() const;
    [[nodiscard]] double median() const;
    [[nodiscard]] double best_of_layer(std::size_t layer) const;

    // No pass was this fast, but on a busy machine it is the steadiest figure.
    [[nodiscard]] double sum_of_best_layers() const;
};

// Each side's whole passes, and the ratio of the fastest peer's time to ours.
void print_totals(const Record& ours, std::span<const Record> peers);

// Each layer's best time inside a pass, beside that of the fastest peer.
void print_layers(const Network& network, const Record& ours, std::span<const Record> peers);

}  // namespace resnet50
