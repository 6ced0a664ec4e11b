#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "cpu/strategy.hpp"
#include "ops/footprint.hpp"
#include "ops/problem.hpp"

namespace lanewise {

struct Plan::State {
    struct Answer {
        const char* strategy;
        cpu::Offer offer;
    };

    State(std::unique_ptr<const ops::Problem> checked, const jit::Target& chosen_target);

    // One line of LANEWISE_VERBOSE.
    void trace(const char* event, std::chrono::steady_clock::time_point since) const;

    std::chrono::steady_clock::time_point started = std::chrono::steady_clock::now();
    std::unique_ptr<const ops::Problem> problem;
    ops::Signature signature;
    const jit::Target& target;
    std::vector<Answer> answers;

    // An empty dst has no routine, and keeps these defaults.
    const char* strategy = "empty";
    std::string weights_format;
    std::vector<std::shared_ptr<const jit::Kernel>> kernels;
    std::unique_ptr<const cpu::Routine> routine;
};

}  // namespace lanewise
