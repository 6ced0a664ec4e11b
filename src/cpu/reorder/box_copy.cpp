#include "cpu/reorder/box_copy.hpp"

#include <cstring>

#include "core/text.hpp"
#include "cpu/boxwise.hpp"
#include "cpu/reorder/strategies.hpp"

namespace lanewise::cpu {
namespace {

constexpr Index tile_bytes = 32768;

// Sweeps that run across one tensor's lines get at least so much of a tile.
constexpr Index tile_side_bytes = 128;

// The rows of a tile whose runs change places.
constexpr Index most_streams = 24;

// Rows of so many bytes are long enough for memmove.
constexpr Index long_run = 8192;

// A tile that is prefetched has runs of so many bytes in src, and of so many columns.
constexpr Index src_run = 256;
constexpr Index dst_run = 256;

// One that streams is a square wide, and has runs of so many bytes in src.
constexpr Index streamed_run = 16384;

// Elements that stay as they are move in words: halves of s64, or a word's worth of narrow ones.
Conversion in_words(Conversion conversion, Box& box) {
    if (conversion.from.value_or(conversion.to) != conversion.to) return conversion;
    const Index bytes = bytes_of(conversion.to);
    const Sweep halves{2, conversion.from ? 4 : 0, 4};
    const Sweep last = box.sweeps.empty() ? Sweep{} : box.sweeps.back();
    const bool adjacent = last.dst == bytes && (!conversion.from || last.src == bytes);
    if (bytes == 8 && adjacent) {
        box.sweeps.back() = halves.first(2 * last.count);
    } else if (bytes == 8) {
        box.sweeps.push_back(halves);
    } else if (adjacent && last.count * bytes == 4) {
        box.sweeps.pop_back();
    } else {
        return conversion;
    }
    return {conversion.from ? std::optional(s32) : std::nullopt, s32};
}

std::optional<std::vector<Box>> boxes_of(const ops::ReorderProblem& problem) {
    return cover(problem.src, problem.dst, DimSet().set());
}

}  // namespace

// A box's inner sweeps, and what the choices of a tile go by.
struct BoxCopy::Shape {
    // Takes them out of the box. The columns are dst's innermost, and the rows src's.
    Shape(Conversion conversion, Box& box)
        : src_bytes(bytes_of(conversion.from.value_or(conversion.to))),
          dst_bytes(bytes_of(conversion.to)),
          bytes(std::max(src_bytes, dst_bytes)),
          traffic(real(box.elements() * bytes)),
          columns(box.take_by_dst()),
          rows(box.take_by_src()),
          planes(box.take_by_dst()),
          moves_runs(columns.src == src_bytes && columns.dst == dst_bytes && planes.count > 1 &&
                     planes.dst < rows.dst) {
        if (moves_runs) std::swap(rows, planes);
    }

    // Whether the two tensors run different ways.
    [[nodiscard]] bool crossed() const {
        return rows.src != 0 && std::abs(rows.src) < std::abs(columns.src);
    }

    // The most rows of a tile.
    [[nodiscard]] Index band() const {
        return moves_runs ? ceil_div(rows.count, ceil_div(rows.count, most_streams)) : rows.count;
    }

    // What short rows use of the cache lines that they touch.
    [[nodiscard]] double share_of_lines() const {
        const Index touched = std::clamp<Index>(rows.dst, 1, cache_line);
        return std::min(real(columns.count * bytes) / real(touched), 1.0);
    }

    [[nodiscard]] Index tile_elements() const {
        const double budget = real((moves_runs ? 4 : 1) * tile_bytes) * share_of_lines();
        return static_cast<Index>(budget) / bytes;
    }

    Index src_bytes;
    Index dst_bytes;
    Index bytes;
    double traffic;
    Sweep columns;
    Sweep rows;
    Sweep planes;

    // Whether whole rows change places. Then the rows follow dst, and are a few streams of src.
    bool moves_runs;
};

[[gnu::cold]] BoxCopy::BoxCopy(Conversion conversion, Box box, const Planner& planner) {
    const jit::Target& target = planner.target();
    conversion = in_words(conversion, box);
    const Shape shape(conversion, box);
    const Sweep rows = shape.rows;
    const Sweep columns = shape.columns;
    planes_ = shape.planes;
    tiles_ = Tiles<3>(box, {planes_, rows, columns});

    BlockCopy& copy = cached_.copy;
    copy = BlockCopy(target, conversion, rows.first(shape.band()), columns);
    cycles_ = copy.cycles() * real(rows.count) / real(shape.band()) *
                  real(planes_.count * box.elements()) +
              shape.traffic / target.core.l2_bandwidth;

    const double l2 = real(planner.caches().l2);
    const bool splits_lines = shape.moves_runs && columns.count * columns.dst % cache_line != 0;
    if (!copy.transposes() && !splits_lines && 2 * shape.traffic <= shape.share_of_lines() * l2)
        copy.stop_prefetching();

    // The C library can write whole lines without reading them first, which pays just beyond L2.
    if (conversion.from == conversion.to && columns.src == shape.bytes &&
        columns.dst == shape.bytes && columns.count * shape.bytes >= long_run &&
        2 * shape.traffic > l2 && shape.traffic <= 2 * l2) {
        long_rows_ = {rows, columns};
    }

    choose_tile(shape, target);
    if (shape.crossed() && copy.transposes() && (shape.dst_bytes > 1 || copy.packs()) &&
        std::min(rows.count, columns.count) >= 32) {
        if (shape.traffic > std::max(real(planner.caches().l3) / 4, 4 * l2))
            try_streaming(shape, box, target);
        const bool l3_is_slow = 2 * target.core.l3_bandwidth < target.core.l2_bandwidth;
        if (shape.traffic > l2 && l3_is_slow) look_ahead(shape, target);
    }
    auto& [depth, height, width] = cached_.sizes;
    depth = how_many(shape.tile_elements(), width * height, planes_.count);
    cached_.across = tiles_.across(cached_.sizes);

    if (planner.streams(2 * shape.traffic) && copy.writes_runs() && rows_start_lines(shape, box)) {
        streaming_ = cached_;
        streaming_->copy.stream();
        if (width < columns.count) streaming_->sizes[2] = round_up(4 * width, cache_line);
        streaming_->across = tiles_.across(streaming_->sizes);
    }
}

bool BoxCopy::rows_start_lines(const Shape& shape, const Box& outer) const {
    const auto starts_lines = [](const Sweep& sweep) { return sweep.dst % cache_line == 0; };
    return outer.dst % cache_line == 0 && starts_lines(shape.rows) && starts_lines(planes_) &&
           std::ranges::all_of(outer.sweeps, starts_lines);
}

// Where the two tensors run different ways, it is about square.
void BoxCopy::choose_tile(const Shape& shape, const jit::Target& target) {
    const Index elements = shape.tile_elements();
    const Index side = tile_side_bytes / shape.src_bytes;
    const auto [row_granule, column_granule] = cached_.copy.granule(target.lanes);
    auto& [depth, height, width] = cached_.sizes;
    const Index least_rows = shape.crossed() ? std::min(shape.rows.count, side) : 1;
    width = how_many(elements, least_rows, shape.columns.count, column_granule);
    const bool spans_planes = !shape.moves_runs && !shape.crossed() && width < side;
    const bool is_wide = !shape.crossed() && width * row_granule > elements;
    height = how_many(elements, width * (spans_planes ? planes_.count : 1), shape.band(),
                      shape.moves_runs || is_wide ? 1 : row_granule);
}

// Beyond L3, reading the lines of dst would take a third of a transposition's time.
void BoxCopy::try_streaming(const Shape& shape, const Box& outer, const jit::Target& target) {
    const BlockCopy& copy = cached_.copy;
    if (!target.streams_lines || (shape.dst_bytes != 4 && !copy.packs()) ||
        !rows_start_lines(shape, outer)) {
        return;
    }
    const auto [row_granule, column_granule] = copy.granule(target.lanes);
    const Tiles<3>::Sizes sizes{
        1, how_many(streamed_run, shape.src_bytes, shape.rows.count, row_granule),
        std::min(shape.columns.count, column_granule)};
    streaming_ = {copy, sizes, tiles_.across(sizes)};
    streaming_->copy.stream();
}

// From a slow L3 a transposition waits for its loads, unless its bytes keep it busy.
void BoxCopy::look_ahead(const Shape& shape, const jit::Target& target) {
    BlockCopy& copy = cached_.copy;
    const auto [row_granule, column_granule] = copy.granule(target.lanes);
    auto& [depth, height, width] = cached_.sizes;
    height = how_many(src_run, shape.src_bytes, shape.rows.count, row_granule);
    width = how_many(dst_run, 1, shape.columns.count, column_granule);
    const bool is_whole = width == shape.columns.count && !copy.packs();  // Then dst is one run.
    copy.look_ahead(height * shape.src_bytes, is_whole ? 0 : width * shape.columns.dst);
    cached_.looks_ahead = true;
}

void BoxCopy::fetch_kernels(Planner& planner) {
    cached_.copy.fetch_kernel(planner);
    if (streaming_) streaming_->copy.fetch_kernel(planner);
}

void BoxCopy::copy_tile(const Way& way, Index task, const std::byte* src, std::byte* dst) const {
    const Tiles<3>::Tile tile = tiles_.at(task, src, dst, way.sizes, way.across);
    const Tiles<3>::Tile next =
        way.looks_ahead ? tiles_.at(task + 1, src, dst, way.sizes, way.across) : tile;
    const auto& [planes, rows, columns] = tile.part;
    if (long_rows_) {
        const auto& [down, along] = *long_rows_;
        for (Index plane = 0; plane < planes.size(); ++plane) {
            for (Index row = 0; row < rows.size(); ++row) {
                std::memmove(tile.dst + plane * planes_.dst + row * down.dst,
                             tile.src + plane * planes_.src + row * down.src,
                             columns.size() * along.dst);
            }
        }
        return;
    }
    way.copy(tile.src, tile.dst, rows.size(), columns.size(), planes_.first(planes.size()),
             {next.src - tile.src, next.dst - tile.dst});
}

void BoxCopy::run_task(Index task, const std::byte* src, std::byte* dst) const {
    if (!streaming_) return copy_tile(cached_, task, src, dst);
    if (starts_line(dst)) return copy_tile(*streaming_, task, src, dst);
    const Interval own = share(tiles_.count(cached_.sizes), tasks(), task);
    for (Index tile = own.begin; tile < own.end; ++tile) copy_tile(cached_, tile, src, dst);
}

void BoxCopy::run(const Buffers& buffers, const Team& team) const {
    team.for_each(tasks(), team.workers_for(cycles_), [&](Index task, std::byte* /*scratch*/) {
        run_task(task, buffers.src, buffers.dst);
    });
}

std::string BoxCopy::describe() const {
    return text("tiles of {}{}", join(cached_.sizes, "x"),
                streaming_ ? text(", or {} past the caches", join(streaming_->sizes, "x")) : "");
}

Strategy<ops::ReorderProblem> direct_reorder() { return boxwise<BoxCopy, boxes_of>("direct"); }

}  // namespace lanewise::cpu
