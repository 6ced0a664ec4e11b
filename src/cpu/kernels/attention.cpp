#include "cpu/kernels/attention.hpp"

#include <bit>
#include <limits>

#include "core/text.hpp"
#include "cpu/kernels/math.hpp"
#include "cpu/kernels/walk.hpp"

namespace lanewise::cpu {
namespace {

using namespace jit;

constexpr float hidden_score = -std::numeric_limits<float>::infinity();

// Covers a known count with equal steps of at most `most`, and a shorter one.
void in_steps(Builder& b, Index count, Index most,
              const std::function<void(Int first, int size)>& body) {
    if (count == 0) return;
    const auto step = static_cast<int>(even_part(count, most));
    const Index whole = count / step * step;
    if (whole == step) {
        body(0, step);
    } else {
        const IntVariable first = b.variable(0);
        b.loop(first < whole, [&] {
            body(first, step);
            first += step;
        });
    }
    if (whole < count) body(whole, static_cast<int>(count - whole));
}

// Covers a row of `length` elements with runs of at most `most` vectors. The body gets the number
// of a run's first vector, and each vector's elements.
void in_vectors(Builder& b, Index length, DataType type, Index most,
                const std::function<void(Int first, const std::vector<Elements>&)>& body) {
    const Index whole = length / b.lanes();
    const auto tail = static_cast<int>(length % b.lanes());
    const Index last = tail > 0 ? whole % most : 0;  // The whole vectors that go with the tail.
    in_steps(b, whole - last, most,
             [&](Int first, int size) { body(first, std::vector(size, Elements{type})); });
    if (tail == 0) return;
    std::vector run(last, Elements{type});
    run.push_back({type, tail});
    body(whole - last, run);
}

std::vector<VecVariable> zeros(Builder& b, Index count) {
    std::vector<VecVariable> variables;
    while (std::ssize(variables) < count) variables.push_back(b.vector_variable(0.0F));
    return variables;
}

// KeyRows in a kernel. Loading from a row asks for the same place a few rows on.
struct RowReader {
    static constexpr Index rows_ahead = 8;

    RowReader(Builder& b, const Address& rows)
        : data(b.load_scalar(Builder::member(rows, &KeyRows::data))),
          stride(b.load_scalar(Builder::member(rows, &KeyRows::stride))),
          count(b.load_scalar(Builder::member(rows, &KeyRows::count))),
          ahead(stride * rows_ahead) {}

    Vec load(Builder& b, Int row, Index vector, Elements elements) const {
        const Index offset = vector * b.lanes() * bytes_of(elements.type);
        if (offset % cache_line == 0) b.prefetch({row, ahead, offset}, 1);
        return b.load_f32({row, offset}, elements);
    }

    Int data;
    Int stride;
    Int count;
    Int ahead;
};

// Lane i of the result is the sum of the lanes of vector(first + i), for `count` = lanes.
Vec sum_each(Builder& b, int first, int count, const std::function<Vec(int)>& vector) {
    if (count == 1) return vector(first);
    const int half = count / 2;
    const Vec low = sum_each(b, first, half, vector);
    const Vec high = sum_each(b, first + half, half, vector);
    const Vec even = b.interleave_even(low, high, half);
    return even + b.interleave_odd(low, high, half);
}

// Stores, for so many keys and each query, a vector whose lanes add up to their product.
void multiply_keys(Builder& b, const ScoresKernel& spec, const RowReader& keys, Pointers at,
                   int count) {
    const int streams = spec.panel.streams;
    const PanelMatrix queries = spec.panel.matrix(spec.depth);
    const std::vector<VecVariable> sums = zeros(b, Index{count} * streams);
    in_vectors(b, spec.depth, spec.key, 8, [&](Int first, const std::vector<Elements>& run) {
        const Int query = b.argument(&ScoresKernel::Arguments::queries) + first * b.vector_bytes();
        std::vector<Int> rows{at.src + first * (b.lanes() * bytes_of(spec.key))};
        while (std::ssize(rows) < count) rows.push_back(rows.back() + keys.stride);
        for (Index v = 0; v < std::ssize(run); ++v) {
            std::vector<Vec> parts;
            for (const Int& row : rows) parts.push_back(keys.load(b, row, v, run[v]));
            for (int stream = 0; stream < streams; ++stream) {
                const Vec factor = b.load(queries.at(query, v, stream));
                for (int key = 0; key < count; ++key) {
                    const VecVariable& sum = sums[key * streams + stream];
                    sum.set(b.fma(factor, parts[key], sum));
                }
            }
        }
    });
    for (Index i = 0; i < std::ssize(sums); ++i) b.store({at.dst, i * b.vector_bytes()}, sums[i]);
}

class Weigher {
public:
    using Arguments = WeighKernel::Arguments;

    Weigher(Builder& b, const WeighKernel& spec)
        : b_(b),
          spec_(spec),
          panel_(spec.panel),
          scores_(panel_.scores()),
          outputs_(panel_.outputs()),
          values_(b, b.argument_address(&Arguments::values)),
          totals_(b.argument(&Arguments::totals)),
          decays_(b.scratch(panel_.sums_offset())) {}

    void generate() {
        std::vector<VecVariable> largest;
        for (int stream = 0; stream < panel_.streams; ++stream) {
            largest.push_back(b_.vector_variable(b_.load(of_stream(totals_, stream))));
        }
        if (panel_.across) {
            const Int limits = b_.argument(&Arguments::limits);
            b_.when(limits == 0, [&] { find_largest(largest, false); });
            b_.when(limits != 0, [&] { find_largest(largest, true); });
        } else {
            find_largest(largest, true);
            for (const VecVariable& each : largest) {
                each.set(b_.reduce(each, [&](Vec x, Vec y) { return b_.at_least(x, y); }));
            }
        }
        exponentiate(largest);

        const int registers = b_.target().vector_registers - (spec_.careful ? 3 : 1);
        if (panel_.across) {
            in_steps(b_, panel_.width, std::min(registers / panel_.streams - 1, 16),
                     [&](Int first, int columns) { add_columns(first, columns); });
        } else {
            // A conversion may take a register or two.
            const int most = std::clamp((registers - 2) / (panel_.streams + 1), 1, 8);
            in_vectors(b_, panel_.width, spec_.value, most,
                       [&](Int first, const auto& run) { add_vectors(first, run); });
        }
    }

private:
    [[nodiscard]] Address of_stream(Int base, int stream, Index offset = 0) const {
        return {base, offset + stream * b_.vector_bytes()};
    }

    [[nodiscard]] int keys_a_line() const { return panel_.across ? 1 : b_.lanes(); }

    // Goes through the lines of scores, as src, and those of the mask, as dst: `unroll` at a time.
    void for_lines(int unroll, const std::function<void(Pointers, int lines)>& body) const {
        const int keys = keys_a_line();
        const Index stride = scores_.column_stride;
        walk(b_, {b_.argument(&Arguments::scores), b_.argument(&Arguments::mask)},
             {values_.count + (keys - 1), stride, spec_.shared_mask ? f32_bytes : stride},
             {unroll * keys, keys}, [&](Pointers at, int step) { body(at, step / keys); });
    }

    [[nodiscard]] Vec masked(Vec score, Int mask, int stream) const {
        if (spec_.mask == MaskKind::none) return score;
        const Address address = spec_.shared_mask ? Address(mask) : scores_.at(mask, 0, stream);
        const Vec given =
            spec_.shared_mask && panel_.across ? b_.broadcast(address) : b_.load(address);
        if (spec_.mask == MaskKind::additive) score = score + given;
        return b_.select(given, Compare::equal, hiding_value(spec_.mask), hidden_score, score);
    }

    // Also applies the mask and, if `limited`, the limits.
    void find_largest(const std::vector<VecVariable>& largest, bool limited) const {
        const bool changes = limited || spec_.mask != MaskKind::none;
        const Int limits = b_.argument(&Arguments::limits);
        const VecVariable key =
            b_.vector_variable(panel_.across ? Vec(0.0F) : b_.to_f32(b_.lane_numbers()));
        for_lines(changes ? 1 : 2, [&](Pointers at, int lines) {
            for (int stream = 0; stream < panel_.streams; ++stream) {
                const Address address = scores_.at(at.src, 0, stream);
                Vec score = masked(b_.load(address), at.dst, stream);
                if (limited) {
                    const Vec limit = panel_.across ? b_.load(of_stream(limits, stream))
                                                    : b_.broadcast({limits, stream * f32_bytes});
                    score = b_.select(key, Compare::less, limit, score, hidden_score);
                }
                if (changes) b_.store(address, score);
                if (lines > 1) score = b_.at_least(score, b_.load(scores_.at(at.src, 1, stream)));
                largest[stream].set(b_.at_least(largest[stream], score));
            }
            if (limited) key += static_cast<float>(keys_a_line());
        });
    }

    // Leaves the weights in place of the scores. A careful kernel marks hidden keys with -1.
    void exponentiate(const std::vector<VecVariable>& largest) const {
        const int streams = panel_.streams;
        const int together = b_.target().vector_registers / 8;
        const std::vector<VecVariable> sums = zeros(b_, streams);
        for_lines(static_cast<int>(ceil_div(together, streams)), [&](Pointers at, int lines) {
            for (int first = 0; first < lines * streams; first += together) {
                std::vector<Vec> weights(std::min(together, lines * streams - first));
                b_.side_by_side(static_cast<int>(weights.size()), [&](int i) {
                    const int stream = (first + i) % streams;
                    const Address address = scores_.at(at.src, (first + i) / streams, stream);
                    const Vec score = b_.load(address);
                    Vec weight = weights[i] = exp_weight(b_, score - largest[stream]);
                    if (spec_.careful) {
                        weight = b_.select(score, Compare::equal, hidden_score, -1.0F, weight);
                    }
                    b_.store(address, weight);
                });
                for (int i = first; const Vec weight : weights) sums[i++ % streams] += weight;
            }
        });
        for (int stream = 0; stream < streams; ++stream) {
            const Address before = of_stream(totals_, stream);
            const Address total = before.plus(panel_.sums_offset());
            const Vec decay = exp_weight(b_, b_.load(before) - largest[stream]);
            const Vec sum =
                panel_.across ? Vec(sums[stream]) : b_.reduce(sums[stream], std::plus{});
            b_.store(before, largest[stream]);
            b_.store(total, b_.fma(b_.load(total), decay, sum));
            b_.store(of_stream(decays_, stream), decay);
        }
    }

    void add_term(const VecVariable& sum, Vec weight, Vec value) const {
        const Vec more = b_.fma(weight, value, sum);
        sum.set(spec_.careful ? b_.select(weight, Compare::less, 0.0F, sum, more) : more);
    }

    // Sums the block into `lines` lines of the outputs, which start `column` bytes into a value.
    // add_key(sums, value, weights) adds one key, to sums that go line by line.
    template <class AddKey>
    void add_lines(Int first, Index lines, Int column, const AddKey& add_key) const {
        const std::vector<VecVariable> sums = zeros(b_, lines * panel_.streams);
        const int unroll = spec_.careful ? 1 : sums.size() > 16 ? 2 : 4;
        walk(b_, {values_.data + column, b_.argument(&Arguments::scores)},
             {values_.count, values_.stride, scores_.column_stride}, {unroll, 1},
             [&](Pointers at, int keys) {
                 for (int key = 0; key < keys; ++key, at.src = at.src + values_.stride) {
                     add_key(sums, at.src, Address(at.dst, key * scores_.column_stride));
                 }
             });
        const Int outputs = totals_ + panel_.outputs_offset() + first * outputs_.line_stride;
        for (int stream = 0; stream < panel_.streams; ++stream) {
            const Vec decay = b_.load(of_stream(decays_, stream));
            for (Index line = 0; line < lines; ++line) {
                const Address address = outputs_.at(outputs, line, stream);
                b_.store(address,
                         b_.fma(b_.load(address), decay, sums[line * panel_.streams + stream]));
            }
        }
    }

    // Across: vectors of weights meet single elements of a value.
    void add_columns(Int first, int columns) const {
        const int streams = panel_.streams;
        const Address errand = Errands::pop(b_, b_.argument(&Arguments::errands));
        const Int stride = b_.load_scalar(Builder::member(errand, &Errands::Column::stride));
        const IntVariable ahead =
            b_.variable(b_.load_scalar(Builder::member(errand, &Errands::Column::top)));
        add_lines(first, columns, first * f32_bytes, [&](const auto& sums, Int value, Address at) {
            std::vector<Vec> weights(streams);
            for (int i = 0; i < streams; ++i) weights[i] = b_.load(at.plus(i * b_.vector_bytes()));
            for (int column = 0; column < columns; ++column) {
                const Vec element = b_.broadcast({value, column * f32_bytes});
                for (int i = 0; i < streams; ++i) {
                    add_term(sums[column * streams + i], weights[i], element);
                }
            }
            b_.prefetch(ahead, 2);
            ahead += stride;
        });
    }

    // Along: vectors of a value meet single weights.
    void add_vectors(Int first, const std::vector<Elements>& run) const {
        const int streams = panel_.streams;
        const Index lines = std::ssize(run);
        const Int column = first * (b_.lanes() * bytes_of(spec_.value));
        add_lines(first, lines, column, [&](const auto& sums, Int value, Address at) {
            std::vector<Vec> parts(lines);
            for (Index v = 0; v < lines; ++v) parts[v] = values_.load(b_, value, v, run[v]);
            for (int i = 0; i < streams; ++i) {
                const Vec weight = b_.broadcast(at.plus(i * scores_.stream_stride));
                for (Index v = 0; v < lines; ++v) add_term(sums[v * streams + i], weight, parts[v]);
            }
        });
    }

    Builder& b_;
    const WeighKernel& spec_;
    const QueryPanel& panel_;
    PanelMatrix scores_;
    PanelMatrix outputs_;
    RowReader values_;
    Int totals_;
    Int decays_;  // What each stream's earlier sums are scaled by.
};

}  // namespace

PanelMatrix QueryPanel::matrix(Index columns) const {
    const Index vector = f32_bytes * lanes;
    const Index lines = across ? columns : ceil_div(columns, lanes);
    const Index bytes = lines * streams * vector;
    if (across) return {lines, streams * vector, vector, f32_bytes, streams * vector, bytes};
    return {lines, vector, lines * vector, lines * vector, f32_bytes, bytes};
}

std::string QueryPanel::name() const {
    return text("{}{}_width{}", across ? "across" : "along", streams, width);
}

// Rows without gaps are cut into runs of lines, which the hardware fetches better.
void Errands::push(const std::byte* rows, Index stride, Index row_bytes, Index height) {
    const bool solid = stride == row_bytes;
    const auto skew = static_cast<Index>(reinterpret_cast<std::uintptr_t>(rows) % cache_line);
    const Index count = ceil_div(row_bytes + (solid ? 0 : skew), cache_line);
    for (Index i = std::min(count, std::ssize(columns_) - 1 - last_); i-- > 0;) {
        columns_[++last_] = {rows + i * cache_line * (solid ? height : 1),
                             solid ? cache_line : stride};
    }
}

Address Errands::pop(Builder& b, Int errands) {
    const Address last = Builder::member(errands, &Errands::last_);
    const Int number = b.load_scalar(last);
    b.store_scalar(last, b.scalar_maximum(number - 1, 0));
    return Builder::member(errands + number * Index{sizeof(Column)}, &Errands::columns_);
}

float hiding_value(MaskKind kind) { return kind == MaskKind::boolean ? 0 : hidden_score; }

std::string ScoresKernel::name() const {
    return text("attention_scores_{}_depth{}_{}", panel.name(), depth, name_of(key));
}

// A line of keys at a time, whose lanes are added all together.
void ScoresKernel::generate(Builder& b) const {
    const RowReader keys(b, b.argument_address(&Arguments::keys));
    const Index key_bytes = panel.streams * b.vector_bytes();
    const Int products = b.scratch(b.lanes() * key_bytes);
    const unsigned fit = (b.target().vector_registers - 3) / (panel.streams + 1);
    const auto together = static_cast<int>(std::bit_floor(std::clamp(fit, 1U, 4U)));

    const IntVariable left = b.variable(keys.count);
    walk(b, {keys.data, b.argument(&Arguments::scores)},
         {keys.count + (b.lanes() - 1), keys.stride, f32_bytes}, {b.lanes()},
         [&](Pointers line, int) {
             const IntVariable count = b.variable(b.lanes());
             b.when(left < count, [&] {
                 count.set(left);
                 walk(b, {0, products}, {b.lanes() * panel.streams, 0, b.vector_bytes()},
                      [&](Pointers at) { b.store(at.dst, 0.0F); });
             });
             walk(b, {line.src, products}, {count, keys.stride, key_bytes}, {together, 1},
                  [&](Pointers at, int step) { multiply_keys(b, *this, keys, at, step); });
             walk(b, {products, line.dst},
                  {panel.streams, b.vector_bytes(), panel.scores().stream_stride},
                  [&](Pointers at) {
                      const auto of_key = [&](int i) { return b.load({at.src, i * key_bytes}); };
                      b.store(at.dst, sum_each(b, 0, b.lanes(), of_key));
                  });
             left -= b.lanes();
         });
}

std::string WeighKernel::name() const {
    constexpr std::array masks{"", "_boolean", "_additive"};
    return text("attention_weigh_{}_{}{}{}{}", panel.name(), name_of(value),
                masks[static_cast<int>(mask)], shared_mask ? "_shared" : "",
                careful ? "_careful" : "");
}

void WeighKernel::generate(Builder& b) const { Weigher(b, *this).generate(); }

std::string TotalsKernel::name() const {
    return text("attention_{}_{}", job == Job::merge ? "merge" : "normalise", panel.name());
}

void TotalsKernel::generate(Builder& b) const {
    const PanelMatrix outputs = panel.outputs();
    const Pointers start{b.argument(&Arguments::part), b.argument(&Arguments::totals)};
    const auto for_outputs = [&](int stream, const std::function<void(Pointers)>& body) {
        const Index offset = panel.outputs_offset() + stream * outputs.stream_stride;
        walk(b, {start.src + offset, start.dst + offset},
             {outputs.lines, outputs.line_stride, outputs.line_stride}, body);
    };
    for (int stream = 0; stream < panel.streams; ++stream) {
        const Index offset = stream * b.vector_bytes();
        const Pointers sums{start.src + (offset + panel.sums_offset()),
                            start.dst + (offset + panel.sums_offset())};
        if (job == Job::normalise) {
            const Vec sum = b.load(sums.dst);
            const Vec factor = b.select(sum, Compare::equal, 0.0F, 0.0F, 1.0F / sum);
            for_outputs(stream, [&](Pointers at) { b.store(at.dst, b.load(at.dst) * factor); });
            continue;
        }
        const Vec own = b.load({start.dst, offset});
        const Vec other = b.load({start.src, offset});
        const Vec largest = b.at_least(own, other);
        const Vec own_decay = exp_weight(b, own - largest);
        const Vec other_decay = exp_weight(b, other - largest);
        const auto add = [&](Pointers at) {
            const Vec kept = b.load(at.dst) * own_decay;
            b.store(at.dst, b.fma(b.load(at.src), other_decay, kept));
        };
        b.store({start.dst, offset}, largest);
        add(sums);
        for_outputs(stream, add);
    }
}

std::string ScanKernel::name() const {
    constexpr std::array jobs{"scale", "find_other", "find_not_finite"};
    return text("scan_{}", jobs[static_cast<int>(job)]);
}

void ScanKernel::generate(Builder& b) const {
    const Vec number = b.broadcast(b.argument_address(&Arguments::number));
    const VecVariable found = b.vector_variable(0.0F);
    const auto vector = static_cast<int>(b.vector_bytes());
    walk(b, {b.argument(&Arguments::data), 0}, {b.argument(&Arguments::bytes) + (vector - 1), 1, 0},
         {vector}, [&](Pointers at, int) {
             const Vec x = b.load(at.src);
             if (job == Job::scale) {
                 b.store(at.src, x * number);
             } else if (job == Job::find_other) {
                 found.set(b.select(x, Compare::equal, number, found, 1.0F));
             } else {
                 found.set(b.select(x - x, Compare::equal, 0.0F, found, 1.0F));
             }
         });
    if (job == Job::scale) return;
    b.store(b.argument_address(&Arguments::found),
            b.reduce(found, [&](Vec x, Vec y) { return b.bit_or(x, y); }), {.count = 1});
}

}  // namespace lanewise::cpu
