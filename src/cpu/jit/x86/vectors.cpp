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

// Whether a register is written before anything can read it.
bool is_overwritten(Reg reg, std::span<const Instruction> next) {
    for (const Instruction& instruction : next) {
        const Op op = instruction.op;
        if (op == Op::loop || op == Op::end_loop || op == Op::when || op == Op::end_when) break;
        if (std::ranges::count(instruction.in, reg) > 0) break;
        if (instruction.out == reg) return true;
    }
    return false;
}

}  // namespace

int Lowering::shared_temporaries(const Instruction& instruction) {
    if (instruction.op != Op::dot) return 0;
    const Dot dot = instruction.dot;
    const bool is_in_place = dot == Dot::f32 || instruction.out == instruction.in[0];
    if (dot == Dot::s16 || dot == Dot::u7_s8) return 1;
    return (instruction.immediate < 0 ? 0 : 1) + (is_in_place ? 0 : 1);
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

void Lowering::widen(const Instruction& load, const Xbyak::Xmm& out,
                     const Xbyak::Operand& elements) {
    if (load.type == s8) return vpmovsxbd(out, elements);
    if (bytes_of(load.type) == 1) return vpmovzxbd(out, elements);
    if (load.type == f16 && load.converts) return vcvtph2ps(out, elements);
    vpmovzxwd(out, elements);
    if (load.converts) vpslld(vector(load.out), vector(load.out), 16);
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

void Lowering::broadcast(const Instruction& instruction) {
    const Xbyak::Address from = ptr[address(instruction)];
    const Xbyak::Ymm out = vector(instruction.out);
    if (instruction.converts) {
        const Xbyak::Xmm halves = first_lanes(instruction.out, program_.lanes / 2);
        vpbroadcastw(halves, from);
        return vcvtph2ps(out, halves);
    }
    switch (bytes_of(instruction.type)) {
        case 1: return vpbroadcastb(out, from);
        case 2: return vpbroadcastw(out, from);
        default: return vbroadcastss(out, from);
    }
}

void Lowering::dot_part(const Instruction& instruction) {
    const Xbyak::Ymm out = vector(instruction.out);
    const Xbyak::Ymm groups = vector(instruction.in[0]);
    const bool is_signed = instruction.type == s8;
    if (instruction.immediate == 1)
        return is_signed ? vpsraw(out, groups, 8) : vpsrlw(out, groups, 8);
    if (!is_signed) return vandps(out, groups, ptr[pattern({0x00FF00FF})]);
    vpsllw(out, groups, 8);
    vpsraw(out, out, 8);
}

void Lowering::dot(const Instruction& instruction) {
    const Dot dot = instruction.dot;
    const bool by_lane = instruction.immediate >= 0;
    const Reg temporary = instruction.temporaries[0];
    const Reg addend = instruction.in[0];
    const Reg b = instruction.in[2];
    const Reg a = by_lane ? temporary : instruction.in[1];
    if (by_lane) {
        vpshufd(vector(a), vector(instruction.in[1]),
                static_cast<std::uint8_t>(0x55 * instruction.immediate));
    }
    if (dot == Dot::f32) return multiply_add(instruction.out, a, b, addend);
    if (dot == Dot::s16 || dot == Dot::u7_s8) {
        const Xbyak::Ymm products = vector(temporary);
        if (dot == Dot::s16) {
            vpmaddwd(products, vector(a), vector(b));
        } else {
            vpmaddubsw(products, vector(a), vector(b));
            instruction.in[3] ? vpmaddwd(products, products, vector(instruction.in[3]))
                              : vpmaddwd(products, products, ptr[pattern({0x00010001})]);
        }
        return vpaddd(vector(instruction.out), vector(addend), products);
    }

    const Reg sum =
        instruction.out == addend ? addend : instruction.temporaries.at(by_lane ? 1 : 0);
    const auto encoding = program_.lanes == 16 ? Xbyak::EvexEncoding : Xbyak::VexEncoding;
    copy(sum, addend);
    switch (dot) {
        case Dot::bf16: vdpbf16ps(vector(sum), vector(a), vector(b)); break;
        case Dot::u8_s8: vpdpbusd(vector(sum), vector(a), vector(b), encoding); break;
        case Dot::s8_u8: vpdpbusd(vector(sum), vector(b), vector(a), encoding); break;
        default: internal_error(text("no x86-64 code for a dot product of {}", name_of(dot)));
    }
    copy(instruction.out, sum);
}

// With AVX-512, a dot product can broadcast A from memory by itself. A tile of one vector, which
// has a broadcast for each product, then needs half the instructions.
bool Lowering::fuse_broadcast(std::span<const Instruction> next) {
    if (program_.lanes != 16 || next.size() < 2) return false;
    const Instruction& load = next[0];
    const Instruction& dot = next[1];
    const Reg a = load.out;
    if (load.op != Op::broadcast || bits_of(load.type) != 32 || dot.op != Op::dot ||
        (dot.dot != Dot::f32 && dot.dot != Dot::bf16) || dot.immediate >= 0 || dot.in[1] != a ||
        dot.in[2] == a || dot.out == a || dot.out != dot.in[0] ||
        !is_overwritten(a, next.subspan(2))) {
        return false;
    }
    const Xbyak::Address element = ptr_b[address(load)];
    if (dot.dot == Dot::f32) {
        vfmadd231ps(vector(dot.out), vector(dot.in[2]), element);
    } else {
        vdpbf16ps(vector(dot.out), vector(dot.in[2]), element);
    }
    return true;
}

void Lowering::lower_vector(const Instruction& instruction) {
    const auto& in = instruction.in;
    const Index immediate = instruction.immediate;
    const Xbyak::Ymm out = vector(instruction.out);
    const Xbyak::Ymm a = vector(in[0]);
    const Xbyak::Ymm b = vector(in[1]);
    switch (instruction.op) {
        case Op::load: return load(instruction);
        case Op::store:
            return instruction.streams ? vmovntps(ptr[address(instruction)], a)
                                       : store(instruction);
        case Op::broadcast: return broadcast(instruction);

        case Op::splat:
            if (const auto bits = static_cast<std::uint32_t>(immediate); bits != 0) {
                return vbroadcastss(out, ptr[constant(bits)]);
            }
            return vxorps(first_lanes(instruction.out, 4), first_lanes(instruction.out, 4));
        case Op::splat_scalar:
            vmovd(first_lanes(instruction.out, 4), Xbyak::Reg32(in[0].id));
            return vpbroadcastd(out, first_lanes(instruction.out, 4));
        case Op::table: return vmovups(out, ptr[pattern(program_.tables.at(immediate))]);
        case Op::permute: return vpermps(out, b, a);
        case Op::permute_bytes: return vpshufb(out, a, b);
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
        case Op::to_s32_in_range: return vcvtps2dq(out, a);
        case Op::from_f16: return vcvtph2ps(out, low_halves(instruction.out, in[0]));
        case Op::to_f16:
            vcvtps2ph(first_lanes(instruction.out, program_.lanes / 2), a, to_nearest);
            return vpmovzxwd(out, first_lanes(instruction.out, program_.lanes / 2));
        case Op::to_bf16: return to_bf16(instruction);

        case Op::integer_add: return vpaddd(out, a, b);
        case Op::integer_subtract: return vpsubd(out, a, b);
        case Op::integer_multiply: return vpmulld(out, a, b);
        case Op::integer_minimum: return vpminsd(out, a, b);
        case Op::integer_maximum: return vpmaxsd(out, a, b);
        case Op::byte_maximum: return vpmaxub(out, a, b);
        case Op::bit_xor: return vxorps(out, a, b);
        case Op::bit_and: return vandps(out, a, b);
        case Op::bit_or: return vorps(out, a, b);
        case Op::bit_select: return bit_select(instruction);
        case Op::shift_left: return vpslld(out, a, static_cast<std::uint8_t>(immediate));
        case Op::shift_right: return vpsrad(out, a, static_cast<std::uint8_t>(immediate));
        case Op::shift_right_logical: return vpsrld(out, a, static_cast<std::uint8_t>(immediate));
        case Op::shift_left_by: return vpsllvd(out, a, b);

        case Op::dot_load_quad:
            return broadcast_128_bits(instruction.out, ptr[address(instruction)]);
        case Op::dot_part: return dot_part(instruction);
        case Op::dot: return dot(instruction);

        case Op::spill: return vmovaps(slot(immediate, Bank::vector), a);
        case Op::reload: return vmovaps(out, slot(immediate, Bank::vector));
        default: internal_error("a scalar operation has vector operands");
    }
}

}  // namespace lanewise::jit::x86
