#pragma once

#include <stddef.h>
#include <stdint.h>

#include "lanewise/export.hpp"

// Statuses, executors and the machine. These rules hold for all of the C API:
//
// - A function that can fail returns a status, and has its results as its last parameters. After a
//   failure a new handle is null, and other results are as they were.
// - A pointer may be null only where its comment says so, or if it is a list of no elements.
// - A handle that a function makes is the caller's to destroy; destroying null does nothing. A
//   handle or a string that is lent, as a pointer to const, lives as long as what it came from.
// - No function keeps a pointer or a handle that it is given, unless it says so.
// - Any number of threads may use a const handle at once.
// - A struct that starts with `struct_size` can grow, and no other will. Fill it with zeros and set
//   that field to its sizeof, whether the library is to read it or to fill it. Fields that an older
//   program's struct lacks count as zero. Those that an older library lacks must be zero, as must
//   `reserved`.
// - A field left zero has the default that it has in C++. Where zero is another value than that, as
//   of an axis, the field comes with a flag: `axis` needs `has_axis`, and is refused without it.
// - Enumerations are int32_t, and their values never change. Later versions may add some.
// - A list is read by index, until the status is LANEWISE_NOT_FOUND.
// - A function that ends in `_get_info` fills the struct whose name ends in `_info`.

#ifdef __cplusplus
extern "C" {
#endif

/// What became of a call. After a failure, lanewise_last_error tells more.
typedef int32_t lanewise_status;
enum {
    LANEWISE_OK = 0,
    LANEWISE_INVALID_ARGUMENT = 1,  ///< The request is wrong.
    LANEWISE_UNSUPPORTED = 2,       ///< It is valid, but this library or machine cannot serve it.
    LANEWISE_OUT_OF_MEMORY = 3,
    LANEWISE_INTERNAL_ERROR = 4,   ///< A bug in the library.
    LANEWISE_NOT_FOUND = 5,        ///< A list has no such entry.
    LANEWISE_EXECUTOR_FAILED = 6,  ///< The caller's executor gave up. Results are unspecified.
};

/// Any value but 0 is true.
typedef int32_t lanewise_bool;

/// The message of the calling thread's last failure, which names the argument and the rule. It is
/// never null, and lasts until that thread's next failure.
LANEWISE_API const char* lanewise_last_error(void);

/// The library's version, such as "0.1.0".
LANEWISE_API const char* lanewise_version(void);

/// Lends threads to runs. Results have the same bits on every executor. Wherever one is taken, null
/// means all of OpenMP's threads.
typedef struct lanewise_executor lanewise_executor;

/// One worker's share of a run. It never fails.
typedef void (*lanewise_job)(void* context, int worker);

/// Must call job(context, 0) to job(context, workers - 1), and return 0 when all have returned. The
/// calls never wait for each other, so they may run in any order and on any threads. To give up it
/// returns another value, once no call is under way.
typedef int (*lanewise_dispatch)(void* user, int workers, lanewise_job job, void* context);

/// Runs everything on the calling thread.
LANEWISE_API lanewise_status lanewise_executor_serial(lanewise_executor** executor);

/// Runs on at most `threads` of OpenMP's threads; 0 follows omp_get_max_threads().
LANEWISE_API lanewise_status lanewise_executor_openmp(int threads, lanewise_executor** executor);

/// Runs on the caller's pool, of 1 thread or more. It keeps `user`, which may be null.
LANEWISE_API lanewise_status lanewise_executor_callback(int threads, lanewise_dispatch dispatch,
                                                        void* user, lanewise_executor** executor);

/// The most workers that a run may ask for.
LANEWISE_API lanewise_status lanewise_executor_threads(const lanewise_executor* executor,
                                                       int* threads);

/// No run may be using it.
LANEWISE_API void lanewise_executor_destroy(lanewise_executor* executor);

/// The machine as the first call found it. Its strings, and a target's, last for ever.
typedef struct lanewise_machine_info {
    size_t struct_size;
    const char* cpu;
    const char* default_target;  ///< The one that LANEWISE_TARGET names, or else the fastest.
    size_t cores;                ///< The logical CPUs that this process may use.
    size_t l1_bytes;             ///< The size of one such data cache, whoever shares it.
    size_t l2_bytes;
    size_t l3_bytes;  ///< 0 if there is none.
} lanewise_machine_info;

LANEWISE_API lanewise_status lanewise_machine_get_info(lanewise_machine_info* info);

/// An instruction set that kernels can be generated for.
typedef struct lanewise_target_info {
    size_t struct_size;
    const char* name;
    const char* architecture;  ///< "x86-64" or "aarch64"; empty for the interpreter.
    int32_t vector_bits;
    lanewise_bool runnable;  ///< Whether this CPU has it.
} lanewise_target_info;

/// Lists every target, also those that this CPU lacks.
LANEWISE_API lanewise_status lanewise_machine_target(size_t index, lanewise_target_info* info);

/// The limits of a roofline, per second and summed over the threads that measured them.
typedef struct lanewise_peaks {
    size_t struct_size;
    double f32_flops;     ///< A multiply-add counts as two.
    double l1_bandwidth;  ///< Bytes read, from data that fits each level.
    double l2_bandwidth;
    double l3_bandwidth;
    double memory_bandwidth;
} lanewise_peaks;

/// Times generated kernels for about a second. A null target means the default one.
LANEWISE_API lanewise_status lanewise_measure_peaks(const lanewise_executor* executor,
                                                    const char* target, lanewise_peaks* peaks);

/// The state of the process's cache of generated kernels.
typedef struct lanewise_code_cache_info {
    size_t struct_size;
    size_t capacity;  ///< In bytes.
    size_t bytes;
    size_t kernels;
    size_t hits;
    size_t misses;
} lanewise_code_cache_info;

/// As it is now. Hits and misses count from the start of the process.
LANEWISE_API lanewise_status lanewise_code_cache_get_info(lanewise_code_cache_info* info);

/// Caps the cache, dropping the kernels that were asked for longest ago. Plans keep their own.
LANEWISE_API lanewise_status lanewise_code_cache_set_capacity(size_t bytes);

#ifdef __cplusplus
}
#endif
