#include "cpu/gemm/integers.hpp"

#include <cstring>
#include <utility>

#include "core/read_integer.hpp"

namespace lanewise::cpu {

void ZeroPoints::write_row(const std::byte* values, Interval k, std::byte* row) const {
    const auto point = [&](Index channel) {
        return a && channel < channels
                   ? static_cast<std::byte>(read_integer(values + channel * a->stride, a->type))
                   : std::byte{0};
    };
    if (k.empty()) return;
    if (!a || (a->stride == 0 && channels == period)) {
        std::fill_n(row, k.size(), point(0));
        return;
    }
    for (Index i = 0, channel = k.begin % period; i < k.size(); ++i) {
        row[i] = point(channel);
        if (++channel == period) channel = 0;
    }
}

void SevenBitTest::Scan::generate(jit::Builder& b) {
    const Index size = b.vector_bytes();
    const jit::VecVariable bits = b.vector_variable(0.0F);
    const jit::IntVariable row = b.variable(b.argument(&Arguments::first));
    b.repeat(b.argument(&Arguments::rows), [&] {
        const jit::Int last = row + b.argument(&Arguments::bytes) - size;
        const jit::IntVariable at = b.variable(row);
        for (const Index vectors : {4, 1}) {
            b.loop(at < last - (vectors - 1) * size, [&] {
                jit::Vec some = b.load(at);
                for (Index v = 1; v < vectors; ++v) some = b.bit_or(some, b.load({at, v * size}));
                bits.set(b.bit_or(bits, some));
                at += vectors * size;
            });
        }
        bits.set(b.bit_or(bits, b.load(last)));
        row += b.argument(&Arguments::stride);
    });
    const jit::Vec all = b.reduce(bits, [&](jit::Vec x, jit::Vec y) { return b.bit_or(x, y); });
    b.store(b.argument_address(&Arguments::bits), all, {s32, 1});
}

SevenBitTest::SevenBitTest(Planner& planner)
    : scan_(planner.kernel(Scan{})), vector_bytes_(planner.target().vector_bytes()) {}

bool SevenBitTest::operator()(const std::byte* first, Index bytes, Index rows, Index stride) const {
    constexpr std::uint64_t top_bits = 0x8080'8080'8080'8080;
    if (stride == bytes) bytes *= std::exchange(rows, 1);
    if (bytes >= vector_bytes_) {
        const Scan::Arguments arguments{first, bytes, rows, stride};
        scan_(arguments);
        return (arguments.bits & top_bits) == 0;
    }

    std::uint64_t bits = 0;
    constexpr Index size = sizeof(bits);
    for (Index row = 0; row < rows; ++row) {
        const std::byte* at = first + row * stride;
        for (Index i = 0; bytes >= size && i < bytes; i += size) {
            std::uint64_t word = 0;
            std::memcpy(&word, at + std::min(i, bytes - size), size);
            bits |= word;
        }
        for (Index i = 0; bytes < size && i < bytes; ++i) bits |= std::to_integer<unsigned>(at[i]);
    }
    return (bits & top_bits) == 0;
}

}  // namespace lanewise::cpu
