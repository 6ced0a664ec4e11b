#include <algorithm>
#include <bit>

#include "cpu/jit/x86/lowering.hpp"
#include "cpu/jit/x86/targets.hpp"

namespace lanewise::jit::x86 {
namespace {

// Partial vectors move in pieces. VMASKMOVPS would take a register, and stores slowly on AMD.
class Avx2 final : public Lowering {
public:
    static constexpr int vector_registers = 16;

    static int temporaries(const Instruction& instruction) {
        const int count = instruction.count;
        switch (instruction.op) {
            case Op::store:
                if (bytes_of(instruction.type) == 1) return count > 4 ? 2 : 1;
                if (bytes_of(instruction.type) == 2) return 1;
                return count > 4 && count < 8 ? 1 : 0;
            case Op::interleave_even:
            case Op::interleave_odd: return count == 1 ? 1 : 0;
            case Op::maximum:
            case Op::select:
            case Op::bit_select:
            case Op::to_bf16:
            case Op::to_s32: return 1;
            case Op::scale_by_pow2: return 2;
            default: return shared_temporaries(instruction);
        }
    }

    // Memory operands cannot broadcast, so constants are whole vectors.
    explicit Avx2(const Program& allocated) : Lowering(allocated, 32) {}

private:
    static Xbyak::Xmm low_half(Reg reg) { return Xbyak::Xmm(reg.id); }

    void load(const Instruction& instruction) override {
        const int count = instruction.count;
        const Xbyak::RegExp from = address(instruction);
        const Xbyak::Ymm out = vector(instruction.out);
        const Xbyak::Xmm low = low_half(instruction.out);
        if (const auto bytes = static_cast<int>(bytes_of(instruction.type)); bytes < 4) {
            if (count == 8) return widen(instruction, out, ptr[from]);
            load_bytes(low, from, bytes * count);
            return widen(instruction, out, low);
        }
        if (count == 8) return vmovups(out, ptr[from]);
        if (count <= 4) return load_bytes(low, from, 4 * count);
        load_bytes(low, from + 16, 4 * (count - 4));
        vinsertf128(out, out, low, 1);
        vinsertf128(out, out, ptr[from], 0);
    }

    void store(const Instruction& instruction) override {
        const int count = instruction.count;
        const Xbyak::RegExp to = address(instruction);
        const Reg value = instruction.in[0];
        if (bytes_of(instruction.type) == 1) return store_bytes(to, truncate(instruction), count);
        if (instruction.converts) {
            if (count == 8) return vcvtps2ph(ptr[to], vector(value), to_nearest);
            const Xbyak::Xmm halves = low_half(instruction.temporaries[0]);
            vcvtps2ph(halves, vector(value), to_nearest);
            return store_bytes(to, halves, 2 * count);
        }
        if (bytes_of(instruction.type) == 2) {
            return store_bytes(to, low_halves(instruction.temporaries[0], value), 2 * count);
        }
        if (count == 8) return vmovups(ptr[to], vector(value));
        store_bytes(to, low_half(value), 4 * std::min(count, 4));
        if (count > 4) {
            const Xbyak::Xmm high = low_half(instruction.temporaries[0]);
            vextractf128(high, vector(value), 1);
            store_bytes(to + 16, high, 4 * (count - 4));
        }
    }

    // Gathers the low byte of each lane of a store.
    Xbyak::Xmm truncate(const Instruction& instruction) {
        constexpr std::uint32_t every_fourth_byte = 0x0C080400;
        const Reg bytes = instruction.temporaries[0];
        vpshufb(vector(bytes), vector(instruction.in[0]), ptr[constant(every_fourth_byte)]);
        if (instruction.count > 4) {
            const Xbyak::Xmm high = low_half(instruction.temporaries[1]);
            vextracti128(high, vector(bytes), 1);
            vpunpckldq(low_half(bytes), low_half(bytes), high);
        }
        return low_half(bytes);
    }

    Xbyak::Xmm low_halves(Reg out, Reg in) override {
        vpshufb(vector(out), vector(in), ptr[pattern({0x05040100, 0x0D0C0908})]);
        vpermq(vector(out), vector(out), 0x08);
        return low_half(out);
    }

    void keep_first(const Instruction& instruction) override {
        vblendps(vector(instruction.out), vector(instruction.in[1]), vector(instruction.in[0]),
                 static_cast<std::uint8_t>((1 << instruction.count) - 1));
    }

    void interleave(const Instruction& instruction) override {
        const Xbyak::Ymm out = vector(instruction.out);
        if (instruction.count == 4) {
            const Xbyak::Ymm a = vector(instruction.in[0]);
            if (instruction.op == Op::interleave_even) {
                return vinsertf128(out, a, low_half(instruction.in[1]), 1);
            }
            return vperm2f128(out, a, vector(instruction.in[1]), 0x31);
        }
        const Interleaving how = interleaving(instruction);
        const Xbyak::Ymm shuffled = vector(instruction.temporaries[0]);
        vshufps(shuffled, vector(how.moved), vector(how.moved), how.shuffle);
        vblendps(out, vector(how.kept), shuffled, static_cast<std::uint8_t>(how.moved_to));
    }

    // VMAXPS passes on a NaN in its last operand. A true comparison, all ones, is a NaN too.
    void maximum(const Instruction& instruction) override {
        const Xbyak::Ymm out = vector(instruction.out);
        const Xbyak::Ymm b = vector(instruction.in[1]);
        const Xbyak::Ymm is_nan = vector(instruction.temporaries[0]);
        vcmpunordps(is_nan, b, b);
        vmaxps(out, b, vector(instruction.in[0]));
        vorps(out, out, is_nan);
    }

    void round(const Instruction& instruction) override {
        vroundps(vector(instruction.out), vector(instruction.in[0]), to_nearest_quietly);
    }

    // Each half of the exponent makes a normal number, and the first product is exact.
    void scale_by_pow2(const Instruction& instruction) override {
        constexpr std::uint8_t fraction_bits = 23;
        const Xbyak::Ymm out = vector(instruction.out);
        const Xbyak::Ymm half = vector(instruction.temporaries[0]);
        const Xbyak::Ymm rest = vector(instruction.temporaries[1]);
        vcvtps2dq(rest, vector(instruction.in[1]));
        vpaddd(rest, rest, ptr[constant(2 * 127)]);  // The bias, for both halves.
        vpsrad(half, rest, 1);
        vpsubd(rest, rest, half);
        vpslld(half, half, fraction_bits);
        vpslld(rest, rest, fraction_bits);
        vmulps(out, vector(instruction.in[0]), half);
        vmulps(out, out, rest);
    }

    void select(const Instruction& instruction) override {
        const auto& in = instruction.in;
        const Xbyak::Ymm holds = vector(instruction.temporaries[0]);
        const Compare compare = instruction.compare;
        bool inverted = false;
        if (instruction.type == f32) {
            vcmpps(holds, vector(in[0]), vector(in[1]), predicate(compare));
        } else if (compare == Compare::equal || compare == Compare::not_equal) {
            vpcmpeqd(holds, vector(in[0]), vector(in[1]));
            inverted = compare == Compare::not_equal;
        } else {
            const bool swapped = compare == Compare::less || compare == Compare::greater_equal;
            vpcmpgtd(holds, vector(in[swapped ? 1 : 0]), vector(in[swapped ? 0 : 1]));
            inverted = compare == Compare::less_equal || compare == Compare::greater_equal;
        }
        vblendvps(vector(instruction.out), vector(in[inverted ? 2 : 3]),
                  vector(in[inverted ? 3 : 2]), holds);
    }

    void bit_select(const Instruction& instruction) override {
        const auto& in = instruction.in;
        const Xbyak::Ymm changes = vector(instruction.temporaries[0]);
        vpxor(changes, vector(in[0]), vector(in[1]));
        vpand(changes, changes, vector(in[2]));
        vpxor(vector(instruction.out), vector(in[1]), changes);
    }

    // Adds just under half of the last place that stays, and one more if that place is odd.
    void to_bf16(const Instruction& instruction) override {
        const Xbyak::Ymm out = vector(instruction.out);
        const Xbyak::Ymm value = vector(instruction.in[0]);
        const Xbyak::Ymm rounded = vector(instruction.temporaries[0]);
        vpsrld(rounded, value, 16);
        vpand(rounded, rounded, ptr[constant(1)]);
        vpaddd(rounded, rounded, value);
        vpaddd(rounded, rounded, ptr[constant(0x7FFF)]);
        vcmpunordps(out, value, value);
        vpor(out, out, rounded);
        vpsrld(out, out, 16);
    }

    // VCVTPS2DQ gives the lowest s32 for all that is out of range; its complement is the highest.
    void to_s32(const Instruction& instruction) override {
        const Xbyak::Ymm out = vector(instruction.out);
        const Xbyak::Ymm value = vector(instruction.in[0]);
        const Xbyak::Ymm mask = vector(instruction.temporaries[0]);
        vcmpordps(mask, value, value);
        vandps(out, value, mask);
        vcmpps(mask, out, ptr[constant(two_to_the_31)], predicate(Compare::greater_equal));
        vcvtps2dq(out, out);
        vpxor(out, out, mask);
    }

    void broadcast_128_bits(Reg out, const Xbyak::Address& from) override {
        vbroadcastf128(vector(out), from);
    }
};

}  // namespace

std::shared_ptr<const Backend> avx2_backend() { return std::make_shared<BackendOf<Avx2>>(); }

}  // namespace lanewise::jit::x86
