#include "cpu/jit/float_mode.hpp"

#if defined(__x86_64__)

#include <xmmintrin.h>

namespace lanewise::jit {
namespace {

// MXCSR's low bits record exceptions, and the others control. Writing it stalls, so a thread whose
// controls are standard already is left alone.
constexpr unsigned exception_flags = 0x3F;
constexpr unsigned standard_controls = 0x1F80;

bool is_standard(std::uint64_t mxcsr) { return (mxcsr & ~exception_flags) == standard_controls; }

}  // namespace

StandardFloatMode::StandardFloatMode() : saved_(_mm_getcsr()) {
    if (!is_standard(saved_)) _mm_setcsr(standard_controls);
}

StandardFloatMode::~StandardFloatMode() {
    if (!is_standard(saved_)) _mm_setcsr(static_cast<unsigned>(saved_));
}

}  // namespace lanewise::jit

#endif
