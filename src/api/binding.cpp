#include "api/binding.hpp"

#include <cstdint>

#include "core/fail.hpp"
#include "core/read_integer.hpp"

namespace lanewise {
namespace {

void check_counts(const ops::Problem& problem, const ops::Signature& signature,
                  const Arguments& arguments) {
    if (const auto given = arguments.operands.pointers().size(); given != signature.operands) {
        reject(problem.name, "operands has {} pointers, but the epilogue reads {} tensors", given,
               signature.operands);
    }
    if (problem.roles.src == Role::sources && arguments.sources.size() != problem.sources.size()) {
        reject(problem.name, "sources has {} pointers, but the operator has {} sources",
               arguments.sources.size(), problem.sources.size());
    }
    for (const Role role : signature.refused) {
        if (arguments.get(role).get() == nullptr) continue;
        if (role == Role::bias_gradient) {
            reject(problem.name,
                   "bias_gradient is given, but the plan was not asked to compute it");
        }
        reject(problem.name, "it takes no {}", name_of(role));
    }
}

void check_range(const ops::Problem& problem, const ops::Extra& extra, DataType type,
                 const std::byte* values) {
    const Tensor& points = extra.tensor;
    Index stride = 0;
    for (int dim = 0; dim < points.rank(); ++dim) stride += points.layout.stride(dim);
    const Interval range = range_of(type);
    for (Index i = 0; i < points.elements(); ++i) {
        const Index value = read_integer(values + i * stride * bytes_of(points.type), points.type);
        if (range.contains(value)) continue;
        reject(problem.name, "{} hold {}, but for {} they must be from {} to {}",
               name_of(extra.role), value, name_of(type), range.begin, range.end - 1);
    }
}

}  // namespace

std::string name_of(const Parameter& parameter) {
    if (parameter.role == Role::operands) return text("operand {}", parameter.number);
    if (parameter.role == Role::sources) return text("source {}", parameter.number);
    return std::string(name_of(parameter.role));
}

const std::byte* checked_origin(const char* subject, const Parameter& parameter,
                                const ops::Footprint& footprint, const void* pointer) {
    if (footprint.bytes.empty()) return static_cast<const std::byte*>(pointer);
    if (pointer == nullptr) reject(subject, "{} is null", name_of(parameter));
    if ((reinterpret_cast<std::uintptr_t>(pointer) & (footprint.alignment - 1)) != 0) {
        reject(subject, "{} is not aligned to its elements of {} bytes", name_of(parameter),
               footprint.alignment);
    }
    return static_cast<const std::byte*>(pointer) + footprint.origin;
}

Binding::Binding(const ops::Problem& problem, const ops::Signature& signature,
                 const Arguments& arguments, bool packed) {
    check_counts(problem, signature, arguments);
    const char* name = problem.name;
    const std::vector<Parameter>& parameters = signature.parameters;
    const std::vector<ops::Footprint>& footprints = signature.footprints;
    const auto slot = [&](Role role) -> std::byte*& { return by_role_[static_cast<int>(role)]; };
    ops::Footprint workspace;
    workspace.bytes.end = std::ssize(arguments.workspace);

    // Results come first, so that each tensor can be set against those before it.
    struct Result {
        std::size_t index;
        const void* pointer;
    };
    std::array<Result, ops::role_count> results;
    std::size_t result_count = 0;
    std::array<const std::byte*, max_epilogue_steps> given;
    const auto bind = [&](std::size_t i) {
        const Parameter& parameter = parameters[i];
        const Pointer argument = arguments.get(parameter.role, parameter.number);
        const void* pointer = argument.get();
        const std::byte* origin = checked_origin(name, parameter, footprints[i], pointer);
        const bool is_dst = footprints[i].may_be_dst && origin == slot(problem.roles.dst);
        for (const Result& result :
             std::span(results).first(result_count).subspan(is_dst ? 1 : 0)) {
            if (certainly_overlap(pointer, footprints[i], result.pointer,
                                  footprints[result.index])) {
                reject(name, "{} overlaps {}", name_of(parameter),
                       name_of(parameters[result.index]));
            }
        }
        if (certainly_overlap(pointer, footprints[i], arguments.workspace.data(), workspace)) {
            reject(name, "{} overlaps workspace", name_of(parameter));
        }
        if (parameter.written) {
            if (argument.is_const())
                reject(name, "{} is written, but points to const", name_of(parameter));
            results[result_count++] = {i, pointer};
        }
        if (parameter.role == Role::operands) given[parameter.number] = origin;
        slot(parameter.role) = const_cast<std::byte*>(origin);
    };
    for (const bool written : {true, false}) {
        for (std::size_t i = 0; i < parameters.size(); ++i) {
            if (parameters[i].written == written &&
                !(packed && parameters[i].role == Role::weights))
                bind(i);
        }
    }

    for (const ops::Extra& extra : problem.extras) {
        if (extra.limited_to) check_range(problem, extra, *extra.limited_to, slot(extra.role));
    }

    std::size_t count = 0;
    for (const Role role : problem.leading_steps) operands_[count++] = slot(role);
    for (int i = 0; const Step& step : problem.own_steps()) {
        if (has_operand(step.kind))
            operands_[count++] = step.takes_pointer() ? given[i++] : slot(problem.roles.dst);
    }
    for (const Role role : problem.trailing_steps) operands_[count++] = slot(role);
    buffers_ = {.src = slot(problem.roles.src),
                .weights = slot(problem.roles.weights),
                .dst = slot(problem.roles.dst),
                .operands = std::span(operands_).first(count),
                .sources = arguments.sources,
                .by_role = by_role_.data()};
}

}  // namespace lanewise
