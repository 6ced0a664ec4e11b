#pragma once

#include <optional>

#include "cpu/kernels/epilogue.hpp"
#include "lanewise/microkernel.hpp"

namespace lanewise::cpu {

// The BRGEMM of the microkernel API. Every size and stride is built in, so rows cost no pointer and
// short sums no loop, and B need not be padded.
struct FixedBrgemm {
    using Arguments = microkernel::BrgemmKernel::Arguments;

    // What a kernel with an epilogue takes.
    struct ArgumentsWithViews {
        Arguments given;
        Views views;
    };

    jit::DotAtom atom;
    Index m = 0;
    Index n = 0;
    Index k = 0;

    // In bytes. A row of B is a group along K.
    Index a_row = 0;
    Index b_row = 0;
    Index c_row = 0;
    Index a_stride = 0;
    Index b_stride = 0;

    microkernel::Brgemm::Batch batch{};
    bool accumulate = false;
    std::optional<EpilogueSpec> epilogue{};  // Without it the sums go to C.

    // The largest tile; set by `fit`.
    int rows = 0;
    int vectors = 0;

    void fit(const jit::Target& target);

    [[nodiscard]] std::string name() const;
    void generate(jit::Builder& b) const;
};

}  // namespace lanewise::cpu
