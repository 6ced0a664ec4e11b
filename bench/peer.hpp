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
    // problem it keeps the fastest.
    void bind(const cli::Tensors& tensors);

    void run() const;

    // Puts the results that `run` has left in oneDNN's layouts into their tensors.
    void finish() const;

    // Those that it writes.
    [[nodiscard]] const std::vector<Role>& results() const;

    // Such as "brg_conv_fwd:avx512_core".
    [[nodiscard]] std::string implementation() const;

private:
    struct Way;
    std::vector<Way> ways_;  // One, after `bind`.
};

}  // namespace lanewise::bench
