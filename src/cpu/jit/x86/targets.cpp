#include "cpu/jit/x86/targets.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace lanewise::jit::x86 {
namespace {

enum class Vendor : std::uint8_t { other, intel, amd };

// An instruction set counts only if the system also saves its registers.
struct Cpu {
    Vendor vendor = Vendor::other;
    unsigned family = 0;
    unsigned model = 0;
    bool avx2 = false;
    bool avx512 = false;
};

#if defined(__x86_64__)

struct Leaf {
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
};

// Zeros if the CPU has no such leaf.
Leaf cpuid(unsigned number) {
    Leaf leaf;
    __get_cpuid_count(number, 0, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
    return leaf;
}

// The low half of XCR0.
unsigned saved_state() {
    unsigned low = 0;
    asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
    return low;
}

bool has(unsigned flags, unsigned wanted) { return (flags & wanted) == wanted; }

Cpu detect() {
    constexpr unsigned ymm_state = 0x06;
    constexpr unsigned zmm_and_mask_state = 0xE0;
    const unsigned signature = cpuid(0).ebx;
    const Leaf basic = cpuid(1);
    const Leaf extended = cpuid(7);
    const unsigned state = has(basic.ecx, bit_OSXSAVE) ? saved_state() : 0;

    Cpu cpu;
    if (signature == signature_INTEL_ebx) cpu.vendor = Vendor::intel;
    if (signature == signature_AMD_ebx) cpu.vendor = Vendor::amd;
    cpu.family = (basic.eax >> 8U & 0xFU) + (basic.eax >> 20U & 0xFFU);
    cpu.model = (basic.eax >> 4U & 0xFU) | (basic.eax >> 12U & 0xF0U);
    cpu.avx2 =
        has(state, ymm_state) && has(basic.ecx, bit_AVX | bit_FMA) && has(extended.ebx, bit_AVX2);
    cpu.avx512 = cpu.avx2 && has(state, zmm_and_mask_state) &&
                 has(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
    return cpu;
}

#else

Cpu detect() { return {}; }

#endif

// Of these bandwidths, Skylake's and Zen 5's were measured. The others are estimates.
Core core_of(const Cpu& cpu, int lanes) {
    if (cpu.vendor == Vendor::intel && cpu.family == 6 && cpu.model == 0x55) {  // Skylake server
        return {.l2_bandwidth = 32, .l3_bandwidth = 5, .memory_bandwidth = 3.5};
    }
    if (cpu.vendor == Vendor::amd && cpu.family >= 0x1A) {  // Zen 5, at about 3.4 GHz
        return {.l2_bandwidth = 62, .l3_bandwidth = 30, .memory_bandwidth = 9};
    }
    if (cpu.vendor == Vendor::amd) {  // Up to Zen 4, whose pipes are 256 bits wide
        const double rate = lanes == 16 ? 1 : 2;
        return {.multiply_adds = rate, .loads = rate, .l3_bandwidth = 20, .memory_bandwidth = 7};
    }
    return {.l3_bandwidth = 8, .memory_bandwidth = 4.5};
}

Target make_target(const Cpu& cpu, const char* name, bool runnable, int lanes,
                   const std::shared_ptr<const Backend>& backend) {
    // VPMADDWD and VPADDD are exact. VPMADDUBSW would take four bytes a lane, but saturates.
    const DotAtom bytes{.dot = Dot::u8_as_s16,
                        .a = u8,
                        .b = s8,
                        .sum = s32,
                        .k = 2,
                        .temporaries = 1,
                        .operations = 2};
    return {
        .name = name,
        .architecture = "x86-64",
        .runnable = runnable,
        .lanes = lanes,
        .vector_registers = static_cast<int>(backend->registers().vectors.size()),
        .max_tile_rows = 8,
        .indexed_addressing = true,
        .prefetch_streams = cpu.vendor == Vendor::intel,
        .atoms = {DotAtom{}, bytes},
        .core = core_of(cpu, lanes),
        .backend = backend,
    };
}

}  // namespace

std::vector<Target> targets() {
    const Cpu cpu = detect();
    return {make_target(cpu, "avx512", cpu.avx512, 16, avx512_backend()),
            make_target(cpu, "avx2", cpu.avx2, 8, avx2_backend())};
}

}  // namespace lanewise::jit::x86
