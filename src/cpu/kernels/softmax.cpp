#include "cpu/kernels/softmax.hpp"

#include <limits>

#include "core/fail.hpp"
#include "cpu/kernels/math.hpp"

namespace lanewise::cpu {

using jit::Address;
using jit::Builder;
using jit::Vec;
using Place = RowTile::Place;
using Arguments = SoftmaxKernel::Arguments;

namespace {

// For each stream: its maximum, and the sum of exp(x - maximum).
struct Measures {
    std::vector<Vec> maxima;
    std::vector<Vec> sums;
};

// Plain softmax leaves the exponentials in dst. A NaN may spoil a maximum, but then it spoils the
// sum too. The maximum is kept above -inf, so that a chunk of nothing else sums to 0.
Measures measure(Builder& b, const RowTile& tile, bool log) {
    const auto load = [&](const Place& at) { return b.load(at.src, at.elements); };
    std::vector<Vec> maxima = tile.reduce(Reduction::quick_maximum, load);
    for (Vec& maximum : maxima) maximum = b.at_least(maximum, std::numeric_limits<float>::lowest());
    return {maxima, tile.reduce(Reduction::sum, [&](const Place& at) {
                tile.prefetch_next(at);
                const Vec exponential = exp_nonpositive(b, load(at) - maxima[at.stream]);
                if (log) {
                    b.prefetch(at.dst, 2);
                } else {
                    b.store(at.dst, exponential, at.elements);
                }
                return exponential;
            })};
}

void scale_exponentials(Builder& b, const RowTile& tile, Vec numerator, std::vector<Vec> sums) {
    for (Vec& sum : sums) sum = numerator / sum;
    tile.map([&](const Place& at) {
        b.store(at.dst, b.load(at.dst, at.elements) * sums[at.stream], at.elements);
    });
}

void store_logarithms(Builder& b, const RowTile& tile, Measures row) {
    for (Vec& sum : row.sums) sum = log_positive(b, sum);
    tile.map([&](const Place& at) {
        const Vec shifted = b.load(at.src, at.elements) - row.maxima[at.stream];
        b.store(at.dst, shifted - row.sums[at.stream], at.elements);
    });
}

// Where the statistics of a chunk, and those of the chunks behind it, lie.
struct Slots {
    Slots(Builder& b, jit::Int chunk)
        : maxima(b.argument(&Arguments::statistics) + chunk * sizeof(float)),
          sums(Builder::member(maxima, &ChunkStatistics::sums)) {}

    Address maxima;
    Address sums;
};

Measures merge_chunks(Builder& b) {
    constexpr Index bytes = sizeof(ChunkStatistics::maxima);
    expect(bytes % b.vector_bytes() == 0, "the statistics of chunks must fill whole vectors");
    const Slots all(b, 0);
    const auto reduce = [&](Reduction reduction, const std::function<Vec(Index)>& term) {
        const auto both = [&](Vec x, Vec y) { return combine(b, reduction, x, y); };
        Vec result = term(0);
        for (Index at = b.vector_bytes(); at < bytes; at += b.vector_bytes()) {
            result = both(result, term(at));
        }
        return b.reduce(result, both);
    };
    const auto maxima = [&](Index at) { return b.load(all.maxima.plus(at)); };
    const Vec maximum = reduce(Reduction::quick_maximum, maxima);
    const Vec sum = reduce(Reduction::sum, [&](Index at) {
        return b.load(all.sums.plus(at)) * exp_nonpositive(b, maxima(at) - maximum);
    });
    return {{maximum}, {sum}};
}

}  // namespace

std::string SoftmaxKernel::name() const {
    constexpr std::array stages{"", "_measure", "_finish"};
    return text("{}softmax{}_{}", log ? "log_" : "", stages[static_cast<int>(stage)], form.name());
}

void SoftmaxKernel::generate(Builder& b) const {
    RowTile::for_each(b, form, b.argument_address(&Arguments::rows), [&](const RowTile& tile) {
        const Measures row = stage == Stage::finish ? merge_chunks(b) : measure(b, tile, log);
        const auto own = [&] { return Slots(b, b.argument(&Arguments::chunk)); };
        if (stage == Stage::measure) {
            b.store(own().maxima, row.maxima[0], {.count = 1});
            b.store(own().sums, row.sums[0], {.count = 1});
        } else if (log) {
            store_logarithms(b, tile, row);
        } else if (stage == Stage::finish) {
            const Vec weight = exp_nonpositive(b, b.broadcast(own().maxima) - row.maxima[0]);
            scale_exponentials(b, tile, weight, row.sums);
        } else {
            scale_exponentials(b, tile, 1.0F, row.sums);
        }
    });
}

}  // namespace lanewise::cpu
