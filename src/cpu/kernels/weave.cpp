#include "cpu/kernels/weave.hpp"

#include <bit>

namespace lanewise::cpu {

using jit::Builder;
using jit::Vec;

namespace {

// Units of so many bytes are woven within each span: a quad, or the whole vector.
struct Weave {
    int unit = 0;
    int span = 0;
};

// Exchanges the odd groups of so many bytes in one vector with the even ones in another.
void exchange(Builder& b, Vec& first, Vec& second, int bytes) {
    const Vec mask = Vec::from_bits(bytes == 1 ? 0x00FF00FF : 0x0000FFFF);
    const Vec even = bytes >= 4 ? b.interleave_even(first, second, bytes / 4)
                                : b.bit_select(first, b.shift_left(second, 8 * bytes), mask);
    second = bytes >= 4 ? b.interleave_odd(first, second, bytes / 4)
                        : b.bit_select(b.shift_right(first, 8 * bytes), second, mask);
    first = even;
}

// For a power of two of vectors. Stage s exchanges bit s of a unit's place with a bit of its
// vector's number, which are taken in turn. That leaves the numbers rotated.
void exchange_bits(Builder& b, std::vector<Vec>& vectors, Weave how, bool back) {
    const auto count = static_cast<int>(vectors.size());
    const int bits = std::countr_zero(vectors.size());
    const int stages = std::countr_zero(static_cast<unsigned>(how.span / how.unit));
    const auto rotate = [&](int by) {
        const std::vector<Vec> before = vectors;
        for (int i = 0; i < count; ++i) vectors[i] = before[(i << by | i >> (bits - by)) % count];
    };
    if (back) rotate(bits - stages % bits);
    for (int turn = 0; turn < stages; ++turn) {
        const int stage = back ? stages - 1 - turn : turn;
        const int bit = 1 << stage % bits;
        for (int i = 0; i < count; ++i) {
            if ((i & bit) == 0) exchange(b, vectors[i], vectors[i + bit], how.unit << stage);
        }
    }
    if (!back) rotate(stages % bits);
}

// For an odd number of vectors. The units of one have different places in the weave, modulo a span,
// so one permutation moves them all, and masks then deal them to their vectors.
void permute_and_deal(Builder& b, std::vector<Vec>& vectors, Weave how, bool back) {
    const auto count = static_cast<int>(vectors.size());
    const int units = how.span / how.unit;
    const auto permute = [&](int j) {
        std::vector<int> origins(units);
        for (int i = 0; i < units; ++i) {
            const int place = (count * i + j) % units;
            origins[back ? i : place] = back ? place : i;
        }
        const auto origin = [&](int byte) {
            return origins[byte / how.unit] * how.unit + byte % how.unit;
        };
        if (how.unit < 4) return b.permute_bytes(vectors[j], origin);
        return b.permute(vectors[j], b.table([&](int lane) { return origin(4 * lane) / 4; }));
    };
    const auto mask = [&](int plain, int woven) {
        return b.table([&](int lane) {
            std::uint32_t bits = 0;
            for (int byte = 0; byte < 4; ++byte) {
                const int place = (4 * lane + byte) % how.span / how.unit;
                if ((woven * units + place) % count == plain) bits |= 0xFFU << 8 * byte;
            }
            return bits;
        });
    };
    for (int j = 0; !back && j < count; ++j) vectors[j] = permute(j);
    const std::vector<Vec> given = vectors;
    for (int to = 0; to < count; ++to) {
        vectors[to] = given.front();
        for (int from = 1; from < count; ++from) {
            vectors[to] =
                b.bit_select(given[from], vectors[to], back ? mask(to, from) : mask(from, to));
        }
        if (back) vectors[to] = permute(to);
    }
}

void shuffle(Builder& b, std::vector<Vec>& vectors, Weave how, bool back) {
    if (how.unit == how.span || vectors.size() == 1) return;
    (vectors.size() % 2 == 0 ? exchange_bits : permute_and_deal)(b, vectors, how, back);
}

// What is left once each quad of narrow elements is woven.
Weave across_lanes(const Builder& b, int bytes) {
    return {bytes < 4 ? quad_bytes : bytes, static_cast<int>(b.vector_bytes())};
}

}  // namespace

void weave_quads(Builder& b, std::vector<Vec>& vectors, int bytes) {
    shuffle(b, vectors, {bytes, quad_bytes}, false);
}

void weave(Builder& b, std::vector<Vec>& vectors, int bytes) {
    if (bytes < 4) weave_quads(b, vectors, bytes);
    shuffle(b, vectors, across_lanes(b, bytes), false);
}

void unweave(Builder& b, std::vector<Vec>& vectors, int bytes) {
    shuffle(b, vectors, across_lanes(b, bytes), true);
    if (bytes < 4) shuffle(b, vectors, {bytes, quad_bytes}, true);
}

}  // namespace lanewise::cpu
