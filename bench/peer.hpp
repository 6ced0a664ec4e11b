#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "common/trial.hpp"
#include "workload/problem.hpp"

namespace lanewise::bench {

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

    // Creates the primitive, and does nothing else. `dst` is that of Lanewise's plan.
    Peer(const cli::Problem& problem, const Tensor& dst);
    Peer(Peer&&) noexcept;
    Peer& operator=(Peer&&) noexcept;
    ~Peer();

    // Packs constant weights, and makes `run` work on these tensors. For other weights it keeps the
    // faster of reordering them in each run and a primitive that takes them plain.
    void bind(const cli::Tensors& tensors);

    void run() const;

    // Puts a weights gradient that `run` has left in oneDNN's layout into the plain dst.
    void finish() const;

    // Such as "brg_conv_fwd:avx512_core".
    [[nodiscard]] std::string implementation() const;

private:
    struct State;
    std::unique_ptr<State> state_;
    std::unique_ptr<State> rival_;  // On plain weights, until `bind`.
};

}  // namespace lanewise::bench
