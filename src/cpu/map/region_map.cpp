#include "cpu/map/region_map.hpp"

#include <bit>
#include <cmath>

#include "core/text.hpp"
#include "cpu/tiles.hpp"

namespace lanewise::cpu {
namespace {

using Access = MapKernel::Access;
using Half = MapKernel::Half;
using Lanes = MapKernel::Lanes;
using Loop = LoopNest::Loop;

constexpr double tile_cycles = 4096;
constexpr Index detour_elements = 4096;  // They must stay in L1.
constexpr Index tile_side = 32;          // The least rows of a tile that is transposed or summed.
constexpr Index longest_sum = 256;       // Of terms that are added in sequence.

// What a worker's scratch holds of an input. The next tile may want the same.
struct Contents {
    const std::byte* source;
    std::array<Index, 3> sizes;
    bool operator==(const Contents&) const = default;
};

struct ScratchHeader {
    const void* owner;
    std::array<Contents, max_map_tensors> contents;
};

// For 4 bits, the byte that holds the element.
Index in_bytes(Index elements, DataType type) {
    return is_int4(type) ? elements >> 1 : elements * bytes_of(type);
}

// The rows that are joined where the inputs in scratch repeat in each. They fill whole vectors.
Index period_of(Index width, const jit::Target& target) {
    return Index{width < target.lanes ? 4 : 1} * target.lanes;
}

bool has_pairs(const Access& access) { return is_int4(access.type) && access.half == Half::both; }

}  // namespace

std::vector<Region> by_halves(const Region& region, std::span<const DataType> types) {
    for (std::size_t level = 0; level < region.loops.size(); ++level) {
        const auto& [extent, strides] = region.loops[level];
        bool alternates = false;
        bool adjacent = level + 1 == region.loops.size();
        std::array<bool, 2> starts_in{};
        for (std::size_t i = 0; i < types.size(); ++i) {
            if (!is_int4(types[i]) || strides[i] % 2 == 0) continue;
            alternates = starts_in.at(region.starts[i] & 1) = true;
            adjacent &= strides[i] == 1;
        }
        if (!alternates || (adjacent && !starts_in[1])) continue;

        // The first element and the rest, if that begins a byte. Else the even and the odd ones.
        const Index step = adjacent && !starts_in[0] ? 1 : 2;
        const Index first = step == 1 ? 1 : ceil_div(extent, 2);
        std::vector<Region> parts = by_halves(region.part(level, 0, first, step), types);
        std::ranges::move(by_halves(region.part(level, 1, extent - first, step), types),
                          std::back_inserter(parts));
        return parts;
    }
    return {region};
}

[[gnu::cold]] RegionMap::RegionMap(const Formula& formula, std::span<const DataType> types,
                                   Region region, Index slot_size, int block, Planner& planner)
    : spec_{.formula = formula, .block = block} {
    const jit::Target& target = planner.target();
    double elements = 1;
    for (const Loop& loop : region.loops) elements *= static_cast<double>(loop.extent);
    take_loops(region, types);

    double vector_cycles = 0.5 * formula.operations();
    double bytes = 0;
    for (const Access& access : spec_.accesses) {
        if (access.lanes == Lanes::repeated) continue;
        vector_cycles += 1;
        bytes += bits_of(access.type) / 8.0;
    }
    choose_detours(target, vector_cycles);

    const bool streams = planner.streams(elements * bytes) && can_stream();
    choose_sizes(target, vector_cycles, elements, streams);
    lay_tiles(std::move(region), slot_size);

    const double used_lanes = static_cast<double>(
        joins_rows_ ? target.lanes : std::min<Index>(target.lanes, extents_[columns]));
    const auto strided = std::ranges::count(spec_.accesses, Lanes::strided, &Access::lanes);
    cycles_ = elements * (vector_cycles / used_lanes + static_cast<double>(strided) +
                          bytes / target.core.l3_bandwidth);

    if (!detours_.empty()) scratch_bytes_ = round_up(sizeof(ScratchHeader), cache_line);
    for (Detour& each : detours_) {
        each.copy.fetch_kernel(planner);
        each.at = scratch_bytes_;
        scratch_bytes_ +=
            round_up(sizes_[planes] * joined_ * sizes_[columns] * each.bytes, cache_line);
        spec_.accesses[each.tensor].lanes = Lanes::adjacent;
    }
    spec_.tail =
        static_cast<int>((joins_rows_ ? extents_[rows] : 1) * extents_[columns] % target.lanes);
    spec_.one_vector =
        block > 0 || (!joins_rows_ && extents_[columns] == target.lanes && !formula.sums);
    stays_in_l2_ = elements * bytes <= 1.5 * real(planner.caches().l2);
    kernel_ = planner.kernel(spec_);
    if (!streams) return;
    MapKernel streaming = spec_;
    streaming.accesses.front().streams = true;
    streaming_ = planner.kernel(streaming);
}

// Its larger tiles would give sums another order.
bool RegionMap::can_stream() const {
    const Access& dst = spec_.accesses.front();
    const Levels& strides = places_.front().strides;
    return !spec_.formula.sums && dst.type == f32 && dst.lanes == Lanes::adjacent &&
           spec_.block == 0 && detours_.empty() && strides[rows] % cache_line == 0 &&
           strides[planes] % cache_line == 0;
}

// The columns are dst's innermost loop. The rows are that of an input which runs another way, if
// there is one.
void RegionMap::take_loops(Region& region, std::span<const DataType> types) {
    std::vector<Loop>& loops = region.loops;
    while (loops.size() < 3) loops.insert(loops.begin(), {1, Dims(types.size())});
    const Dims& along = loops.back().strides;
    for (std::size_t i = 0; i < types.size(); ++i) {
        Access access{types[i]};
        if (is_int4(types[i]) && along[i] % 2 == 0)
            access.half = region.starts[i] % 2 == 0 ? Half::low : Half::high;
        const Index neighbour = access.half == Half::both ? 1 : 2;
        if (along[i] != neighbour)
            access.lanes = along[i] == 0 && i > 0 ? Lanes::repeated : Lanes::strided;
        if (types[i] == s64) access.lanes = Lanes::strided;
        spec_.accesses.push_back(access);

        const auto inner = std::find_if(loops.begin(), loops.end() - 1, [&](const Loop& loop) {
            return loop.strides[i] == neighbour;
        });
        const bool is_first_across =
            std::ranges::count(spec_.accesses, Lanes::strided, &Access::lanes) == 1;
        if (access.lanes == Lanes::strided && is_first_across && inner != loops.end() - 1)
            std::rotate(inner, inner + 1, loops.end() - 1);
    }

    places_.resize(types.size());
    for (const Level level : {columns, rows, planes}) {
        extents_[level] = loops.back().extent;
        for (std::size_t i = 0; i < types.size(); ++i) {
            places_[i].start = in_bytes(region.starts[i], types[i]);
            places_[i].strides[level] = in_bytes(loops.back().strides[i], types[i]);
        }
        loops.pop_back();
    }
}

RegionMap::Detour RegionMap::detour(std::size_t tensor, const jit::Target& target) const {
    const DataType type = is_int4(spec_.accesses[tensor].type) ? u8 : spec_.accesses[tensor].type;
    const Index bytes = bytes_of(type);
    const Levels& strides = places_[tensor].strides;
    return {
        tensor, bytes,
        BlockCopy(target, {type, type}, {extents_[rows], strides[rows], sizes_[columns] * bytes},
                  {extents_[columns], strides[columns], bytes})};
}

void RegionMap::choose_detours(const jit::Target& target, double vector_cycles) {
    const std::vector<Access>& accesses = spec_.accesses;
    const std::size_t inputs_end = accesses.size() - (spec_.formula.sums ? 1 : 0);
    const Index width = sizes_[columns] = extents_[columns];
    const auto height = static_cast<double>(extents_[rows]);
    const auto is_one_row = [&](std::size_t i) {
        return accesses[i].lanes != Lanes::strided &&
               places_[i].strides[rows] == width * places_[i].strides[columns];
    };

    // The cycles that a row saves if it is joined to the next.
    double gain =
        static_cast<double>(2 + accesses.size()) +
        vector_cycles * static_cast<double>(round_up(width, target.lanes) - width) / target.lanes;
    joins_rows_ = width < Index{4} * target.lanes && height > 1 && is_one_row(0) &&
                  !spec_.formula.sums && std::ranges::none_of(accesses, [](const Access& access) {
                      return has_pairs(access) || access.type == s64;
                  });
    for (std::size_t i = 1; joins_rows_ && i < inputs_end; ++i) {
        if (is_one_row(i) || accesses[i].lanes == Lanes::strided) continue;
        const Levels& strides = places_[i].strides;
        const double alike =
            height * static_cast<double>(strides[planes] == 0 ? extents_[planes] : 1);
        const double share =
            strides[rows] == 0 ? static_cast<double>(period_of(width, target)) / alike : 1;
        gain -= detour(i, target).copy.cycles() / height * std::min(share, 1.0);
    }

    // Rows of one vector have no loop of their own, and with a short formula gain nothing.
    joins_rows_ &= gain > 0 && (width != target.lanes || vector_cycles >= 6);

    for (std::size_t i = 1; i < inputs_end; ++i) {
        if (accesses[i].type == s64) continue;
        const Index row_stride = places_[i].strides[rows];
        const bool spares_gathers =
            accesses[i].lanes == Lanes::strided && height > 1 &&
            (row_stride == 0 || row_stride == bytes_for(1, accesses[i].type));
        if (joins_rows_ ? !is_one_row(i) : spares_gathers) detours_.push_back({i, 0, {}});
    }
}

void RegionMap::choose_sizes(const jit::Target& target, double vector_cycles, double total,
                             bool streams) {
    const bool sums = spec_.formula.sums;
    const auto is_summed = [&](Level level) { return sums && places_.back().strides[level] == 0; };
    Index elements = target.lanes * static_cast<Index>(std::max(tile_cycles / vector_cycles, 16.0));
    if (streams) elements *= 4;  // Each call waits for its last lines.

    // A few tiles go evenly to a few threads only if they are equal, and number a power of two.
    if (const double tiles = std::ceil(total / real(elements)); tiles > 1 && tiles < 32) {
        const auto count = static_cast<Index>(std::bit_ceil(static_cast<unsigned>(tiles)));
        elements = round_up(ceil_div(static_cast<Index>(total), count), target.lanes);
    }
    const bool repeats = joins_rows_ && std::ranges::all_of(detours_, [&](const Detour& each) {
                             return places_[each.tensor].strides[rows] == 0;
                         });
    const Index period = std::min(period_of(extents_[columns], target), extents_[rows]);
    if (!detours_.empty())
        elements =
            repeats
                ? std::min(elements, detour_elements * std::min(extents_[rows] / period, tile_side))
                : detour_elements;

    // A copy of bytes fills its vectors with four times the lanes.
    const Index granule = Index{detours_.empty() ? 1 : 4} * target.lanes;
    const bool is_tall = !detours_.empty() || is_summed(rows);
    auto& [depth, height, width] = sizes_;
    width = how_many(elements, is_tall ? std::min(extents_[rows], tile_side) : 1, extents_[columns],
                     granule);
    if (joins_rows_) width = extents_[columns];
    if (width < extents_[columns] && streams) width = round_up(width, cache_line / f32_bytes);
    if (is_summed(columns)) width = std::min(width, longest_sum * target.lanes);
    height = how_many(elements, width, extents_[rows], is_tall || joins_rows_ ? granule : 1);
    if (is_summed(rows)) height = std::min(height, longest_sum);
    depth = how_many(elements, width * height, extents_[planes]);
    if (is_summed(planes)) depth = std::min(depth, longest_sum / (is_summed(rows) ? height : 1));
    joined_ = repeats && !detours_.empty() ? period : height;
    for (Detour& each : detours_) each = detour(each.tensor, target);
}

void RegionMap::lay_tiles(Region outer, Index slot_size) {
    const std::size_t count = places_.size();
    for (Loop& loop : outer.loops) {
        for (std::size_t i = 0; i < count; ++i)
            loop.strides[i] = in_bytes(loop.strides[i], spec_.accesses[i].type);
        loop.strides.resize(count + 3);
    }
    for (const Level level : {planes, rows, columns}) {
        Loop& loop = outer.loops.emplace_back(
            Loop{ceil_div(extents_[level], sizes_[level]), Dims(count + 3)});
        for (std::size_t i = 0; i < count; ++i) {
            const bool in_pairs = level == columns && has_pairs(spec_.accesses[i]);
            loop.strides[i] =
                in_pairs ? sizes_[level] / 2 : sizes_[level] * places_[i].strides[level];
        }
        loop.strides[count + level] = sizes_[level];
    }
    tiles_ = LoopNest(static_cast<int>(count) + 3);
    for (auto& [extent, strides] : outer.loops) {
        if (spec_.formula.sums && strides[count - 1] == 0) {
            strides[count - 1] = slots_ * slot_size * f32_bytes;
            slots_ *= extent;
        }
        tiles_.push(extent, strides);
    }
}

std::string RegionMap::describe() const {
    return text(
        "tiles of {}{}{}", join(sizes_, "x"), joins_rows_ ? ", rows joined" : "",
        detours_.empty() ? "" : text(", {} of the inputs through scratch", detours_.size()));
}

void RegionMap::take_detours(MapKernel::View* views, const Levels& sizes,
                             std::byte* scratch) const {
    auto& header = *reinterpret_cast<ScratchHeader*>(scratch);
    for (const auto& [tensor, bytes, copy, at] : detours_) {
        MapKernel::View& view = views[tensor];
        const Index row_bytes = sizes_[columns] * bytes;
        const Index plane_bytes = joined_ * row_bytes;
        const Index height = std::min(sizes[rows], joined_);
        const Contents wanted{view.data, {sizes[planes], height, sizes[columns]}};
        if (header.owner != this || header.contents[tensor] != wanted) {
            copy(view.data, scratch + at, height, sizes[columns],
                 {sizes[planes], view.plane_stride, plane_bytes});
            header.contents[tensor] = wanted;
        }
        view = {scratch + at, bytes, joins_rows_ ? 0 : row_bytes, plane_bytes};
    }
    header.owner = this;
}

void RegionMap::run_task(Index task, std::span<std::byte* const> origins,
                         std::byte* scratch) const {
    const std::size_t count = places_.size();
    std::array<Index, max_map_tensors + 3> offsets;
    tiles_.locate(task, offsets);
    Levels sizes;
    for (const Level level : {planes, rows, columns}) {
        sizes[level] = std::min(sizes_[level], extents_[level] - offsets[count + level]);
    }
    std::array<MapKernel::View, max_map_tensors> views;
    for (std::size_t i = 0; i < count; ++i) {
        const auto& [start, strides] = places_[i];
        views[i] = {origins[i] + start + offsets[i], strides[columns], strides[rows],
                    strides[planes]};
    }
    if (!detours_.empty()) take_detours(views.data(), sizes, scratch);

    // A loop over a few vectors would cost more than they do. Beyond L2, dst's order counts more.
    if (spec_.one_vector && stays_in_l2_ && sizes[rows] < std::min<Index>(sizes[planes], 5)) {
        std::swap(sizes[rows], sizes[planes]);
        for (std::size_t i = 0; i < count; ++i)
            std::swap(views[i].row_stride, views[i].plane_stride);
    }
    const auto is_dst = [&](const MapKernel::View& view) { return view.data == views[0].data; };
    const bool streams = streaming_ && starts_line(views[0].data) &&
                         std::none_of(views.begin() + 1, views.begin() + count, is_dst);
    const auto kernel = streams ? streaming_ : kernel_;
    if (!joins_rows_) return kernel({views.data(), sizes[planes], sizes[rows], sizes[columns]});

    // Short planes may continue each other too.
    const Index length = sizes[rows] * sizes[columns];
    const auto continues = [&](const MapKernel::View& view) {
        return view.plane_stride == length * view.column_stride;
    };
    if (spec_.tail == 0 && sizes[rows] == joined_ &&
        std::all_of(views.begin(), views.begin() + count, continues)) {
        return kernel({views.data(), 1, 1, sizes[planes] * length});
    }

    const Index whole = sizes[rows] / joined_;
    for (std::size_t i = 0; i < count; ++i) views[i].row_stride *= joined_;
    kernel({views.data(), sizes[planes], whole, joined_ * sizes[columns]});
    if (whole * joined_ == sizes[rows]) return;
    for (std::size_t i = 0; i < count; ++i) views[i].data += whole * views[i].row_stride;
    kernel({views.data(), sizes[planes], 1, sizes[rows] % joined_ * sizes[columns]});
}

}  // namespace lanewise::cpu
