#include "ops/problem.hpp"

#include <array>

#include "core/epilogue.hpp"
#include "core/fail.hpp"
#include "ops/footprint.hpp"

namespace lanewise::ops {
namespace {

bool broadcasts(const Dims& from, const Dims& to) {
    return from.size() <= to.size() &&
           std::equal(from.rbegin(), from.rend(), to.rbegin(),
                      [](Index size, Index wanted) { return size == wanted || size == 1; });
}

Layout bias_layout(const Dims& dst_shape, int channel_dim) {
    Dims strides(dst_shape.size());
    if (channel_dim >= 0) strides[channel_dim] = 1;
    return Layout::strided(dst_shape, strides);
}

}  // namespace

const char* name_of(Role role) {
    constexpr std::array names{"src",          "weights",      "dst",
                               "dst_gradient", "src_gradient", "weights_gradient"};
    return names[static_cast<int>(role)];
}

std::string Problem::describe() const {
    std::string line = text("{}: {} {}", name, name_of(roles.src), src.to_string());
    if (weights) line += text(", {} {}", name_of(roles.weights), weights->to_string());
    line += text(", {} {}", name_of(roles.dst), dst.to_string());
    if (side_dst) line += ", bias_gradient " + side_dst->to_string();
    if (const std::string more = attributes(); !more.empty()) line += ", " + more;
    for (const Step& step : epilogue) {
        line += text("{} {}", &step == epilogue.data() ? ", epilogue" : ",", step.to_string());
        if (step.takes_pointer() && step.kind != Step::Kind::bias) {
            line += " " + step.operand.to_string();
        }
    }
    return line;
}

Tensor resolve_input(const char* name, const char* argument, const Output& given, Tensor fallback) {
    if (given.type) fallback.type = *given.type;
    if (!given.layout) return fallback;
    if (given.layout->shape() != fallback.shape()) {
        reject(name, "{} has shape {}, but the result has shape {}", argument,
               tuple_text(given.layout->shape()), tuple_text(fallback.shape()));
    }
    return {fallback.type, *given.layout};
}

Tensor resolve_output(const char* name, const Output& given, Tensor fallback,
                      const char* argument) {
    Tensor result = resolve_input(name, argument, given, std::move(fallback));
    if (given.layout && !nesting_of(result.layout).distinct) {
        reject(name, "{} {} overlaps itself: each stride must step over all the smaller ones",
               argument, result.layout.to_string());
    }
    return result;
}

Epilogue resolve_epilogue(const char* name, const Epilogue& steps, const Tensor& dst,
                          int channel_dim) {
    if (steps.size() > max_epilogue_steps) {
        reject(name, "epilogue has {} steps, but the limit is {}", steps.size(),
               max_epilogue_steps);
    }
    Epilogue resolved;
    resolved.reserve(steps.size());
    for (std::size_t number = 0; number < steps.size(); ++number) {
        const Step& step = steps[number];
        check_parameters(name, number, step);
        Tensor operand;
        if (step.kind == Step::Kind::add_dst) {
            if (step.parameters[0] == 0) continue;
            operand = dst;
        } else if (step.kind == Step::Kind::bias) {
            operand = {step.operand.type, bias_layout(dst.shape(), channel_dim)};
        } else if (has_operand(step.kind)) {
            if (!broadcasts(step.operand.shape(), dst.shape())) {
                reject(name,
                       "epilogue step {} ({}) has shape {}, which does not broadcast to dst {}",
                       number, step.to_string(), tuple_text(step.operand.shape()),
                       tuple_text(dst.shape()));
            }
            operand = {step.operand.type, step.operand.layout.broadcast_to(dst.shape())};
        }
        resolved.push_back({step.kind, std::move(operand), step.parameters});
    }
    return resolved;
}

void require_type(const char* name, const char* argument, const Tensor& tensor, DataType type) {
    if (tensor.type != type) {
        unsupported(name, "{} is {}, but must be {}", argument, name_of(tensor.type),
                    name_of(type));
    }
}

bool is_contiguous(const Layout& layout, int dim) {
    const auto pieces = layout.pieces(dim);
    return layout.elements() == 0 || layout.size(dim) == 1 ||
           (pieces.size() == 1 && pieces.front().stride == 1);
}

Layout image_layout_like(const Layout& src, const Dims& shape) {
    return is_contiguous(src, 1) ? Layout::channels_last(shape) : Layout::dense(shape);
}

}  // namespace lanewise::ops
