#include "support/products.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/epilogue.hpp"

namespace lanewise::test {
namespace {

// Sums of products, and of their squares.
struct Sums {
    explicit Sums(const Dims& shape) : values(Array::filled(shape, 0)), squares(values) {}

    // Adds a row of `k` values times a k x n matrix to the `n` sums from `first` on.
    void add(Index first, const double* row, const double* matrix, Index k, Index n,
             Index matrix_stride) {
        double* sum = &values[first];
        double* square = &squares[first];
        for (Index i = 0; i < k; ++i) {
            for (Index j = 0; j < n; ++j) {
                const double product = row[i] * matrix[i * matrix_stride + j];
                sum[j] += product;
                square[j] += product * product;
            }
        }
        terms += static_cast<double>(k * n);
    }

    Array values;
    Array squares;
    double terms = 0;
};

template <class Operator>
Trial with_inputs(const Operator& operation, const Array& src, const Array& weights,
                  const std::vector<Input>& operands) {
    return {.plan = planner(operation),
            .src = make_input(operation.src, src),
            .weights = make_input(operation.weights, weights),
            .operands = operands};
}

double work_of(const Trial& trial, const Sums& sums) {
    const auto steps = static_cast<Index>(1 + trial.operands.size());
    return 1 + sums.terms +
           static_cast<double>(trial.weights->values.size() + steps * sums.values.size());
}

struct Axis {
    Index input;
    Index taps;
    Index stride;
    Index dilation;
    Index padding;
    Index padding_end;

    [[nodiscard]] Index outputs() const {
        return (input + padding + padding_end - (taps - 1) * dilation - 1) / stride + 1;
    }
};

std::vector<Axis> axes_of(const Convolution& convolution) {
    std::vector<Axis> axes;
    for (int dim = 2; dim < convolution.src.rank(); ++dim) {
        const auto value = [&](const Dims& given, Index fallback) {
            return given.empty() ? fallback : given[given.size() == 1 ? 0 : dim - 2];
        };
        const Index padding = value(convolution.padding, 0);
        axes.push_back({convolution.src.size(dim), convolution.weights.size(dim),
                        value(convolution.stride, 1), value(convolution.dilation, 1), padding,
                        value(convolution.padding_end, padding)});
    }
    return axes;
}

// A tap of the filter and the pixel that it meets, each counted in row-major order.
struct Meeting {
    Index tap;
    Index pixel;
};

// Those of one output that fall inside src.
std::vector<Meeting> meetings(const std::vector<Axis>& axes, const Dims& output) {
    std::vector<Meeting> found = {{0, 0}};
    for (std::size_t dim = 0; dim < axes.size(); ++dim) {
        const Axis& axis = axes[dim];
        std::vector<Meeting> longer;
        for (const Meeting outer : found) {
            for (Index tap = 0; tap < axis.taps; ++tap) {
                const Index at = output[dim] * axis.stride + tap * axis.dilation - axis.padding;
                if (at < 0 || at >= axis.input) continue;
                longer.push_back({outer.tap * axis.taps + tap, outer.pixel * axis.input + at});
            }
        }
        found = std::move(longer);
    }
    return found;
}

// (N, C, space...) as (N, C, pixels).
Array with_flat_space(Array array) {
    const Index pixels = element_count({array.shape.begin() + 2, array.shape.end()});
    array.shape = {array.shape[0], array.shape[1], pixels};
    return array;
}

// The sums in the order (N, pixels, OC).
Sums convolve(const Convolution& convolution, const Array& src, const Array& weights) {
    const Dims shape = result_shape(convolution);
    const Dims space(shape.begin() + 2, shape.end());
    const std::vector<Axis> axes = axes_of(convolution);
    const Array images = with_flat_space(src).permuted({0, 2, 1});
    const Array filters = with_flat_space(weights).permuted({2, 1, 0});
    const Index outputs = element_count(space);
    const Index channels = shape[1];
    const Index group_inputs = weights.shape[1];
    const Index group_outputs = channels / convolution.groups;

    Sums sums({shape[0], outputs, channels});
    if (sums.values.size() == 0 || group_inputs == 0) return sums;
    for (Index output = 0; output < outputs; ++output) {
        for (const auto [tap, pixel] : meetings(axes, index_at(space, output))) {
            for (Index image = 0; image < shape[0]; ++image) {
                const double* row =
                    &images.values[(image * images.shape[1] + pixel) * images.shape[2]];
                const double* matrix = &filters.values[tap * group_inputs * channels];
                for (Index group = 0; group < convolution.groups; ++group) {
                    sums.add((image * outputs + output) * channels + group * group_outputs,
                             row + group * group_inputs, matrix + group * group_outputs,
                             group_inputs, group_outputs, channels);
                }
            }
        }
    }
    return sums;
}

// The batch dimensions of a matmul's result.
Dims batch_shape(const Matmul& matmul) {
    Dims batch(std::max({matmul.src.rank(), matmul.weights.rank(), 2}) - 2, 1);
    for (const Dims& shape : {matmul.src.shape(), matmul.weights.shape()}) {
        for (std::size_t back = 3; back <= shape.size(); ++back) {
            const Index size = shape[shape.size() - back];
            if (size != 1) batch[batch.size() + 2 - back] = size;
        }
    }
    return batch;
}

Sums multiply(const Matmul& matmul, Array src, Array weights) {
    if (weights.shape.size() == 1) weights.shape.push_back(1);
    const Index m = src.shape.size() == 1 ? 1 : matmul.src.size(-2);
    const Index k = src.shape.back();
    const Index n = weights.shape.back();
    const auto matrices = [&](Index rows, Index columns) {
        Dims shape = batch_shape(matmul);
        shape.insert(shape.end(), {rows, columns});
        return shape;
    };
    src = src.broadcast_to(matrices(m, k));
    weights = weights.broadcast_to(matrices(k, n));

    Sums sums(result_shape(matmul));
    for (Index row = 0; k > 0 && row * n < sums.values.size(); ++row) {
        sums.add(row * n, &src[row * k], &weights[row / m * k * n], k, n, n);
    }
    return sums;
}

}  // namespace

Dims result_shape(const Convolution& convolution) {
    Dims shape = {convolution.src.size(0), convolution.weights.size(0)};
    for (const Axis& axis : axes_of(convolution)) shape.push_back(axis.outputs());
    return shape;
}

Dims result_shape(const Matmul& matmul) {
    Dims shape = batch_shape(matmul);
    if (matmul.src.rank() > 1) shape.push_back(matmul.src.size(-2));
    if (matmul.weights.rank() > 1) shape.push_back(matmul.weights.size(-1));
    return shape;
}

Trial make_trial(const Convolution& convolution, const Array& src, const Array& weights,
                 const std::vector<Input>& operands) {
    Trial trial = with_inputs(convolution, src, weights, operands);
    const Sums sums = convolve(convolution, trial.src.values, trial.weights->values);
    trial.work = work_of(trial, sums);
    trial.expected = {sums.values.permuted({0, 2, 1}), error_bound(sums.values, sums.squares)};
    trial.expected.values.shape = result_shape(convolution);
    apply_epilogue(convolution.epilogue, operands, 1, trial.expected);
    return trial;
}

Trial make_trial(const Matmul& matmul, const Array& src, const Array& weights,
                 const std::vector<Input>& operands) {
    Trial trial = with_inputs(matmul, src, weights, operands);
    const Sums sums = multiply(matmul, trial.src.values, trial.weights->values);
    trial.work = work_of(trial, sums);
    trial.expected = {sums.values};
    if (matmul.src.type == f32) {
        trial.expected.bound = error_bound(sums.values, sums.squares);
    } else if (matmul.dst.type == f32 || !matmul.epilogue.empty()) {
        for (double& sum : trial.expected.values.values) sum = static_cast<float>(sum);
    }
    const int last_dim = static_cast<int>(sums.values.shape.size()) - 1;
    apply_epilogue(matmul.epilogue, operands, last_dim, trial.expected);
    return trial;
}

Budget Budget::usual(Random& random) {
    const double digits = random.chance(0.55) ? random.uniform(2.5, 5.5) : random.uniform(5.8, 6.9);
    return {std::pow(10, digits), 100'000};
}

Budget Budget::large(Random& random) { return {random.uniform(2e7, 1e8), 1'000'000, 8}; }

Index Budget::edge_size(Random& random, Index limit) const {
    Index size = random.between(1, 7);
    if (random.chance(0.8)) {
        size =
            widening * random.pick({4, 8, 16, 16, 24, 32, 32, 48, 64, 64, 80, 96, 128, 192, 256});
        size += random.pick({-1, 0, 0, 1, 3});
    }
    return size <= limit ? size : random.between(1, std::max<Index>(limit, 1));
}

}  // namespace lanewise::test
