#include "ops/pooling.hpp"

#include "core/fail.hpp"

namespace lanewise::ops {
namespace {

constexpr const char* operator_name = "pooling";
constexpr std::array kind_names{"max", "average", "average with padding"};

void check_padding(const char* attribute, const Dims& values) {
    if (std::ranges::any_of(values, [](Index value) { return value < 0; })) {
        reject(operator_name, "{} is {}, but each value must be 0 or more", attribute,
               tuple_text(values));
    }
}

}  // namespace

std::string PoolingProblem::attributes() const {
    return text("{}, {}", kind_names[static_cast<int>(kind)], window.describe());
}

PoolingProblem check(const Pooling& pooling) {
    const Tensor& src = pooling.src;
    require_type(operator_name, "src", src, f32);
    if (static_cast<std::size_t>(pooling.kind) >= kind_names.size()) {
        reject(operator_name, "kind is {}, which is no Pooling::Kind",
               static_cast<int>(pooling.kind));
    }
    if (pooling.window.empty()) reject(operator_name, "window is empty, but it has no default");
    check_padding("padding", pooling.padding);
    check_padding("padding_end", pooling.padding_end);

    PoolingProblem problem;
    problem.name = operator_name;
    problem.src = src;
    problem.kind = pooling.kind;
    problem.window =
        check_window(operator_name, src.shape(),
                     {pooling.window, pooling.stride.empty() ? pooling.window : pooling.stride,
                      pooling.padding, pooling.padding_end, pooling.dilation, pooling.ceil_mode});
    const Dims shape = problem.window.output_shape(src.size(0), src.size(1));
    problem.dst =
        resolve_output(operator_name, pooling.dst, {f32, image_layout_like(src.layout, shape)});
    require_type(operator_name, "dst", problem.dst, f32);
    return problem;
}

}  // namespace lanewise::ops
