#include "cpu/pooling/pass.hpp"

#include <bit>
#include <cmath>
#include <numeric>

namespace lanewise::cpu::pooling {
namespace {

using Source = WindowKernel::Source;

constexpr Index most_unrolled = 5;  // Taps.
constexpr double call_cycles = 200;

// The most taps of one window that fall inside src.
Index taps_inside(const ops::Window& window) {
    Index taps = 1;
    for (const ops::WindowAxis& axis : window.axes) {
        taps *= std::min(axis.taps, ceil_div(axis.input, axis.dilation));
    }
    return taps;
}

// Few channels, last, are one long row to a window that moves by one. Gives the number of
// neighbours that fill whole vectors, or 0 if they cannot be taken together.
Index fusible_columns(const Geometry& geometry, Index vector) {
    const Sweep lanes = geometry.lanes;
    const Index src = bytes_of(geometry.src_type);
    const Index dst = bytes_of(geometry.dst_type);
    const bool flat = (lanes.count == 1 || (lanes.src == src && lanes.dst == dst)) &&
                      geometry.src[2] == lanes.count * src &&
                      geometry.dst[2] == lanes.count * dst && geometry.window.axes[2].stride == 1;
    return flat && lanes.count < 4 * vector ? vector / std::gcd(lanes.count, vector) : 0;
}

WindowKernel kernel_for(const Geometry& geometry, Index vector, bool padded_rows, bool fused) {
    const Sweep lanes = geometry.lanes;
    const auto is_long = [](const ops::WindowAxis& axis) { return axis.taps > 1; };
    const bool sum = reduction_of(geometry.kind) == Reduction::sum;
    WindowKernel kernel{
        .reduction = reduction_of(geometry.kind),
        .src = geometry.src_type,
        .dst = geometry.dst_type,
        .axes = std::max(static_cast<int>(std::ranges::count_if(geometry.window.axes, is_long)), 1),
        .tail = static_cast<int>(lanes.count % vector),
        .scattered = lanes.count > 1 && lanes.dst != bytes_of(geometry.dst_type),
        .blocked = sum && taps_inside(geometry.window) > sum_block,
        .scale_by_lane = sum && padded_rows};
    if (lanes.count > 1 && lanes.src != bytes_of(geometry.src_type)) {
        const bool alternate = padded_rows && lanes.src == 2 * f32_bytes;
        kernel.source = alternate ? Source::alternate : Source::gathered;
    }
    if (kernel.source == Source::gathered) return kernel;

    // Neighbouring vectors share a pointer, so they fill a tile first.
    const auto whole = static_cast<unsigned>(std::clamp<Index>(lanes.count / vector, 1, 4));
    const int most = WindowKernel::accumulators / (kernel.source == Source::alternate ? 2 : 1);
    kernel.outputs =
        kernel.scattered ? 4 : std::max(most / static_cast<int>(std::bit_floor(whole)), 2);
    kernel.vectors = (whole > 1 || fused) && !kernel.scattered ? most : 1;
    return kernel;
}

}  // namespace

std::optional<std::vector<Box>> boxes_of(const ops::PoolingProblem& problem) {
    for (int dim = 2; dim < problem.src.rank(); ++dim) {
        if (!even_stride(problem.src, dim) || !even_stride(problem.dst, dim)) return std::nullopt;
    }
    return cover(problem.src, problem.dst, ~spatial_dims);
}

Reduction reduction_of(Pooling::Kind kind) {
    return kind == Pooling::Kind::max ? Reduction::maximum : Reduction::sum;
}

double streaming_cycles(const ops::PoolingProblem& problem, const Box& box,
                        const Planner& planner) {
    const Index images = problem.dst.size(0) * problem.dst.size(1);
    const Index elements =
        (problem.src.elements() + problem.dst.elements()) / images * box.elements();
    return static_cast<double>(elements * f32_bytes) / planner.target().core.l2_bandwidth;
}

Run::Run(const ops::WindowAxis& axis, Pooling::Kind kind, Interval from)
    : outputs(from), taps{0, axis.taps}, divisor(axis.taps) {
    const Index last_input = axis.input_at(from.end - 1, axis.taps - 1);
    if (axis.input_at(from.begin, 0) >= 0 && last_input < axis.input) return;

    outputs.end = std::min(from.end, axis.same_taps_until(from.begin));
    taps = axis.taps_inside(from.begin);
    if (kind != Pooling::Kind::average_with_padding) {
        divisor = std::max<Index>(taps.size(), 1);
    } else if (last_input >= axis.input + axis.padding_end) {
        ops::WindowAxis padded = axis;
        padded.input += axis.padding + axis.padding_end;
        padded.padding = 0;
        outputs.end = std::min(outputs.end, padded.same_taps_until(from.begin));
        divisor = std::max<Index>(padded.taps_inside(from.begin).size(), 1);
    }
}

Geometry::Geometry(const ops::PoolingProblem& problem, Sweep all_planes, Sweep all_lanes)
    : kind(problem.kind),
      src_type(problem.src.type),
      dst_type(problem.dst.type),
      window(problem.window),
      planes(all_planes),
      lanes(all_lanes) {
    for (int dim = 2; dim < problem.src.rank(); ++dim) {
        src[dim + 3 - problem.src.rank()] = *even_stride(problem.src, dim);
        dst[dim + 3 - problem.src.rank()] = *even_stride(problem.dst, dim);
    }
}

Geometry Geometry::after(const Geometry& first) const {
    Geometry rest = *this;
    for (const int axis : {0, 1}) rest.pass_through(axis, outputs(axis).count);
    rest.src_type = first.dst_type;
    rest.src = first.dst;
    rest.planes.src = first.planes.dst;
    rest.lanes.src = first.lanes.dst;
    return rest;
}

[[gnu::cold]] Pass::Pass(const jit::Target& target, const Geometry& geometry, bool padded_rows)
    : geometry_(geometry),
      fused_columns_(padded_rows ? 0 : fusible_columns(geometry, target.lanes)),
      spec_(kernel_for(geometry, target.lanes, padded_rows, fused_columns_ > 0)) {
    const auto lanes = static_cast<double>(geometry.lanes.count);
    double vectors = std::ceil(lanes / target.lanes);
    if (fused_columns_ > 0) {
        // Borders, and what is left of a row, still go a column at a time.
        const ops::WindowAxis& width = geometry.window.axes[2];
        const Index loose = std::min(fused_columns_ / 2 + width.taps - 1, width.output);
        vectors = std::lerp(
            lanes / target.lanes, vectors,
            static_cast<double>(loose) / static_cast<double>(std::max<Index>(width.output, 1)));
    }
    const double one_by_one = std::min<double>(lanes, target.lanes);
    const bool straddles =
        padded_rows || (fused_columns_ == 0 && geometry.src[1] % target.vector_bytes() != 0);
    const double load = (straddles ? 1.75 : 1) + (spec_.reduction == Reduction::maximum ? 0.5 : 0) +
                        (geometry.src_type == f32 ? 0 : 0.75) +
                        (geometry.window.taps() > most_unrolled ? 0.35 : 0);
    const std::array load_cycles{load, load + 0.5, 10 + 2 * one_by_one};  // For each Source.
    const double store_cycles = (straddles ? 7 : 3) + (spec_.scattered ? one_by_one : 0);
    const auto taps = static_cast<double>(taps_inside(geometry.window));
    cycles_ = static_cast<double>(geometry.window.outputs()) * vectors *
              (taps * load_cycles[static_cast<int>(spec_.source)] + store_cycles);

    // With too few outputs for a tile each tap waits for the one before. A tail goes through the
    // windows anew, and finds large ones no longer in the cache.
    const bool passes_twice = lanes > target.lanes && spec_.tail > 0;
    if (geometry.window.outputs() * geometry.planes.count < spec_.outputs)
        cycles_ = std::max(cycles_, taps * (passes_twice ? 2 : 1) * target.core.latency);
    if (passes_twice && taps > sum_block)
        cycles_ += real(geometry.window.outputs()) * taps * cache_line / target.core.l3_bandwidth;

    // The borders take calls of their own.
    const auto& [depth, height, width] = geometry.window.axes;
    const auto runs = [](const ops::WindowAxis& axis) {
        return std::min(axis.output,
                        1 + 2 * ceil_div(std::max<Index>(axis.padding, 0), axis.stride));
    };
    cycles_ += call_cycles * real(depth.output) * real(runs(height)) * real(runs(width)) /
               real(geometry.planes.count);
}

void Pass::fetch_kernel(Planner& planner) {
    whole_taps_.fill(1);
    bool all_whole = true;
    auto taps = whole_taps_.begin();
    for (int i = 2; i >= 0; --i) {
        const ops::WindowAxis& axis = geometry_.window.axes[i];
        if (axis.taps > 1) *taps++ = axis.taps;
        all_whole &=
            axis.padding == 0 && axis.input_at(axis.output - 1, axis.taps - 1) < axis.input;
    }
    if (geometry_.window.taps() <= most_unrolled && spec_.source != Source::gathered) {
        WindowKernel whole = spec_;
        whole.unrolled = whole_taps_;
        whole_ = planner.kernel(whole);
    }
    if (!whole_ || !all_whole) kernel_ = planner.kernel(spec_);
}

void Pass::operator()(const std::byte* src, std::byte* dst, const Part& part,
                      const float* lane_scales) const {
    const auto run_of = [&](int axis, Index begin, Index end) {
        return Run(geometry_.window.axes[axis], geometry_.kind, {begin, end});
    };
    const Run depth = run_of(0, part.depth, part.depth + 1);
    for (Index row = part.rows.begin; row < part.rows.end;) {
        const Run rows = run_of(1, row, part.rows.end);
        for (Index column = part.columns.begin; column < part.columns.end;) {
            const Run columns = run_of(2, column, part.columns.end);
            const float scale =
                1 / static_cast<float>(depth.divisor * rows.divisor * columns.divisor);
            pool({.src = src,
                  .dst = dst + (row - part.rows.begin) * geometry_.dst[1] +
                         (column - part.columns.begin) * geometry_.dst[2],
                  .outputs = {geometry_.planes.first(part.planes)},
                  .lanes = geometry_.lanes.first(part.lanes),
                  .scales = spec_.scale_by_lane ? lane_scales : &scale},
                 {depth, rows, columns});
            column = columns.outputs.end;
        }
        row = rows.outputs.end;
    }
}

// Strides and dilations may be huge, but not along an axis that takes two steps inside src.
void Pass::pool(WindowKernel::Arguments arguments, const std::array<Run, 3>& runs) const {
    const bool inside = std::ranges::none_of(runs, [](const Run& run) { return run.taps.empty(); });
    auto taps = arguments.taps.begin();
    for (int i = 2; i >= 0; --i) {
        const ops::WindowAxis& axis = geometry_.window.axes[i];
        const Run& run = runs[i];
        const Index stride = inside ? geometry_.src[i] : 0;
        const auto sweep = [&](Interval steps, Index inputs) {
            return Sweep{steps.size(), steps.size() > 1 ? inputs * stride : 0, geometry_.dst[i]};
        };
        arguments.src += axis.input_at(run.outputs.begin, run.taps.begin) * stride;
        if (axis.taps > 1) *taps++ = sweep(run.taps, axis.dilation);
        if (i > 0) arguments.outputs[i] = sweep(run.outputs, axis.stride);
    }
    if (!inside) arguments.taps.fill({.count = 0});

    Sweep& columns = arguments.outputs[2];
    if (fused_columns_ > 0 && columns.count >= fused_columns_ &&
        arguments.lanes.count == geometry_.lanes.count) {
        const Index fused = columns.count / fused_columns_ * fused_columns_;
        WindowKernel::Arguments flat = arguments;
        flat.outputs[2] = {};
        flat.lanes.count *= fused;
        launch(flat);
        arguments.src += fused * columns.src;
        arguments.dst += fused * columns.dst;
        columns.count -= fused;
    }
    if (columns.count > 0) launch(arguments);
}

// Tiles lie along the innermost sweep that is long enough for one.
void Pass::launch(WindowKernel::Arguments arguments) const {
    auto& [planes, rows, columns] = arguments.outputs;
    if (columns.count < spec_.outputs && rows.count > columns.count) std::swap(columns, rows);
    if (columns.count < spec_.outputs && planes.count > columns.count) std::swap(columns, planes);
    const bool is_whole =
        whole_ && std::ranges::equal(arguments.taps, whole_taps_, {}, &Sweep::count);
    (is_whole ? whole_ : kernel_)(arguments);
}

}  // namespace lanewise::cpu::pooling
