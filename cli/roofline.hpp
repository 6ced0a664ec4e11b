#pragma once

#include <string>
#include <string_view>

#include "common/json.hpp"
#include "common/report.hpp"
#include "lanewise/machine.hpp"

namespace lanewise::cli {

// The least time that some work can take, and what sets it.
struct Bound {
    double seconds = 0;     // NaN for integer arithmetic, whose peak is not measured.
    std::string_view name;  // "f32", "L1", "L2", "L3" or "memory".
};

// A machine's limits for some number of threads.
struct Roofline {
    // `threads` may be 0, for OpenMP's default.
    static Roofline measure(const Machine& host, const std::string& target, int threads);

    // The slowest of the arithmetic at its peak and, for each level of memory, reading once from
    // it what the nearer levels cannot hold.
    [[nodiscard]] Bound bound(const Effort& effort) const;

    [[nodiscard]] std::string peaks_text() const;
    [[nodiscard]] Json peaks_json() const;

    Machine host;
    int threads = 1;
    Peaks peaks;
};

}  // namespace lanewise::cli
