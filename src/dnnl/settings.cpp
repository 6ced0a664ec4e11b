#include "settings.hpp"

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>
#include <strings.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <span>
#include <string_view>

#include "lanewise/machine.hpp"
#include "status.hpp"

// The process-wide state, and the names of oneDNN's enumerations.
namespace lanewise::adapter {
namespace {

struct Name {
    int value;
    const char* text;
};

#include "names.inc"

const char* name_in(std::span<const Name> names, int value) {
    const auto found = std::ranges::find(names, value, &Name::value);
    return found == names.end() ? "unknown" : found->text;
}

// Each of oneDNN's variables has a newer and an older prefix.
std::string variable(const std::string& name) {
    for (const char* prefix : {"ONEDNN_", "DNNL_"}) {
        if (const char* value = std::getenv((prefix + name).c_str())) return value;
    }
    return {};
}

// The value whose name is `text`, in any case.
std::optional<int> value_in(std::span<const Name> names, const std::string& text) {
    for (const Name& name : names) {
        if (strcasecmp(name.text, text.c_str()) == 0) return name.value;
    }
    return std::nullopt;
}

// The values are bits of Trace.
constexpr Name verbose_names[] = {{0, "0"},
                                  {3, "1"},
                                  {7, "2"},
                                  {7, "all"},
                                  {1, "error"},
                                  {1, "check"},
                                  {1, "dispatch"},
                                  {2, "profile_exec"},
                                  {4, "profile_create"},
                                  {6, "profile"}};

std::atomic<int>& verbosity() {
    static std::atomic<int> bits = [] {
        const std::string list = variable("VERBOSE");
        int all = 0;
        for (std::size_t begin = 0, end = 0; begin < list.size(); begin = end + 1) {
            end = std::min(list.find(',', begin), list.size());
            all |= value_in(verbose_names, list.substr(begin, end - begin)).value_or(0);
        }
        return all;
    }();
    return bits;
}

std::atomic<int>& default_math() {
    static std::atomic<int> mode = value_in(fpmath_mode_names, variable("DEFAULT_FPMATH_MODE"))
                                       .value_or(dnnl_fpmath_mode_strict);
    return mode;
}

// Our targets, the best first. oneDNN's instruction sets are masks that include their forerunners.
constexpr Name x86_targets[] = {{dnnl_cpu_isa_avx512_core_bf16, "avx512_bf16"},
                                {dnnl_cpu_isa_avx512_core_vnni, "avx512_vnni"},
                                {dnnl_cpu_isa_avx512_core, "avx512"},
                                {dnnl_cpu_isa_avx2_vnni, "avx2_vnni"},
                                {dnnl_cpu_isa_avx2, "avx2"}};

constexpr int isa_unset = -1;
constexpr int isa_fixed = -2;
std::atomic<int> max_isa = isa_unset;

std::string best_target(int limit) {
    const Machine host = machine();
    const int usual = value_in(x86_targets, host.default_target).value_or(0);
    if (limit == dnnl_cpu_isa_default || (usual & ~limit) == 0) return host.default_target;
    for (const auto& [isa, name] : x86_targets) {
        const auto found = std::ranges::find(host.targets, name, &TargetInfo::name);
        if ((isa & ~limit) == 0 && found != host.targets.end() && found->runnable) return name;
    }
    return "interpreter";
}

// Nothing here has the cache that this would bound: a program only reads back what it wrote.
std::atomic<int> primitive_cache_capacity = 1024;

}  // namespace

const PlanOptions& plan_options() {
    static const PlanOptions options = [] {
        int limit = max_isa.exchange(isa_fixed);
        if (limit < 0) {
            limit = value_in(cpu_isa_names, "cpu_isa_" + variable("MAX_CPU_ISA"))
                        .value_or(dnnl_cpu_isa_default);
        }
        return PlanOptions{.target = best_target(limit)};
    }();
    return options;
}

bool direct_allows_winograd() {
    static const bool allows = [] {
        const char* value = std::getenv("LANEWISE_DNNL_WINOGRAD");
        return value != nullptr && std::string_view(value) == "1";
    }();
    return allows;
}

bool traces(Trace what) {
    return (verbosity().load(std::memory_order_relaxed) & static_cast<int>(what)) != 0;
}

void trace(const char* event, const std::string& what, Clock::time_point started) {
    const std::chrono::duration<double, std::milli> time = Clock::now() - started;
    std::printf("onednn_verbose,v1,primitive,%s,cpu,%s,%g\n", event, what.c_str(), time.count());
    std::fflush(stdout);
}

extern "C" {

const dnnl_version_t* dnnl_version() {
    static const dnnl_version_t version{DNNL_VERSION_MAJOR, DNNL_VERSION_MINOR, DNNL_VERSION_PATCH,
                                        "lanewise",         DNNL_RUNTIME_OMP,   DNNL_RUNTIME_NONE};
    return &version;
}

dnnl_status_t dnnl_set_verbose(int level) {
    return guarded([&] {
        require(level >= 0 && level <= 2, "the level is 0, 1 or 2");
        verbosity() = verbose_names[level].value;
    });
}

dnnl_status_t dnnl_verbose_profiling_enabled(int* enabled) {
    return guarded([&] { at(enabled) = traces(Trace::executions) ? 1 : 0; });
}

dnnl_status_t dnnl_get_default_fpmath_mode(dnnl_fpmath_mode_t* mode) {
    return guarded([&] { at(mode) = static_cast<dnnl_fpmath_mode_t>(default_math().load()); });
}

dnnl_status_t dnnl_set_default_fpmath_mode(dnnl_fpmath_mode_t mode) {
    return guarded([&] {
        require(mode <= dnnl_fpmath_mode_tf32, "there is no such math mode");
        default_math() = mode;
    });
}

dnnl_status_t dnnl_set_max_cpu_isa(dnnl_cpu_isa_t isa) {
    return guarded([&] {
        require(std::ranges::count(cpu_isa_names, isa, &Name::value) > 0, "there is no such ISA");
        int expected = isa_unset;
        require(max_isa.compare_exchange_strong(expected, isa),
                "the ISA can be set only once, before its first use");
    });
}

dnnl_cpu_isa_t dnnl_get_effective_cpu_isa() {
    int isa = dnnl_cpu_isa_default;
    guarded([&] { isa = value_in(x86_targets, plan_options().target).value_or(isa); });
    return static_cast<dnnl_cpu_isa_t>(isa);
}

dnnl_status_t dnnl_set_cpu_isa_hints(dnnl_cpu_isa_hints_t hints) {
    return guarded([&] { support(hints == dnnl_cpu_isa_no_hints, "ISA hints"); });
}

dnnl_cpu_isa_hints_t dnnl_get_cpu_isa_hints() { return dnnl_cpu_isa_no_hints; }

dnnl_status_t dnnl_set_jit_dump(int enable) {
    return guarded([&] { support(enable == 0, "LANEWISE_DUMP dumps kernels"); });
}

dnnl_status_t dnnl_set_jit_profiling_flags(unsigned flags) {
    return guarded([&] { support(flags == DNNL_JIT_PROFILE_NONE, "LANEWISE_PERF names kernels"); });
}

dnnl_status_t dnnl_get_primitive_cache_capacity(int* capacity) {
    return guarded([&] { at(capacity) = primitive_cache_capacity; });
}

dnnl_status_t dnnl_set_primitive_cache_capacity(int capacity) {
    return guarded([&] {
        require(capacity >= 0, "the capacity is negative");
        primitive_cache_capacity = capacity;
    });
}

// clang-format off
const char* dnnl_status2str(dnnl_status_t v) { return name_in(status_names, v); }
const char* dnnl_dt2str(dnnl_data_type_t v) { return name_in(data_type_names, v); }
const char* dnnl_fpmath_mode2str(dnnl_fpmath_mode_t v) { return name_in(fpmath_mode_names, v); }
const char* dnnl_accumulation_mode2str(dnnl_accumulation_mode_t v) { return name_in(accumulation_mode_names, v); }
const char* dnnl_engine_kind2str(dnnl_engine_kind_t v) { return name_in(engine_kind_names, v); }
const char* dnnl_sparse_encoding2str(dnnl_sparse_encoding_t v) { return name_in(sparse_encoding_names, v); }
const char* dnnl_fmt_tag2str(dnnl_format_tag_t v) { return name_in(format_tag_names, v); }
const char* dnnl_fmt_kind2str(dnnl_format_kind_t v) { return name_in(format_kind_names, v); }
const char* dnnl_prop_kind2str(dnnl_prop_kind_t v) { return name_in(prop_kind_names, v); }
const char* dnnl_prim_kind2str(dnnl_primitive_kind_t v) { return name_in(primitive_kind_names, v); }
const char* dnnl_alg_kind2str(dnnl_alg_kind_t v) { return name_in(alg_kind_names, v); }
const char* dnnl_rnn_flags2str(dnnl_rnn_flags_t v) { return name_in(rnn_flags_names, v); }
const char* dnnl_rnn_direction2str(dnnl_rnn_direction_t v) { return name_in(rnn_direction_names, v); }
const char* dnnl_scratchpad_mode2str(dnnl_scratchpad_mode_t v) { return name_in(scratchpad_mode_names, v); }
const char* dnnl_rounding_mode2str(dnnl_rounding_mode_t v) { return name_in(rounding_mode_names, v); }
const char* dnnl_quantization_mode2str(dnnl_quantization_mode_t v) { return name_in(quantization_mode_names, v); }
const char* dnnl_cpu_isa2str(dnnl_cpu_isa_t v) { return name_in(cpu_isa_names, v); }
const char* dnnl_cpu_isa_hints2str(dnnl_cpu_isa_hints_t v) { return name_in(cpu_isa_hints_names, v); }
// clang-format on

const char* dnnl_runtime2str(unsigned runtime) {
    static constexpr Name names[] = {
        {DNNL_RUNTIME_NONE, "none"},  {DNNL_RUNTIME_SEQ, "sequential"},
        {DNNL_RUNTIME_OMP, "OpenMP"}, {DNNL_RUNTIME_TBB, "TBB"},
        {DNNL_RUNTIME_OCL, "OpenCL"}, {DNNL_RUNTIME_THREADPOOL, "threadpool"}};
    return name_in(names, static_cast<int>(runtime));
}

}  // extern "C"

}  // namespace lanewise::adapter
