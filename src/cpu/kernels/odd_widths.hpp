#pragma once

#include "cpu/jit/builder.hpp"

// Elements that take two lanes, or a quarter of one.
namespace lanewise::cpu {

// Of so many adjacent s64.
inline jit::Vec load_low_halves(jit::Builder& b, jit::Address address, int count) {
    const int half = b.lanes() / 2;
    const jit::Vec first = b.load(address, {s32, 2 * std::min(count, half)});
    const jit::Vec second =
        count > half ? b.load(address.plus(b.vector_bytes()), {s32, 2 * (count - half)}) : first;
    return b.permute(b.interleave_even(first, second, 1),
                     b.table([&](int lane) { return lane % half * 2 + lane / half; }));
}

// As so many adjacent s64. They are not negative.
inline void store_widened(jit::Builder& b, jit::Address address, jit::Vec values, int count) {
    const int half = b.lanes() / 2;
    const jit::Vec mixed =
        b.permute(values, b.table([&](int lane) { return lane / 2 + lane % 2 * half; }));
    b.store(address, b.interleave_even(mixed, 0.0F, 1), {s32, 2 * std::min(count, half)});
    if (count <= half) return;
    b.store(address.plus(b.vector_bytes()), b.interleave_odd(mixed, 0.0F, 1),
            {s32, 2 * (count - half)});
}

// A maximum of bytes can take four in each lane, which spares the shuffles that widen them. This
// makes one of them the highest bits of a number that is not negative, and so orders it as f32.
inline jit::Vec byte_in_front(jit::Builder& b, jit::Vec words, int byte) {
    if (byte == 3) return b.shift_right_logical(words, 2);
    return b.bit_and(words, jit::Vec::from_bits((0x100U << 8 * byte) - 1));
}

inline jit::Vec words_of(jit::Builder& b, std::span<const jit::Vec> bytes_in_front) {
    jit::Vec words = b.shift_left(bytes_in_front[3], 2);
    for (int byte = 2; byte >= 0; --byte)
        words = b.bit_select(bytes_in_front[byte], words,
                             jit::Vec::from_bits((0x100U << 8 * byte) - 1));
    return words;
}

}  // namespace lanewise::cpu
