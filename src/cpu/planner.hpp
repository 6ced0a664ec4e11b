#pragma once

#include <bit>
#include <memory>
#include <string>
#include <vector>

#include "cpu/host.hpp"
#include "cpu/jit/code_cache.hpp"

namespace lanewise::cpu {

// A kernel with the type of its arguments. The plan that fetched it keeps it alive.
template <class Arguments>
class KernelRef {
public:
    KernelRef() = default;
    explicit KernelRef(const jit::Kernel* kernel) : kernel_(kernel) {}

    explicit operator bool() const { return kernel_ != nullptr; }
    void operator()(const Arguments& arguments) const { (*kernel_)(&arguments); }

private:
    const jit::Kernel* kernel_ = nullptr;
};

// A kernel that streams needs this of dst.
inline bool starts_line(const std::byte* address) {
    return std::bit_cast<Index>(address) % cache_line == 0;
}

// What a strategy plans with: the machine, and the kernels fetched so far.
class Planner {
public:
    explicit Planner(const jit::Target& target) : target_(target) {}

    [[nodiscard]] const jit::Target& target() const { return target_; }
    [[nodiscard]] const Caches& caches() const { return caches_; }

    // Whether work that reads and writes so many bytes in order should write them past the caches.
    [[nodiscard]] bool streams(double bytes) const {
        return target_.core.streams_runs && caches_.l3 > 0 && bytes > real(caches_.all_l3);
    }

    // A Spec is a small copyable struct that says which kernel is wanted:
    //   struct Arguments;                    what the kernel takes at run time
    //   std::string name() const;            the cache's key: it must show every field
    //   void generate(jit::Builder&) const;
    template <class Spec>
    KernelRef<typename Spec::Arguments> kernel(const Spec& spec) {
        return KernelRef<typename Spec::Arguments>(keep(jit::fetch_kernel(
            target_, spec.name(), [spec](jit::Builder& builder) { spec.generate(builder); })));
    }

    std::vector<std::shared_ptr<const jit::Kernel>> take_kernels() { return std::move(kernels_); }

private:
    const jit::Kernel* keep(std::shared_ptr<const jit::Kernel> kernel);

    const jit::Target& target_;
    Caches caches_ = host_caches();
    std::vector<std::shared_ptr<const jit::Kernel>> kernels_;
};

}  // namespace lanewise::cpu
