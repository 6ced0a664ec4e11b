#include "ops/resampling.hpp"

#include <cmath>
#include <utility>

#include "core/fail.hpp"
#include "ops/images.hpp"

namespace lanewise::ops {
namespace {

using Kind = Resampling::Kind;

constexpr const char* operator_name = "resampling";
constexpr std::array kind_names{"nearest", "nearest exact", "linear"};

// One for each axis: 0 if there are none.
std::vector<double> factors_of(const Resampling& resampling, int rank) {
    std::vector<double> factors = resampling.scale_factors;
    check_count(operator_name, "scale_factors", factors.size(), rank);
    for (const double factor : factors) {
        if (!(factor >= 0x1p-58 && factor <= 0x1p58)) {
            reject(operator_name, "scale_factors holds {}, but each must be from 2^-58 to 2^58",
                   factor);
        }
    }
    factors.resize(rank, factors.empty() ? 0 : factors.front());
    return factors;
}

Dims scaled_size(const Tensor& src, const std::vector<double>& factors) {
    Dims sizes;
    for (int dim = 2; const double factor : factors) {
        if (factor == 0) reject(operator_name, "output_size and scale_factors are both empty");
        const double size = static_cast<double>(src.size(dim++)) * factor;
        if (size >= 0x1p58) reject(operator_name, "the scale factor {} overflows dst", factor);
        sizes.push_back(static_cast<Index>(size));
    }
    return sizes;
}

}  // namespace

double ResamplingAxis::scale() const {
    if (input == output || output == 0) return 1;
    if (align_corners && input > 1 && output > 1) {
        return static_cast<double>(input - 1) / static_cast<double>(output - 1);
    }
    if (factor > 0 && !align_corners) return 1 / factor;
    return static_cast<double>(input) / static_cast<double>(output);
}

std::string ResamplingProblem::attributes() const {
    const ResamplingAxis& width = axes.back();
    std::string line = kind_names[static_cast<int>(width.kind)];
    if (width.align_corners) line += ", corners aligned";
    for (const char* separator = ", scale factors "; const ResamplingAxis& axis : axes) {
        if (axis.factor > 0) line += text("{}{}", std::exchange(separator, "x"), axis.factor);
    }
    return line;
}

ResamplingProblem check(const Resampling& resampling) {
    if (static_cast<std::size_t>(resampling.kind) >= kind_names.size()) {
        reject(operator_name, "kind is {}, which is no Resampling::Kind",
               static_cast<int>(resampling.kind));
    }
    if (resampling.align_corners && resampling.kind != Kind::linear) {
        reject(operator_name, "align_corners is set, but the kind is not linear");
    }
    const Tensor& src = resampling.src;
    const int rank = spatial_rank(operator_name, src);
    const std::vector<double> factors = factors_of(resampling, rank);
    const Dims& size = resampling.output_size;
    const Dims shape =
        resized_shape(operator_name, src, size.empty() ? scaled_size(src, factors) : size);

    ResamplingProblem problem;
    problem.name = operator_name;
    for (int i = 0; i < rank; ++i) {
        problem.axes[3 - rank + i] = {src.size(2 + i), shape[2 + i], resampling.kind,
                                      resampling.align_corners, factors[i]};
    }
    resolve_images(problem, src, resampling.dst, shape, resampling.epilogue);
    return problem;
}

ResamplingProblem check(const SrcGradient<Resampling>& gradient) {
    ResamplingProblem problem = check(gradient.forward);
    reverse_images(problem, "resampling src gradient", gradient.dst_gradient, gradient.src_gradient,
                   gradient.epilogue);
    return problem;
}

}  // namespace lanewise::ops
