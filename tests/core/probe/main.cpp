#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>

#include "lanewise/machine.hpp"
#include "lanewise/matmul.hpp"

namespace {

// Plans, packs and runs one product, and prints what the tests of the environment look at.
void probe() {
    namespace lw = lanewise;
    try {
        const lw::Plan plan = lw::plan(lw::Matmul{.src = lw::Tensor::dense(lw::f32, {1, 2}),
                                                  .weights = lw::Tensor::dense(lw::f32, {2, 1})});
        const std::array<float, 2> values = {3, 4};
        const lw::Packed weights = plan.pack(values.data());
        float result = 0;
        plan.run({.src = values.data(), .weights = weights, .dst = &result});

        const lw::CodeCacheStatistics cache = lw::code_cache_statistics();
        std::printf("result=%g\npid=%d\ntarget=%s\ndefault_target=%s\nstrategy=%s\n", result,
                    getpid(), std::string(plan.target()).c_str(),
                    lw::machine().default_target.c_str(), std::string(plan.strategy()).c_str());
        std::printf("capacity=%zu\ncached=%zu\n", cache.capacity, cache.kernels);
        for (const lw::KernelListing& kernel : plan.kernels()) {
            std::printf("kernel=%s\n", kernel.name.c_str());
        }
        for (const lw::TargetInfo& target : lw::machine().targets) {
            if (target.runnable) std::printf("runnable=%s\n", target.name.c_str());
        }
    } catch (const lw::Error& error) {
        std::printf("error=%s\n", error.what());
    }
}

}  // namespace

int main() {
    // Registered first, it runs after the destructors of whatever the library has made since.
    if (std::getenv("PROBE_AT_EXIT") != nullptr) std::atexit(probe);
    probe();
}
