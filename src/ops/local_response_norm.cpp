#include "ops/local_response_norm.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "ops/images.hpp"

namespace lanewise::ops {
namespace {

using EvenWindow = LocalResponseNorm::EvenWindow;
using Kind = LocalResponseNorm::Kind;

constexpr const char* operator_name = "local response norm";

void check_attributes(const LocalResponseNorm& norm) {
    if (static_cast<unsigned>(norm.kind) > static_cast<unsigned>(Kind::within_channel)) {
        reject(operator_name, "kind is {}, which is no LocalResponseNorm::Kind",
               static_cast<int>(norm.kind));
    }
    if (static_cast<unsigned>(norm.even_window) > static_cast<unsigned>(EvenWindow::shortened)) {
        reject(operator_name, "even_window is {}, which is no LocalResponseNorm::EvenWindow",
               static_cast<int>(norm.even_window));
    }
    if (norm.size < 1) reject(operator_name, "size is {}, but must be 1 or more", norm.size);
    for (const auto& [name, value] :
         {std::pair("alpha", norm.alpha), {"beta", norm.beta}, {"k", norm.k}}) {
        if (!std::isfinite(value))
            reject(operator_name, "{} is {}, but must be finite", name, value);
    }
}

}  // namespace

std::string ResponseProblem::attributes() const {
    return text("{} from -{} to {}, ({} + {} sum)^{}",
                across_channels ? "across channels" : "within a channel", before, after, k, scale,
                -beta);
}

ResponseProblem check(const LocalResponseNorm& norm) {
    check_attributes(norm);
    const Tensor& src = norm.src;
    ResponseProblem problem;
    problem.name = operator_name;
    problem.across_channels = norm.kind == Kind::across_channels;
    const int axes = problem.across_channels ? 1 : spatial_rank(operator_name, src);
    if (src.rank() < 2 || src.rank() > 5) {
        reject(operator_name, "src has shape {}, but must be (N, C) and up to 3 spatial axes",
               tuple_text(src.shape()));
    }
    require_type(operator_name, "src", src, wide_floats);
    resolve_images(problem, src, norm.dst, src.shape(), norm.epilogue);
    problem.in_place = true;

    const auto side = [&](EvenWindow longer) {
        return (norm.size - (norm.even_window == longer ? 0 : 1)) / 2;
    };
    problem.before = side(EvenWindow::longer_in_front);
    problem.after = side(EvenWindow::longer_behind);
    problem.scale = static_cast<float>(norm.alpha / std::pow(static_cast<double>(norm.size), axes));
    problem.beta = norm.beta;
    problem.k = norm.k;
    return problem;
}

ResponseProblem check(const SrcGradient<LocalResponseNorm>& gradient) {
    ResponseProblem problem = check(gradient.forward);
    problem.extras = {{.role = Role::src, .tensor = problem.src, .in_place = true}};
    reverse_images(problem, "local response norm src gradient", gradient.dst_gradient,
                   gradient.src_gradient, gradient.epilogue);
    return problem;
}

}  // namespace lanewise::ops
