#include "cpu/reorder/box_copy.hpp"

#include <bit>

#include "core/text.hpp"
#include "cpu/boxwise.hpp"
#include "cpu/reorder/strategies.hpp"

namespace lanewise::cpu {
namespace {

constexpr Index tile_bytes = 32768;

// Sweeps that run across one tensor's lines get at least so much of a tile.
constexpr Index tile_side_bytes = 128;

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

BoxCopy::BoxCopy(Conversion conversion, Box box, const Planner& planner) {
    const jit::Target& target = planner.target();
    conversion = in_words(conversion, box);
    const Index src_bytes = bytes_of(conversion.from.value_or(conversion.to));
    const Index bytes = std::max(src_bytes, bytes_of(conversion.to));
    const auto traffic = static_cast<double>(box.elements() * bytes);
    const Sweep columns = box.take_by_dst();
    Sweep rows = box.take_by_src();
    planes_ = box.take_by_dst();

    // Where runs change places, the inner loop goes over the fewer streams.
    if (columns.src == src_bytes && planes_.dst == columns.count * columns.dst &&
        planes_.count <= rows.count)
        std::swap(rows, planes_);

    BlockCopy& copy = cached_.copy;
    copy = BlockCopy(target, conversion, rows, columns);
    if (!copy.transposes() && 2 * traffic <= static_cast<double>(planner.caches().l2))
        copy.stop_prefetching();
    tiles_ = Tiles<3>(box, {planes_, rows, columns});
    cycles_ = copy.cycles() * static_cast<double>(planes_.count * box.elements()) +
              traffic / target.core.l2_bandwidth;

    // Where the two tensors run different ways, the tile is about square.
    const bool crossed = rows.src != 0 && std::abs(rows.src) < std::abs(columns.src);
    const Index elements = tile_bytes / bytes;
    const Index side = tile_side_bytes / src_bytes;
    const auto [row_granule, column_granule] = copy.granule(target.lanes);
    auto& [depth, height, width] = cached_.sizes;
    width =
        how_many(elements, crossed ? std::min(rows.count, side) : 1, columns.count, column_granule);
    height = how_many(elements, width, rows.count, row_granule);
    if (!crossed && width < side) {
        height = how_many(elements, width * planes_.count, rows.count, row_granule);
    }

    const bool is_large = crossed && copy.transposes() &&
                          (bytes_of(conversion.to) > 1 || copy.packs()) &&
                          std::min(rows.count, columns.count) >= 32;

    // Beyond L3, reading the lines of dst would take a third of the time.
    const auto starts_lines = [](const Sweep& sweep) { return sweep.dst % cache_line == 0; };
    if (is_large && target.streams_lines && (bytes_of(conversion.to) == 4 || copy.packs()) &&
        traffic > static_cast<double>(std::max(planner.caches().l3 / 4, 4 * planner.caches().l2)) &&
        box.dst % cache_line == 0 && starts_lines(rows) && starts_lines(planes_) &&
        std::ranges::all_of(box.sweeps, starts_lines)) {
        const Tiles<3>::Sizes sizes{1, how_many(streamed_run, src_bytes, rows.count, row_granule),
                                    std::min(columns.count, column_granule)};
        streaming_ = {copy, sizes, tiles_.across(sizes)};
        streaming_->copy.stream();
    }

    // Beyond L2 a transposition waits for its loads, unless its bytes keep it busy.
    cached_.looks_ahead = is_large && traffic > static_cast<double>(planner.caches().l2);
    if (cached_.looks_ahead) {
        height = how_many(src_run, src_bytes, rows.count, row_granule);
        width = how_many(dst_run, 1, columns.count, column_granule);
        const bool is_whole = width == columns.count && !copy.packs();  // Then dst is one run.
        copy.look_ahead(height * src_bytes, is_whole ? 0 : width * columns.dst);
    }
    depth = how_many(elements, width * height, planes_.count);
    cached_.across = tiles_.across(cached_.sizes);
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
    way.copy(tile.src, tile.dst, rows.size(), columns.size(), planes_.first(planes.size()),
             {next.src - tile.src, next.dst - tile.dst});
}

void BoxCopy::run_task(Index task, const std::byte* src, std::byte* dst) const {
    if (!streaming_) return copy_tile(cached_, task, src, dst);
    if (std::bit_cast<Index>(dst) % cache_line == 0) return copy_tile(*streaming_, task, src, dst);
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
