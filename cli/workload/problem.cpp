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

}  // namespace

Plan Problem::plan(const PlanOptions& options) const {
    return at_place(place, [&] {
        return std::visit([&](const auto& each) { return lanewise::plan(each, options); }, op);
    });
}

const Tensor& Problem::src() const {
    return std::visit([](const auto& each) -> const Tensor& { return each.src; }, op);
}

const Tensor* Problem::weights() const {
    return of_product<const Tensor*>(op, [](const auto& each) { return &each.weights; });
}

bool Problem::has_constant_weights() const {
    return of_product<bool>(op, [](const auto& each) { return each.constant_weights; });
}

Epilogue Problem::epilogue() const {
    return of_product<Epilogue>(op, [](const auto& each) { return each.epilogue; });
}

std::vector<Tensor> Problem::operands(const Tensor& dst) const {
    std::vector<Tensor> tensors;
    for (const Step& step : epilogue()) {
        if (step.kind == Step::Kind::add) tensors.push_back(step.operand);
        if (step.kind == Step::Kind::bias) {
            const int channels = std::holds_alternative<Convolution>(op) ? 1 : -1;
            tensors.push_back(Tensor::dense(f32, {dst.size(channels)}));
        }
    }
    return tensors;
}

double Problem::operations(const Tensor& dst) const {
    if (weights() == nullptr || dst.elements() == 0) return 0;
    const std::int64_t terms = std::holds_alternative<Convolution>(op)
                                   ? weights()->elements() / weights()->size(0)
                                   : src().size(-1);
    return 2 * static_cast<double>(dst.elements()) * static_cast<double>(terms);
}

double Problem::bytes(const Tensor& dst) const {
    std::vector<Tensor> tensors = operands(dst);
    tensors.insert(tensors.end(), {src(), dst});
    if (weights() != nullptr) tensors.push_back(*weights());

    double total = 0;
    for (const Tensor& tensor : tensors) total += static_cast<double>(tensor.bytes());
    return total;
}

}  // namespace lanewise::cli
