#include "cpu/reorder/box_copy.hpp"

#include "core/text.hpp"
#include "cpu/boxwise.hpp"
#include "cpu/reorder/strategies.hpp"

namespace lanewise::cpu {
namespace {

constexpr Index tile_bytes = 32768;

// Sweeps that run across one tensor's lines get at least so much of a tile.
constexpr Index tile_side_bytes = 128;

// The bytes that follow each other in a tile that is prefetched.
constexpr Index src_run = 512;
constexpr Index dst_run = 256;
constexpr Index longest_whole_run = 1024;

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
    const Sweep rows = box.take_by_src();
    planes_ = box.take_by_dst();

    copy_ = BlockCopy(target, conversion, rows, columns);
    tiles_ = Tiles<3>(box, {planes_, rows, columns});
    cycles_ = copy_.cycles() * static_cast<double>(planes_.count * box.elements()) +
              traffic / target.core.l2_bandwidth;

    // Where the two tensors run different ways, the tile is about square.
    const bool crossed = rows.src != 0 && std::abs(rows.src) < std::abs(columns.src);
    const Index elements = tile_bytes / bytes;
    const Index side = tile_side_bytes / src_bytes;
    const auto [row_granule, column_granule] = copy_.granule(target.lanes);
    auto& [depth, height, width] = sizes_;
    width =
        how_many(elements, crossed ? std::min(rows.count, side) : 1, columns.count, column_granule);
    height = how_many(elements, width, rows.count, row_granule);
    if (!crossed && width < side) {
        height = how_many(elements, width * planes_.count, rows.count, row_granule);
    }

    // Beyond L2 a large transposition waits for its loads, unless its bytes keep it busy. Short
    // runs of dst stay whole.
    looks_ahead_ = crossed && copy_.transposes() && bytes_of(conversion.to) > 1 &&
                   std::min(rows.count, columns.count) >= 32 &&
                   traffic > static_cast<double>(planner.caches().l2);
    if (looks_ahead_) {
        const bool is_whole = columns.count * columns.dst <= longest_whole_run;
        height = how_many(src_run, src_bytes, rows.count, row_granule);
        width = is_whole ? columns.count
                         : how_many(dst_run, columns.dst, columns.count, column_granule);
        copy_.look_ahead(height * src_bytes, is_whole ? 0 : width * columns.dst);
    }
    depth = how_many(elements, width * height, planes_.count);
    across_ = tiles_.across(sizes_);
}

void BoxCopy::run_task(Index task, const std::byte* src, std::byte* dst) const {
    const Tiles<3>::Tile tile = tiles_.at(task, src, dst, sizes_, across_);
    const Tiles<3>::Tile next =
        looks_ahead_ ? tiles_.at(task + 1, src, dst, sizes_, across_) : tile;
    const auto& [planes, rows, columns] = tile.part;
    copy_(tile.src, tile.dst, rows.size(), columns.size(), planes_.first(planes.size()),
          {next.src - tile.src, next.dst - tile.dst});
}

void BoxCopy::run(const Buffers& buffers, const Team& team) const {
    team.for_each(tasks(), team.workers_for(cycles_), [&](Index task, std::byte* /*scratch*/) {
        run_task(task, buffers.src, buffers.dst);
    });
}

std::string BoxCopy::describe() const { return text("tiles of {}", join(sizes_, "x")); }

Strategy<ops::ReorderProblem> direct_reorder() { return boxwise<BoxCopy, boxes_of>("direct"); }

}  // namespace lanewise::cpu
