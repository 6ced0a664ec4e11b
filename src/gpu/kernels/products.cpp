#include "gpu/kernels/products.hpp"

#include <numeric>

#include "core/fail.hpp"
#include "gpu/kernels/gemm/product.hpp"
#include "gpu/kernels/padding.hpp"

// Each operator is a product of matrices, and differs only in where their elements lie.
namespace lanewise::gpu {
namespace {

using Digits = std::vector<Expr>;
using Place = Factor::Place;
using ops::WindowAxis;

Index product_of(const Dims& sizes) {
    return std::accumulate(sizes.begin(), sizes.end(), Index{1}, std::multiplies{});
}

Digits joined(Digits front, std::span<const Expr> back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
}

Program compile(const ops::Problem& problem, const Target& target, Product product) {
    if (!is_float(problem.src.type) || !is_float(problem.weights->type)) {
        unsupported(problem.name,
                    "src is {} and weights are {}, but a GPU takes only floating-point ones",
                    name_of(problem.src.type), name_of(problem.weights->type));
    }
    Program program;
    product.epilogue = &problem;
    schedule(program, target, std::move(product));
    zero_padding(program, target, problem.roles.dst, problem.dst);
    return program;
}

// The index into a matmul's tensor, which may lack leading dimensions, broadcast, or be a vector.
Place matmul_place(const Tensor& tensor, std::span<const Expr> batch, const Digits& own) {
    Digits index = joined({batch.end() - (tensor.rank() - std::ssize(own)), batch.end()}, own);
    for (int dim = 0; dim < tensor.rank(); ++dim) {
        if (tensor.size(dim) == 1) index[dim] = 0;
    }
    return {index};
}

// The sizes of a convolution, and the matrices that its three problems share. A row of an image's
// matrix is a pixel, and a term of a filter is a tap and then a channel.
struct Geometry {
    const ops::ConvolutionFamily& problem;
    std::span<const WindowAxis> axes;
    Dims pixels;  // The batch, then the outputs.
    Dims taps;

    // `block_rows` is how many pixels a 2-D block would take at once.
    Geometry(const ops::ConvolutionFamily& given, const Target& target, Index block_rows)
        : problem(given),
          axes(std::span(given.window.axes).last(given.window.rank)),
          pixels{given.batch} {
        for (const WindowAxis& axis : axes) {
            pixels.push_back(axis.output);
            taps.push_back(axis.taps);
        }
        align_rows(target, block_rows);
    }

    // A 2-D block cannot wrap from one row of an image to the next. So rows are lengthened to whole
    // blocks, if that wastes little and they are not simply adjacent.
    void align_rows(const Target& target, Index block_rows) {
        const bool pointwise = std::ranges::all_of(axes, [](const WindowAxis& axis) {
            return axis.taps == 1 && axis.input == axis.output && axis.padding == 0;
        });
        const Index whole = round_up(pixels.back(), block_rows);
        if (target.device.has(MessageKind::block_2d) && bytes_of(problem.src.type) == 2 &&
            ops::is_contiguous(problem.src.layout, 1) && !pointwise &&
            4 * whole <= 5 * pixels.back()) {
            pixels.back() = whole;
        }
    }

    // The taps, and last the channel.
    [[nodiscard]] Digits term(const Expr& number, Index channels) const {
        Dims shape = taps;
        shape.push_back(channels);
        return unflatten(number, shape);
    }

    [[nodiscard]] Place input(const Expr& group, const Expr& pixel, const Expr& number) const {
        const Digits out = unflatten(pixel, pixels);
        const Digits tap = term(number, problem.group_inputs);
        Place place{{out[0], group * problem.group_inputs + tap.back()},
                    out.back() < axes.back().output};
        for (std::size_t i = 0; i < axes.size(); ++i) {
            place.index.push_back(out[i + 1] * axes[i].stride + tap[i] * axes[i].dilation -
                                  axes[i].padding);
        }
        return place;
    }

    [[nodiscard]] Place filter(const Expr& group, const Expr& number, const Expr& channel) const {
        const Digits tap = term(number, problem.group_inputs);
        return {joined({group * problem.group_outputs + channel, tap.back()},
                       std::span(tap).first(axes.size()))};
    }

    [[nodiscard]] Place output(const Expr& group, const Expr& pixel, const Expr& channel) const {
        const Digits out = unflatten(pixel, pixels);
        return {
            joined({out[0], group * problem.group_outputs + channel}, std::span(out).subspan(1))};
    }

    // One of those three, as it is or transposed.
    using Mapping = Place (Geometry::*)(const Expr&, const Expr&, const Expr&) const;
    [[nodiscard]] Factor factor(Role role, const Tensor& tensor, Shape shape, Mapping mapping,
                                bool transposed = false) const {
        return {role, tensor, shape,
                [=, this](const Expr& group, const Expr& row, const Expr& column) {
                    return transposed ? (this->*mapping)(group, column, row)
                                      : (this->*mapping)(group, row, column);
                }};
    }
};

// Along one axis of a transposed problem, inputs that are a stride apart meet the same few taps.
// They form a phase, which is a product of its own, without the zeros between.
struct Phases {
    static constexpr Index most = 4096;

    Index count = 1;
    Index common = 1;    // The greatest divisor of the stride and the dilation.
    Index tap_step = 1;  // Between the taps of a phase.
    Index inverse = 0;   // Of dilation / common, modulo tap_step.

    explicit Phases(const WindowAxis& axis) {
        if (axis.stride > std::min(axis.input, most)) return;
        count = axis.stride;
        common = std::gcd(axis.stride, axis.dilation);
        tap_step = axis.stride / common;
        while (axis.dilation / common % tap_step * inverse % tap_step != 1 % tap_step) ++inverse;
    }

    [[nodiscard]] Expr tap(const WindowAxis& axis, const Expr& phase, const Expr& number) const {
        return (phase + axis.padding) / common % tap_step * inverse % tap_step + number * tap_step;
    }
};

// The sum of each channel of an image.
Product channel_sums(Role role, const Tensor& image, const Tensor& sums) {
    Dims pixels = image.shape();
    pixels.erase(pixels.begin() + 1);
    const auto element = [pixels](const Expr&, const Expr& channel, const Expr& pixel) {
        Digits index = unflatten(pixel, pixels);
        index.insert(index.begin() + 1, channel);
        return Place{index};
    };
    const auto sum = [](const Expr&, const Expr& channel, const Expr&) { return Place{{channel}}; };
    return {.name = "bias_gradient",
            .a = Factor{role, image, {image.size(1), product_of(pixels)}, element},
            .b = std::nullopt,
            .c = {Role::bias_gradient, sums, {image.size(1), 1}, sum}};
}

}  // namespace

Program compile(const ops::MatmulProblem& problem, const Target& target) {
    // Batches that share their weights are just more rows.
    const Tensor& weights = *problem.weights;
    const bool folds = weights.elements() == problem.k * problem.n;
    Dims rows = problem.batch;
    rows.push_back(problem.m);
    const Index m = folds ? product_of(rows) : problem.m;

    const auto by_row = [&](const Tensor& tensor, bool has_column) {
        return [&, has_column](const Expr& batch, const Expr& row, const Expr& column) {
            Digits index =
                folds ? unflatten(row, rows) : joined(unflatten(batch, problem.batch), {&row, 1});
            Digits own(problem.has_m() ? 1 : 0, index.back());
            if (has_column) own.push_back(column);
            index.pop_back();
            return matmul_place(tensor, index, own);
        };
    };
    const auto weight = [&](const Expr& batch, const Expr& k, const Expr& column) {
        return matmul_place(weights, unflatten(batch, problem.batch),
                            problem.has_n() ? Digits{k, column} : Digits{k});
    };
    return compile(
        problem, target,
        {.name = "matmul",
         .batches = folds ? 1 : product_of(problem.batch),
         .a = Factor{problem.roles.src, problem.src, {m, problem.k}, by_row(problem.src, true)},
         .b = Factor{problem.roles.weights, weights, {problem.k, problem.n}, weight},
         .c = Factor{problem.roles.dst,
                     problem.dst,
                     {m, problem.n},
                     by_row(problem.dst, problem.has_n())},
         .independent_rows = problem.independent_rows});
}

Program compile(const ops::ConvolutionProblem& problem, const Target& target) {
    const Geometry geometry(problem, target, 8);
    const Index m = product_of(geometry.pixels);
    const Index n = problem.group_outputs;
    const Index k = problem.window.taps() * problem.group_inputs;
    const auto& [src, weights, dst] = problem.roles;
    return compile(problem, target,
                   {.name = "convolution",
                    .batches = problem.groups,
                    .a = geometry.factor(src, problem.src, {m, k}, &Geometry::input),
                    .b = geometry.factor(weights, *problem.weights, {k, n}, &Geometry::filter),
                    .c = geometry.factor(dst, problem.dst, {m, n}, &Geometry::output)});
}

Program compile(const ops::FilterGradientProblem& problem, const Target& target) {
    const Geometry geometry(problem, target, 16);
    const Index m = problem.group_outputs;
    const Index n = problem.window.taps() * problem.group_inputs;
    const Index k = product_of(geometry.pixels);
    const auto& [inputs, outputs, filters] = problem.roles;
    Program program =
        compile(problem, target,
                {.name = "filter_gradient",
                 .batches = problem.groups,
                 .a = geometry.factor(outputs, *problem.weights, {m, k}, &Geometry::output, true),
                 .b = geometry.factor(inputs, problem.src, {k, n}, &Geometry::input),
                 .c = geometry.factor(filters, problem.dst, {m, n}, &Geometry::filter, true)});
    if (const Tensor* bias = problem.extra(Role::bias_gradient)) {
        schedule(program, target,
                 problem.bias_of_inputs ? channel_sums(inputs, problem.src, *bias)
                                        : channel_sums(outputs, *problem.weights, *bias));
    }
    return program;
}

// A batch is a group and a phase of each axis, a row is a pixel of that phase, and a term is one of
// its taps and then an output channel.
Program compile(const ops::TransposedProblem& problem, const Target& target) {
    Geometry geometry(problem, target, 1);
    const std::span<const WindowAxis> axes = geometry.axes;
    std::vector<Phases> phases;
    Dims batches{problem.groups};
    for (std::size_t i = 0; i < axes.size(); ++i) {
        const Phases& added = phases.emplace_back(axes[i]);
        batches.push_back(added.count);
        geometry.pixels[i + 1] = ceil_div(axes[i].input, added.count);
        geometry.taps[i] = ceil_div(axes[i].taps, added.tap_step);
    }
    geometry.align_rows(target, 8);

    const auto input = [&](const Expr& batch, const Expr& pixel, const Expr& channel) {
        const Digits phase = unflatten(batch, batches);
        const Digits at = unflatten(pixel, geometry.pixels);
        Place place{{at[0], phase[0] * problem.group_inputs + channel}};
        for (std::size_t i = 1; i < at.size(); ++i)
            place.index.push_back(at[i] * batches[i] + phase[i]);
        return place;
    };
    const auto filter = [&](const Expr& batch, const Expr& number, const Expr& channel) {
        const Digits phase = unflatten(batch, batches);
        const Digits term = geometry.term(number, problem.group_outputs);
        Place place{{phase[0] * problem.group_outputs + term.back(), channel}};
        for (std::size_t i = 0; i < axes.size(); ++i) {
            place.index.push_back(phases[i].tap(axes[i], phase[i + 1], term[i]));
            place.mask = place.mask && (phase[i + 1] + axes[i].padding) % phases[i].common < 1;
        }
        return place;
    };
    const auto output = [&](const Expr& batch, const Expr& pixel, const Expr& number) {
        const Digits in = input(batch, pixel, 0).index;
        const Digits tap = filter(batch, number, 0).index;
        Place place{{in[0], tap[0]}};
        for (std::size_t i = 0; i < axes.size(); ++i) {
            const Expr strides = in[i + 2] + axes[i].padding - tap[i + 2] * axes[i].dilation;
            place.index.push_back(strides / axes[i].stride);
            place.mask = place.mask && strides % axes[i].stride < 1 && tap[i + 2] < axes[i].taps;
        }
        return place;
    };
    const Index m = product_of(geometry.pixels);
    const Index n = problem.group_inputs;
    const Index k = product_of(geometry.taps) * problem.group_outputs;
    return compile(problem, target,
                   {.name = "transposed_convolution",
                    .batches = product_of(batches),
                    .a = Factor{problem.roles.src, problem.src, {m, k}, output},
                    .b = Factor{problem.roles.weights, *problem.weights, {k, n}, filter},
                    .c = {problem.roles.dst, problem.dst, {m, n}, input}});
}

}  // namespace lanewise::gpu
