#include "cpu/jit/arm/host.hpp"

#if defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#include <sys/prctl.h>

#include <fstream>
#endif

namespace lanewise::jit::arm {

#if defined(__aarch64__) && defined(__linux__)

namespace {

// That of the first core if possible, so that all processes agree where the cores differ.
std::uint32_t read_midr(bool register_is_readable) {
    std::uint64_t midr = 0;
    std::ifstream file("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1");
    if (!(file >> std::hex >> midr) && register_is_readable) {
        asm volatile("mrs %0, midr_el1" : "=r"(midr));
    }
    return static_cast<std::uint32_t>(midr);
}

}  // namespace

Host detect_host() {
    const auto has = [features = getauxval(AT_HWCAP)](auto bit) { return (features & bit) != 0; };
    const auto has_more = [features = getauxval(AT_HWCAP2)](auto bit) {
        return (features & bit) != 0;
    };
    const int sve_state = has(HWCAP_SVE) ? prctl(PR_SVE_GET_VL, 0, 0, 0, 0) : 0;
    return {.neon = has(HWCAP_ASIMD),
            .sve_bytes = sve_state > 0 ? sve_state & PR_SVE_VL_LEN_MASK : 0,
            .midr = read_midr(has(HWCAP_CPUID)),
            .dot = has(HWCAP_ASIMDDP),
            .neon_i8mm = has(HWCAP_ASIMDDP) && has(HWCAP_ASIMDFHM) && has_more(HWCAP2_I8MM) &&
                         has_more(HWCAP2_BF16),
            .sve_i8mm = has_more(HWCAP2_SVEI8MM) && has_more(HWCAP2_SVEBF16)};
}

#elif defined(__aarch64__)

Host detect_host() { return {.neon = true}; }

#else

Host detect_host() { return {}; }

#endif

}  // namespace lanewise::jit::arm
