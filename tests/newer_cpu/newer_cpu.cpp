// Preloaded into a test, this makes a CPU with AVX2 seem to have AVX-VNNI, and one with AVX-512
// also its VNNI and BF16, so that their targets' own machine code runs. CPUID is made to fault and
// is answered here. The two missing instructions fault too, and are computed here as Intel's manual
// defines them, at a few microseconds each. If the system cannot make CPUID fault, nothing changes.
#if defined(__x86_64__)

#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cmath>
#include <csignal>
#include <cstdint>
#include <cstring>
#include <optional>

namespace {

using Lane = std::uint32_t;
using Vector = std::array<Lane, 16>;

bool allow_cpuid(bool allowed) {
    return syscall(SYS_arch_prctl, ARCH_SET_CPUID, allowed ? 1 : 0) == 0;
}

// EAX, EBX, ECX and EDX.
std::array<unsigned, 4> cpuid(unsigned leaf, unsigned subleaf) {
    std::array<unsigned, 4> answer{};
    __cpuid_count(leaf, subleaf, answer[0], answer[1], answer[2], answer[3]);
    return answer;
}

const bool has_avx512 = (cpuid(7, 0)[1] & bit_AVX512F) != 0;

// A run of lanes of 16 registers, which XSAVE stores together.
struct Component {
    unsigned number;
    unsigned first_register;
    unsigned first_lane;
    unsigned lanes;
    unsigned offset = number == 1 ? 160 : cpuid(0xD, number)[1];
};

const std::array components{Component{1, 0, 0, 4}, Component{2, 0, 4, 4}, Component{6, 0, 8, 8},
                            Component{7, 16, 0, 16}};

// The vector registers of the interrupted code, in its signal frame.
class Registers {
public:
    explicit Registers(void* area) : area_(static_cast<std::uint8_t*>(area)) {
        // A component that is all zeros may be marked so, and not stored.
        std::uint8_t& stored = area_[512];
        for (const Component& part : components) {
            if (!exists(part) || (stored >> part.number & 1U) != 0) continue;
            std::memset(area_ + part.offset, 0, sizeof(Lane) * part.lanes * 16);
            stored |= 1U << part.number;
        }
    }

    [[nodiscard]] Vector read(unsigned number) const {
        Vector value{};
        each_piece(number, value, [](Lane* lanes, void* saved, std::size_t bytes) {
            std::memcpy(lanes, saved, bytes);
        });
        return value;
    }

    void write(unsigned number, Vector value) const {
        each_piece(number, value, [](Lane* lanes, void* saved, std::size_t bytes) {
            std::memcpy(saved, lanes, bytes);
        });
    }

private:
    static bool exists(const Component& part) { return has_avx512 || part.number <= 2; }

    template <class Move>
    void each_piece(unsigned number, Vector& value, Move move) const {
        for (const Component& part : components) {
            if (!exists(part) || number / 16 * 16 != part.first_register) continue;
            const std::size_t bytes = sizeof(Lane) * part.lanes;
            move(&value[part.first_lane], area_ + part.offset + number % 16 * bytes, bytes);
        }
    }

    std::uint8_t* area_;
};

Lane vpdpbusd(Lane sum, Lane unsigned_bytes, Lane signed_bytes) {
    for (unsigned shift = 0; shift < 32; shift += 8) {
        sum += static_cast<std::uint8_t>(unsigned_bytes >> shift) *
               static_cast<std::int8_t>(signed_bytes >> shift);
    }
    return sum;
}

// The high halves come first, and subnormals count as zero, going in and coming out.
Lane vdpbf16ps(Lane sum, Lane a, Lane b) {
    const auto flush = [](Lane bits) {
        return (bits & 0x7F800000U) == 0 ? bits & 0x80000000U : bits;
    };
    const auto number = [&](Lane bits) { return std::bit_cast<float>(flush(bits)); };
    for (const unsigned shift : {16, 0}) {
        sum = flush(std::bit_cast<Lane>(
            std::fma(number(a >> shift << 16U), number(b >> shift << 16U), number(sum))));
    }
    return sum;
}

struct Product {
    Lane (*operation)(Lane, Lane, Lane);
    unsigned lanes;
    std::array<unsigned, 3> registers;  // The sum and the factors.
    unsigned bytes;
    const void* broadcast = nullptr;  // If not null, the last factor is this lane in memory.
};

// The prefixes hold the upper bits of the registers' numbers inverted.
unsigned upper_bit(const std::uint8_t* code, int byte, unsigned position) {
    return ~unsigned{code[byte]} >> position & 1U;
}

std::array<unsigned, 3> first_registers(const std::uint8_t* code, unsigned modrm) {
    return {(modrm >> 3U & 7U) | upper_bit(code, 1, 7) << 3U, ~unsigned{code[2]} >> 3U & 15U,
            (modrm & 7U) | upper_bit(code, 1, 5) << 3U};
}

// Of an EVEX instruction that broadcasts from base + index + displacement.
void decode_address(const std::uint8_t* code, const greg_t* scalars, Product& product) {
    constexpr std::array names{REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                               REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                               REG_R12, REG_R13, REG_R14, REG_R15};
    constexpr unsigned none = 4;
    const unsigned mode = code[5] >> 6U;
    unsigned base = code[5] & 7U;
    std::uint64_t address = 0;
    if (base == none) {
        const unsigned sib = code[product.bytes++];
        const unsigned index = (sib >> 3U & 7U) | upper_bit(code, 1, 6) << 3U;
        if (index != none)
            address = static_cast<std::uint64_t>(scalars[names[index]]) << (sib >> 6U);
        base = sib & 7U;
    }
    address += scalars[names[base | upper_bit(code, 1, 5) << 3U]];
    if (mode == 1) address += sizeof(Lane) * static_cast<std::int8_t>(code[product.bytes++]);
    if (mode == 2) {
        std::int32_t displacement = 0;
        std::memcpy(&displacement, code + product.bytes, sizeof displacement);
        address += displacement;
        product.bytes += sizeof displacement;
    }
    product.broadcast = std::bit_cast<const void*>(address);
}

// Knows only the forms without a mask, on whole registers or with a broadcast.
std::optional<Product> decode(const std::uint8_t* code, const greg_t* scalars) {
    if (code[0] == 0xC4 && (code[1] & 0x1FU) == 2 && (code[2] & 0x87U) == 5 && code[3] == 0x50 &&
        code[4] >= 0xC0) {
        return Product{vpdpbusd, 8, first_registers(code, code[4]), 5};
    }
    if (code[0] != 0x62 || (code[1] & 0x0FU) != 2 || (code[3] & 0xE7U) != 0x40) return {};
    const bool of_bytes = (code[2] & 0x87U) == 5 && code[4] == 0x50;
    const bool of_bf16 = (code[2] & 0x87U) == 6 && code[4] == 0x52;
    const bool broadcasts = (code[3] & 0x10U) != 0;
    if (!has_avx512 || (!of_bytes && !of_bf16) || broadcasts == (code[5] >= 0xC0)) return {};
    const auto [sum, a, b] = first_registers(code, code[5]);
    Product product{of_bytes ? vpdpbusd : vdpbf16ps,
                    16,
                    {sum | upper_bit(code, 1, 4) << 4U, a | upper_bit(code, 3, 3) << 4U,
                     b | upper_bit(code, 1, 6) << 4U},
                    6};
    if (broadcasts) decode_address(code, scalars, product);
    return product;
}

// Any other fault happens again without a handler, and ends the process as usual.
void on_illegal_instruction(int signal, siginfo_t* /*info*/, void* context) {
    mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
    greg_t& next = machine.gregs[REG_RIP];
    const greg_t first = next;
    const Registers registers(machine.fpregs);
    while (const std::optional<Product> product =
               decode(std::bit_cast<const std::uint8_t*>(next), machine.gregs)) {
        const Vector sum = registers.read(product->registers[0]);
        const Vector a = registers.read(product->registers[1]);
        Vector b = registers.read(product->registers[2]);
        if (product->broadcast != nullptr) {
            for (Lane& lane : b) std::memcpy(&lane, product->broadcast, sizeof lane);
        }
        Vector result{};
        for (unsigned i = 0; i < product->lanes; ++i)
            result[i] = product->operation(sum[i], a[i], b[i]);
        registers.write(product->registers[0], result);
        next += product->bytes;
    }
    if (next == first) std::signal(signal, SIG_DFL);
}

void on_fault(int signal, siginfo_t* info, void* context) {
    greg_t* const scalars = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
    const auto* const code = std::bit_cast<const std::uint8_t*>(scalars[REG_RIP]);
    if (info->si_code != SI_KERNEL || code[0] != 0x0F || code[1] != 0xA2) {
        std::signal(signal, SIG_DFL);
        return;
    }
    constexpr unsigned avx_vnni = 0x10;
    constexpr unsigned avx512_bf16 = 0x20;
    const auto leaf = static_cast<unsigned>(scalars[REG_RAX]);
    const auto subleaf = static_cast<unsigned>(scalars[REG_RCX]);
    allow_cpuid(true);
    auto [eax, ebx, ecx, edx] = cpuid(leaf, subleaf);
    allow_cpuid(false);
    if (leaf == 7 && subleaf == 0 && eax == 0) eax = 1;  // The last subleaf.
    if (leaf == 7 && subleaf == 0 && has_avx512) ecx |= bit_AVX512VNNI;
    if (leaf == 7 && subleaf == 1) eax |= avx_vnni | (has_avx512 ? avx512_bf16 : 0);
    scalars[REG_RAX] = eax;
    scalars[REG_RBX] = ebx;
    scalars[REG_RCX] = ecx;
    scalars[REG_RDX] = edx;
    scalars[REG_RIP] += 2;
}

bool handle(int signal, void (*handler)(int, siginfo_t*, void*)) {
    struct sigaction action{};
    action.sa_sigaction = handler;
    action.sa_flags = SA_SIGINFO;
    return sigaction(signal, &action, nullptr) == 0;
}

[[maybe_unused]] const bool installed =
    handle(SIGILL, on_illegal_instruction) && handle(SIGSEGV, on_fault) && allow_cpuid(false);

}  // namespace

#endif
