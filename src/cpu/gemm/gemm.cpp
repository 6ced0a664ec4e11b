#include "cpu/gemm/gemm.hpp"

#include "core/text.hpp"
#include "cpu/kernels/dot_tile.hpp"

namespace lanewise::cpu {
namespace {

double panel_cycles(const jit::Target& target, const GemmShape& shape, Index panel, Index rows) {
    constexpr double tile_overhead = 30;
    const jit::Core& core = target.core;
    const jit::DotAtom& atom = shape.panels.atom();
    const int columns = shape.panels.columns(panel);
    const bool is_wide = shape.wide.panels > 1 && panel < shape.wide_panels();
    const double sharers = is_wide ? real(shape.wide.panels) : 1;
    const double tiles =
        real(ceil_div(rows, is_wide ? shape.wide.rows : shape.tile_rows(target, panel)));
    const double height = static_cast<double>(rows) / tiles;
    const auto vectors = static_cast<double>(ceil_div(columns, target.lanes));

    // Which atom multiplies bytes may depend on their values.
    const jit::DotAtom* faster = seven_bit_atom(target, atom);
    const double width = sharers * vectors + (shape.zero_points.b ? 1 : 0);
    const double arithmetic =
        (DotTile::cycles(target, atom, height, width) +
         DotTile::cycles(target, faster != nullptr ? *faster : atom, height, width)) /
        (2 * sharers);
    const double group = std::max(
        arithmetic, static_cast<double>(shape.panels.row_bytes(panel)) / core.l2_bandwidth);
    const auto groups = static_cast<double>(ceil_div(shape.panels.k(), atom.k));
    const double zero_row =
        shape.has_zero_row() ? groups * DotTile::cycles(target, atom, 1, vectors, 2) : 0;
    const double chunk = tile_overhead / sharers + height * vectors;
    return zero_row + tiles * (groups * group + static_cast<double>(shape.chunks.count()) * chunk +
                               height * vectors * shape.epilogue.cycles(target.lanes));
}

// About how many turns of the inner loop so many tiles take. Rows that skip taps have fewer.
Index turns_of(const Panels& panels, double tiles, Index k) {
    constexpr double haste = 1.2;
    return static_cast<Index>(
        std::max(tiles * real(k) / (haste * Brgemm::unroll * panels.atom().k), 1.0));
}

std::optional<Lookahead> lookahead_for(const GemmShape& shape, Index tiles) {
    constexpr int most_steps = 4;
    if (!shape.far_weights) return {};
    const Index turns = turns_of(shape.panels, real(tiles), shape.chunks.size());
    const int steps = Lookahead::covering(shape.plain_chunk(nullptr, 0, 0), turns, 1).steps;
    return Lookahead{.steps = std::min(steps, most_steps), .gaps = true};
}

// Enough lines a turn to bring the next chunk of weights during this one, or the next rows of src
// or dst during these. Each costs a little, and more than four ask for more than memory gives.
int ahead_lines(const GemmShape& shape, const Caches& caches, Index rows, Index tile_rows) {
    const Panels& panels = shape.panels;
    const Index bytes_a_turn = Brgemm::unroll * panels.row_bytes(0);
    const Index for_weights = ceil_div(bytes_a_turn, ceil_div(rows, tile_rows) * cache_line);
    const Index for_src =
        ceil_div(Brgemm::unroll * panels.atom().k * bytes_of(panels.atom().a) * tile_rows,
                 panels.count() * cache_line);
    const Index for_dst = ceil_div(bytes_a_turn * tile_rows,
                                   std::max<Index>(panels.k() / panels.atom().k, 1) * cache_line);
    if (shape.streams_a) return static_cast<int>(for_src);

    // One tile uses wide weights as they arrive, and a second stream only gets in their way. So
    // it does beside a large matrix that is read in place.
    if (rows <= tile_rows && for_weights > 4) return 0;
    if (shape.weights_step > panels.row_bytes(0) && panels.bytes() > caches.l2 / 3) return 0;
    const Index needed = std::max({for_weights, for_src, for_dst});
    if (needed > 2) return 4;
    return needed > 1 || panels.row_bytes(0) > 2 * cache_line ? 2 : 1;
}

// Updates the worker's note, and tells whether the block's packed weights come from beyond L2.
bool note_weights(const Gemm::Block& block, Index panels) {
    if (block.packer != nullptr) return false;
    if (block.resident == nullptr) return true;
    const bool cold = *block.resident != block.weights;
    if (block.panels.end == panels) *block.resident = block.weights;
    return cold;
}

}  // namespace

Index wide_tile_rows(const jit::Target& target, const Panels& panels, Index rows) {
    constexpr Index most_rows = GemmShape::WideTile::most_rows;
    constexpr Index short_sum = 32;
    constexpr Index tiny_sum = 4;
    if (panels.count() < 2 || panels.width() != Index{2} * target.lanes ||
        panels.atom().sum != f32 || panels.atom().by_lane) {
        return 0;
    }
    if (rows <= most_rows) return rows;
    return panels.k() > short_sum ? 0 : panels.k() <= tiny_sum ? 2 : most_rows;
}

void ChunkProduct::strided(const std::byte* a, Index stride, Index rows, Segments segments) {
    arguments_.a = a;
    arguments_.a_stride = stride;
    run(rows, segments);
}

void ChunkProduct::listed(const std::byte* a, const Index* list, Index rows, Segments segments) {
    arguments_.a = a;
    arguments_.list = list;
    run(rows, segments);
}

void ChunkProduct::run(Index rows, Segments segments) {
    const bool keeps_sums =
        segments.empty() && arguments_.addends == 1 && arguments_.views == nullptr;
    if (!keeps_sums) {
        arguments_.set_rows(rows, tile_rows_);
        arguments_.segments = segments.data();
        arguments_.segments_end = segments.data() + segments.size();
        kernel_(arguments_);
    }
    arguments_.first_row += rows;
    arguments_.partial += rows * row_bytes_;
}

void StridedRows::multiply(ChunkProduct& product) const {
    const Brgemm::Segment whole{product.k().begin * step_, 0, product.k().size()};
    product.strided(a_, stride_, rows(), {&whole, 1});
}

int GemmShape::tile_rows(const jit::Target& target, Index panel) const {
    return Brgemm::tallest_tile(target, panels.atom(), panels.columns(panel),
                                zero_points.b.has_value());
}

void GemmShape::widen_tiles(const jit::Target& target, Index rows) {
    constexpr Index most_panels = 4;
    const Index height = wide_tile_rows(target, panels, rows);
    if (height == 0 || packs_weights || (copied_a && chunks.count() > 1)) {
        return;
    }
    const Index fitting = DotTile::widest(target, panels.atom(), static_cast<int>(height)) / 2;
    const Index count = even_part(wide_panels(), std::clamp<Index>(fitting, 1, most_panels));
    if (count > 1) wide = {static_cast<int>(height), count, height == rows};
}

Ranges GemmShape::plain_chunk(const std::byte* weights, Index panel, Index chunk) const {
    const auto [k_stride, n_stride] = *far_weights;
    const Interval k = chunks[chunk];
    const std::byte* first = weights + k.begin * k_stride + panel * panels.width() * n_stride;
    if (n_stride < k_stride) return {first, panels.columns(panel) * n_stride, k_stride, k.size()};
    return {first, k.size() * k_stride, n_stride, panels.columns(panel)};
}

double GemmShape::cycles(const jit::Target& target, Index rows) const {
    const Index last = panels.count() - 1;
    return static_cast<double>(last) * panel_cycles(target, *this, 0, rows) +
           panel_cycles(target, *this, last, rows);
}

Gemm::Gemm(Planner& planner, GemmShape shape, Index max_rows, Index panel_group)
    : shape_(std::move(shape)),
      panel_group_(panel_group),
      partial_bytes_(round_up(max_rows * panels().sum_bytes(0), cache_line)),
      stack_bytes_(shape_.chunks.levels() * partial_bytes_),
      full_tile_rows_(shape_.tile_rows(planner.target(), 0)),
      last_tile_rows_(shape_.tile_rows(planner.target(), panels().count() - 1)),
      ahead_lines_(ahead_lines(shape_, planner.caches(), max_rows, full_tile_rows_)),
      lookahead_(lookahead_for(shape_, ceil_div(max_rows, full_tile_rows_))),
      zero_row_bytes_(shape_.has_zero_row() ? round_up(shape_.chunks.size(), cache_line) : 0),
      kernels_(fetch_kernels(planner, panels().atom())) {
    if (const jit::DotAtom* faster = seven_bit_atom(planner.target(), panels().atom())) {
        seven_bit_kernels_ = fetch_kernels(planner, *faster);
        seven_bit_test_ = SevenBitTest(planner);
    }
    if (const Index count = shape_.wide.panels; count > 1) {
        wide_kernels_ = {fetch_wide_kernel(planner, 0),
                         fetch_wide_kernel(planner, (shape_.wide_panels() - 1) / count * count)};
    }
}

Brgemm Gemm::spec_of(const Planner& planner, const jit::DotAtom& atom, int columns) const {
    // A whole sum has no other segments to hide its loops behind, least of all in a tile of one
    // vector. Longer code is slow to decode.
    const bool is_whole = !shape_.listed_rows && shape_.usual_segment == 0;
    const Index segment = is_whole ? panels().k() : shape_.usual_segment;
    const Index most_operations = !is_whole ? 0 : panels().n() <= planner.target().lanes ? 64 : 16;
    const Index most_groups =
        std::max(Brgemm::short_segment, most_operations / (atom.operations + atom.a_operations));
    const bool is_short =
        segment > 0 && segment <= most_groups * atom.k && shape_.chunks.count() == 1;
    const bool is_panel =
        shape_.weights_step == panels().row_bytes(0) && panels().n() == panels().width();
    return {.atom = atom,
            .rows = columns == panels().columns(0) ? full_tile_rows_ : last_tile_rows_,
            .columns = columns,
            .listed_rows = shape_.listed_rows,
            .ahead_lines = ahead_lines_,
            .large_panel = panels().offset(0, shape_.chunks.size()) > planner.caches().l1 / 2,
            .epilogue = shape_.epilogue,
            .usual_count = is_short ? segment : 0,
            .always_usual = is_short && is_whole,
            .has_zero_row = shape_.has_zero_row(),
            .b_zero_points = shape_.zero_points.b,
            .transposed_a = shape_.reads_transposed_a(),
            .strided_b = shape_.weights_step != 0 && !is_panel,
            .ahead_level = shape_.streams_a ? 1 : 2,
            .lookahead = lookahead_};
}

PanelKernels<Brgemm> Gemm::fetch_kernels(Planner& planner, const jit::DotAtom& atom) const {
    return {planner, panels(), [&](int columns) { return spec_of(planner, atom, columns); }};
}

KernelRef<Brgemm::Arguments> Gemm::fetch_wide_kernel(Planner& planner, Index first) const {
    const Index count = std::min(shape_.wide.panels, shape_.wide_panels() - first);
    const Index columns = (count - 1) * panels().width() + panels().columns(first + count - 1);
    Brgemm spec = spec_of(planner, panels().atom(), static_cast<int>(columns));
    spec.rows = shape_.wide.rows;
    spec.panels = static_cast<int>(count);
    if (shape_.wide.has_all_rows) spec.ahead_lines = 0;  // The hardware follows its streams.
    spec.lookahead.reset();
    return planner.kernel(spec);
}

// The panels of a group that share a tile, if any do.
Interval Gemm::wide_tile(const Block& block, Interval group) const {
    const Index count = shape_.wide.panels;
    if (count == 1 || (block.packer != nullptr && shape_.weights_step == 0)) return {};
    const Index end = std::min(group.begin + count, shape_.wide_panels());
    return group.begin % count == 0 && end <= group.end ? Interval{group.begin, end} : Interval{};
}

Index Gemm::scratch_bytes(bool plain_weights) const {
    const bool packs = plain_weights && shape_.weights_step == 0;
    const Index packed_chunk = packs ? panels().offset(0, shape_.chunks.size()) : 0;
    return panel_group_ * stack_bytes_ + zero_row_bytes_ + round_up(packed_chunk, cache_line);
}

std::string Gemm::describe() const {
    return text("tiles of {}x{}, K in {} chunks of {}{}{}",
                shape_.wide.panels > 1 ? shape_.wide.rows : full_tile_rows_,
                shape_.wide.panels * panels().columns(0), shape_.chunks.count(),
                shape_.chunks[0].size(),
                shape_.copied_a      ? ", src transposed by chunks"
                : shape_.a_step != 0 ? ", transposed src in place"
                                     : "",
                shape_.weights_step != 0 ? ", plain weights in place" : "");
}

Ranges Gemm::chunk_after(const Block& block, Interval group, Index panel, Index chunk) const {
    const auto chunk_of = [&](const std::byte* weights, Index its_panel, Index its_chunk) {
        if (block.packer != nullptr) return shape_.plain_chunk(weights, its_panel, its_chunk);
        const Interval k = shape_.chunks[its_chunk];
        const Index begin = panels().offset(its_panel, k.begin);
        return Ranges{weights + begin, panels().offset(its_panel, k.end) - begin};
    };
    if (panel + 1 < group.end) return chunk_of(block.weights, panel + 1, chunk);
    if (chunk + 1 < shape_.chunks.count()) return chunk_of(block.weights, group.begin, chunk + 1);
    if (group.end < block.panels.end) return chunk_of(block.weights, group.end, 0);
    if (block.next_weights != nullptr) return chunk_of(block.next_weights, block.next_panel, 0);
    return chunk_of(block.weights, group.end % panels().count(), 0);
}

void Gemm::aim_at_chunk(Brgemm::Arguments& arguments, const Block& block, Index panel, Interval k,
                        std::byte* packed_chunk) const {
    arguments.b_step = panels().row_bytes(panel);
    if (block.packer == nullptr) {
        arguments.b = block.weights + panels().offset(panel, k.begin);
        arguments.panel_stride = panels().offset(1);
    } else if (shape_.weights_step == 0) {
        (*block.packer)(block.weights, panel, k, packed_chunk);
        arguments.b = packed_chunk;
    } else {
        arguments.b_step = shape_.weights_step;
        arguments.panel_stride = panels().row_bytes(0);
        arguments.b = block.weights + k.begin * shape_.weights_step + panel * panels().row_bytes(0);
    }
}

void Gemm::choose_kernel(ChunkProduct& product, Interval tile, bool is_wide,
                         bool seven_bits) const {
    product.row_bytes_ = tile.size() * panels().sum_bytes(tile.begin);
    if (is_wide) {
        product.kernel_ = wide_kernels_[tile.end == shape_.wide_panels() ? 1 : 0];
        product.tile_rows_ = shape_.wide.rows;
    } else {
        product.kernel_ = (seven_bits ? *seven_bit_kernels_ : kernels_)[tile.begin];
        product.tile_rows_ = tile.end < panels().count() ? full_tile_rows_ : last_tile_rows_;
    }
}

void Gemm::multiply(const RowSource& rows, const Block& block, std::byte* scratch) const {
    const Chunks& chunks = shape_.chunks;
    const double tiles = static_cast<double>(rows.rows()) / full_tile_rows_;
    std::byte* zero_row = scratch + panel_group_ * stack_bytes_;
    std::byte* packed_chunk = zero_row + zero_row_bytes_;
    const bool seven_bit_rows =
        seven_bit_kernels_ && rows.has_seven_bits(seven_bit_test_, panels().k());

    ChunkProduct product;
    Brgemm::Arguments& arguments = product.arguments_;
    arguments.zero_row = zero_row;
    arguments.a_step = shape_.a_step;
    const auto prefetch = [&](Ranges region, Index k) {
        const Index turns = turns_of(panels(), tiles, k);
        if (region.width == 0) region.data = scratch;
        if (lookahead_) arguments.lookahead = lookahead_->start(region, turns);
        arguments.ahead = region.data;
        arguments.ahead_step = std::min(static_cast<Index>(real(region.width) / real(turns)) + 1,
                                        ahead_lines_ * cache_line);
    };
    const bool cold = !shape_.streams_a && (note_weights(block, panels().count()) || lookahead_);
    if (!cold)
        prefetch({block.next_rows.data, block.next_rows.bytes}, block.panels.size() * panels().k());

    for (Index first = block.panels.begin; first < block.panels.end; first += panel_group_) {
        const Interval group{first, std::min(first + panel_group_, block.panels.end)};
        const Interval wide = wide_tile(block, group);
        for (Index chunk = 0; chunk < chunks.count(); ++chunk) {
            const Chunks::Addition addition = chunks.addition(chunk);
            product.k_ = chunks[chunk];
            arguments.addends = addition.addends;
            arguments.views = chunk + 1 == chunks.count() ? block.views : nullptr;
            bool seven_bits = seven_bit_rows;
            if (zero_row_bytes_ > 0) {
                shape_.zero_points.write_row(block.a_zero_points, product.k_, zero_row);
                seven_bits = seven_bits && seven_bit_test_(zero_row, product.k_.size());
            }

            for (Index panel = group.begin, count = 0; panel < group.end; panel += count) {
                const bool is_wide = panel < wide.end;
                count = is_wide ? wide.size() : 1;
                aim_at_chunk(arguments, block, panel, product.k_, packed_chunk);
                if (cold && !(is_wide && shape_.wide.has_all_rows))
                    prefetch(chunk_after(block, group, panel + count - 1, chunk),
                             product.k_.size());
                arguments.partial_stride = count * partial_bytes_;
                arguments.partial = scratch + (panel - first) * stack_bytes_ +
                                    addition.level * arguments.partial_stride;
                arguments.first_row = 0;
                arguments.first_column = panel * panels().width() - block.view_column;
                if (const auto& points = shape_.zero_points.b) {
                    arguments.b_zero_points =
                        block.b_zero_points + panel * panels().width() * points->stride;
                }
                choose_kernel(product, {panel, panel + count}, is_wide, seven_bits);
                rows.multiply(product);
            }
        }
    }
}

}  // namespace lanewise::cpu
