#include "module.hpp"

#include <nanobind/stl/optional.h>

#include <optional>

#include "array.hpp"
#include "lanewise/machine.hpp"

namespace lanewise::python {
namespace {

// The GIL guards it.
OpenMpExecutor chosen_executor;

const char* exception_for(Error::Kind kind) {
    switch (kind) {
        case Error::Kind::invalid_argument: return "InvalidArgumentError";
        case Error::Kind::unsupported: return "UnsupportedError";
        case Error::Kind::out_of_memory: return "OutOfMemoryError";
        case Error::Kind::internal: break;
    }
    return "Error";
}

void translate(const std::exception_ptr& exception, void*) {
    try {
        std::rethrow_exception(exception);
    } catch (const Error& error) {
        const nb::object type =
            nb::module_::import_("lanewise._errors").attr(exception_for(error.kind()));
        PyErr_SetString(type.ptr(), error.what());
    }
}

void bind_threads(nb::module_& module) {
    module.def(
        "set_num_threads",
        [](std::optional<int> threads) {
            chosen_executor = threads ? OpenMpExecutor(*threads) : OpenMpExecutor();
        },
        nb::arg("threads").none(),
        "Sets the most threads that a function or a plan uses, for the whole process.\n\n"
        "None, the default, follows OpenMP: OMP_NUM_THREADS, or else one for each CPU.\n"
        "Results have the same bits for any number.");
    module.def(
        "get_num_threads", [] { return chosen_executor.threads(); },
        "The most threads that a function or a plan uses. In a forked child it is 1.");
}

}  // namespace

OpenMpExecutor current_executor() { return chosen_executor; }

std::string class_of(nb::handle object) { return nb::str(object.type().attr("__name__")).c_str(); }

}  // namespace lanewise::python

NB_MODULE(_core, module) {
    using namespace lanewise::python;
    // Caches hold plans until the process ends.
    nb::set_leak_warnings(false);
    nb::register_exception_translator(translate);
    load_numpy();

    module.doc() = "The compiled part of the package. Use the names that lanewise exports.";
    module.def("version", [] { return nb::str(std::string(lanewise::version()).c_str()); });
    bind_threads(module);
    bind_tensor(module);
    bind_plan(module);
    bind_function(module);
    bind_program(module);
}
