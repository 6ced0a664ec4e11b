#pragma once

#include "cpu/boxwise.hpp"
#include "cpu/kernels/window.hpp"
#include "cpu/pooling/strategies.hpp"
#include "cpu/tiles.hpp"

// What the strategies of pooling are made of.
namespace lanewise::cpu::pooling {

inline constexpr DimSet spatial_dims{0b11100};

// Boxes of images and channels. There are none if a spatial axis is blocked.
std::optional<std::vector<Box>> boxes_of(const ops::PoolingProblem& problem);

// Method is as for boxwise.
template <class Method>
Strategy<ops::PoolingProblem> strategy(const char* name) {
    Strategy<ops::PoolingProblem> plain = boxwise<Method, boxes_of>(name);
    plain.offer = [](const ops::PoolingProblem& problem, const Planner& planner) {
        if (problem.adaptive || !problem.epilogue.empty() || !problem.extras.empty()) {
            return decline("it has no adaptive windows, epilogue or indices");
        }
        return boxwise<Method, boxes_of>("").offer(problem, planner);
    };
    return plain;
}

Reduction reduction_of(Pooling::Kind kind);

// The cycles in which a box's src and dst stream past, whatever is done with them.
double streaming_cycles(const ops::PoolingProblem& problem, const Box& box, const Planner& planner);

// Consecutive outputs of one axis that have the same taps inside src, and the same divisor.
struct Run {
    Run(const ops::WindowAxis& axis, Pooling::Kind kind, Interval from);

    Interval outputs;
    Interval taps;
    Index divisor;
};

// A pooling between plain arrays, each of them a tensor or scratch memory.
struct Geometry {
    // Takes the problem's windows and spatial strides.
    Geometry(const ops::PoolingProblem& problem, Sweep all_planes, Sweep all_lanes);

    // One output for each of so many inputs, as if there were no window along this axis.
    void pass_through(int axis, Index count) {
        window.axes[axis] = {.input = count, .output = count};
    }

    // What remains to do along the width, once `first` has pooled the other axes.
    [[nodiscard]] Geometry after(const Geometry& first) const;

    // For tiles that keep src at its start.
    [[nodiscard]] Sweep outputs(int axis) const { return {window.axes[axis].output, 0, dst[axis]}; }

    Pooling::Kind kind;
    DataType src_type;
    DataType dst_type;
    ops::Window window;
    std::array<Index, 3> src{};  // The strides of the spatial axes.
    std::array<Index, 3> dst{};
    Sweep planes;
    Sweep lanes;
};

// Pools parts of a Geometry, skipping the taps that fall in padding.
class Pass {
public:
    struct Part {
        Index planes;
        Index depth;  // One output.
        Interval rows;
        Interval columns;
        Index lanes;  // Whole vectors, or with the same tail as all lanes.
    };

    // With `padded_rows`, src is scratch that may be read beyond its lanes, and a sum has one scale
    // for each lane.
    Pass(const jit::Target& target, const Geometry& geometry, bool padded_rows = false);

    [[nodiscard]] const Geometry& geometry() const { return geometry_; }

    // For one plane.
    [[nodiscard]] double cycles() const { return cycles_; }

    void fetch_kernel(Planner& planner);

    // src is at spatial index 0, and dst at the part's first output.
    void operator()(const std::byte* src, std::byte* dst, const Part& part,
                    const float* lane_scales = nullptr) const;

private:
    void pool(WindowKernel::Arguments arguments, const std::array<Run, 3>& runs) const;
    void launch(WindowKernel::Arguments arguments) const;

    Geometry geometry_;
    Index fused_columns_ = 0;  // So many neighbours fill whole vectors; 0 if they cannot be fused.
    double cycles_ = 0;
    WindowKernel spec_;
    KernelRef<WindowKernel::Arguments> kernel_;

    // For whole windows, if they are small.
    std::array<Index, 3> whole_taps_{};
    KernelRef<WindowKernel::Arguments> whole_;
};

}  // namespace lanewise::cpu::pooling
