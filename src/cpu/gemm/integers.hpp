#pragma once

#include <cstddef>

#include "cpu/jit/target.hpp"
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

// Whether some rows of bytes are all below 128.
bool has_seven_bits(const std::byte* first, Index bytes, Index rows = 1, Index stride = 0);

}  // namespace lanewise::cpu
