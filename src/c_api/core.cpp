#include "c_api/boundary.hpp"

// Executors, the machine and the cache of kernels.

using namespace lanewise;
using namespace lanewise::c_api;

struct lanewise_executor {
    std::unique_ptr<Executor> value;
};

namespace {

class CallbackExecutor final : public Executor {
public:
    CallbackExecutor(int threads, lanewise_dispatch dispatch, void* user)
        : threads_(threads), dispatch_(dispatch), user_(user) {}

    [[nodiscard]] int threads() const override { return threads_; }

    void run(int workers, Job job) override {
        if (dispatch_(user_, workers, job.function, job.context) != 0) {
            fail(LANEWISE_EXECUTOR_FAILED, "dispatch", "did not return 0");
        }
    }

private:
    int threads_;
    lanewise_dispatch dispatch_;
    void* user_;
};

// It is never destroyed, so that its strings outlast the process's other destructors.
const Machine& first_machine() {
    static const Machine* const found = new Machine(machine());
    return *found;
}

}  // namespace

Executor* lanewise::c_api::executor_of(const lanewise_executor* executor) {
    return executor != nullptr ? executor->value.get() : nullptr;
}

// This view, like those of name_of, is of a literal, and so ends in a zero.
const char* lanewise_version() { return &version().front(); }

lanewise_status lanewise_executor_serial(lanewise_executor** executor) {
    return create(executor, "executor", [] { return std::make_unique<SerialExecutor>(); });
}

lanewise_status lanewise_executor_openmp(int threads, lanewise_executor** executor) {
    return create(executor, "executor", [&] {
        return std::make_unique<OpenMpExecutor>(threads == 0 ? OpenMpExecutor()
                                                             : OpenMpExecutor(threads));
    });
}

lanewise_status lanewise_executor_callback(int threads, lanewise_dispatch dispatch, void* user,
                                           lanewise_executor** executor) {
    return create(executor, "executor", [&] {
        check_range(threads, 1, INT32_MAX, "threads");
        return std::make_unique<CallbackExecutor>(threads, required(dispatch, "dispatch"), user);
    });
}

lanewise_status lanewise_executor_threads(const lanewise_executor* executor, int* threads) {
    return answer(threads, "threads", [&] {
        return executor != nullptr ? executor->value->threads() : OpenMpExecutor().threads();
    });
}

void lanewise_executor_destroy(lanewise_executor* executor) { delete executor; }

lanewise_status lanewise_machine_get_info(lanewise_machine_info* info) {
    return fill(info, "info", [] {
        const Machine& found = first_machine();
        return lanewise_machine_info{.struct_size = 0,
                                     .cpu = found.cpu.c_str(),
                                     .default_target = found.default_target.c_str(),
                                     .cores = static_cast<std::size_t>(found.cores),
                                     .l1_bytes = found.l1_bytes,
                                     .l2_bytes = found.l2_bytes,
                                     .l3_bytes = found.l3_bytes};
    });
}

lanewise_status lanewise_machine_target(size_t index, lanewise_target_info* info) {
    return fill(info, "info", [&] {
        const TargetInfo& target = entry(first_machine().targets, index);
        return lanewise_target_info{0, target.name.c_str(), target.architecture.c_str(),
                                    target.vector_bits, target.runnable};
    });
}

lanewise_status lanewise_measure_peaks(const lanewise_executor* executor, const char* target,
                                       lanewise_peaks* peaks) {
    return fill(peaks, "peaks", [&] {
        const auto [flops, l1, l2, l3, memory] =
            measure_peaks(executor_of(executor), target != nullptr ? target : "");
        return lanewise_peaks{0, flops, l1, l2, l3, memory};
    });
}

lanewise_status lanewise_code_cache_get_info(lanewise_code_cache_info* info) {
    return fill(info, "info", [] {
        const auto [capacity, bytes, kernels, hits, misses] = code_cache_statistics();
        return lanewise_code_cache_info{0, capacity, bytes, kernels, hits, misses};
    });
}

lanewise_status lanewise_code_cache_set_capacity(size_t bytes) {
    return guard([&] { set_code_cache_capacity(bytes); });
}
