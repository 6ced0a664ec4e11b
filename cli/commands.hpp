#pragma once

#include <string>
#include <vector>

#include "lanewise/plan.hpp"

// The subcommands. Each prints to stdout, and fails by throwing.
namespace lanewise::cli {

// What the command line says; each subcommand reads its own part.
struct Options {
    std::vector<std::string> arguments;
    PlanOptions plan;
    std::string device;  // Empty for the CPU.
    int threads = 0;     // 0 leaves the choice to OpenMP.
    double seconds = 0.25;
    bool ir = false;
    bool assembly = false;
    bool brief = false;
    bool json = false;
};

void info(const Options& options);
void explain(const Options& options);
void bench(const Options& options);

void explain_on_device(const Options& options);
void bench_on_device(const Options& options);

}  // namespace lanewise::cli
