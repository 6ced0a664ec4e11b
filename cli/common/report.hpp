#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "workload/workload.hpp"

namespace lanewise::cli {

// What a problem does in one call.
struct Effort {
    Effort() = default;
    Effort(const Problem& problem, const Plan& plan);

    // GFLOP/s, or Gop/s of integers, or GB/s where there is no arithmetic to count.
    [[nodiscard]] std::string rate_text(double seconds) const;

    double operations = 0;
    double bytes = 0;
    bool integers = false;
    bool cold = false;
};

// The width of a table's column of problems.
std::size_t problem_width(const Workload& workload);

// Such as "1 thread".
std::string counted(std::size_t count, std::string_view noun);

// Tells on stderr what is being measured while it lives. On a terminal the line is then erased.
class Progress {
public:
    Progress(std::size_t index, std::size_t total, std::string_view what);
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress();
};

}  // namespace lanewise::cli
