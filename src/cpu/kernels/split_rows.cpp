#include "cpu/kernels/split_rows.hpp"

#include "core/text.hpp"
#include "cpu/kernels/walk.hpp"

namespace lanewise::cpu {

using namespace jit;

void exchange(Builder& b, Vec& first, Vec& second, int bit) {
    const Vec even = b.interleave_even(first, second, bit);
    second = b.interleave_odd(first, second, bit);
    first = even;
}

std::string SplitRows::name() const {
    return text("split {} rows in {} tail {}", name_of(type), phases, tail);
}

void SplitRows::generate(Builder& b) const {
    const Int phase_stride = b.argument(&Arguments::phase_stride);
    const auto split = [&](Pointers at, int count) {
        const auto read = [&](int first, int step) {
            const auto lanes =
                static_cast<int>(std::min<Index>(ceil_div(count - first, step), b.lanes()));
            if (lanes <= 0) return Vec(0.0F);
            return b.gather_f32({at.src, first * bytes_of(type)}, step * bytes_of(type),
                                {type, lanes});
        };
        std::vector<Vec> vectors;
        for (int phase = 0; phase < phases; ++phase) {
            vectors.push_back(phases == 2 ? read(phase * b.lanes(), 1) : read(phase, phases));
        }
        for (int bit = b.lanes() / 2; phases == 2 && bit >= 1; bit /= 2) {
            exchange(b, vectors[0], vectors[1], bit);
        }
        for (int phase = 0; phase < phases; ++phase) {
            b.store({at.dst, phase_stride * phase, 0}, vectors[phase]);
        }
    };
    const auto sweep = [&](Sweep Arguments::* member) {
        return load_walk(b, b.argument_address(member));
    };
    const Pointers start{b.argument(&Arguments::src), b.argument(&Arguments::dst)};
    const Walk runs = sweep(&Arguments::runs);
    const Pointers to_tail{runs.count * runs.src, runs.count * runs.dst};
    walk(b, start, sweep(&Arguments::planes), [&](Pointers plane) {
        walk(b, plane, sweep(&Arguments::rows), [&](Pointers row) {
            walk(b, row, runs, [&](Pointers at) { split(at, phases * b.lanes()); });
            if (tail > 0) split({row.src + to_tail.src, row.dst + to_tail.dst}, tail);
        });
    });
}

}  // namespace lanewise::cpu
