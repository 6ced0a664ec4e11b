#include "cpu/attention/division.hpp"

#include <cmath>

#include "cpu/sweep.hpp"

namespace lanewise::cpu::attention {
namespace {

constexpr Index wanted_tasks = 64;
constexpr Index bundle_queries = 128;
constexpr Index fewest_split_keys = 512;
constexpr Index fewest_span_blocks = 32;

// Of a dimension that is counted from the end; 0 where the tensor is broadcast.
Index stride_at(const Tensor* tensor, int dim) {
    if (tensor == nullptr || -dim > tensor->rank()) return 0;
    return tensor->layout.stride(dim) * bytes_of(tensor->type);
}

}  // namespace

Geometry::Geometry(const ops::AttentionProblem& problem)
    : members(problem.group),
      queries(problem.src.size(-2)),
      keys(problem.key().size(-2)),
      depth(problem.src.size(-1)),
      width(problem.dst.size(-1)),
      scale(problem.scale),
      diagonal(problem.diagonal) {
    const std::array tensors{&problem.src, &problem.key(), &problem.value(), problem.mask(),
                             &problem.dst};
    if (tensors[mask] != nullptr) {
        mask_kind = tensors[mask]->type == u8 ? MaskKind::boolean : MaskKind::additive;
    }
    for (int i = 0; i < operand_count; ++i) {
        if (tensors[i] != nullptr) types[i] = tensors[i]->type;
        strides[i] = {stride_at(tensors[i], -3), stride_at(tensors[i], -2),
                      stride_at(tensors[i], -1)};
    }
    for (int dim = -problem.dst.rank(); dim < -2; ++dim) {
        const Index group = dim == -3 ? members : 1;
        std::array<Index, operand_count> steps{};
        for (int i = 0; i < operand_count; ++i) {
            steps[i] = stride_at(tensors[i], dim) * (i == key || i == value ? 1 : group);
        }
        heads.push(problem.dst.size(dim) / group, steps);
    }

    keys = seen_by(queries - 1);
    if (queries == 1) {
        // The members become the rows.
        diagonal.reset();
        std::swap(queries, members);
        for (const Operand each : {query, mask, dst}) strides[each].row = strides[each].member;
    }
}

Division::Division(const Geometry& geometry, bool across, const jit::Target& target)
    : geometry_(geometry),
      target_(target),
      widest_{across, target.vector_registers / (across ? 8 : 4), target.lanes, geometry.width},
      stream_rows_(across ? target.lanes : 1) {
    const Index capacity = widest_.streams * stream_rows_;
    member_parts_ = ceil_div(geometry.members, std::max<Index>(capacity / geometry.queries, 1));
    row_parts_ = ceil_div(geometry.queries, capacity);

    const Index blocks = ceil_div(geometry.keys, widest_.block());
    const Index most_splits = std::max<Index>(geometry.keys / fewest_split_keys, 1);
    const Index heads = std::min(geometry.heads.iterations(), wanted_tasks * largest_bundle);
    const Index worth = heads * panels() * std::min(most_splits, wanted_tasks) / wanted_tasks;
    bundle_size_ = std::clamp<Index>(std::min({bundle_queries / capacity, panels(), worth}), 1,
                                     largest_bundle);
    splits_ = std::clamp<Index>(wanted_tasks / (heads * bundles()), 1, most_splits);

    // Two levels of about equal length keep a long sum's error down.
    const auto root = static_cast<Index>(std::sqrt(ceil_div(blocks, splits_)));
    span_ = std::max(root, fewest_span_blocks) * widest_.block();
}

Queries Division::queries(Index panel) const {
    const Interval streams =
        share(ceil_div(geometry_.queries, stream_rows_), row_parts_, panel / member_parts_);
    return {
        share(geometry_.members, member_parts_, panel % member_parts_),
        {streams.begin * stream_rows_, std::min(streams.end * stream_rows_, geometry_.queries)}};
}

QueryPanel Division::form(const Queries& queries) const {
    QueryPanel panel = widest_;
    panel.streams = static_cast<int>(ceil_div(queries.count(), stream_rows_));
    return panel;
}

Interval Division::split(Index number) const {
    const Index block = widest_.block();
    const Interval blocks = share(ceil_div(geometry_.keys, block), splits_, number);
    return {blocks.begin * block, std::min(blocks.end * block, geometry_.keys)};
}

bool Division::reads_in_place(Operand operand) const {
    const DataType type = geometry_.types[operand];
    const Index length = operand == key ? geometry_.depth : geometry_.width;
    return (length <= 1 || geometry_.strides[operand].column == bytes_of(type)) &&
           (type == f32 || !widest_.across);
}

bool Division::shares_mask() const {
    const Strides& strides = geometry_.strides[mask];
    return strides.row == 0 && (strides.member == 0 || member_parts_ == geometry_.members);
}

// It is proportional to the number of keys, so that a decoder keeps its strategy and its kernels.
double Division::cycles() const {
    constexpr double weight_operations = 16;
    const jit::Core& core = target_.core;
    const auto lanes = static_cast<double>(target_.lanes);
    const auto elements = static_cast<double>(geometry_.depth + geometry_.width);
    const auto vectors = static_cast<double>(ceil_div(geometry_.depth, target_.lanes) +
                                             ceil_div(geometry_.width, target_.lanes));
    const auto panel_cycles = [&](Index panel) {
        const double streams = form(queries(panel)).streams;
        // Along, the lanes of each product are added: two shuffles and a sum, through memory.
        const double operations =
            widest_.across ? elements + weight_operations : vectors + 4 + weight_operations / lanes;
        const double loads = widest_.across ? elements : 2 * vectors;
        return (streams * operations + loads / 3) / core.multiply_adds;
    };
    double reading = 0;
    for (const Operand each : {key, value}) {
        const Index length = each == key ? geometry_.depth : geometry_.width;
        const auto bytes = static_cast<double>(length * bytes_of(geometry_.types[each]));
        reading += bytes / core.l3_bandwidth + (reads_in_place(each) ? 0 : vectors);
    }
    const double one_key =
        static_cast<double>(panels()) * (panel_cycles(0) + panel_cycles(panels() - 1)) / 2 +
        static_cast<double>(bundles()) * reading;
    return static_cast<double>(geometry_.heads.iterations()) *
           static_cast<double>(geometry_.keys + 1) * one_key;
}

}  // namespace lanewise::cpu::attention
