#pragma once

#include <functional>
#include <string>
#include <vector>

namespace lanewise::cli {

using Work = std::function<void()>;

// Seconds on a steady clock.
double now();

// The seconds that one call of each contender takes at best. They take turns, so that all meet the
// same state of the machine, for about `seconds` in all and for three rounds at least.
std::vector<double> best_times(const std::vector<Work>& contenders, double seconds);

// Notices other work that takes this process's CPUs. With several threads, each interruption
// stalls them all, and times can be wrong a hundredfold.
class LoadWatch {
public:
    LoadWatch();

    // Writes to stderr if the process has been interrupted often since the watch was made.
    void warn_if_busy() const;

private:
    double start_ = now();
    long interruptions_;
};

// Three digits, such as "41.3 us".
std::string time_text(double seconds);

}  // namespace lanewise::cli
