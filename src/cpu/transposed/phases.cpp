#include "cpu/transposed/phases.hpp"

#include <numeric>
#include <utility>

#include "core/epilogue.hpp"

namespace lanewise::cpu {
namespace {

using ops::WindowAxis;

Index phases_along(const WindowAxis& axis) { return std::min(Phases::period(axis), axis.taps); }

// The phases of one axis, by their lowest taps.
struct AxisPhases {
    struct Phase {
        std::size_t kind;
        Index first;
        Index tap;
    };

    explicit AxisPhases(const WindowAxis& axis) {
        const Index period = Phases::period(axis);
        for (Index lowest = 0; lowest < phases_along(axis); ++lowest) {
            const Index taps = ceil_div(axis.taps - lowest, period);
            const Index highest = lowest + (taps - 1) * period;

            // Through the highest tap, position `first` gets the element of src at -padding.
            const Index reach = axis.input_at(0, highest);
            const Index padding = floor_div(reach, axis.stride);
            const Index first = reach - padding * axis.stride;
            WindowAxis window{
                .input = axis.output,
                .output = std::max<Index>(ceil_div(axis.input - first, axis.stride), 1),
                .taps = taps,
                .dilation = taps > 1 ? axis.dilation / (axis.stride / period) : 1,
                .padding = padding};
            window.padding_end = window.input_at(window.output - 1, taps - 1) + 1 - window.input;
            if (kinds.empty() || kinds.back().taps != taps || kinds.back().padding != padding ||
                kinds.back().output != window.output) {
                kinds.push_back(window);
            }
            list.push_back({kinds.size() - 1, first, highest});
        }
    }

    std::vector<WindowAxis> kinds;
    std::vector<Phase> list;
};

// The view of dst or of an operand that holds one phase.
void thin_out(Tensor& tensor, const ops::Window& whole, const ops::Window& phase) {
    const Layout& layout = tensor.layout;
    Dims strides{layout.stride(0), layout.stride(1)};
    for (int axis = 3 - whole.rank; axis < 3; ++axis) {
        const Index step = phase.axes[axis].output > 1 ? whole.axes[axis].stride : 0;
        strides.push_back(step * layout.stride(static_cast<int>(strides.size())));
    }
    tensor.layout = Layout::strided(phase.output_shape(layout.size(0), layout.size(1)), strides);
}

Layout filters_of(const ops::TransposedProblem& problem, const ops::Window& phase) {
    const Layout& layout = problem.weights->layout;
    Dims shape{problem.groups * problem.group_inputs, problem.group_outputs};
    for (const WindowAxis& axis : std::span(phase.axes).last(phase.rank))
        shape.push_back(axis.taps);
    if (layout.elements() == 0) return Layout::dense(shape);

    std::vector<std::vector<Layout::Piece>> pieces{
        {{problem.groups, problem.group_outputs * layout.stride(0)},
         {problem.group_inputs, layout.stride(1)}},
        {{problem.group_outputs, layout.stride(0)}}};
    for (int axis = 3 - phase.rank; axis < 3; ++axis) {
        const Index taps = phase.axes[axis].taps;
        const Index step = taps > 1 ? -Phases::period(problem.window.axes[axis]) : 0;
        pieces.push_back({{taps, step * layout.stride(static_cast<int>(pieces.size()))}});
    }
    return Layout::from_pieces(shape, pieces);
}

ops::ConvolutionProblem problem_of(const ops::TransposedProblem& whole, const ops::Window& window) {
    ops::ConvolutionProblem phase;
    static_cast<ops::ConvolutionFamily&>(phase) = whole;
    phase.window = window;
    std::swap(phase.group_inputs, phase.group_outputs);
    phase.weights->layout = filters_of(whole, window);
    if (Phases::is_single(whole.window)) return phase;

    thin_out(phase.dst, whole.window, window);
    for (Step& step : phase.epilogue) {
        if (has_operand(step.kind)) thin_out(step.operand, whole.window, window);
    }
    return phase;
}

}  // namespace

Phases::Phases(const ops::TransposedProblem& problem) : list(1) {
    std::vector<ops::Window> windows{problem.window};
    for (int axis = 0; axis < 3; ++axis) {
        const AxisPhases along(problem.window.axes[axis]);
        const Index size = problem.window.axes[axis].input;
        for (ops::Window window : std::exchange(windows, {})) {
            for (const WindowAxis& kind : along.kinds) {
                window.axes[axis] = kind;
                windows.push_back(window);
            }
        }
        for (const Phase& outer : std::exchange(list, {})) {
            for (const auto& [kind, first, tap] : along.list) {
                Phase& phase = list.emplace_back(outer);
                phase.kind = outer.kind * along.kinds.size() + kind;
                phase.first[axis] = first;
                phase.tap[axis] = tap;
                phase.occurs = outer.occurs && first < size;
            }
        }
        for (const AxisPhases::Phase& phase : along.list) {
            if (phase.first < size) reached[axis].push_back(phase.first);
        }
        std::ranges::sort(reached[axis]);
    }
    for (const ops::Window& window : windows) kinds.push_back(problem_of(problem, window));
}

Index Phases::period(const WindowAxis& axis) {
    return axis.stride / std::gcd(axis.stride, axis.dilation);
}

Index Phases::count(const ops::Window& window) {
    return phases_along(window.axes[0]) * phases_along(window.axes[1]) *
           phases_along(window.axes[2]);
}

bool Phases::is_single(const ops::Window& window) {
    return std::ranges::all_of(window.axes,
                               [](const WindowAxis& axis) { return axis.stride == 1; });
}

}  // namespace lanewise::cpu
