#include "ops/pooling.hpp"

#include <numeric>

#include "core/fail.hpp"
#include "ops/images.hpp"

namespace lanewise::ops {
namespace {

using Indices = Pooling::Indices;

constexpr const char* operator_name = "pooling";
constexpr std::array kind_names{"max", "average", "average with padding"};
constexpr std::array indices_names{"", ", compact indices", ", flat indices"};

// Kernels compare indices as the bits of finite f32.
constexpr Index most_places = 2'000'000'000;

bool has_negative(const Dims& values) {
    return std::ranges::any_of(values, [](Index value) { return value < 0; });
}

Window sliding_windows(const Pooling& pooling) {
    if (pooling.window.empty()) {
        reject(operator_name, "window is empty, but it has no default without an output_size");
    }
    if (has_negative(pooling.padding)) {
        reject(operator_name, "padding is {}, but each value must be 0 or more",
               tuple_text(pooling.padding));
    }
    if (pooling.ceil_mode && has_negative(pooling.padding_end)) {
        reject(operator_name, "padding_end is {}, but with ceil_mode each value must be 0 or more",
               tuple_text(pooling.padding_end));
    }
    return check_window(
        operator_name, pooling.src.shape(),
        {pooling.window, pooling.stride.empty() ? pooling.window : pooling.stride, pooling.padding,
         pooling.padding_end, pooling.dilation, pooling.ceil_mode});
}

void adapt_windows(const Pooling& pooling, PoolingProblem& problem) {
    if (!pooling.window.empty() || !pooling.stride.empty() || !pooling.padding.empty() ||
        !pooling.padding_end.empty() || !pooling.dilation.empty() || pooling.ceil_mode) {
        reject(operator_name,
               "output_size is {}, so there must be no window, stride, padding, padding_end, "
               "dilation or ceil_mode",
               tuple_text(pooling.output_size));
    }
    const Dims shape = resized_shape(operator_name, pooling.src, pooling.output_size);
    Window& window = problem.window;
    window.rank = pooling.src.rank() - 2;
    for (int i = 0; i < window.rank; ++i) {
        const Index input = pooling.src.size(2 + i);
        const Index output = shape[2 + i];
        const Index taps =
            output == 0 ? 1 : ceil_div(input + output - std::gcd(input, output), output);
        window.axes[3 - window.rank + i] = {input, output, taps, taps};
        problem.adaptive |= taps * output != input;
    }
}

// Without gaps, and with dst's blocks of channels if it has such.
Layout arranged_like(const Layout& dst) {
    const auto channels = dst.pieces(1);
    const bool blocked = !dst.is_strided() && !channels.empty() &&
                         dst == Layout::channels_blocked(dst.shape(), channels.back().extent);
    return blocked ? dst : nested_like(dst);
}

Tensor indices_of(const Pooling& pooling, const PoolingProblem& problem) {
    if (pooling.kind != Pooling::Kind::max) {
        reject(operator_name, "indices are asked for, but only max pooling has them");
    }
    const bool flat = pooling.indices == Indices::flat;
    double places = 1;
    for (const WindowAxis& axis : problem.window.axes) {
        places *= static_cast<double>(flat ? axis.input : axis.taps);
    }
    if (places > most_places) {
        unsupported(operator_name, "indices would name {} places, but the limit is {}", places,
                    most_places);
    }
    const DataType narrowest = places <= 256 ? u8 : s32;
    Tensor indices = resolve_output(operator_name, pooling.indices_tensor,
                                    {flat ? s64 : narrowest, arranged_like(problem.dst.layout)},
                                    "indices_tensor");
    require_type(operator_name, "indices_tensor", indices, {flat ? s64 : narrowest, s32});
    for (int dim = 2; dim < indices.rank(); ++dim) {
        if (indices.layout.pieces(dim).size() > 1) {
            unsupported(operator_name, "indices_tensor is {}, but no spatial axis may be blocked",
                        indices.to_string());
        }
    }
    return indices;
}

}  // namespace

std::string PoolingProblem::attributes() const {
    return text("{}, {}{}", kind_names[static_cast<int>(kind)],
                adaptive ? "adaptive" : window.describe(),
                indices_names[static_cast<int>(indices)]);
}

Interval adaptive_window(Index inputs, Index outputs, Index out) {
    __extension__ using Wide = __int128;
    return {static_cast<Index>(Wide{out} * inputs / outputs),
            static_cast<Index>((Wide{out + 1} * inputs + outputs - 1) / outputs)};
}

PoolingProblem check(const Pooling& pooling) {
    if (static_cast<std::size_t>(pooling.kind) >= kind_names.size()) {
        reject(operator_name, "kind is {}, which is no Pooling::Kind",
               static_cast<int>(pooling.kind));
    }
    if (static_cast<std::size_t>(pooling.indices) >= indices_names.size()) {
        reject(operator_name, "indices is {}, which is no Pooling::Indices",
               static_cast<int>(pooling.indices));
    }
    PoolingProblem problem;
    problem.name = operator_name;
    problem.kind = pooling.kind;
    problem.indices = pooling.indices;
    if (pooling.output_size.empty()) {
        problem.window = sliding_windows(pooling);
    } else {
        adapt_windows(pooling, problem);
    }
    const Tensor& src = pooling.src;
    resolve_images(problem, src, pooling.dst, problem.window.output_shape(src.size(0), src.size(1)),
                   pooling.epilogue);
    if (pooling.indices != Indices::none) {
        problem.extras = {{Role::indices, indices_of(pooling, problem), true}};
    } else if (pooling.indices_tensor.type || pooling.indices_tensor.layout) {
        reject(operator_name, "indices_tensor is given, but indices is none");
    }
    return problem;
}

PoolingProblem check(const SrcGradient<Pooling>& gradient) {
    PoolingProblem problem = check(gradient.forward);
    reverse_images(problem, "pooling src gradient", gradient.dst_gradient, gradient.src_gradient,
                   gradient.epilogue);
    if (problem.kind != Pooling::Kind::max) return problem;
    if (problem.indices == Indices::none) {
        reject(problem.name, "forward.indices is none, but max pooling's gradient needs them");
    }
    problem.extras.front().written = false;
    return problem;
}

}  // namespace lanewise::ops
