#include "cpu/attention/panel.hpp"

#include <cstring>
#include <limits>

namespace lanewise::cpu::attention {
namespace {

constexpr int most_panel_queries = 256;

void fill(std::byte* data, Index bytes, float value) {
    std::fill_n(reinterpret_cast<float*>(data), bytes / f32_bytes, value);
}

BlockCopy make_copy(Planner& planner, Conversion conversion, Sweep rows, Sweep columns) {
    BlockCopy copy(planner.target(), conversion, rows, columns);
    copy.fetch_kernel(planner);
    return copy;
}

}  // namespace

PanelSteps::PanelSteps(Planner& planner, const Geometry& geometry, const Division& division,
                       const Queries& sample)
    : geometry_(geometry),
      form_(division.form(sample)),
      queries_(form_.matrix(geometry.depth)),
      scores_(form_.scores()),
      outputs_(form_.outputs()),
      shares_mask_(division.shares_mask()),
      merge_(planner.kernel(TotalsKernel{form_, TotalsKernel::Job::merge})),
      normalise_(planner.kernel(TotalsKernel{form_, TotalsKernel::Job::normalise})),
      scale_(planner.kernel(ScanKernel{ScanKernel::Job::scale})) {
    const auto& strides = geometry.strides;
    const auto& types = geometry.types;
    const auto type_read = [&](Operand each) {
        return division.reads_in_place(each) ? types[each] : f32;
    };
    const Index rows = sample.rows.size();
    load_queries_ =
        make_copy(planner, {types[query], f32}, {rows, strides[query].row, queries_.row_stride},
                  {geometry.depth, strides[query].column, queries_.column_stride});
    store_ = make_copy(planner, {f32, types[dst]}, {rows, outputs_.row_stride, strides[dst].row},
                       {geometry.width, outputs_.column_stride, strides[dst].column});

    WeighKernel weigher{form_, type_read(value), geometry.mask_kind};
    if (weigher.mask != MaskKind::none) {
        weigher.shared_mask = shares_mask_;
        mask_bytes_ = shares_mask_ ? form_.block() * f32_bytes : scores_.bytes;
        load_mask_ =
            make_copy(planner, {types[mask], f32},
                      shares_mask_ ? Sweep{} : Sweep{rows, strides[mask].row, scores_.row_stride},
                      {form_.block(), strides[mask].column,
                       shares_mask_ ? f32_bytes : scores_.column_stride});
        find_other_ = planner.kernel(ScanKernel{ScanKernel::Job::find_other});
    }
    weigh_ = planner.kernel(weigher);
    if (weigher.mask != MaskKind::none || geometry.diagonal) {
        weigher.careful = true;
        weigh_carefully_ = planner.kernel(weigher);
        find_not_finite_ = planner.kernel(ScanKernel{ScanKernel::Job::find_not_finite});
    }

    if (!form_.across) {
        score_along_ = planner.kernel(ScoresKernel{form_, geometry.depth, type_read(key)});
        return;
    }
    Brgemm product;
    product.atom = *planner.target().atom(f32, f32);
    product.columns = form_.streams * form_.lanes;
    product.rows = tile_rows_ =
        Brgemm::tallest_tile(planner.target(), product.atom, product.columns);
    product.ahead_lines = geometry.has_solid_keys() ? 2 : 0;
    product.large_panel = queries_.bytes > planner.caches().l1 / 2;
    score_across_ = planner.kernel(product);
}

void PanelSteps::load(const BlockCopy& copy, Operand operand, const Panel& panel, Interval columns,
                      std::byte* to, const PanelMatrix& matrix) const {
    const Strides& strides = geometry_.strides[operand];
    const auto& [members, rows] = panel.queries;
    copy(panel.origins[operand] + columns.begin * strides.column, to, rows.size(), columns.size(),
         {members.size(), strides.member, rows.size() * matrix.row_stride});
}

void PanelSteps::pack_queries(const Panel& panel) const {
    if (panel.queries.count() * geometry_.depth * f32_bytes < queries_.bytes) {
        std::memset(panel.packed, 0, queries_.bytes);
    }
    load(load_queries_, query, panel, {0, geometry_.depth}, panel.packed, queries_);
    scale_({panel.packed, queries_.bytes, geometry_.scale});

    // The lanes that no copy of the mask reaches must show no key.
    if (!form_.across || shares_mask_ || panel.queries.count() % form_.lanes != 0) {
        fill(panel.mask, mask_bytes_, hiding_value(geometry_.mask_kind));
    }
}

void PanelSteps::clear(std::byte* totals) const {
    std::memset(totals, 0, form_.totals_bytes());
    fill(totals, form_.sums_offset(), std::numeric_limits<float>::lowest());
}

Interval PanelSteps::open(const Panel& panel, Interval block) const {
    const Interval seen = intersect(block, {0, geometry_.seen_by(panel.queries.rows.end - 1)});
    if (seen.empty() || geometry_.mask_kind == MaskKind::none) return seen;

    ScanKernel::Arguments scan{panel.mask, mask_bytes_, hiding_value(geometry_.mask_kind)};
    if (shares_mask_) {
        load_mask_(panel.origins[mask] + seen.begin * geometry_.strides[mask].column, scan.data, 1,
                   seen.size());
        scan.bytes = seen.size() * f32_bytes;
    } else {
        load(load_mask_, mask, panel, seen, scan.data, scores_);
        if (form_.across) scan.bytes = seen.size() * scores_.line_stride;
    }
    find_other_(scan);
    return scan.found != 0 ? seen : Interval{};
}

void PanelSteps::score(const Panel& panel, Index first_key, const KeyRows& keys) const {
    if (!form_.across) return score_along_({panel.packed, keys, panel.scores});
    const Brgemm::Segment whole{.count = geometry_.depth};
    Brgemm::Arguments product{.a = keys.data,
                              .a_stride = keys.stride,
                              .b = panel.packed,
                              .segments = &whole,
                              .segments_end = &whole + 1,
                              .partial = panel.scores};
    product.set_rows(keys.count, tile_rows_);
    product.ahead = panel.origins[key] + (first_key + keys.count) * geometry_.strides[key].row;
    product.ahead_step = bytes_of(geometry_.types[key]) * tile_rows_ * Brgemm::unroll;
    score_across_(product);
}

void PanelSteps::add(const Panel& panel, Index first_key, const KeyRows& keys,
                     const KeyRows& values, std::byte* totals, bool careful) const {
    const Interval rows = panel.queries.rows;
    const auto limit = [&](Index row) {
        return std::min(geometry_.seen_by(row) - first_key, keys.count);
    };
    std::array<float, most_panel_queries> limits;
    const bool limited = !form_.across || limit(rows.begin) < keys.count;
    const int count = limited ? form_.streams * (form_.across ? form_.lanes : 1) : 0;
    for (Index i = 0, row = rows.begin; i < count; ++i) {
        limits[i] = static_cast<float>(limit(row));
        if (++row == rows.end) row = rows.begin;
    }
    score(panel, first_key, keys);
    (careful ? weigh_carefully_
             : weigh_)({panel.scores, panel.mask, limited ? limits.data() : nullptr, values, totals,
                        panel.errands});
}

bool PanelSteps::may_be_spoilt(std::byte* totals) const {
    if (!weigh_carefully_) return false;
    const ScanKernel::Arguments scan{totals + form_.outputs_offset(), outputs_.bytes};
    find_not_finite_(scan);
    return scan.found != 0;
}

void PanelSteps::finish(const Panel& panel, std::byte* totals) const {
    const auto& [members, rows] = panel.queries;
    normalise_({totals});
    store_(totals + form_.outputs_offset(), const_cast<std::byte*>(panel.origins[dst]), rows.size(),
           geometry_.width,
           {members.size(), rows.size() * outputs_.row_stride, geometry_.strides[dst].member});
}

BlockSource::BlockSource(Planner& planner, const Geometry& geometry, const Division& division,
                         Operand operand)
    : stride_(geometry.strides[operand].row),
      length_(operand == key ? geometry.depth : geometry.width),
      pitch_(round_up(length_ * f32_bytes, cache_line)) {
    if (division.reads_in_place(operand)) return;
    bytes_ = division.block() * pitch_;
    copy_ = make_copy(planner, {geometry.types[operand], f32}, {division.block(), stride_, pitch_},
                      {length_, geometry.strides[operand].column, f32_bytes});
}

KeyRows BlockSource::fetch(const std::byte* head, Interval block, std::byte* copy) const {
    const std::byte* first = head + block.begin * stride_;
    if (bytes_ == 0) return {first, stride_, block.size()};
    copy_(first, copy, block.size(), length_);
    return {copy, pitch_, block.size()};
}

}  // namespace lanewise::cpu::attention
