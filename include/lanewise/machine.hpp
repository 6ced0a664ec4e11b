#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "lanewise/executor.hpp"

namespace lanewise {

/// An instruction set that kernels can be generated for.
struct TargetInfo {
    std::string name;          ///< What PlanOptions::target and LANEWISE_TARGET take.
    std::string architecture;  ///< "x86-64" or "aarch64"; empty for the interpreter.
    int vector_bits = 0;       ///< Of one register.
    bool runnable = false;     ///< Whether this CPU has it.
};

/// The machine that this process runs on.
struct Machine {
    std::string cpu;                  ///< The model's name, for people to read.
    int cores = 0;                    ///< The logical CPUs that this process may use.
    std::size_t l1_bytes = 0;         ///< The data cache of one core.
    std::size_t l2_bytes = 0;         ///< The size of one such cache, whoever shares it.
    std::size_t l3_bytes = 0;         ///< Likewise; 0 if there is none.
    std::vector<TargetInfo> targets;  ///< Those of every architecture.

    /// The one that LANEWISE_TARGET names, or else the fastest that this CPU has.
    std::string default_target;
};

/// Throws Error if LANEWISE_TARGET names no target.
LANEWISE_API Machine machine();

/// The limits of a roofline, summed over the threads that measured them.
struct Peaks {
    double f32_flops = 0;  ///< Per second; a multiply-add counts as two.

    /// Bytes read per second, from data that fits each level.
    double l1_bandwidth = 0;
    double l2_bandwidth = 0;
    double l3_bandwidth = 0;
    double memory_bandwidth = 0;
};

/// Times generated kernels on all of an executor's threads, for about a second. A null executor
/// means an OpenMpExecutor, and an empty target the default one.
LANEWISE_API Peaks measure_peaks(Executor* executor = nullptr, std::string_view target = {});

/// The state of the process's cache of generated kernels.
struct CodeCacheStatistics {
    std::size_t capacity = 0;  ///< In bytes.
    std::size_t bytes = 0;     ///< What it holds now.
    std::size_t kernels = 0;   ///< Likewise.
    std::size_t hits = 0;      ///< The look-ups that found their kernel, since the process began.
    std::size_t misses = 0;    ///< Those that had to generate it.
};

/// Any thread may ask, at any time.
LANEWISE_API CodeCacheStatistics code_cache_statistics();

/// Caps the cache, dropping the kernels that were asked for longest ago. Plans keep their own
/// kernels alive. The cap starts at LANEWISE_CACHE_BYTES, or else at 32 MiB.
LANEWISE_API void set_code_cache_capacity(std::size_t bytes);

/// The library's version, such as "0.1.0".
LANEWISE_API std::string_view version();

}  // namespace lanewise
