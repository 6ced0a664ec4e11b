#pragma once

#include <cstdint>

namespace lanewise::jit::arm {

// The CPU that this process runs on. All zeros if it is not AArch64.
struct Host {
    bool neon = false;
    int sve_bytes = 0;       // A multiple of 16, up to 256; 0 without SVE.
    std::uint32_t midr = 0;  // The main ID register, or 0 if the system does not tell.
    bool dot = false;        // SDOT and UDOT in NEON; SVE always has them.

    // USDOT, BFDOT, BFCVT and, in NEON, FMLAL, all together.
    bool neon_i8mm = false;
    bool sve_i8mm = false;
};

Host detect_host();

}  // namespace lanewise::jit::arm
