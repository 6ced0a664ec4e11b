#include "cpu/windows/pass.hpp"

#include <cmath>

#include "core/types.hpp"
#include "cpu/kernels/reduction.hpp"

namespace lanewise::cpu::windows {
namespace {

using Mode = TapKernel::Mode;
using Taps = TapKernel::Taps;

TapKernel::Access access_to(const Block& block) {
    return {block.type, block.lane != bytes_of(block.type)};
}

// Whether the axis changes nothing: its one weight is 1, and its code is 0.
bool is_idle(const Axis& axis) { return axis.single && axis.inputs == 1 && axis.outputs == 1; }

}  // namespace

Index Pass::widest_step(const jit::Target& target, const Filter& filter) {
    double taps = 1;
    for (const auto& axis : filter.axes) taps *= static_cast<double>(axis->most_taps);
    const bool paired = filter.units[2] != 0 || (filter.mode != Mode::maximum && taps > sum_block);
    return Index{target.lanes} * std::min(8, target.vector_registers / (paired ? 4 : 2));
}

[[gnu::cold]] Pass::Pass(const jit::Target& target, const Filter& filter, AxisSet axes,
                         const Blocks& formats, Lanes lanes, Planes planes)
    : filter_(&filter),
      views_{formats.dst},
      vector_(target.lanes),
      spec_{.mode = filter.mode,
            .step = static_cast<int>(lanes.step),
            .rest = static_cast<int>(lanes.all % lanes.step),
            .one_tile = lanes.part == lanes.step,
            .planes = {static_cast<int>(planes.together),
                       static_cast<int>(planes.all % planes.together)},
            .lone_rest = planes.are_blocks,
            .src = access_to(formats.src),
            .dst = access_to(formats.dst)} {
    views_.insert(views_.end(), formats.operands.begin(), formats.operands.end());
    if (formats.codes) spec_.codes = access_to(*formats.codes);
    if (formats.indices) spec_.indices = access_to(*formats.indices);

    double taps = 1;
    double most_taps = 1;
    tile_cycles_ = 5;
    for (int i = 0; i < 3; ++i) {
        const Axis& axis = *filter.axes[i];
        if (!axes[i] || (is_idle(axis) && axis.places == 1)) continue;
        spec_.taps[i] = axis.single ? Taps{1, 1} : Taps{Taps::any};
        if (axis.single) continue;
        tile_cycles_ +=
            taps * (axis.most_taps > 3 ? 3 + 1.5 * axis.usual_taps : 0.5 + axis.usual_taps);
        taps *= axis.usual_taps;
        most_taps *= static_cast<double>(axis.most_taps);
    }
    tile_cycles_ /= real(planes.together);
    spec_.exact = filter.mode == Mode::scaled_sum && is_int8(spec_.src.type) && most_taps < 0x1p23;
    spec_.blocked = filter.mode != Mode::maximum && !spec_.exact && most_taps > sum_block;
    const bool gathers = spec_.src.strided || spec_.codes.value_or(spec_.src).strided;
    if (!spec_.blocked && (!gathers || lanes.step == 1)) unroll();

    const auto one_by_one = static_cast<double>(std::min(lanes.step, vector_));
    const auto move = [&](const std::optional<Block>& block) {
        if (!block) return 0.0;
        if (access_to(*block).strided && lanes.step > 1) return 10 + 2 * one_by_one;
        return block->type == s64 ? 2.5 : 1;
    };
    const bool converts = spec_.src.type != f32 && !spec_.exact &&
                          (spec_.src.type != u8 || filter.mode != Mode::maximum);
    vector_cycles_ = taps * (move(formats.src) + (converts ? 0.75 : 0) + move(formats.codes) +
                             (formats.indices                ? 2
                              : filter.mode == Mode::maximum ? 0.3
                                                             : 0)) +
                     move(formats.indices);
    for (const Block& view : views_) vector_cycles_ += view.lane == 0 ? 1 : 1 + move(view);

    // Their maximum takes four bytes in each lane.
    if (filter.mode == Mode::maximum && is_int8(spec_.src.type) &&
        spec_.dst.type == spec_.src.type && !formats.indices && !gathers && lanes.step % 4 == 0) {
        vector_cycles_ /= 3;
    }

    // The chain of a large window's maxima is too long to overlap with the next.
    if (filter.mode == Mode::maximum && is_float(spec_.src.type) && taps > 16)
        vector_cycles_ *= 1.2;

    // A few lanes neither straddle cache lines nor wait for them.
    if (4 * lanes.step <= vector_) vector_cycles_ *= 0.6;
}

void Pass::unroll() {
    constexpr Index most_copies = 9;
    Index copies = 1;
    for (int i = 2; i >= 0; --i) {
        const Axis& axis = *filter_->axes[i];
        const Index taps = std::max<Index>(axis.most_taps, 2);
        if (spec_.taps[i].most != Taps::any || taps > most_copies / copies) continue;
        copies *= taps;
        spec_.taps[i] = {static_cast<int>(taps), static_cast<int>(axis.least_taps)};
    }
}

double Pass::cycles(const Extents& outputs, Index lanes) const {
    const auto vectors = static_cast<double>(ceil_div(lanes, std::min<Index>(spec_.step, vector_)));
    const auto tiles = static_cast<double>(ceil_div(lanes, spec_.step));
    return volume(outputs) * (tiles * tile_cycles_ + vectors * vector_cycles_);
}

// The epilogue learns how its tensors lie from stand-ins of two rows and two lanes.
EpilogueSpec Pass::epilogue_of(const Epilogue& steps) const {
    auto view = views_.begin();
    const auto stand_in = [&] {
        const Block& block = *view++;
        return Tensor::strided(
            block.type, {2, 2},
            {block.strides == Extents{} ? 0 : 1, block.lane / bytes_of(block.type)});
    };
    ops::Problem problem;
    problem.dst = stand_in();
    problem.epilogue = steps;
    for (Step& step : problem.epilogue) {
        if (has_operand(step.kind)) step.operand = stand_in();
    }
    return {f32, problem, 1};
}

void Pass::fetch_kernel(Planner& planner, const Epilogue& steps, bool streams, bool pads,
                        double bytes) {
    spec_.streams = streams && !spec_.dst.strided;
    spec_.pads = pads;
    if (!steps.empty()) spec_.epilogue = epilogue_of(steps);
    kernel_ = planner.kernel(spec_);

    const Index line = cache_line / f32_bytes;
    if (spec_.streams && planner.streams(bytes) && spec_.dst.type == f32 && steps.empty() &&
        !spec_.indices && spec_.step % std::max(line, vector_) == 0 &&
        spec_.rest % std::max(line, vector_) == 0) {
        TapKernel bypassing = spec_;
        bypassing.bypasses = true;
        bypassing_ = planner.kernel(bypassing);
    }

    // An epilogue may read dst, and so cannot run twice.
    if (spec_.mode == Mode::maximum && spec_.indices && is_float(spec_.src.type) && steps.empty()) {
        TapKernel hasty = spec_;
        hasty.hasty = true;
        hasty_ = planner.kernel(hasty);
    }
}

void Pass::operator()(const Tables& tables, const std::byte* scratch, const Blocks& blocks,
                      const Extents& outputs, Index lanes, Index planes) const {
    const Block& src = blocks.src;
    const Block& dst = blocks.dst;
    const Block codes = blocks.codes.value_or(Block{});
    const Block indices = blocks.indices.value_or(Block{});
    Views views;
    views[0] = {nullptr, dst.lane, 0, 0};
    float checksum = 0;
    TapKernel::Arguments arguments{src.data,
                                   codes.data,
                                   dst.data,
                                   indices.data,
                                   views.data(),
                                   lanes,
                                   {src.lane, codes.lane, dst.lane, indices.lane},
                                   planes,
                                   {src.plane, codes.plane, dst.plane, indices.plane},
                                   {},
                                   static_cast<std::uint32_t>(filter_->units[1]),
                                   &checksum};
    for (int i = 0; i < 3; ++i) {
        const Index step = filter_->axes[i]->step;
        arguments.axes[i] = {tables.entries(scratch, i),
                             tables.pitch(i),
                             outputs[i],
                             {src.strides[i], codes.strides[i], dst.strides[i], indices.strides[i]},
                             {step * src.strides[i], step * codes.strides[i], 0, 0}};
    }
    const bool bypasses =
        bypassing_ && starts_line(dst.data) &&
        (dst.strides[0] | dst.strides[1] | dst.strides[2] | dst.plane) % cache_line == 0;
    for (Index depth = 0; depth < outputs[0]; ++depth) {
        for (std::size_t i = 1; i < views_.size(); ++i) {
            const Block& block = blocks.operands[i - 1];
            views[i] = {block.data + depth * block.strides[0], block.lane, block.strides[2],
                        block.strides[1]};
        }
        arguments.dst = dst.data + depth * dst.strides[0];
        arguments.indices = indices.data + depth * indices.strides[0];
        if (spec_.taps[0].most == 0) {
            arguments.src = src.data + depth * src.strides[0];
            arguments.codes = codes.data + depth * codes.strides[0];
        }
        if (hasty_) hasty_(arguments);
        if (!hasty_ || std::isnan(checksum)) (bypasses ? bypassing_ : kernel_)(arguments);
        arguments.axes[0].table += tables.pitch(0);
    }
}

}  // namespace lanewise::cpu::windows
