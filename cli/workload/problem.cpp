#include "workload/problem.hpp"

#include "common/fail.hpp"

namespace lanewise::cli {
namespace {

// What `read` gives for an operator that has weights and an epilogue; else a default value.
template <class Result, class Read>
Result of_product(const Operator& op, const Read& read) {
    if (const auto* convolution = std::get_if<Convolution>(&op)) return read(*convolution);
    if (const auto* matmul = std::get_if<Matmul>(&op)) return read(*matmul);
    return {};
}

const Tensor& src_of(const Operator& op) {
    return std::visit([](const auto& each) -> const Tensor& { return each.src; }, op);
}

}  // namespace

Plan Problem::plan(const PlanOptions& options) const {
    return at_place(place, [&] {
        if (direction == Direction::forward) {
            return std::visit([&](const auto& each) { return lanewise::plan(each, options); }, op);
        }
        const auto& forward = std::get<Convolution>(op);
        if (direction == Direction::src_gradient) {
            return lanewise::plan(
                SrcGradient<Convolution>{.forward = forward, .src_gradient = forward.src}, options);
        }
        return lanewise::plan(
            WeightsGradient<Convolution>{.forward = forward,
                                         .bias_gradient = bias_gradient().has_value()},
            options);
    });
}

std::optional<Tensor> Problem::src() const {
    if (direction == Direction::src_gradient) return std::nullopt;
    return src_of(op);
}

std::optional<Tensor> Problem::weights() const {
    if (direction == Direction::weights_gradient) return std::nullopt;
    return of_product<std::optional<Tensor>>(op, [](const auto& each) { return each.weights; });
}

std::optional<Tensor> Problem::dst_gradient() const {
    const auto* forward = std::get_if<Convolution>(&op);
    if (direction == Direction::forward || !forward->dst.layout) return std::nullopt;
    return Tensor{f32, *forward->dst.layout};
}

std::optional<Tensor> Problem::bias_gradient() const {
    if (direction != Direction::weights_gradient) return std::nullopt;
    const auto& forward = std::get<Convolution>(op);
    if (forward.epilogue.empty()) return std::nullopt;
    return Tensor::dense(f32, {forward.weights.size(0)});
}

DataType Problem::type() const { return src_of(op).type; }

bool Problem::has_constant_weights() const {
    return of_product<bool>(op, [](const auto& each) { return each.constant_weights; });
}

Epilogue Problem::epilogue() const {
    if (direction != Direction::forward) return {};
    return of_product<Epilogue>(op, [](const auto& each) { return each.epilogue; });
}

std::vector<Tensor> Problem::operands(const Tensor& dst) const {
    std::vector<Tensor> tensors;
    for (const Step& step : epilogue()) {
        if (step.kind == Step::Kind::bias) {
            const int channels = std::holds_alternative<Convolution>(op) ? 1 : -1;
            tensors.push_back(Tensor::dense(f32, {dst.size(channels)}));
        } else if (step.takes_pointer()) {
            tensors.push_back(step.operand);
        }
    }
    return tensors;
}

double Problem::operations(const Tensor& dst) const {
    if (dst.elements() == 0) return 0;
    std::int64_t terms = 0;
    if (const auto* convolution = std::get_if<Convolution>(&op)) {
        terms = convolution->weights.elements() / convolution->weights.size(0);
    } else if (const auto* matmul = std::get_if<Matmul>(&op)) {
        terms = matmul->src.size(-1);
    }
    const std::int64_t sums = dst_gradient().value_or(dst).elements();
    return 2 * static_cast<double>(sums) * static_cast<double>(terms);
}

double Problem::bytes(const Tensor& dst) const {
    std::vector<Tensor> tensors = operands(dst);
    tensors.push_back(dst);
    for (const auto& tensor : {src(), weights(), dst_gradient(), bias_gradient()}) {
        if (tensor) tensors.push_back(*tensor);
    }

    double total = 0;
    for (const Tensor& tensor : tensors) total += static_cast<double>(tensor.bytes());
    return total;
}

}  // namespace lanewise::cli
