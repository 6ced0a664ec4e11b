#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lanewise/gpu.hpp"
#include "lanewise/lanewise.h"
#include "lanewise/lanewise.hpp"

// What every function of the C API needs: its handles, its checks, and statuses for exceptions.
namespace lanewise::c_api {

// A failure of the C API's own.
struct Failure {
    lanewise_status status;
    std::string message;
};

// Each throws a Failure whose message is the name and then the rule.
[[noreturn]] void fail(lanewise_status status, const char* name, const char* rule);
[[noreturn]] void refuse(const char* name, const char* rule);

// Records the exception that is being handled as the thread's last error.
lanewise_status record_exception() noexcept;

template <class Action>
lanewise_status guard(const Action& action) noexcept {
    try {
        action();
        return LANEWISE_OK;
    } catch (...) {
        return record_exception();
    }
}

template <class T>
T& required(T* pointer, const char* name) {
    if (pointer == nullptr) refuse(name, "is null");
    return *pointer;
}

// Stores what `compute` returns.
template <class T, class Compute>
lanewise_status answer(T* result, const char* name, const Compute& compute) noexcept {
    return guard([&] {
        T& place = required(result, name);
        place = compute();
    });
}

// Makes a handle around what `make` returns.
template <class Handle, class Make>
lanewise_status create(Handle** result, const char* name, const Make& make) noexcept {
    return guard([&] {
        required(result, name) = nullptr;
        *result = new Handle{make()};
    });
}

// The size of a struct that can grow, as it was first released. No program has a shorter one, so a
// lower struct_size is a mistake that would drop fields in silence. Specialise it when one grows.
template <class Struct>
inline constexpr std::size_t first_size = sizeof(Struct);

// The first field of these structs is their size.
void check_struct(const void* given, const char* name, std::size_t least);
void read_struct(const void* given, const char* name, void* known, std::size_t size);
void write_struct(void* given, const void* known, std::size_t size);

template <class Struct>
Struct read(const Struct* given, const char* name) {
    check_struct(given, name, first_size<Struct>);
    Struct known;
    read_struct(given, name, &known, sizeof known);
    if constexpr (requires { known.reserved; }) {
        if (known.reserved != 0)
            fail(LANEWISE_UNSUPPORTED, name, "has a reserved field that is not 0");
    }
    return known;
}

// Fills as much of the caller's struct as it has with what `describe` returns.
template <class Struct, class Describe>
lanewise_status fill(Struct* given, const char* name, const Describe& describe) noexcept {
    return guard([&] {
        check_struct(given, name, first_size<Struct>);
        const Struct known = describe();
        write_struct(given, &known, sizeof known);
    });
}

// No list but those of bytes is longer, so a greater count is a mistake.
inline constexpr std::size_t max_count = std::size_t{1} << 24U;

void check_list(const void* values, std::size_t count, const char* name, std::size_t limit);

template <class T>
std::span<T> list(T* values, std::size_t count, const char* name, std::size_t limit = max_count) {
    check_list(values, count, name, limit);
    return {values, count};
}

template <class List>
const auto& entry(const List& entries, std::size_t index) {
    if (index >= entries.size()) fail(LANEWISE_NOT_FOUND, "index", "is past the end of the list");
    return entries[index];
}

void check_range(std::int32_t value, std::int32_t first, std::int32_t last, const char* name);

// For an enumeration whose C constants, up to `last`, have the values of the C++ ones.
template <auto last_in_cpp, std::int32_t last>
auto enumerator(std::int32_t value, const char* name) {
    static_assert(static_cast<std::int32_t>(last_in_cpp) == last);
    check_range(value, 0, last, name);
    return static_cast<decltype(last_in_cpp)>(value);
}

DataType type_of(lanewise_type type, const char* name);
std::optional<DataType> optional_type(lanewise_type type, const char* name);
Dims dims_of(const std::int64_t* values, std::size_t count, const char* name);
const Tensor& tensor_of(const lanewise_tensor* tensor, const char* name);
std::optional<Tensor> optional_tensor(const lanewise_tensor* tensor);
Epilogue epilogue_of(const lanewise_epilogue* epilogue);
Executor* executor_of(const lanewise_executor* executor);

// Refuses the options of a GPU.
PlanOptions cpu_options(const lanewise_plan_options* options);

// Refuses what is given under a list's role, or under one that this version lacks.
Role single_role(lanewise_role role);

// What a const handle computes when it is first asked, and then lends.
template <class T>
class Lazy {
public:
    template <class Make>
    const T& get(const Make& make) const {
        const std::lock_guard lock(mutex_);
        if (!value_) value_.reset(new T(make()));
        return *value_;
    }

private:
    mutable std::mutex mutex_;
    mutable std::unique_ptr<T> value_;
};

}  // namespace lanewise::c_api

struct lanewise_tensor {
    lanewise::Tensor value{};
    lanewise::c_api::Lazy<std::string> text{};
};

struct lanewise_weights_format {
    lanewise::WeightsFormat value{};
};

struct lanewise_device {
    lanewise::gpu::Device value{};
};

struct lanewise_plan {
    // What lanewise_plan_info and lanewise_parameter_info point to.
    struct Summary {
        std::vector<lanewise_tensor> tensors{};
        std::string target{};
        std::string strategy{};
        lanewise_weights_format format{};
        lanewise_device device{};
        std::vector<lanewise::Candidate> candidates{};
    };

    // One of the two is empty.
    struct Either {
        lanewise::Plan cpu{};
        lanewise::gpu::Plan gpu{};
    };

    Either value{};
    lanewise::c_api::Lazy<Summary> summary{};
    lanewise::c_api::Lazy<std::string> text{};
    lanewise::c_api::Lazy<std::vector<lanewise::KernelListing>> cpu_kernels{};
    lanewise::c_api::Lazy<std::vector<lanewise::gpu::KernelListing>> gpu_kernels{};
};
