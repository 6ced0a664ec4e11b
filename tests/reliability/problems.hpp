#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/trial.hpp"

namespace lanewise::test {

// Of a batch of images, or of sequences of height * width tokens. By default every problem is worth
// several threads.
struct Size {
    Index batch = 6;
    Index height = 20;
    Index width = 24;
    Index channels = 32;  // A multiple of 8.
};

// One that even the interpreter runs at once.
inline constexpr Size tiny{.batch = 2, .height = 5, .width = 6, .channels = 8};

// An operator at any size. The batch is dimension 0 of each tensor that has it.
struct Problem {
    std::string_view name;
    MakePlan (*at)(Size size);
};

// Every operator and every gradient, some in several types and layouts.
std::span<const Problem> problems();

const Problem& problem_named(std::string_view name);

// Seeded values for a parameter that is read, at most `scale` in magnitude unless they are
// integers.
std::string seeded_bytes(const Parameter& parameter, double scale = 1);

// The bytes of each parameter that a run writes; empty for the others.
using Results = std::vector<std::string>;

// Seeded inputs for any plan with these parameters.
class Inputs {
public:
    explicit Inputs(const Plan& plan, double scale = 1);

    // With `results` resized to fit.
    [[nodiscard]] Arguments arguments(Results& results, Executor* executor) const;

    // A null executor is the default one.
    [[nodiscard]] Results run(const Plan& plan, Executor* executor) const;
    [[nodiscard]] Results run_serially(const Plan& plan) const;

private:
    std::vector<Parameter> parameters_;
    std::vector<std::string> bytes_;
    std::vector<const void*> sources_;
};

// Leaves the cache of kernels empty, and caps it while it lives.
class CacheCap {
public:
    explicit CacheCap(std::size_t bytes);
    CacheCap(const CacheCap&) = delete;
    CacheCap& operator=(const CacheCap&) = delete;
    ~CacheCap();

private:
    std::size_t before_;
};

}  // namespace lanewise::test
