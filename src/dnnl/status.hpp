#pragma once

#include <oneapi/dnnl/dnnl_common_types.h>

// Inside the adapter a failure is an exception. `guarded` turns it into a status at the boundary.
namespace lanewise::adapter {

[[noreturn]] void invalid(const char* reason);
[[noreturn]] void unimplemented(const char* reason);

inline void require(bool rule, const char* reason) {
    if (!rule) invalid(reason);
}

inline void support(bool can, const char* reason) {
    if (!can) unimplemented(reason);
}

// What a client's pointer points to.
template <class T>
T& at(T* pointer) {
    require(pointer != nullptr, "a pointer is null");
    return *pointer;
}

// Stores a new handle, which the client destroys.
template <class T>
void hand_out(T** result, const T& value) {
    T*& handle = at(result);
    handle = new T(value);
}

// For the exception in flight. ONEDNN_VERBOSE prints its reason.
dnnl_status_t status_of_exception() noexcept;

template <class Action>
dnnl_status_t guarded(const Action& action) noexcept {
    try {
        action();
        return dnnl_success;
    } catch (...) {
        return status_of_exception();
    }
}

}  // namespace lanewise::adapter
