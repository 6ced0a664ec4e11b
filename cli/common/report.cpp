#include "common/report.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "common/elements.hpp"

namespace lanewise::cli {

Effort::Effort(const Problem& problem, const Plan& plan)
    : operations(problem.operations ? problem.operations(plan) : 0),
      bytes(bytes_of(plan.parameters())),
      cold(problem.cold) {
    const Parameter* src = find(plan.parameters(), Role::src);
    integers = src != nullptr && is_integer(src->tensor.type);
}

std::string Effort::rate_text(double seconds) const {
    if (operations == 0) return fmt::format("{:.1f} GB/s", bytes / seconds / 1e9);
    return fmt::format("{:.1f} {}", operations / seconds / 1e9, integers ? "Gop/s" : "GFLOP/s");
}

std::size_t problem_width(const Workload& workload) {
    std::size_t width = workload.name.size();
    for (const Problem& problem : workload.problems) width = std::max(width, problem.text.size());
    return width;
}

std::string counted(std::size_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Progress::Progress(std::size_t index, std::size_t total, std::string_view what) {
    std::fflush(stdout);
    // A line that wrapped could not be erased.
    const bool terminal = isatty(STDERR_FILENO) != 0;
    fmt::print(stderr, "[{}/{}] {}{}", index + 1, total, terminal ? what.substr(0, 64) : what,
               terminal ? "" : "\n");
}

Progress::~Progress() {
    if (isatty(STDERR_FILENO) != 0) std::fputs("\r\033[K", stderr);
}

}  // namespace lanewise::cli
