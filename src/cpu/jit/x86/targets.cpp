#include "cpu/jit/x86/targets.hpp"

#include "cpu/jit/atoms.hpp"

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
    bool avx2_vnni = false;
    bool avx512 = false;
    bool avx512_vnni = false;
    bool avx512_bf16 = false;
};

#if defined(__x86_64__)

struct Leaf {
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
};

// Zeros if the CPU has no such leaf.
Leaf cpuid(unsigned number, unsigned subleaf = 0) {
    Leaf leaf;
    __get_cpuid_count(number, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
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
    constexpr unsigned avx_vnni = 0x10;
    constexpr unsigned avx512_bf16 = 0x20;
    const unsigned signature = cpuid(0).ebx;
    const Leaf basic = cpuid(1);
    const Leaf extended = cpuid(7);
    const Leaf further = extended.eax >= 1 ? cpuid(7, 1) : Leaf{};
    const unsigned state = has(basic.ecx, bit_OSXSAVE) ? saved_state() : 0;

    Cpu cpu;
    if (signature == signature_INTEL_ebx) cpu.vendor = Vendor::intel;
    if (signature == signature_AMD_ebx) cpu.vendor = Vendor::amd;
    cpu.family = (basic.eax >> 8U & 0xFU) + (basic.eax >> 20U & 0xFFU);
    cpu.model = (basic.eax >> 4U & 0xFU) | (basic.eax >> 12U & 0xF0U);
    cpu.avx2 = has(state, ymm_state) && has(basic.ecx, bit_AVX | bit_FMA | bit_F16C) &&
               has(extended.ebx, bit_AVX2);
    cpu.avx512 = cpu.avx2 && has(state, zmm_and_mask_state) &&
                 has(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
    cpu.avx2_vnni = cpu.avx2 && has(further.eax, avx_vnni);
    cpu.avx512_vnni = cpu.avx512 && has(extended.ecx, bit_AVX512VNNI);
    cpu.avx512_bf16 = cpu.avx512_vnni && has(further.eax, avx512_bf16);
    return cpu;
}

#else

Cpu detect() { return {}; }

#endif

// Or Cascade Lake, or Cooper Lake.
bool is_skylake_server(const Cpu& cpu) {
    return cpu.vendor == Vendor::intel && cpu.family == 6 && cpu.model == 0x55;
}

// Of these bandwidths, Skylake's, Zen 3's and Zen 5's were measured. The others are estimates.
Core core_of(const Cpu& cpu, int lanes) {
    if (is_skylake_server(cpu)) {
        return {.l2_bandwidth = 32, .l3_bandwidth = 5, .memory_bandwidth = 3.5};
    }
    if (cpu.vendor == Vendor::amd && cpu.family >= 0x1A) {  // Zen 5, at about 3.4 GHz
        return {
            .l2_bandwidth = 62, .l3_bandwidth = 30, .memory_bandwidth = 9, .streams_runs = true};
    }
    if (cpu.vendor == Vendor::amd) {  // Up to Zen 4, whose pipes are 256 bits wide
        const double rate = lanes == 16 ? 1 : 2;
        return {.multiply_adds = rate,
                .loads = rate,
                .l3_bandwidth = 20,
                .memory_bandwidth = 7,
                .quick_roots = lanes == 8,
                .streams_runs = true};
    }
    return {.l3_bandwidth = 8, .memory_bandwidth = 4.5};
}

// VPMADDUBSW adds each two products in 16 bits, where they fit if A has 7. A second temporary
// holds the ones that VPMADDWD widens them with.
DotAtom seven_bit_atom(int lanes) {
    return {.dot = Dot::u7_s8,
            .a = u8,
            .b = s8,
            .sum = s32,
            .k = 4,
            .temporaries = lanes == 16 ? 2 : 1,
            .operations = 3};
}

Target make_target(const Cpu& cpu, const char* name, bool runnable, int lanes,
                   const DotProducts& products) {
    const std::shared_ptr<const Backend> backend = lanes == 16 ? avx512_backend() : avx2_backend();
    return {
        .name = name,
        .architecture = "x86-64",
        .runnable = runnable,
        .lanes = lanes,
        .vector_registers = static_cast<int>(backend->registers().vectors.size()),
        .max_tile_rows = 8,
        .indexed_addressing = true,
        .prefetch_streams = cpu.vendor == Vendor::intel,
        .streams_lines = lanes == 16,
        .converts_to_bf16 = true,
        .permute_wraps = true,
        .atoms = atoms_for(products, lanes),
        .seven_bit_atom =
            products.mixed_signs ? std::nullopt : std::optional(seven_bit_atom(lanes)),
        .core = core_of(cpu, lanes),
        .backend = backend,
    };
}

}  // namespace

std::vector<Target> targets() {
    const Cpu cpu = detect();
    constexpr DotProducts vnni{.mixed_signs = true};
    constexpr DotProducts vnni_and_bf16{.mixed_signs = true, .bf16_pairs = true};
    std::vector all{make_target(cpu, "avx512_bf16", cpu.avx512_bf16, 16, vnni_and_bf16),
                    make_target(cpu, "avx512_vnni", cpu.avx512_vnni, 16, vnni),
                    make_target(cpu, "avx512", cpu.avx512, 16, {}),
                    make_target(cpu, "avx2_vnni", cpu.avx2_vnni, 8, vnni),
                    make_target(cpu, "avx2", cpu.avx2, 8, {})};

    // From Sapphire Rapids on, Intel's VDPBF16PS takes twice as long as the two FMAs that it
    // replaces.
    if (cpu.vendor == Vendor::intel && cpu.avx512_bf16 && !is_skylake_server(cpu))
        std::swap(all[0], all[1]);
    return all;
}

}  // namespace lanewise::jit::x86
