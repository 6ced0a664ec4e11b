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

bool has_seven_bits(const std::byte* first, Index bytes, Index rows, Index stride) {
    using Words = std::uint64_t __attribute__((vector_size(16)));
    constexpr Index size = sizeof(Words);
    if (stride == bytes) bytes *= std::exchange(rows, 1);
    Words bits{};
    const auto read = [](const std::byte* at) {
        Words words;
        std::memcpy(&words, at, size);
        return words;
    };
    for (Index row = 0; row < rows; ++row) {
        const std::byte* at = first + row * stride;
        const std::byte* const end = at + bytes;
        for (; end - at >= 4 * size; at += 4 * size) {
            bits |= (read(at) | read(at + size)) | (read(at + 2 * size) | read(at + 3 * size));
        }
        for (; end - at >= size; at += size) bits |= read(at);
        if (bytes >= size) {
            bits |= read(end - size);
        } else {
            for (; at != end; ++at) bits[0] |= std::to_integer<std::uint64_t>(*at);
        }
    }
    return ((bits[0] | bits[1]) & 0x8080'8080'8080'8080) == 0;
}

}  // namespace lanewise::cpu
