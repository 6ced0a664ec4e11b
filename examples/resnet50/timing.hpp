#pragma once

#include <chrono>
#include <numeric>
#include <utility>
#include <vector>

namespace resnet50 {

class Stopwatch {
public:
    // The milliseconds since the last lap, or else since the watch was made.
    double lap() {
        const Clock::time_point start = std::exchange(last_, Clock::now());
        return std::chrono::duration<double, std::milli>(last_ - start).count();
    }

private:
    using Clock = std::chrono::steady_clock;

    Clock::time_point last_ = Clock::now();
};

// The milliseconds that each layer took in one pass through the network.
struct PassTimes {
    std::vector<double> layers;

    [[nodiscard]] double total() const { return std::reduce(layers.begin(), layers.end()); }
};

}  // namespace resnet50
