#include "support/products.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <type_traits>

#include "support/epilogue.hpp"
#include "support/numbers.hpp"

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

    // With the dimensions permuted, and then given another shape.
    [[nodiscard]] Sums rearranged(const Dims& order, const Dims& shape) const {
        Sums result = *this;
        for (Array* array : {&result.values, &result.squares}) {
            *array = array->permuted(order);
            array->shape = shape;
        }
        return result;
    }

    [[nodiscard]] Expected expected() const {
        return {values, exact ? 0 : error_bound(values, squares)};
    }

    Array values;
    Array squares;
    double terms = 0;
    bool exact = false;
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
    const Index weights = trial.weights ? trial.weights->values.size() : 0;
    return 1 + sums.terms + static_cast<double>(weights + steps * sums.values.size());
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

// One axis's value of an attribute.
Index value_at(const Dims& given, int dim, Index fallback) {
    return given.empty() ? fallback : given[given.size() == 1 ? 0 : dim - 2];
}

template <class Operator>
std::vector<Axis> axes_of(const Operator& convolution) {
    std::vector<Axis> axes;
    for (int dim = 2; dim < convolution.src.rank(); ++dim) {
        const Index padding = value_at(convolution.padding, dim, 0);
        axes.push_back({convolution.src.size(dim), convolution.weights.size(dim),
                        value_at(convolution.stride, dim, 1),
                        value_at(convolution.dilation, dim, 1), padding,
                        value_at(convolution.padding_end, dim, padding)});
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

Index pixels_of(const Dims& shape) { return element_count({shape.begin() + 2, shape.end()}); }

// (N, C, space...) as (N, C, pixels).
Array with_flat_space(Array array) {
    array.shape = {array.shape[0], array.shape[1], pixels_of(array.shape)};
    return array;
}

// A convolution's input image, filters and output image, each of which can be summed from the other
// two. A transposed convolution has the same three, with its src as the output image.
class Trio {
public:
    template <class Operator>
    explicit Trio(const Operator& convolution)
        : input_(convolution.src.shape()),
          filters_(convolution.weights.shape()),
          output_(result_shape(convolution)),
          axes_(axes_of(convolution)),
          groups_(convolution.groups),
          inputs_(filters_[1]),
          outputs_(filters_[0] / groups_) {
        if (std::is_same_v<Operator, TransposedConvolution>) std::swap(input_, output_);
        for (std::size_t i = 0; i < axes_.size(); ++i) axes_[i].input = input_[2 + i];
    }

    [[nodiscard]] Sums output_from(const Array& input, const Array& filters) const {
        const Array rows = with_flat_space(input).permuted({0, 2, 1});
        const Array matrices = with_flat_space(filters).permuted({2, 1, 0});
        Sums sums(channels_last(output_));
        for_each_meeting([&](Index in, Index out, Index tap, Index group) {
            sums.add(out, &rows.values[in],
                     &matrices.values[tap * inputs_ * output_[1] + group * outputs_], inputs_,
                     outputs_, output_[1]);
        });
        return sums.rearranged({0, 2, 1}, output_);
    }

    [[nodiscard]] Sums input_from(const Array& output, const Array& filters) const {
        const Array rows = with_flat_space(output).permuted({0, 2, 1});
        const Array matrices = with_flat_space(filters).permuted({2, 0, 1});
        Sums sums(channels_last(input_));
        for_each_meeting([&](Index in, Index out, Index tap, Index group) {
            sums.add(in, &rows.values[out], &matrices.values[matrix_at(tap, group)], outputs_,
                     inputs_, inputs_);
        });
        return sums.rearranged({0, 2, 1}, input_);
    }

    [[nodiscard]] Sums filters_from(const Array& input, const Array& output) const {
        const Array rows = with_flat_space(input).permuted({0, 2, 1});
        const Array factors = with_flat_space(output).permuted({0, 2, 1});
        Sums sums({pixels_of(filters_), filters_[0], inputs_});
        for_each_meeting([&](Index in, Index out, Index tap, Index group) {
            for (Index i = 0; i < outputs_; ++i) {
                sums.add(matrix_at(tap, group) + i * inputs_, &factors.values[out + i],
                         &rows.values[in], 1, inputs_, 0);
            }
        });
        return sums.rearranged({1, 2, 0}, filters_);
    }

private:
    static Dims channels_last(const Dims& shape) { return {shape[0], pixels_of(shape), shape[1]}; }

    // In filters of the order (taps, OC, IC / groups).
    [[nodiscard]] Index matrix_at(Index tap, Index group) const {
        return (tap * groups_ + group) * outputs_ * inputs_;
    }

    // Calls visit(in, out, tap, group) with the places of the group's first channels in images of
    // the order (N, pixels, C).
    template <class Visit>
    void for_each_meeting(const Visit& visit) const {
        if (element_count(input_) == 0 || element_count(output_) == 0) return;
        const Dims space(output_.begin() + 2, output_.end());
        const Index input_pixels = pixels_of(input_);
        const Index output_pixels = pixels_of(output_);
        for (Index output = 0; output < output_pixels; ++output) {
            for (const auto [tap, pixel] : meetings(axes_, index_at(space, output))) {
                for (Index image = 0; image < input_[0]; ++image) {
                    const Index in = (image * input_pixels + pixel) * input_[1];
                    const Index out = (image * output_pixels + output) * output_[1];
                    for (Index group = 0; group < groups_; ++group) {
                        visit(in + group * inputs_, out + group * outputs_, tap, group);
                    }
                }
            }
        }
    }

    Dims input_;
    Dims filters_;
    Dims output_;
    std::vector<Axis> axes_;
    Index groups_;
    Index inputs_;  // The channels of one group.
    Index outputs_;
};

// The sum of each channel of an image.
Sums channel_sums(const Array& image) {
    const Array rows = with_flat_space(image).permuted({0, 2, 1});
    const Index channels = image.shape[1];
    const double one = 1;
    Sums sums({channels});
    for (Index i = 0; i < rows.size(); i += channels)
        sums.add(0, &one, &rows.values[i], 1, channels, 0);
    return sums;
}

Trial with_result(Trial trial, const Sums& sums, const Epilogue& epilogue, int channel_dim = 1) {
    trial.work = work_of(trial, sums);
    trial.expected = sums.expected();
    apply_epilogue(epilogue, trial.operands, channel_dim, trial.expected);
    return trial;
}

// Integer sums are exact. They pass through f32 unless they go straight to s32.
template <class Operator>
Trial with_forward_result(Trial trial, Sums sums, const Operator& operation, int channel_dim = 1) {
    if (!is_floating(operation.src.type)) {
        if (!operation.epilogue.empty() || operation.dst.type.value_or(s32) != s32) {
            sums.values = sums.values.rounded_to(f32);
        }
        sums.exact = true;
    }
    return with_result(std::move(trial), sums, operation.epilogue, channel_dim);
}

template <class Gradient>
Input dst_gradient_of(const Gradient& gradient, const Array& values) {
    const Output& given = gradient.dst_gradient;
    const Tensor usual = plan(gradient.forward).dst();
    return make_input({given.type.value_or(usual.type), given.layout.value_or(usual.layout)},
                      values);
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

Dims result_shape(const TransposedConvolution& convolution) {
    Dims shape = {convolution.src.size(0), convolution.weights.size(1) * convolution.groups};
    for (const Axis& axis : axes_of(convolution)) {
        const Index extra = value_at(convolution.output_padding, static_cast<int>(shape.size()), 0);
        shape.push_back((axis.input - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1 -
                        axis.padding - axis.padding_end + extra);
    }
    return shape;
}

Trial make_trial(const Convolution& convolution, const Array& src, const Array& weights,
                 const std::vector<Input>& operands) {
    Trial trial = with_inputs(convolution, src, weights, operands);
    const Sums sums = Trio(convolution).output_from(trial.src.values, trial.weights->values);
    return with_forward_result(std::move(trial), sums, convolution);
}

Trial make_trial(const TransposedConvolution& convolution, const Array& src, const Array& weights,
                 const std::vector<Input>& operands) {
    Trial trial = with_inputs(convolution, src, weights, operands);
    const Sums sums = Trio(convolution).input_from(trial.src.values, trial.weights->values);
    return with_forward_result(std::move(trial), sums, convolution);
}

template <class Operator>
Trial make_trial(const SrcGradient<Operator>& gradient, const Array& dst_gradient,
                 const Array& weights, const std::vector<Input>& operands) {
    Trial trial{.plan = planner(gradient),
                .weights = make_input(gradient.forward.weights, weights),
                .operands = operands,
                .dst_gradient = dst_gradient_of(gradient, dst_gradient)};
    const auto from =
        std::is_same_v<Operator, Convolution> ? &Trio::input_from : &Trio::output_from;
    const Sums sums =
        (Trio(gradient.forward).*from)(trial.dst_gradient->values, trial.weights->values);
    return with_result(std::move(trial), sums, gradient.epilogue);
}

template <class Operator>
Trial make_trial(const WeightsGradient<Operator>& gradient, const Array& src,
                 const Array& dst_gradient) {
    Trial trial{.plan = planner(gradient),
                .src = make_input(gradient.forward.src, src),
                .dst_gradient = dst_gradient_of(gradient, dst_gradient)};
    const Array* input = &trial.src.values;
    const Array* output = &trial.dst_gradient->values;
    if (gradient.bias_gradient) trial.bias_gradient = channel_sums(*output).expected();
    if (std::is_same_v<Operator, TransposedConvolution>) std::swap(input, output);
    const Sums sums = Trio(gradient.forward).filters_from(*input, *output);
    return with_result(std::move(trial), sums, {});
}

template Trial make_trial(const SrcGradient<Convolution>&, const Array&, const Array&,
                          const std::vector<Input>&);
template Trial make_trial(const SrcGradient<TransposedConvolution>&, const Array&, const Array&,
                          const std::vector<Input>&);
template Trial make_trial(const WeightsGradient<Convolution>&, const Array&, const Array&);
template Trial make_trial(const WeightsGradient<TransposedConvolution>&, const Array&,
                          const Array&);

Trial make_trial(const Matmul& matmul, const Array& src, const Array& weights,
                 const std::vector<Input>& operands) {
    Trial trial = with_inputs(matmul, src, weights, operands);
    const Sums sums = multiply(matmul, trial.src.values, trial.weights->values);
    const int last_dim = static_cast<int>(sums.values.shape.size()) - 1;
    return with_forward_result(std::move(trial), sums, matmul, last_dim);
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
