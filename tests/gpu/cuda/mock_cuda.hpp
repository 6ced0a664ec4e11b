#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

// A stand-in for libcuda. Its memory is the host's, and it records launches without running them.
// Like the real one, it refuses a call without a current context, a function that the module lacks,
// and more than 48 KiB of shared memory unless that was asked for.
namespace lanewise::test {

struct MockCuda {
    struct Launch {
        std::string function;
        unsigned groups = 0;
        unsigned lanes = 0;
        unsigned shared_bytes = 0;
        void* stream = nullptr;
        std::vector<std::uintptr_t> arguments;  // The first `arguments` of them.
    };

    // Device 0 is an sm_86, device 1 an sm_90, and device 2 an sm_75.
    static void* context_of(int device);

    std::size_t free_bytes = std::size_t{1} << 30;
    std::size_t arguments = 0;
    int load_status = 0;

    std::mutex mutex;
    std::vector<Launch> launches;
    std::map<std::uintptr_t, std::size_t> allocations;
    int modules_loaded = 0;
    int living = 0;  // Modules, streams, and holds on primary contexts.
    int waits = 0;
};

MockCuda& mock_cuda();

// Of the calling thread's stack of contexts.
std::size_t mock_context_depth();

}  // namespace lanewise::test
