#pragma once

#include <cstddef>

#include "cpu/jit/builder.hpp"
#include "cpu/planner.hpp"
#include "ops/channel_values.hpp"

// What products of integers need beside their kernels.
namespace lanewise::cpu {

// The zero points of a product of integers: those of A along K, and those of B along N.
struct ZeroPoints {
    std::optional<ops::ChannelValues> a{};
    std::optional<ops::ChannelValues> b{};

    // K goes through so many channels of A, and then zeros up to `period`, again and again.
    Index channels = 0;
    Index period = 0;

    // Writes a part of Brgemm's zero row. `values` are A's zero points, if it has any.
    void write_row(const std::byte* values, Interval k, std::byte* row) const;
};

// Null if the target has none for the types of this atom.
inline const jit::DotAtom* seven_bit_atom(const jit::Target& target, const jit::DotAtom& exact) {
    const auto& atom = target.seven_bit_atom;
    return atom && atom->a == exact.a && atom->b == exact.b ? &*atom : nullptr;
}

// Tells whether some rows of bytes are all below 128.
class SevenBitTest {
public:
    SevenBitTest() = default;
    explicit SevenBitTest(Planner& planner);

    bool operator()(const std::byte* first, Index bytes, Index rows = 1, Index stride = 0) const;

private:
    // For rows of at least a vector. It leaves the `or` of all their words in `bits`.
    struct Scan {
        struct Arguments {
            const std::byte* first = nullptr;
            Index bytes = 0;
            Index rows = 0;
            Index stride = 0;
            mutable std::uint32_t bits = 0;
        };

        [[nodiscard]] static std::string name() { return "or of bytes"; }
        static void generate(jit::Builder& b);
    };

    KernelRef<Scan::Arguments> scan_;
    Index vector_bytes_ = 0;
};

}  // namespace lanewise::cpu
