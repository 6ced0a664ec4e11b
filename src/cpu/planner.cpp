#include "cpu/planner.hpp"

namespace lanewise::cpu {

const jit::Kernel* Planner::keep(std::shared_ptr<const jit::Kernel> kernel) {
    for (const auto& kept : kernels_) {
        if (kept->name() == kernel->name()) return kept.get();
    }
    return kernels_.emplace_back(std::move(kernel)).get();
}

}  // namespace lanewise::cpu
