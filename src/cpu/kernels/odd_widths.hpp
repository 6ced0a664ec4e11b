#pragma once

#include "cpu/jit/builder.hpp"

// Elements that take two lanes.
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

}  // namespace lanewise::cpu
