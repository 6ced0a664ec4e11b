#include "cpu/reorder/box_copy.hpp"

#include "core/text.hpp"
#include "cpu/boxwise.hpp"
#include "cpu/reorder/strategies.hpp"

namespace lanewise::cpu {
namespace {

constexpr Index tile_elements = 8192;

// Sweeps that run across one tensor's lines get at least so much of a tile.
constexpr Index tile_side = 32;

std::optional<std::vector<Box>> boxes_of(const ops::ReorderProblem& problem) {
    return cover(problem.src, problem.dst, DimSet().set());
}

}  // namespace

BoxCopy::BoxCopy(Conversion conversion, Box box, const Planner& planner) {
    const jit::Target& target = planner.target();
    const auto bytes = static_cast<double>(box.elements() * bytes_of(conversion.to));
    Sweep columns = box.take_by_dst();
    const Sweep rows = box.take_by_src();
    planes_ = box.take_by_dst();

    // Bytes that stay as they are, side by side, move four to a lane.
    if (conversion.from == conversion.to && bytes_of(conversion.to) == 1 && columns.src == 1 &&
        columns.dst == 1 && columns.count % 4 == 0) {
        conversion = {s32, s32};
        columns = {columns.count / 4, 4, 4};
    }
    copy_ = BlockCopy(target, conversion, rows, columns);
    tiles_ = Tiles<3>(box, {planes_, rows, columns});
    cycles_ = copy_.cycles() * static_cast<double>(planes_.count * box.elements()) +
              bytes / target.core.l2_bandwidth;

    // Where the two tensors run different ways, the tile is about square.
    const bool crossed = rows.src != 0 && std::abs(rows.src) < std::abs(columns.src);
    auto& [depth, height, width] = sizes_;
    width = how_many(tile_elements, crossed ? std::min(rows.count, tile_side) : 1, columns.count,
                     target.lanes);
    height = how_many(tile_elements, width, rows.count, target.lanes);
    if (!crossed && width < tile_side) {
        height = how_many(tile_elements, width * planes_.count, rows.count, target.lanes);
    }
    depth = how_many(tile_elements, width * height, planes_.count);
}

void BoxCopy::run(const Buffers& buffers, const Team& team) const {
    tiles_.for_each(buffers, team, team.workers_for(cycles_), sizes_, [&](const auto& tile) {
        const auto& [planes, rows, columns] = tile.part;
        copy_(tile.src, tile.dst, rows.size(), columns.size(), planes_.first(planes.size()));
    });
}

std::string BoxCopy::describe() const { return text("tiles of {}", join(sizes_, "x")); }

Strategy<ops::ReorderProblem> direct_reorder() { return boxwise<BoxCopy, boxes_of>("direct"); }

}  // namespace lanewise::cpu
