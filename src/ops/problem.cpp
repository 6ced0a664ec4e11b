#include "ops/problem.hpp"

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

const Tensor* Problem::extra(Role role) const {
    const auto found = std::ranges::find(extras, role, &Extra::role);
    return found == extras.end() ? nullptr : &found->tensor;
}

bool Problem::is_empty() const {
    return dst.elements() == 0 && std::ranges::none_of(extras, [](const Extra& each) {
               return each.written && each.tensor.elements() > 0;
           });
}

std::string Problem::describe() const {
    std::string line = text("{}: {}", name, name_of(roles.src));
    if (roles.src != Role::sources) line += " " + src.to_string();
    for (const Tensor& source : sources) line += " " + source.to_string();
    if (weights) line += text(", {} {}", name_of(roles.weights), weights->to_string());
    line += text(", {} {}", name_of(roles.dst), dst.to_string());
    for (const Extra& each : extras) {
        line += text(", {} {}", name_of(each.role), each.tensor.to_string());
    }
    if (const std::string more = attributes(); !more.empty()) line += ", " + more;
    const std::span<const Step> own = own_steps();
    for (const Step& step : own) {
        line += text("{} {}", &step == own.data() ? ", epilogue" : ",", step.to_string());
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
        if (step.takes_pointer()) {
            require_type(name, text("the operand of epilogue step {}", number), operand,
                         number_types);
        }
        resolved.push_back({step.kind, std::move(operand)});
        if (!step.takes_pointer()) resolved.back().parameters = step.parameters;
    }
    return resolved;
}

void require_type(const char* name, std::string_view argument, const Tensor& tensor,
                  DataType type) {
    require_type(name, argument, tensor, Types{type});
}

void require_type(const char* name, std::string_view argument, const Tensor& tensor, Types types) {
    if (std::ranges::find(types, tensor.type) != types.end()) return;
    std::string list;
    for (const DataType& type : types) {
        if (!list.empty()) list += &type + 1 == types.end() ? " or " : ", ";
        list += name_of(type);
    }
    unsupported(name, "{} is {}, but must be {}", argument, name_of(tensor.type), list);
}

int checked_axis(const char* name, int axis, const char* argument, const Tensor& tensor) {
    const int rank = tensor.rank();
    if (rank == 0) reject(name, "{} is a scalar, but must have an axis", argument);
    if (axis < -rank || axis >= rank) {
        reject(name, "axis is {}, but for {} {} it must be from {} to {}", axis, argument,
               tuple_text(tensor.shape()), -rank, rank - 1);
    }
    return axis < 0 ? axis + rank : axis;
}

bool is_contiguous(const Layout& layout, int dim) {
    const auto pieces = layout.pieces(dim);
    return layout.elements() == 0 || layout.size(dim) == 1 ||
           (pieces.size() == 1 && pieces.front().stride == 1);
}

Layout image_layout_like(const Layout& src, const Dims& shape) {
    return is_contiguous(src, 1) ? Layout::channels_last(shape) : Layout::dense(shape);
}

Layout nested_like(const Layout& layout) { return nested_like(layout, layout.shape()); }

Layout nested_like(const Layout& layout, const Dims& shape) {
    const auto stride = [&](Index dim) {
        const auto pieces = layout.pieces(static_cast<int>(dim));
        return pieces.empty() ? 0 : std::abs(pieces.back().stride);
    };
    Dims moving;
    for (Index dim = 0; dim < layout.rank(); ++dim) {
        if (stride(dim) != 0) moving.push_back(dim);
    }
    std::ranges::sort(moving, {}, [&](Index dim) { return std::pair(-stride(dim), dim); });
    Dims order;
    auto next = moving.begin();
    for (Index dim = 0; dim < layout.rank(); ++dim)
        order.push_back(stride(dim) != 0 ? *next++ : dim);
    return Layout::ordered(shape, order);
}

}  // namespace lanewise::ops
