#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <string>
#include <string_view>

#include "lanewise/plan.hpp"

// What the files of the module lanewise._core share.
namespace lanewise::python {

namespace nb = nanobind;

void bind_tensor(nb::module_& module);
void bind_plan(nb::module_& module);
void bind_function(nb::module_& module);
void bind_program(nb::module_& module);

/// Releases the GIL for its life. An interpreter that is ending stops a daemon thread by unwinding
/// it when it asks for the GIL, which would abort the process here. The thread sleeps instead.
class WithoutGil {
public:
    WithoutGil() = default;
    WithoutGil(const WithoutGil&) = delete;
    WithoutGil& operator=(const WithoutGil&) = delete;
    ~WithoutGil() {
        try {
            PyEval_RestoreThread(state_);
        } catch (...) {
            while (true) pause();
        }
    }

private:
    PyThreadState* state_ = PyEval_SaveThread();
};

/// The plan of an instance of a class of lanewise.ops.
Plan plan_of(nb::handle op, const PlanOptions& options);

/// The type that a name, or a dtype of NumPy or PyTorch, stands for. Raises TypeError if there is
/// none, and calls the owner of the dtype `subject`.
DataType data_type_of(nb::handle dtype, std::string_view subject);

/// The name that NumPy and PyTorch have for a type.
const char* dtype_name(DataType type);

/// Raises TypeError for a name that is no role's.
Role role_of(std::string_view name);

/// The threads that lanewise.set_num_threads has asked for.
OpenMpExecutor current_executor();

/// The name of an object's type.
std::string class_of(nb::handle object);

/// Joins the parts of a message.
template <class... Parts>
std::string join(const Parts&... parts) {
    std::string text;
    return ((text += parts), ...);
}

template <class... Parts>
[[noreturn]] void raise_type_error(const Parts&... parts) {
    throw nb::type_error(join(parts...).c_str());
}

/// Raises lanewise.InvalidArgumentError.
template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
    throw Error(Error::Kind::invalid_argument, join(parts...));
}

}  // namespace lanewise::python
