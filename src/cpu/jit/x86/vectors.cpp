// The vector operations that AVX2 and AVX-512 spell alike.

#include <bit>

#include "cpu/jit/x86/lowering.hpp"

namespace lanewise::jit::x86 {
namespace {

// Calls move(offset, size) for pieces that cover up to 16 bytes, the largest first, so that each
// lies at a multiple of its size.
template <class Move>
void for_each_piece(int bytes, Move move) {
    for (int offset = 0; offset < bytes;) {
        const auto size = static_cast<int>(std::bit_floor(static_cast<unsigned>(bytes - offset)));
        move(offset, size);
        offset += size;
    }
}

}  // namespace

int Lowering::shared_temporaries(const Instruction& instruction) {
    const bool is_one_fma = instruction.dot == Dot::f32 && instruction.immediate < 0;
    return instruction.op == Op::dot && !is_one_fma ? 1 : 0;
}

Lowering::Interleaving Lowering::interleaving(const Instruction& instruction) {
    // 0x5555 for groups of 1, 0x3333 for 2, and so on.
    const auto even_groups = static_cast<std::uint16_t>(0xFFFF / ((1 << instruction.count) + 1));
    const auto& in = instruction.in;
    if (instruction.op == Op::interleave_odd) return {in[1], in[0], even_groups, 0xF5};
    return {in[0], in[1], static_cast<std::uint16_t>(~even_groups), 0xA0};
}

std::uint8_t Lowering::predicate(Compare compare) {
    // EQ_OQ, NEQ_UQ, LT_OQ, LE_OQ, GT_OQ, GE_OQ
    constexpr std::array<std::uint8_t, 6> predicates{0x00, 0x04, 0x11, 0x12, 0x1E, 0x1D};
    return predicates.at(static_cast<std::size_t>(compare));
}

Xbyak::Xmm Lowering::first_lanes(Reg reg, int lanes) {
    using Xbyak::Operand;
    return {lanes > 8 ? Operand::ZMM : lanes > 4 ? Operand::YMM : Operand::XMM, reg.id};
}

void Lowering::copy(Reg to, Reg from) {
    if (to != from) vmovaps(vector(to), vector(from));
}

void Lowering::widen(DataType type, const Xbyak::Xmm& out, const Xbyak::Operand& bytes) {
    return type == s8 ? vpmovsxbd(out, bytes) : vpmovzxbd(out, bytes);
}

void Lowering::load_bytes(const Xbyak::Xmm& out, const Xbyak::RegExp& from, int bytes) {
    if (bytes < 4) vxorps(out, out, out);
    for_each_piece(bytes, [&](int offset, int size) {
        const Xbyak::Address piece = ptr[from + offset];
        const auto position = static_cast<std::uint8_t>(offset / size);
        switch (size) {
            case 16: return vmovups(out, piece);
            case 8: return vmovsd(out, piece);
            case 4: return offset == 0 ? vmovss(out, piece) : vpinsrd(out, out, piece, position);
            case 2: return vpinsrw(out, out, piece, position);
            default: return vpinsrb(out, out, piece, position);
        }
    });
}

void Lowering::store_bytes(const Xbyak::RegExp& to, const Xbyak::Xmm& value, int bytes) {
    for_each_piece(bytes, [&](int offset, int size) {
        const Xbyak::Address piece = ptr[to + offset];
        const auto position = static_cast<std::uint8_t>(offset / size);
        switch (size) {
            case 16: return vmovups(piece, value);
            case 8: return vmovsd(piece, value);
            case 4: return offset == 0 ? vmovss(piece, value) : vpextrd(piece, value, position);
            case 2: return vpextrw(piece, value, position);
            default: return vpextrb(piece, value, position);
        }
    });
}

void Lowering::multiply_add(Reg out, Reg a, Reg b, Reg addend) {
    if (out != addend && (out == a || out == b)) {
        return vfmadd213ps(vector(out), vector(out == a ? b : a), vector(addend));
    }
    copy(out, addend);
    vfmadd231ps(vector(out), vector(a), vector(b));
}

void Lowering::dot_load(const Instruction& instruction) {
    const Xbyak::Address from = ptr[address(instruction)];
    const Xbyak::Ymm out = vector(instruction.out);
    const bool is_quad = instruction.op == Op::dot_load_quad;
    if (instruction.dot == Dot::f32) {
        return is_quad ? broadcast_128_bits(instruction.out, from) : vbroadcastss(out, from);
    }
    if (!is_quad && instruction.count == 1) {
        const Xbyak::Xmm bytes(instruction.out.id);
        vpbroadcastb(bytes, from);
        return vpmovzxbd(out, bytes);
    }
    const Xbyak::Xmm half = first_lanes(instruction.out, program_.lanes / 2);
    is_quad ? vpbroadcastq(half, from) : vpbroadcastw(half, from);
    vpmovzxbw(out, half);
}

void Lowering::dot(const Instruction& instruction) {
    const Reg temporary = instruction.temporaries[0];
    const Reg sum = instruction.in[0];
    const Reg b = instruction.in[2];
    Reg a = instruction.in[1];
    if (instruction.immediate >= 0) {
        vpshufd(vector(temporary), vector(a),
                static_cast<std::uint8_t>(0x55 * instruction.immediate));
        a = temporary;
    }
    if (instruction.dot == Dot::f32) return multiply_add(instruction.out, a, b, sum);
    vpmaddwd(vector(temporary), vector(a), vector(b));
    vpaddd(vector(instruction.out), vector(sum), vector(temporary));
}

void Lowering::lower_vector(const Instruction& instruction) {
    const auto& in = instruction.in;
    const Index immediate = instruction.immediate;
    const Xbyak::Ymm out = vector(instruction.out);
    const Xbyak::Ymm a = vector(in[0]);
    const Xbyak::Ymm b = vector(in[1]);
    switch (instruction.op) {
        case Op::load: return load(instruction);
        case Op::store: return store(instruction);
        case Op::broadcast: return vbroadcastss(out, ptr[address(instruction)]);

        case Op::splat:
            if (const auto bits = static_cast<std::uint32_t>(immediate); bits != 0) {
                return vbroadcastss(out, ptr[constant(bits)]);
            }
            return vxorps(first_lanes(instruction.out, 4), first_lanes(instruction.out, 4));
        case Op::copy: return copy(instruction.out, in[0]);
        case Op::keep_first: return keep_first(instruction);
        case Op::interleave_even:
            return instruction.count == 2 ? vunpcklpd(out, a, b) : interleave(instruction);
        case Op::interleave_odd:
            return instruction.count == 2 ? vunpckhpd(out, a, b) : interleave(instruction);

        case Op::add: return vaddps(out, a, b);
        case Op::subtract: return vsubps(out, a, b);
        case Op::multiply: return vmulps(out, a, b);
        case Op::divide: return vdivps(out, a, b);
        case Op::sqrt: return vsqrtps(out, a);
        case Op::fma: return multiply_add(instruction.out, in[0], in[1], in[2]);
        case Op::maximum: return maximum(instruction);
        // Given a NaN, these instructions return their last operand.
        case Op::at_least: return vmaxps(out, b, a);
        case Op::at_most: return vminps(out, b, a);
        case Op::round: return round(instruction);
        case Op::scale_by_pow2: return scale_by_pow2(instruction);
        case Op::select: return select(instruction);
        case Op::to_f32: return vcvtdq2ps(out, a);
        case Op::to_s32: return to_s32(instruction);

        case Op::integer_add: return vpaddd(out, a, b);
        case Op::bit_and: return vandps(out, a, b);
        case Op::bit_or: return vorps(out, a, b);
        case Op::shift_left: return vpslld(out, a, static_cast<std::uint8_t>(immediate));
        case Op::shift_right: return vpsrad(out, a, static_cast<std::uint8_t>(immediate));

        case Op::dot_broadcast:
        case Op::dot_load_quad: return dot_load(instruction);
        case Op::dot: return dot(instruction);

        case Op::spill: return vmovaps(slot(immediate, Bank::vector), a);
        case Op::reload: return vmovaps(out, slot(immediate, Bank::vector));
        default: internal_error("a scalar operation has vector operands");
    }
}

}  // namespace lanewise::jit::x86
