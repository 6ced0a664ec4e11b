#pragma once

#include <cfenv>
#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

// The calling thread's controls of rounding, subnormals and traps.
namespace lanewise::test {

#if defined(__x86_64__)
inline std::uint64_t float_controls() { return _mm_getcsr() & ~0x3FU; }
inline void flush_subnormals() { _mm_setcsr(_mm_getcsr() | 0x8040U); }
#elif defined(__aarch64__)
inline std::uint64_t float_controls() {
    std::uint64_t fpcr = 0;
    asm volatile("mrs %0, fpcr" : "=r"(fpcr));
    return fpcr;
}
inline void flush_subnormals() {
    asm volatile("msr fpcr, %0" : : "r"(float_controls() | 1U << 24U));
}
#else
inline std::uint64_t float_controls() { return std::fegetround(); }
inline void flush_subnormals() {}
#endif

}  // namespace lanewise::test
