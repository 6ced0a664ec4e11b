#include "cpu/kernels/softmax.hpp"

#include <limits>

#include "core/fail.hpp"
#include "cpu/kernels/math.hpp"

namespace lanewise::cpu {
namespace {

using jit::Address;
using jit::Builder;
using jit::Compare;
using jit::Vec;
using Place = RowTile::Place;
using Arguments = SoftmaxKernel::Arguments;
using Stage = SoftmaxKernel::Stage;

// One member of a row's ChunkStatistics.
class Statistic {
public:
    using Member = decltype(ChunkStatistics::sums) ChunkStatistics::*;

    Statistic(Builder& b, Member member)
        : b_(b), all_(Builder::member(b.argument(&Arguments::statistics), member)) {}

    [[nodiscard]] Address own() const {
        return {all_.base, b_.argument(&Arguments::chunk) * f32_bytes, all_.offset};
    }
    void set_own(Vec value) const { b_.store(own(), value, {.count = 1}); }

    // Those of a vector of chunks, so many bytes from the first.
    Vec operator()(Index bytes) const { return b_.load(all_.plus(bytes)); }

private:
    Builder& b_;
    Address all_;
};

Vec reduce_chunks(Builder& b, Reduction reduction, const std::function<Vec(Index)>& term) {
    constexpr Index bytes = sizeof(ChunkStatistics::sums);
    expect(bytes % b.vector_bytes() == 0, "the statistics of chunks must fill whole vectors");
    const auto both = [&](Vec x, Vec y) { return combine(b, reduction, x, y); };
    Vec result = term(0);
    for (Index at = b.vector_bytes(); at < bytes; at += b.vector_bytes()) {
        result = both(result, term(at));
    }
    return b.reduce(result, both);
}

// Of a scale, the sign is applied first and the magnitude after the maximum has been subtracted, so
// that large elements lose no bits.
class Forward {
public:
    Forward(Builder& b, const SoftmaxKernel& spec) : b_(b), spec_(spec) {
        if (!spec.scale) return;
        const Vec scale = b.broadcast_f32(b.argument(&Arguments::scale), *spec.scale);
        sign_ = b.select(scale, Compare::less, 0.0F, -1.0F, 1.0F);
        magnitude_ = scale * sign_;
    }

    void generate(const RowTile& tile) const {
        const Statistic maxima(b_, &ChunkStatistics::maxima);
        const Statistic sums(b_, &ChunkStatistics::sums);
        if (spec_.stage == Stage::finish) {
            const Vec maximum = reduce_chunks(b_, Reduction::quick_maximum, maxima);
            const auto weight = [&](Vec own) { return exp_weight(b_, shifted(own, maximum)); };
            const Vec sum = reduce_chunks(b_, Reduction::sum,
                                          [&](Index at) { return sums(at) * weight(maxima(at)); });
            finish(tile, {{maximum}, {sum}},
                   spec_.keeps_exponentials ? weight(b_.broadcast(maxima.own())) : 1.0F);
            return;
        }
        const Measures row = measure(tile);
        if (spec_.stage == Stage::whole) return finish(tile, row, 1.0F);
        maxima.set_own(row.maxima[0]);
        sums.set_own(row.sums[0]);
    }

private:
    // For each stream: its maximum, and the sum of exp(x - maximum).
    struct Measures {
        std::vector<Vec> maxima;
        std::vector<Vec> sums;
    };

    // The logarithm of a probability near 1 is minus the sum of the others, which the maximum's own
    // term of 1 would round away. So `measure` leaves the maxima out of the sum.
    [[nodiscard]] bool omits_maxima() const {
        return spec_.log && !spec_.relaxed && spec_.stage == Stage::whole;
    }

    [[nodiscard]] Vec load(const Place& at) const {
        const Vec x = b_.load_f32(at.src, at.elements);
        return spec_.scale ? x * sign_ : x;
    }

    [[nodiscard]] Vec shifted(Vec x, Vec maximum) const {
        return spec_.scale ? (x - maximum) * magnitude_ : x - maximum;
    }

    [[nodiscard]] Vec exponential(const Place& at, Vec maximum) const {
        const Vec x = shifted(load(at), maximum);
        const Vec term = exp_weight(b_, x, spec_.relaxed);
        return omits_maxima() ? b_.select(x, Compare::equal, 0.0F, 0.0F, term) : term;
    }

    // A NaN may spoil a maximum, but then it spoils the sum too. The maximum is kept above -inf, so
    // that a row or a chunk of nothing else sums to 0.
    [[nodiscard]] Measures measure(const RowTile& tile) const {
        std::vector<Vec> maxima =
            tile.reduce(Reduction::quick_maximum, [&](const Place& at) { return load(at); });
        for (Vec& each : maxima) each = b_.at_least(each, std::numeric_limits<float>::lowest());
        return {maxima, tile.reduce(Reduction::sum, [&](const Place& at) {
                    tile.prefetch_next(at);
                    const Vec term = exponential(at, maxima[at.stream]);
                    if (spec_.keeps_exponentials) {
                        b_.store(at.dst, term, at.dst_elements);
                    } else {
                        b_.prefetch(at.dst, 2);
                    }
                    return term;
                })};
    }

    [[nodiscard]] std::vector<Vec> count_maxima(const RowTile& tile, const Measures& row) const {
        return tile.reduce(Reduction::sum, [&](const Place& at) {
            const Vec x = shifted(load(at), row.maxima[at.stream]);
            return b_.select(x, Compare::equal, 0.0F, 1.0F, 0.0F);
        });
    }

    // `weight` relates the exponentials that were kept to the row's maximum.
    void finish(const RowTile& tile, const Measures& row, Vec weight) const {
        const std::vector<Vec> ties = omits_maxima() ? count_maxima(tile, row) : std::vector<Vec>();
        std::vector<Vec> norms;
        for (std::size_t stream = 0; stream < row.sums.size(); ++stream) {
            Vec sum = row.sums[stream];
            Vec norm;
            if (omits_maxima()) {
                const Vec excess = sum + (ties[stream] - 1.0F);
                sum = excess + 1.0F;
                norm = log_positive(b_, sum) + (excess - (sum - 1.0F)) / sum;
            } else {
                norm = spec_.log ? log_positive(b_, sum) : weight / sum;
            }
            norms.push_back(spec_.masked ? b_.select(sum, Compare::equal, 0.0F, 0.0F, norm) : norm);
        }
        tile.map([&](const Place& at) {
            const Vec maximum = row.maxima[at.stream];
            const Vec norm = norms[at.stream];
            const Vec result = spec_.log                  ? shifted(load(at), maximum) - norm
                               : spec_.keeps_exponentials ? b_.load(at.dst, at.dst_elements) * norm
                                                          : exponential(at, maximum) * norm;
            b_.store_f32(at.dst, result, at.dst_elements);
        });
    }

    Builder& b_;
    const SoftmaxKernel& spec_;
    Vec sign_;
    Vec magnitude_;
};

// With g in src: y (g - sum(y g)), or for logarithms g - exp(y) sum(g).
void generate_gradient(Builder& b, const SoftmaxKernel& spec, const RowTile& tile) {
    const jit::Int distance = b.argument(&Arguments::forward);
    const auto forward = [&](const Place& at) {
        return Address(at.src.base + distance, at.src.index, at.src.offset);
    };
    const auto term = [&](const Place& at) {
        constexpr Index ahead = 16 * cache_line;
        const Address y = forward(at);
        for (const Address& each : {at.src, y})
            b.prefetch(each.plus(ahead), spec.form.along ? 1 : 2);
        const Vec g = b.load_f32(at.src, at.elements);
        return spec.log ? g : g * b.load_f32(y, at.elements);
    };
    const Statistic chunks(b, &ChunkStatistics::sums);
    const std::vector<Vec> sums = spec.stage == Stage::finish
                                      ? std::vector{reduce_chunks(b, Reduction::sum, chunks)}
                                      : tile.reduce(Reduction::sum, term);
    if (spec.stage == Stage::measure) return chunks.set_own(sums[0]);
    tile.map([&](const Place& at) {
        const Vec y = b.load_f32(forward(at), at.elements);
        const Vec g = b.load_f32(at.src, at.elements);
        const Vec sum = sums[at.stream];
        b.store_f32(at.dst, spec.log ? g - exp_nonpositive(b, y) * sum : y * (g - sum),
                    at.dst_elements);
    });
}

}  // namespace

std::string SoftmaxKernel::name() const {
    constexpr std::array stages{"", "_measure", "_finish"};
    return text("{}softmax{}{}{}{}{}{}{}_{}", log ? "log_" : "", gradient ? "_gradient" : "",
                stages[static_cast<int>(stage)], masked ? "_masked" : "", relaxed ? "_relaxed" : "",
                keeps_exponentials ? "_kept" : "", scale ? "_times_" : "",
                scale ? name_of(*scale) : "", form.name());
}

void SoftmaxKernel::generate(Builder& b) const {
    const Forward forward(b, *this);
    RowTile::for_each(b, form, b.argument_address(&Arguments::rows), [&](const RowTile& tile) {
        gradient ? generate_gradient(b, *this, tile) : forward.generate(tile);
    });
}

std::string RowEpilogueKernel::name() const {
    return text("row epilogue tail {} {}", tail, epilogue.name());
}

// The walks count rows and columns in place of dst.
void RowEpilogueKernel::generate(Builder& b) const {
    const Walk rows{b.argument(&Arguments::rows), b.argument(&Arguments::row_stride), 1};
    walk(b, {b.argument(&Arguments::src), 0}, rows, [&](Pointers row) {
        walk(b, {row.src, 0}, {b.argument(&Arguments::columns), f32_bytes, 1},
             {4 * b.lanes(), b.lanes(), tail}, [&](Pointers at, int columns) {
                 Tile tile{.rows = 1,
                           .columns = columns,
                           .views = b.argument(&Arguments::views),
                           .first_column = at.dst};
                 for (int first = 0; first < columns; first += b.lanes()) {
                     tile.values.push_back(
                         b.load({at.src, first * f32_bytes}, {f32, std::min(columns, b.lanes())}));
                 }
                 tile.row_offset = [&](int, Address record, int) {
                     return row.dst * b.load_scalar(Builder::member(record, &View::row_stride));
                 };
                 epilogue.generate(b, tile);
             });
    });
}

}  // namespace lanewise::cpu
