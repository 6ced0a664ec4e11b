#pragma once

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/trial.hpp"

namespace lanewise::bench {

// oneDNN cannot compute the problem. The message says why.
struct Unsupported : std::runtime_error {
    using std::runtime_error::runtime_error;
};

// Whether an implementation is, or wraps, oneDNN's reference code. That takes seconds where the
// others take milliseconds.
inline bool is_reference(std::string_view implementation) {
    return implementation.find("ref") != std::string_view::npos;
}

// A problem as a primitive of oneDNN, with the same source and destination layouts, a fused
// epilogue, and constant weights in the layout of its choice.
class Peer {
public:
    // Caps oneDNN to AVX2 if `target` is that. It must come before any other use.
    static void match_target(std::string_view target);

    // For the primitives that are created from now on.
    static void set_threads(int threads);

    // Such as "oneDNN 3.13.4".
    static std::string name();

    // Creates the primitive, and does nothing else. Throws Unsupported.
    Peer(const cli::Problem& problem, const Plan& plan);
    Peer(Peer&&) noexcept;
    Peer& operator=(Peer&&) noexcept;
    ~Peer();

    // Packs constant weights, and makes `run` work on these tensors. Of several ways to compute the
    // problem it keeps the fastest in a race of these `seconds`.
    void bind(const cli::Tensors& tensors, double seconds = 0.05);

    void run() const;

    // Runs both sides on the trial's tensors, to which it must be bound, and compares all that it
    // writes. Returns and throws as cli::check_agreement does.
    double check_against(const cli::Trial& trial, double tolerance) const;

    // Such as "brg_conv_fwd:avx512_core".
    [[nodiscard]] std::string implementation() const;

private:
    struct Way;
    std::vector<Way> ways_;  // One, after `bind`.
};

}  // namespace lanewise::bench
