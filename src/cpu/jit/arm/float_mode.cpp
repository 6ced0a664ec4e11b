#include "cpu/jit/float_mode.hpp"

#if defined(__aarch64__)

namespace lanewise::jit {
namespace {

// With FPCR all clear, rounding is to nearest even, and nothing is flushed or trapped.
constexpr std::uint64_t standard_controls = 0;

// This can stall the pipeline, so it is done only for a thread with other controls.
void write_controls(std::uint64_t controls) {
    asm volatile("msr fpcr, %0" : : "r"(controls) : "memory");
}

}  // namespace

StandardFloatMode::StandardFloatMode() {
    asm volatile("mrs %0, fpcr" : "=r"(saved_));
    if (saved_ != standard_controls) write_controls(standard_controls);
}

StandardFloatMode::~StandardFloatMode() {
    if (saved_ != standard_controls) write_controls(saved_);
}

}  // namespace lanewise::jit

#endif
