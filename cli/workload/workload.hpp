#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "workload/problem.hpp"

namespace lanewise::cli {

// The problems of one file, or those that were typed on the command line.
struct Workload {
    std::string name;
    std::vector<Problem> problems;

    // Whether its lines have counts, so that their times add up to a network's.
    [[nodiscard]] bool is_network() const;
};

// Reads a command line's mix of files, problems and settings. A problem is one word or several:
// the settings right after a bare operator are its own. Any other setting replaces that key in
// every problem whose operator has it.
//
// Where a `folder` is given, NAME stands for its file NAME.txt, and all its files are read if the
// arguments name no problem. An operator that shares a file's name is the operator if one of its
// required keys follows.
//
// Throws with the file and the line of the first mistake.
std::vector<Workload> read_workloads(const std::vector<std::string>& arguments,
                                     const std::filesystem::path& folder = {});

}  // namespace lanewise::cli
