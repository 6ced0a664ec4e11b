#include "cpu/jit/arm/targets.hpp"

#include <bit>

#include "core/text.hpp"
#include "cpu/jit/arm/backends.hpp"
#include "cpu/jit/atoms.hpp"

namespace lanewise::jit::arm {
namespace {

// A kind of core, with its vector instructions a cycle. Where SVE is wider than NEON, it joins
// pipes. The bandwidths are estimates: none was measured.
struct Kind {
    Core neon;
    double sve_multiply_adds = neon.multiply_adds;
    double sve_loads = neon.loads;
};

constexpr Kind cortex_a72{{1, 1, 7, 12, 6, 3}};
constexpr Kind neoverse_n1{{2, 2, 4, 24, 12, 6}};
constexpr Kind neoverse_n2{{2, 3, 4, 32, 12, 6}};
constexpr Kind neoverse_v1{{4, 3, 4, 32, 14, 9}, 2, 2};
constexpr Kind neoverse_v2{{4, 3, 4, 32, 14, 9}};
constexpr Kind a64fx{{2, 2, 9, 32, 20, 20}};

// By the implementer and the part number; null if unknown.
const Kind* identify(std::uint32_t midr) {
    switch (midr & 0xff00fff0) {
        case 0x4100d080: return &cortex_a72;
        case 0x4100d0c0:
        case 0xc000ac30:  // AmpereOne, two revisions
        case 0xc000ac40: return &neoverse_n1;
        case 0x4100d490:
        case 0x4100d8e0:                       // Neoverse N3
        case 0x6d00d490: return &neoverse_n2;  // Microsoft's N2
        case 0x4100d400: return &neoverse_v1;
        case 0x4100d4f0:
        case 0x4100d840: return &neoverse_v2;  // Neoverse V3
        case 0x46000010: return &a64fx;
        default: return nullptr;
    }
}

// The host's kind if it runs the target and is known, and otherwise one that is typical of it.
const Kind& kind_of(const Host& host, bool runnable, const Kind& typical) {
    const Kind* known = runnable ? identify(host.midr) : nullptr;
    return known != nullptr ? *known : typical;
}

// What NEON and SVE have in common.
Target make_target(std::string name, bool runnable, int lanes, DotProducts products) {
    products.by_lane = true;
    Target target;
    target.name = std::move(name);
    target.architecture = "aarch64";
    target.runnable = runnable;
    target.lanes = lanes;
    target.vector_registers = 32;
    target.max_tile_rows = sve_indexable_registers;
    target.converts_to_bf16 = products.bf16_pairs;
    target.atoms = atoms_for(products, lanes);
    return target;
}

Target neon_target(const Host& host, const char* name, bool runnable, const DotProducts& products,
                   const Kind& typical) {
    Target target = make_target(name, runnable, 4, products);
    target.core = kind_of(host, runnable, typical).neon;
    target.backend = neon_backend();
    return target;
}

// The bytes of the host's SVE vectors that kernels use: the IR needs a power of two.
int usable_bytes(const Host& host) {
    return static_cast<int>(std::bit_floor(static_cast<unsigned>(host.sve_bytes)));
}

Target sve_target(const Host& host, int bytes, bool i8mm, const Kind& typical) {
    Target target = make_target(text("sve{}{}", 8 * bytes, i8mm ? "_i8mm" : ""),
                                usable_bytes(host) == bytes && (host.sve_i8mm || !i8mm), bytes / 4,
                                {.same_signs = true, .mixed_signs = i8mm, .bf16_pairs = i8mm});
    const Kind& kind = kind_of(host, target.runnable, typical);
    target.core = kind.neon;
    target.core.multiply_adds = kind.sve_multiply_adds;
    target.core.loads = kind.sve_loads;
    target.backend = sve_backend(target.runnable ? host.sve_bytes : bytes);
    return target;
}

}  // namespace

std::vector<Target> targets(const Host& host) {
    std::vector<Target> all;
    const auto add_sve = [&](int bytes, const Kind& typical) {
        for (const bool i8mm : {true, false}) all.push_back(sve_target(host, bytes, i8mm, typical));
    };
    if (usable_bytes(host) > 64) add_sve(usable_bytes(host), a64fx);
    add_sve(64, a64fx);
    add_sve(32, neoverse_v1);

    // At equal width, llvm-mca's Neoverse V2 rates NEON's loops faster: see docs/targets.md.
    constexpr DotProducts every{
        .same_signs = true, .mixed_signs = true, .bf16_pairs = true, .widening_f16 = true};
    all.push_back(neon_target(host, "neon_i8mm", host.neon_i8mm, every, neoverse_v2));
    all.push_back(neon_target(host, "neon_dot", host.dot, {.same_signs = true}, neoverse_n1));
    all.push_back(neon_target(host, "neon", host.neon, {.split_bytes = true}, neoverse_n1));
    add_sve(16, neoverse_v2);
    return all;
}

}  // namespace lanewise::jit::arm
