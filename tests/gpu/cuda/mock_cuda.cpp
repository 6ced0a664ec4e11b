#include "mock_cuda.hpp"

#include <elf.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>

namespace lanewise::test {
namespace {

enum Status {
    success,
    invalid_value,
    no_memory,
    invalid_image = 200,
    invalid_context,
    not_found = 500
};

struct Context {
    int capability;
    int shared_bytes;
};

struct Function {
    std::string name;
    unsigned shared_bytes = 48 * 1024;
};

struct Module {
    std::string image;
    std::list<Function> functions;
};

std::array<Context, 3> contexts = {{{86, 101376}, {90, 232448}, {75, 65536}}};
thread_local std::vector<Context*> current;

// Runs a call's body under the lock, if there is a current context.
template <class Body>
int in_context(const Body& body) {
    if (current.empty()) return invalid_context;
    const std::scoped_lock lock(mock_cuda().mutex);
    return body(mock_cuda());
}

int count_living(int change) {
    const std::scoped_lock lock(mock_cuda().mutex);
    mock_cuda().living += change;
    return success;
}

template <class Answer, class Value>
int answer(Answer* place, Value value) {
    *place = static_cast<Answer>(value);
    return success;
}

int copy(void* to, const void* from, std::size_t bytes) {
    return in_context(
        [&](MockCuda&) { return std::memcpy(to, from, bytes) == to ? success : invalid_value; });
}

int wait() {
    return in_context([](MockCuda& mock) { return answer(&mock.waits, mock.waits + 1); });
}

}  // namespace

void* MockCuda::context_of(int device) { return &contexts.at(device); }

MockCuda& mock_cuda() {
    static auto* const mock = new MockCuda;
    return *mock;
}

std::size_t mock_context_depth() { return current.size(); }

// A stream is a pointer to its context, and a device address is a pointer.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuInit(unsigned flags) { return flags == 0 ? success : invalid_value; }

// NVRTC asks for it when it finds a driver.
int cuGetExportTable(const void**, const void*) { return not_found; }

int cuGetErrorName(int status, const char** name) {
    if (status == no_memory) return answer(name, "CUDA_ERROR_OUT_OF_MEMORY");
    return status == invalid_image ? answer(name, "CUDA_ERROR_INVALID_IMAGE") : invalid_value;
}

int cuDeviceGetCount(int* count) { return answer(count, contexts.size()); }
int cuDeviceGet(int* device, int number) { return answer(device, number); }

int cuDeviceGetName(char* name, int size, int device) {
    return std::snprintf(name, size, "Mock %d", device) > 0 ? success : invalid_value;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
    const Context& context = contexts.at(device);
    if (attribute == 75) return answer(value, context.capability / 10);
    if (attribute == 76) return answer(value, context.capability % 10);
    return attribute == 97 ? answer(value, context.shared_bytes) : invalid_value;
}

int cuDevicePrimaryCtxRetain(void** context, int device) {
    *context = &contexts.at(device);
    return count_living(1);
}

int cuDevicePrimaryCtxRelease_v2(int) { return count_living(-1); }

int cuCtxPushCurrent_v2(void* handle) {
    for (Context& context : contexts) {
        if (handle != &context) continue;
        current.push_back(&context);
        return success;
    }
    return invalid_context;
}

int cuCtxPopCurrent_v2(void** context) {
    if (current.empty()) return invalid_context;
    *context = current.back();
    current.pop_back();
    return success;
}

int cuCtxGetDevice(int* device) {
    return in_context([&](MockCuda&) { return answer(device, current.back() - contexts.data()); });
}

int cuCtxSynchronize() { return wait(); }
int cuStreamSynchronize(void*) { return wait(); }

int cuStreamCreate(void** stream, unsigned) {
    if (current.empty()) return invalid_context;
    *stream = new void*(current.back());
    return count_living(1);
}

int cuStreamGetCtx(void** stream, void** context) {
    return in_context(
        [&](MockCuda&) { return answer(context, stream != nullptr ? *stream : current.back()); });
}

int cuStreamDestroy_v2(void** stream) {
    delete stream;
    return count_living(-1);
}

int cuMemAlloc_v2(void** address, std::size_t bytes) {
    return in_context([&](MockCuda& mock) {
        if (bytes > mock.free_bytes) return no_memory;
        if (bytes == 0 || posix_memalign(address, 256, bytes) != 0) return invalid_value;
        mock.allocations[reinterpret_cast<std::uintptr_t>(*address)] = bytes;
        return success;
    });
}

int cuMemFree_v2(void* address) {
    return in_context([&](MockCuda& mock) {
        if (mock.allocations.erase(reinterpret_cast<std::uintptr_t>(address)) == 0)
            return invalid_value;
        std::free(address);
        return success;
    });
}

int cuMemAllocAsync(void** address, std::size_t bytes, void*) {
    return cuMemAlloc_v2(address, bytes);
}
int cuMemFreeAsync(void* address, void*) { return cuMemFree_v2(address); }

int cuPointerGetAttributes(unsigned count, const int* attributes, std::size_t** answers,
                           std::uintptr_t address) {
    return in_context([&](MockCuda& mock) {
        for (const auto& [start, bytes] : mock.allocations) {
            if (address < start || address >= start + bytes) continue;
            for (unsigned i = 0; i < count; ++i) *answers[i] = attributes[i] == 11 ? start : bytes;
        }
        return success;
    });
}

int cuMemcpyHtoDAsync_v2(void* to, const void* from, std::size_t bytes, void*) {
    return copy(to, from, bytes);
}
int cuMemcpyDtoHAsync_v2(void* to, const void* from, std::size_t bytes, void*) {
    return copy(to, from, bytes);
}
int cuMemcpyDtoDAsync_v2(void* to, const void* from, std::size_t bytes, void*) {
    return copy(to, from, bytes);
}

// The names of a cubin's symbols lie in front of its table of sections.
int cuModuleLoadData(void** module, const char* image) {
    return in_context([&](MockCuda& mock) {
        if (mock.load_status != 0) return mock.load_status;
        if (std::memcmp(image, ELFMAG, SELFMAG) != 0) return int{invalid_image};
        ++mock.modules_loaded;
        ++mock.living;
        return answer(module,
                      new Module{{image, reinterpret_cast<const Elf64_Ehdr*>(image)->e_shoff}, {}});
    });
}

int cuModuleGetFunction(void** function, void* handle, const char* name) {
    Module& module = *static_cast<Module*>(handle);
    if (module.image.find('\0' + std::string(name) + '\0') == std::string::npos) return not_found;
    return answer(function, &module.functions.emplace_back(Function{name}));
}

int cuFuncSetAttribute(void* function, int attribute, int value) {
    return in_context([&](MockCuda&) {
        if (attribute != 8 || value > current.back()->shared_bytes) return int{invalid_value};
        return answer(&static_cast<Function*>(function)->shared_bytes, value);
    });
}

int cuModuleUnload(void* module) {
    if (current.empty()) return invalid_context;
    delete static_cast<Module*>(module);
    return count_living(-1);
}

int cuLaunchKernel(void* handle, unsigned groups, unsigned groups_y, unsigned groups_z,
                   unsigned lanes, unsigned lanes_y, unsigned lanes_z, unsigned shared_bytes,
                   void* stream, std::uintptr_t** arguments, void**) {
    return in_context([&](MockCuda& mock) {
        const Function& function = *static_cast<Function*>(handle);
        if (groups_y * groups_z * lanes_y * lanes_z != 1 || groups == 0 || lanes > 1024 ||
            shared_bytes > function.shared_bytes) {
            return invalid_value;
        }
        mock.launches.push_back({function.name, groups, lanes, shared_bytes, stream, {}});
        for (std::size_t i = 0; i < mock.arguments; ++i)
            mock.launches.back().arguments.push_back(*arguments[i]);
        return success;
    });
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace lanewise::test
