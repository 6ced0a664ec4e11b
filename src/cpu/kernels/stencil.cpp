#include "cpu/kernels/stencil.hpp"

#include <map>
#include <utility>

#include "core/text.hpp"
#include "cpu/kernels/split_rows.hpp"

namespace lanewise::cpu {
namespace {

using namespace jit;
using Arguments = Stencil::Arguments;

// Lane i of each `width` lanes of the result is the sum of those lanes of sums[i].
Vec add_lanes(Builder& b, std::vector<Vec> sums, int width) {
    for (int bit = 1; bit < width || sums.size() > 1; bit *= 2) {
        std::vector<Vec> halved;
        for (std::size_t i = 0; i < sums.size(); i += 2) {
            Vec other = sums[std::min(i + 1, sums.size() - 1)];
            exchange(b, sums[i], other, bit);
            halved.push_back(sums[i] + other);
        }
        sums = std::move(halved);
    }
    return sums.front();
}

// The first `width` lanes of every vector, then the next. The vectors number a power of two.
std::vector<Vec> zip(Builder& b, std::vector<Vec> vectors, int width) {
    const std::size_t half = vectors.size() / 2;
    for (std::size_t round = 1; round <= half; round *= 2) {
        std::vector<Vec> zipped;
        for (std::size_t i = 0; i < half; ++i) {
            Vec low = vectors[i];
            Vec high = vectors[i + half];
            for (int bit = width; bit < b.lanes(); bit *= 2) exchange(b, low, high, bit);
            zipped.insert(zipped.end(), {low, high});
        }
        vectors = std::move(zipped);
    }
    return vectors;
}

// Where the loops around a tile stand.
struct Place {
    IntVariable line;
    IntVariable row;
    IntVariable block;
    IntVariable ahead;
    IntVariable src;
    IntVariable weights;
};

template <class Struct, class Member>
Int field(Builder& b, Address record, Member Struct::* member) {
    return b.load_scalar(Builder::member(record, member));
}

// Generates one register tile.
class TileGenerator {
public:
    TileGenerator(Builder& b, const Stencil& spec, const Place& place, int rows, int groups)
        : b_(b),
          spec_(spec),
          atom_(spec.atom.value_or(DotAtom{})),
          place_(place),
          rows_(rows),
          groups_(groups),
          per_row_(spec.sums(b.lanes())),
          width_(static_cast<int>(std::min<Index>(spec.inputs, b.lanes()))),
          begin_(b.argument(&Arguments::inside_begin) - place.row * spec.stride),
          end_(b.argument(&Arguments::inside_end) - place.row * spec.stride) {}

    void generate() {
        for (int i = 0; i < rows_ * per_row_; ++i) sums_.push_back(b_.vector_variable(0.0F));
        if (spec_.blocked_sums) start_totals();

        const IntVariable segment = b_.variable(b_.argument(&Arguments::segments));
        b_.loop(segment < b_.argument(&Arguments::segments_end), [&] {
            const Int offset = field(b_, segment, &Stencil::Segment::src);
            if (spec_.planar) {
                const Int mask = b_.argument(&Arguments::mask) + offset;
                mask_ = b_.load(mask + place_.block * (spec_.groups * f32_bytes));
            }
            multiply_chunks(place_.src + offset,
                            place_.weights + field(b_, segment, &Stencil::Segment::weights));
            segment += Index{sizeof(Stencil::Segment)};
        });

        if (spec_.blocked_sums) {
            for (int i = 0; i < std::ssize(sums_); ++i) sums_[i] += b_.load(total(i));
        }
        finish();
    }

private:
    using Reader = std::function<Vec(Index position)>;
    using Places = std::map<Index, Index>;  // For each position, the bytes from an origin.

    // Some neighbouring taps, with positions counted from the first.
    struct Taps {
        Index count;
        Int src;
        Int weights;
        Int inside_begin;
        Int inside_end;
    };

    // So many lanes of src, and what is subtracted from them and from their weights.
    struct Block {
        int lanes;
        std::optional<Vec> src_zero;
        std::optional<Vec> weights_zero;
    };

    void multiply_chunks(Int src, Int weights) {
        const Int first = place_.block * (spec_.groups * spec_.inputs);
        if (spec_.inputs <= b_.lanes()) return multiply(src, weights, first, groups_ * width_);
        const IntVariable chunk = b_.variable(src);
        const IntVariable channel = b_.variable(first);
        const IntVariable chunk_weights = b_.variable(weights);
        b_.repeat(spec_.inputs / b_.lanes(), [&] {
            multiply(chunk, chunk_weights, channel, b_.lanes());
            chunk += b_.lanes() * bytes_of(spec_.type);
            if (spec_.src_zero_points) channel += b_.lanes();
            chunk_weights += (spec_.spreads ? b_.lanes() : 1) * spec_.taps * spec_.tap_bytes;
        });
        const auto rest = static_cast<int>(spec_.inputs % b_.lanes());
        if (rest > 0) multiply(chunk, chunk_weights, channel, rest);
    }

    // Those of so many channels from `first` on, and zeros in the other lanes.
    std::optional<Vec> zero_points(const std::optional<ops::ChannelValues>& points,
                                   const std::byte* Arguments::* values, Int first, int lanes) {
        if (!points) return std::nullopt;
        const Int at = b_.argument(values) + first * points->stride;
        if (points->stride != 0) return b_.gather_f32(at, points->stride, {points->type, lanes});
        return b_.keep_first(lanes, b_.broadcast_f32(at, points->type), 0.0F);
    }

    void multiply(Int src, Int weights, Int channel, int lanes) {
        const Block block{
            lanes, zero_points(spec_.src_zero_points, &Arguments::src_zero_points, channel, lanes),
            zero_points(spec_.weights_zero_points, &Arguments::weights_zero_points, channel,
                        spec_.spreads ? b_.lanes() : lanes)};
        if (spec_.loops_over_taps()) {
            const IntVariable done = b_.variable(0);
            const auto multiply_next = [&](Index count) {
                const Int shift = done * spec_.dilation;
                multiply({count, src + shift * spec_.position_bytes,
                          weights + done * spec_.tap_bytes, begin_ - shift, end_ - shift},
                         block);
                done += count;
            };
            b_.repeat(spec_.taps / spec_.held_taps, [&] { multiply_next(spec_.held_taps); });
            if (const Index rest = spec_.taps % spec_.held_taps; rest > 0) multiply_next(rest);
        } else {
            multiply({spec_.taps, src, weights, begin_, end_}, block);
        }
        prefetch();
    }

    void multiply(const Taps& taps, const Block& block) {
        const auto read = [&](Index position) {
            const Vec x = b_.load_f32({taps.src, Int(position) * spec_.position_bytes, 0},
                                      {spec_.type, block.lanes});
            return block.src_zero ? x - *block.src_zero : x;
        };
        spec_.spreads ? spread(taps, block, read) : pass(taps, block, read);
    }

    // The vectors of src wait on the stack, unless their elements can be broadcast where they lie.
    // Those that lie far apart may all fall into one set of the cache.
    void spread(Taps taps, const Block& block, const Reader& read) {
        const bool in_place =
            groups_ == 1 && spec_.type == f32 && std::abs(spec_.position_bytes) <= 2 * cache_line;
        Places places;
        for (Index tap = 0; tap < taps.count; ++tap) {
            for (int row = 0; row < rows_; ++row)
                places[position_of(row, tap)] = position_of(row, tap) * spec_.position_bytes;
        }
        if (!in_place) taps.src = move_to_stack(taps, block, read, places);

        const int inputs = block.lanes / groups_;
        const IntVariable input = b_.variable(taps.src);
        const IntVariable weights = b_.variable(taps.weights);
        const VecVariable origins = b_.vector_variable(b_.table(
            [&](int lane) { return std::min(lane / spec_.outputs, groups_ - 1) * inputs; }));
        taps.weights = weights;
        b_.repeat(inputs, [&] {
            pass(taps, block, [&](Index position) {
                const Address at(input, places[position]);
                return groups_ == 1 ? b_.broadcast(at) : b_.permute(b_.load(at), origins);
            });
            if (groups_ == 1) input += f32_bytes;
            if (groups_ > 1) origins.set(b_.integer_add(origins, Vec::from_bits(1)));
            weights += spec_.taps * spec_.tap_bytes;
        });
    }

    // The positions that are never padding, if they are a single run of memory that is worth being
    // converted as such. Else none.
    [[nodiscard]] Interval solid_positions(const Block& block, const Places& places) const {
        const Interval inner{spec_.leading, places.rbegin()->first + 1 - spec_.trailing};
        const bool is_solid = groups_ == 1 && !block.src_zero && !inner.empty() &&
                              spec_.position_bytes == block.lanes * bytes_of(spec_.type) &&
                              2 * inner.size() * block.lanes <= std::ssize(places) * b_.lanes();
        return is_solid ? inner : Interval{};
    }

    // Returns the copy, as f32, and sets the places within it.
    Int move_to_stack(const Taps& taps, const Block& block, const Reader& read, Places& places) {
        const Interval solid = solid_positions(block, places);
        const Index elements = solid.size() * block.lanes;
        Index bytes = round_up(elements, b_.lanes()) * f32_bytes;
        for (auto& [position, place] : places) {
            place = solid.contains(position) ? (position - solid.begin) * block.lanes * f32_bytes
                                             : std::exchange(bytes, bytes + b_.vector_bytes());
        }
        const Int copy = b_.scratch(bytes);
        for (Index i = 0; i < elements; i += b_.lanes()) {
            const Address from(taps.src, (solid.begin * block.lanes + i) * bytes_of(spec_.type));
            const auto count = static_cast<int>(std::min<Index>(elements - i, b_.lanes()));
            b_.store({copy, i * f32_bytes}, b_.load_f32(from, {spec_.type, count}));
        }
        for (const auto& place : places) {
            if (solid.contains(place.first)) continue;
            when_inside(taps, place.first,
                        [&] { b_.store({copy, place.second}, read(place.first)); });
        }
        return copy;
    }

    [[nodiscard]] Index position_of(int row, Index tap) const {
        return row * spec_.stride + tap * spec_.dilation;
    }

    Vec load_weight(const Taps& taps, const Block& block, Index tap, int sum) {
        const Address at(taps.weights, tap * spec_.tap_bytes + sum * b_.vector_bytes());
        // Even an infinite weight must add nothing where a lane is in the padding.
        if (spec_.planar) return b_.bit_and(b_.broadcast(at), mask_);
        const int lanes =
            spec_.spreads ? std::min(b_.lanes(), columns() - sum * b_.lanes()) : block.lanes;
        const Vec weight = b_.load(at, {f32, lanes});
        return block.weights_zero ? weight - *block.weights_zero : weight;
    }

    // Each sum gets its terms in the order of the taps.
    void pass(const Taps& taps, const Block& block, const Reader& read) {
        for (Index first = 0; first < taps.count; first += spec_.held_taps) {
            for (int part = 0; part < atom_.parts; ++part)
                multiply_held(taps, block, read, first, part);
        }
        if (spec_.blocked_sums) end_run_if_long(taps.count);
    }

    void multiply_held(const Taps& taps, const Block& block, const Reader& read, Index first,
                       int part) {
        struct Use {
            int sum;
            Vec weight;
        };
        std::map<Index, std::vector<Use>> uses;  // By position.
        for (Index tap = first; tap < std::min(first + spec_.held_taps, taps.count); ++tap) {
            for (int sum = 0; sum < per_row_; ++sum) {
                const Vec weight = b_.dot_part_b(atom_, load_weight(taps, block, tap, sum), part);
                for (int row = 0; row < rows_; ++row)
                    uses[position_of(row, tap)].push_back({row * per_row_ + sum, weight});
            }
        }
        for (const auto& entry : uses) {
            when_inside(taps, entry.first, [&] {
                const Vec x = b_.dot_part_a(atom_, read(entry.first), part);
                for (const auto& [sum, weight] : entry.second) b_.dot(atom_, sums_[sum], x, weight);
            });
        }
    }

    void when_inside(const Taps& taps, Index position, const Builder::Body& body) {
        const Index after = position_of(rows_ - 1, taps.count - 1) - position;
        const Condition always{};
        b_.when(position < spec_.leading ? taps.inside_begin <= position : always, [&] {
            b_.when(after < spec_.trailing ? taps.inside_end > position : always, body);
        });
    }

    void prefetch() {
        if (spec_.ahead_lines == 0) return;
        for (Index line = 0; line < spec_.ahead_lines; ++line) {
            b_.prefetch({place_.ahead, line * cache_line}, 2);
            if (spec_.ahead_rows == 1) continue;
            b_.prefetch({place_.ahead, b_.argument(&Arguments::ahead_stride), line * cache_line},
                        2);
        }
        place_.ahead += b_.argument(&Arguments::ahead_step);
    }

    [[nodiscard]] Address total(int sum) const { return {totals_, sum * b_.vector_bytes()}; }

    void start_totals() {
        totals_ = b_.scratch(std::ssize(sums_) * b_.vector_bytes());
        for (int i = 0; i < std::ssize(sums_); ++i) b_.store(total(i), sums_[i]);
        run_.push_back(b_.variable(0));
    }

    void end_run_if_long(Index added) {
        const IntVariable& terms = run_.front();
        terms += added;
        b_.when(
            terms > Stencil::longest_run - (spec_.loops_over_taps() ? spec_.held_taps : spec_.taps),
            [&] {
                for (int i = 0; i < std::ssize(sums_); ++i) {
                    b_.store(total(i), sums_[i] + b_.load(total(i)));
                    sums_[i].set(0.0F);
                }
                terms.set(0);
            });
    }

    // Adds a group's lanes by loading them at every shift, then moves each result to its column.
    std::vector<Vec> fold_through_memory(int vectors) {
        const Index bytes = b_.vector_bytes();
        const Int buffer = b_.scratch((std::ssize(sums_) + 1) * bytes);
        const Int results = b_.scratch(Index{rows_} * vectors * bytes);
        for (int i = 0; i < std::ssize(sums_); ++i) b_.store({buffer, i * bytes}, sums_[i]);
        const IntVariable from = b_.variable(buffer);
        const IntVariable to = b_.variable(results);
        b_.repeat(rows_, [&] {
            for (int output = 0; output < spec_.outputs; ++output) {
                const Address at(from, output * bytes);
                const Elements used{f32, (groups_ - 1) * width_ + 1};
                Vec sum = b_.load(at, used);
                for (int i = 1; i < width_; ++i) sum = sum + b_.load(at.plus(i * f32_bytes), used);
                if (width_ > 1) b_.store(at, sum);
                for (Index group = 0; group < groups_; ++group) {
                    b_.store_scalar({to, (group * spec_.outputs + output) * f32_bytes},
                                    b_.load_scalar(at.plus(group * width_ * f32_bytes), 4), 4);
                }
            }
            from += spec_.outputs * bytes;
            to += vectors * bytes;
        });
        std::vector<Vec> values;
        for (int i = 0; i < rows_ * vectors; ++i) {
            const int count = std::min(b_.lanes(), columns() - i % vectors * b_.lanes());
            values.push_back(b_.load({results, i * bytes}, {f32, count}));
        }
        return values;
    }

    [[nodiscard]] int columns() const { return groups_ * spec_.outputs; }

    std::vector<Vec> fold() {
        if (spec_.spreads) return {sums_.begin(), sums_.end()};
        const auto vectors = static_cast<int>(ceil_div(columns(), b_.lanes()));
        if (!spec_.folds_in_registers(groups_, b_.lanes())) return fold_through_memory(vectors);
        const int per_vector = groups_ == 1 ? spec_.outputs : width_;
        std::vector<Vec> values;
        for (auto sum = sums_.begin(); sum != sums_.end();) {
            std::vector<Vec> row;
            for (int output = 0; output < spec_.outputs; output += per_vector, sum += per_vector) {
                row.push_back(add_lanes(b_, {sum, sum + per_vector}, width_));
            }
            row = zip(b_, row, width_);
            values.insert(values.end(), row.begin(), row.begin() + vectors);
        }
        return values;
    }

    // The epilogue goes down the rows of one view after another, so each takes one addition.
    void finish() {
        Int offset;
        Int stride;
        const auto row_offset = [&](int, Address record, int row) {
            if (row > 0) return offset = offset + stride;
            stride = field(b_, record, &View::row_stride);
            return offset =
                       place_.row * stride + place_.line * field(b_, record, &View::line_stride);
        };
        spec_.epilogue.generate(
            b_, {.rows = rows_,
                 .columns = columns(),
                 .values = fold(),
                 .views = b_.argument(&Arguments::views),
                 .first_column = place_.block * (Index{spec_.groups} * spec_.outputs),
                 .row_offset = row_offset});
    }

    Builder& b_;
    const Stencil& spec_;
    DotAtom atom_;
    const Place& place_;
    int rows_;
    int groups_;
    int per_row_;  // The vectors of sums.
    int width_;    // The lanes of a group.
    Int begin_;
    Int end_;
    std::vector<VecVariable> sums_;
    Vec mask_;
    Int totals_;
    std::vector<IntVariable> run_;  // If sums are blocked: the terms since the totals last grew.
};

}  // namespace

std::string Stencil::name() const {
    const std::string types = atom ? atom->name()
                                   : text("{}{} by f32{}", name_of(type), less(src_zero_points),
                                          less(weights_zero_points));
    return text(
        "stencil {}{} of {}+{} {} {}>{} taps {}/{} stride {} dilation {} edges {},{} "
        "bytes {},{}{} ahead {}x{} {} {}",
        rows, has_short_tiles ? "-" : "", groups, tail_groups,
        planar    ? "pixels"
        : spreads ? "spread groups"
                  : "groups",
        inputs, outputs, taps, held_taps, stride, dilation, leading, trailing, position_bytes,
        tap_bytes, blocked_sums ? " blocked" : "", ahead_rows, ahead_lines, types, epilogue.name());
}

void Stencil::generate(Builder& b) const {
    const Place place{b.variable(0), b.variable(0), b.variable(0),
                      b.variable(0), b.variable(0), b.variable(0)};
    const auto count_up = [&](const IntVariable& index, Loop Arguments::* loop,
                              const Builder::Body& body) {
        index.set(0);
        b.loop(index < field(b, b.argument_address(loop), &Loop::count), [&] {
            body();
            index += 1;
        });
    };
    const auto step = [&](Loop Arguments::* loop, Index Loop::* tensor) {
        return field(b, b.argument_address(loop), tensor);
    };
    const auto strip = [&](int height) {
        count_up(place.line, &Arguments::lines, [&] {
            place.src.set(b.argument(&Arguments::src) + place.row * stride * position_bytes +
                          place.line * step(&Arguments::lines, &Loop::src));
            place.weights.set(b.argument(&Arguments::weights) +
                              place.line * step(&Arguments::lines, &Loop::weights));
            if (ahead_lines > 0) place.ahead.set(place.src + b.argument(&Arguments::ahead));
            count_up(place.block, &Arguments::blocks, [&] {
                TileGenerator(b, *this, place, height, groups).generate();
                place.src += step(&Arguments::blocks, &Loop::src);
                place.weights += step(&Arguments::blocks, &Loop::weights);
            });
            if (tail_groups == 0) return;
            b.when(b.argument(&Arguments::tail_blocks) > 0,
                   [&] { TileGenerator(b, *this, place, height, tail_groups).generate(); });
        });
        place.row += height;
    };
    b.repeat(b.argument(&Arguments::long_tiles), [&] { strip(rows); });
    if (has_short_tiles) b.repeat(b.argument(&Arguments::short_tiles), [&] { strip(rows - 1); });
}

}  // namespace lanewise::cpu
