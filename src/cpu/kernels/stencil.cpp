#include "cpu/kernels/stencil.hpp"

#include <cmath>
#include <limits>
#include <map>

#include "core/text.hpp"
#include "cpu/kernels/split_rows.hpp"

namespace lanewise::cpu {
namespace {

using namespace jit;
using Arguments = Stencil::Arguments;

// A lane's terms are added in runs, and the runs' sums in sequence.
constexpr Index longest_run = 256;
constexpr Index most_runs = 128;

// Whether shuffles can turn the sums of a pixel into its output channels.
bool folds_in_registers(const Stencil& spec, int groups, int lanes) {
    if (groups == 1) return spec.outputs <= lanes;
    return std::has_single_bit(static_cast<unsigned>(spec.outputs)) &&
           spec.outputs % spec.inputs == 0;
}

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
          place_(place),
          rows_(rows),
          groups_(groups),
          width_(static_cast<int>(std::min<Index>(spec.inputs, b.lanes()))),
          begin_(b.argument(&Arguments::inside_begin) - place.row * spec.stride),
          end_(b.argument(&Arguments::inside_end) - place.row * spec.stride) {}

    void generate() {
        for (int i = 0; i < rows_ * spec_.outputs; ++i) sums_.push_back(b_.vector_variable(0.0F));
        if (spec_.blocked_sums) start_totals();

        const Int src = moved(&Arguments::src, &Stencil::Loop::src) +
                        place_.row * spec_.stride * spec_.position_bytes;
        const Int weights = moved(&Arguments::weights, &Stencil::Loop::weights);
        const IntVariable segment = b_.variable(b_.argument(&Arguments::segments));
        b_.loop(segment < b_.argument(&Arguments::segments_end), [&] {
            const Int offset = field(b_, segment, &Stencil::Segment::src);
            if (spec_.planar) {
                const Int mask = b_.argument(&Arguments::mask) + offset;
                mask_ = b_.load(mask + place_.block * (spec_.groups * f32_bytes));
            }
            multiply_chunks(src + offset, weights + field(b_, segment, &Stencil::Segment::weights));
            segment += Index{sizeof(Stencil::Segment)};
        });

        if (spec_.blocked_sums) {
            for (int i = 0; i < std::ssize(sums_); ++i) sums_[i] += b_.load(total(i));
        }
        finish();
    }

private:
    Int moved(const std::byte* Arguments::* start, Index Stencil::Loop::* step) {
        return b_.argument(start) +
               place_.line * field(b_, b_.argument_address(&Arguments::lines), step) +
               place_.block * field(b_, b_.argument_address(&Arguments::blocks), step);
    }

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
            chunk_weights += spec_.taps * spec_.tap_bytes;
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

    // One pass over the taps, on so many lanes. Each sum gets its terms in the order of the taps.
    void multiply(Int src, Int weights, Int channel, int lanes) {
        const auto src_zero =
            zero_points(spec_.src_zero_points, &Arguments::src_zero_points, channel, lanes);
        const auto weights_zero =
            zero_points(spec_.weights_zero_points, &Arguments::weights_zero_points, channel, lanes);
        for (Index first = 0; first < spec_.taps; first += spec_.held_taps) {
            struct Use {
                int sum;
                Vec weight;
            };
            std::map<Index, std::vector<Use>> uses;  // By position.
            for (Index tap = first; tap < std::min(first + spec_.held_taps, spec_.taps); ++tap) {
                for (int output = 0; output < spec_.outputs; ++output) {
                    const Address at(weights, tap * spec_.tap_bytes + output * b_.vector_bytes());
                    // Even an infinite weight must add nothing where a lane is in the padding.
                    Vec weight = spec_.planar ? b_.bit_and(b_.broadcast(at), mask_)
                                              : b_.load(at, {f32, lanes});
                    if (weights_zero) weight = weight - *weights_zero;
                    for (int row = 0; row < rows_; ++row) {
                        uses[row * spec_.stride + tap * spec_.dilation].push_back(
                            {row * spec_.outputs + output, weight});
                    }
                }
            }
            for (const auto& entry : uses) {
                const Index position = entry.first;
                when_inside(position, [&] {
                    Vec x = b_.load_f32({src, Int(position) * spec_.position_bytes, 0},
                                        {spec_.type, lanes});
                    if (src_zero) x = x - *src_zero;
                    for (const auto& [sum, weight] : entry.second) {
                        sums_[sum].set(b_.fma(x, weight, sums_[sum]));
                    }
                });
            }
        }
        prefetch();
        if (spec_.blocked_sums) end_run_if_long();
    }

    void when_inside(Index position, const Builder::Body& body) {
        const Index span = (rows_ - 1) * spec_.stride + (spec_.taps - 1) * spec_.dilation + 1;
        const Condition always{};
        b_.when(position < spec_.leading ? begin_ <= position : always, [&] {
            b_.when(position >= span - spec_.trailing ? end_ > position : always, body);
        });
    }

    void prefetch() {
        if (spec_.ahead_lines == 0) return;
        for (Index line = 0; line < spec_.ahead_lines; ++line) {
            b_.prefetch({place_.ahead, line * cache_line}, 2);
        }
        place_.ahead += b_.argument(&Arguments::ahead_step);
    }

    [[nodiscard]] Address total(int sum) const { return {totals_, sum * b_.vector_bytes()}; }

    void start_totals() {
        totals_ = b_.scratch(std::ssize(sums_) * b_.vector_bytes());
        for (int i = 0; i < std::ssize(sums_); ++i) b_.store(total(i), sums_[i]);
        run_.push_back(b_.variable(0));
    }

    void end_run_if_long() {
        const IntVariable& terms = run_.front();
        terms += spec_.taps;
        b_.when(terms > longest_run - spec_.taps, [&] {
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
        const auto vectors = static_cast<int>(ceil_div(columns(), b_.lanes()));
        if (!folds_in_registers(spec_, groups_, b_.lanes())) return fold_through_memory(vectors);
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
    const Place& place_;
    int rows_;
    int groups_;
    int width_;  // The lanes of a group.
    Int begin_;
    Int end_;
    std::vector<VecVariable> sums_;
    Vec mask_;
    Int totals_;
    std::vector<IntVariable> run_;  // If sums are blocked: the terms since the totals last grew.
};

// For the sums of one pixel.
double fold_cycles(const Stencil& spec, int lanes) {
    const Index width = std::min<Index>(spec.inputs, lanes);
    if (!folds_in_registers(spec, spec.groups, lanes)) {
        return spec.outputs * static_cast<double>(spec.groups + 2 * width + 2);
    }
    const auto bits = [](Index n) { return std::ceil(std::log2(static_cast<double>(n))); };
    if (spec.groups == 1)
        return 2 * (spec.outputs - 1 + std::max(bits(width) - bits(spec.outputs), 0.0));
    const Index zipped = spec.outputs / width;
    return static_cast<double>(zipped) *
           (2 * static_cast<double>(width - 1) + bits(zipped) * bits(lanes / width));
}

double tile_cycles(const Target& target, const Stencil& spec, double rows, Index passes) {
    constexpr double tile_overhead = 25;
    constexpr double issue_width = 4;
    const Core& core = target.core;
    const auto taps = static_cast<double>(spec.taps);
    const auto pieces = static_cast<double>(ceil_div(spec.taps, spec.held_taps));
    const double reach = (rows - 1) * static_cast<double>(spec.stride) + 1;
    const double positions = std::min(
        rows * taps, pieces * reach + (taps - pieces) * static_cast<double>(spec.dilation));
    const double products = rows * taps * spec.outputs;
    const double loads = positions * (spec.planar ? 2 : 1) + taps * spec.outputs;
    const double from_l2 =
        spec.planar ? 0
                    : positions / pieces * static_cast<double>(target.lanes * bytes_of(spec.type));
    const double conversions =
        positions * ((spec.type == f32 ? 0 : 2) + (spec.src_zero_points ? 1 : 0));
    const double pass = std::max({(products + conversions) / core.multiply_adds, loads / core.loads,
                                  (products + loads + 8) / issue_width, taps * core.latency,
                                  from_l2 / core.l2_bandwidth});
    const auto vectors =
        static_cast<double>(ceil_div(Index{spec.groups} * spec.outputs, target.lanes));
    return tile_overhead + static_cast<double>(passes) * pass +
           rows * (fold_cycles(spec, target.lanes) + vectors * spec.epilogue.cycles(target.lanes));
}

}  // namespace

const char* Stencil::refusal(const ops::ConvolutionProblem& problem) {
    constexpr Index far = 1 << 16;
    if (problem.src.elements() == 0 || problem.dst.elements() == 0) return "an image is empty";
    // Each lane takes a quarter of a wide group's channels at most.
    if (problem.window.taps() * ceil_div(problem.group_inputs, 4) > most_runs * longest_run) {
        return "the sums are too long";
    }
    if (!is_float(problem.src.type)) {
        const bool wide = problem.weights->type == u8 || problem.weights_zero_points;
        const Index largest_product = Index{255} * (wide ? 255 : 128);
        if (problem.window.taps() * problem.group_inputs > (Index{1} << 24) / largest_product) {
            return "its sums would not be exact";
        }
        if (problem.weights_zero_points && problem.weights_zero_points->stride != 0 &&
            problem.group_inputs * problem.group_outputs > 1) {
            return "the weights' zero points vary within a vector's groups";
        }
    }
    for (const ops::WindowAxis& axis : problem.window.axes) {
        if (axis.taps > longest_run) return "the filter is too long to unroll";
        if (std::max({axis.stride, axis.dilation, std::abs(axis.padding), axis.padding_end}) >
            far) {
            return "a stride, dilation or padding is vast";
        }
    }
    return nullptr;
}

// Others hold an input, what its conversion needs, a mask or the zero points.
int Stencil::free_registers(const Target& target) const {
    const int converting = type == f8_e4m3 ? 3 : 0;
    return target.vector_registers - 1 - converting - (planar ? 1 : 0) - (src_zero_points ? 1 : 0) -
           (weights_zero_points ? 1 : 0);
}

double Stencil::fit(const Target& target, const ops::WindowAxis& axis, Index segments,
                    Index most_rows) {
    constexpr Index most_products = 2048;  // Of a pass, for the size of the code.
    const Index passes = segments * ceil_div(inputs, target.lanes);
    taps = axis.taps;
    stride = axis.stride;
    dilation = axis.dilation;
    blocked_sums = passes * taps > longest_run;

    const int slots = std::max(free_registers(target) / outputs, 2);
    const Index tallest =
        std::min({most_rows, axis.output, Index{slots - 1}, most_products / (taps * outputs)});
    const auto line_cycles = [&](int height) {
        rows = height;
        held_taps = static_cast<int>(ceil_div(taps, ceil_div(taps, slots - rows)));
        const auto count = static_cast<double>(tiles(axis));
        return count * tile_cycles(target, *this, static_cast<double>(axis.output) / count, passes);
    };
    int best = 1;
    double least = std::numeric_limits<double>::infinity();
    for (int height = 1; height <= tallest; ++height) {
        if (const double cycles = line_cycles(height); cycles < least) {
            least = cycles;
            best = height;
        }
    }
    line_cycles(static_cast<int>(ceil_div(axis.output, ceil_div(axis.output, best))));

    has_short_tiles = axis.output % rows != 0;
    leading = std::max<Index>(axis.padding, 0);
    // As much as any size of image could need, so that all share a kernel.
    trailing = std::max(
        {axis.input_at(axis.output - 1, taps - 1) + 1 - axis.input, axis.padding_end, Index{0}});
    return least;
}

Interval Stencil::outputs_of(const ops::WindowAxis& axis, Interval range) const {
    const Index long_tiles = axis.output - tiles(axis) * (rows - 1);
    const auto start = [&](Index tile) { return tile * (rows - 1) + std::min(tile, long_tiles); };
    return {start(range.begin), start(range.end)};
}

Index Stencil::select(const ops::WindowAxis& axis, Interval range, Arguments& arguments) const {
    const Interval covered = outputs_of(axis, range);
    arguments.long_tiles = covered.size() - range.size() * (rows - 1);
    arguments.short_tiles = range.size() - arguments.long_tiles;
    arguments.inside_begin = -axis.input_at(covered.begin, 0);
    arguments.inside_end = arguments.inside_begin + axis.input;
    return covered.begin;
}

std::string Stencil::name() const {
    const std::string types =
        text("{}{} by f32{}", name_of(type), less(src_zero_points), less(weights_zero_points));
    return text(
        "stencil {}{} of {}+{} {} {}>{} taps {}/{} stride {} dilation {} edges {},{} "
        "bytes {},{}{} ahead {} {} {}",
        rows, has_short_tiles ? "-" : "", groups, tail_groups, planar ? "pixels" : "groups", inputs,
        outputs, taps, held_taps, stride, dilation, leading, trailing, position_bytes, tap_bytes,
        blocked_sums ? " blocked" : "", ahead_lines, types, epilogue.name());
}

void Stencil::generate(Builder& b) const {
    const Place place{b.variable(0), b.variable(0), b.variable(0), b.variable(0)};
    const auto count_up = [&](const IntVariable& index, Loop Arguments::* loop,
                              const Builder::Body& body) {
        index.set(0);
        b.loop(index < field(b, b.argument_address(loop), &Loop::count), [&] {
            body();
            index += 1;
        });
    };
    const auto strip = [&](int height) {
        count_up(place.line, &Arguments::lines, [&] {
            if (ahead_lines > 0) {
                place.ahead.set(b.argument(&Arguments::src) + b.argument(&Arguments::ahead) +
                                place.row * stride * position_bytes +
                                place.line *
                                    field(b, b.argument_address(&Arguments::lines), &Loop::src));
            }
            count_up(place.block, &Arguments::blocks,
                     [&] { TileGenerator(b, *this, place, height, groups).generate(); });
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
