#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <optional>

#include "run.hpp"

// The classes Plan, Parameter, Packed and WeightsFormat.
namespace lanewise::python {
namespace {

bool is_list(Role role) { return role == Role::sources || role == Role::operands; }

// The dimensions along which a tensor has different elements.
std::vector<Layout::Piece> varying_dimensions(const Tensor& tensor) {
    std::vector<Layout::Piece> pieces;
    for (int dim = 0; dim < tensor.rank(); ++dim) {
        if (const std::int64_t stride = tensor.layout.stride(dim); stride != 0)
            pieces.push_back({tensor.size(dim), stride});
    }
    return pieces;
}

// By NumPy's rule.
bool broadcasts_to(const Tensor& given, const Tensor& wanted) {
    const auto repeats = [](std::int64_t size, std::int64_t to) { return size == to || size == 1; };
    return given.rank() <= wanted.rank() &&
           std::equal(given.shape().rbegin(), given.shape().rend(), wanted.shape().rbegin(),
                      repeats) &&
           (wanted.elements() == 0 || given.layout.broadcast_to(wanted.shape()) == wanted.layout);
}

// A plan may know an input only as it has broadcast it.
bool fits(const Tensor& given, const Tensor& wanted, Role role) {
    if (bits_of(wanted.type) == 4) {
        return given == Tensor::dense(u8, given.shape()) && given.bytes() == wanted.bytes() &&
               wanted.layout.reach().begin == 0;
    }
    if (given.type != wanted.type) return false;
    if (broadcasts_to(given, wanted)) return true;
    // A bias runs along a dimension of the operator's choice.
    return role == Role::operands && given.rank() == 1 &&
           (wanted.elements() == 0 ||
            (given.elements() > 0 && varying_dimensions(given) == varying_dimensions(wanted)));
}

void check_fit(const Array& array, const Tensor& wanted, Role role) {
    const Tensor given = array.tensor();
    if (fits(given, wanted, role)) return;
    const auto show = [](const Tensor& tensor) { return nb::repr(nb::cast(tensor)); };
    const std::string message = join(array.name().to_string(), " is ", show(given).c_str(),
                                     ", but the plan is for ", show(wanted).c_str());
    if (bits_of(wanted.type) == 4) {
        reject(message, ". Give a row-major uint8 array of ", std::to_string(wanted.bytes()),
               " bytes, with the even elements in the low bits");
    }
    if (given.type != wanted.type) raise_type_error(message, ". Convert it, or plan for its type");
    reject(message, ". Copy it into lanewise.empty of that, or plan for its layout");
}

// Raises an error for a name that the plan does not take, and for a list of the wrong length.
void check_names(const Plan& plan, const nb::kwargs& arrays) {
    for (const auto [key, value] : arrays) {
        const auto name = nb::cast<std::string_view>(key);
        const Role role = role_of(name);
        const auto count = std::ranges::count(plan.parameters(), role, &Parameter::role);
        if (value.is_none()) continue;
        if (!is_list(role)) {
            if (count == 0) raise_type_error("run: the plan takes no ", name);
            continue;
        }
        const bool is_sequence =
            nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value);
        if (!is_sequence || nb::len(value) != static_cast<std::size_t>(count))
            raise_type_error("run: ", name, " must be a list of ", std::to_string(count),
                             " arrays");
    }
}

void run_plan(const Plan& plan, const nb::kwargs& arrays) {
    check_names(plan, arrays);
    std::size_t place = 0;
    std::vector<const Array*> results;
    Run run(plan.parameters().size());
    for (const Parameter& parameter : plan.parameters()) {
        const std::string_view name = name_of(parameter.role);
        nb::object object = arrays.get(nb::cast(name), nb::none());
        if (object.is_none()) raise_type_error("run: the plan needs ", name);
        if (is_list(parameter.role)) object = object[parameter.number];
        if (parameter.role == Role::weights && nb::isinstance<Packed>(object)) {
            run.give(nb::cast<const Packed&>(object));
            continue;
        }
        const Array& array = run.borrow(place++, object, {"run", name}, parameter.written);
        check_fit(array, parameter.tensor, parameter.role);
        run.give(parameter.role, array.data());
        if (parameter.written) results.push_back(&array);
    }
    for (const Array* result : results) run.prepare_to_overwrite(*result);
    run.execute(plan);
}

Packed pack(const Plan& plan, nb::handle weights) {
    const Array array(weights, {"pack", "weights"});
    check_fit(array, plan.tensor(Role::weights), Role::weights);
    OpenMpExecutor executor = current_executor();
    const WithoutGil released;
    return plan.pack(array.data(), &executor);
}

void bind_weights(nb::module_& module) {
    nb::class_<WeightsFormat>(module, "WeightsFormat", nb::is_final(),
                              "The arrangement of packed weights, with their shape and type.\n\n"
                              "Plans with equal formats can run on the same Packed.")
        .def(
            "__eq__",
            [](const WeightsFormat& format, nb::handle other) {
                return nb::isinstance<WeightsFormat>(other) &&
                       format == nb::cast<const WeightsFormat&>(other);
            },
            nb::arg("other").none(), nb::sig("def __eq__(self, other: object, /) -> bool"))
        .def("__hash__",
             [](const WeightsFormat& format) { return nb::hash(nb::cast(format.to_string())); })
        .def("__repr__", [](const WeightsFormat& format) {
            return join("<WeightsFormat ", format.to_string(), ">");
        });

    nb::class_<Packed>(
        module, "Packed", nb::is_final(),
        "An immutable copy of weights, arranged as a plan's kernels read them.\n\n"
        "The arrangement depends on the version and the CPU, so it is never pickled.")
        .def_prop_ro("format", &Packed::format, nb::rv_policy::copy)
        .def_prop_ro("nbytes", &Packed::bytes)
        .def("__repr__", [](const Packed& packed) {
            return join("<Packed ", packed.format().to_string(), ">");
        });
}

void bind_parameter(nb::module_& module) {
    nb::class_<Parameter>(module, "Parameter", nb::is_final(), "An array that a plan's runs take.")
        .def_prop_ro(
            "role", [](const Parameter& parameter) { return name_of(parameter.role); },
            "Its keyword in Plan.run.")
        .def_ro("number", &Parameter::number, "Its place among the sources or the operands.")
        .def_ro("tensor", &Parameter::tensor)
        .def_ro("written", &Parameter::written)
        .def("__repr__", [](const Parameter& parameter) {
            return join("<Parameter ", name_of(parameter.role), ": ", parameter.tensor.to_string(),
                        ">");
        });
}

}  // namespace

Role role_of(std::string_view name) {
    for (int number = 0; number <= static_cast<int>(Role::operands); ++number) {
        if (const auto role = static_cast<Role>(number); name_of(role) == name) return role;
    }
    raise_type_error("'", name, "' is no role: Plan.parameters names those of a plan");
}

void bind_plan(nb::module_& module) {
    bind_weights(module);
    bind_parameter(module);

    nb::class_<Plan>(module, "Plan", nb::is_final(),
                     "An operator with its strategy chosen and its kernels generated.\n\n"
                     "It is immutable, and any number of threads may run it at once.")
        .def_prop_ro("dst", &Plan::dst, nb::rv_policy::copy, "The result.")
        .def_prop_ro("parameters", &Plan::parameters, nb::rv_policy::copy,
                     "Every array of a run, the result first.")
        .def(
            "tensor",
            [](const Plan& plan, std::string_view role, int number) {
                return plan.tensor(role_of(role), number);
            },
            nb::arg("role"), nb::arg("number") = 0, "The tensor of one of the parameters.")
        .def(
            "run", run_plan, nb::sig("def run(self, **arrays: object) -> None"),
            "Computes the results into the arrays given for them, without the GIL.\n\n"
            "The keywords are the roles of the parameters, and each array has its parameter's\n"
            "type, shape and strides. `sources` and `operands` are lists. `weights` may be Packed.")
        .def("pack", pack, nb::arg("weights"),
             "Copies weights into the arrangement that the kernels read, so that runs need not.")
        .def_prop_ro(
            "weights_format",
            [](const Plan& plan) {
                const WeightsFormat format = plan.weights_format();
                return format ? std::optional(format) : std::nullopt;
            },
            "The format that `pack` gives; None if there is nothing to pack.")
        .def_prop_ro("target", &Plan::target, "The instruction set.")
        .def_prop_ro("strategy", &Plan::strategy, "Its name may change between versions.")
        .def("explain", &Plan::explain,
             "The problem, the strategy, its kernels, and why the other strategies lost.")
        .def("__repr__", [](const Plan& plan) {
            const std::string text = plan.explain();
            return join("<Plan ", text.substr(0, text.find('\n')), ">");
        });

    module.def(
        "plan",
        [](nb::handle op, const std::optional<std::string>& target,
           const std::optional<std::string>& strategy, const std::optional<WeightsFormat>& format) {
            return plan_of(
                op, {target.value_or(""), strategy.value_or(""), format.value_or(WeightsFormat())});
        },
        nb::arg("op"), nb::kw_only(), nb::arg("target") = nb::none(),
        nb::arg("strategy") = nb::none(), nb::arg("weights_format") = nb::none(),
        "Checks an operator of lanewise.ops, chooses a strategy and generates its kernels.\n\n"
        "`target` names an instruction set, and `strategy` forces one, for experiments.\n"
        "`weights_format` makes the plan read weights that another has packed, such as one for\n"
        "another batch or image size.");
}

}  // namespace lanewise::python
