#pragma once

#include <array>

#include "cpu/jit/arm/encoding.hpp"

// Every AArch64 instruction that the back ends emit. To add one, add its row: the tests check each
// row against GNU binutils. Those given to Assembler::access end with a base and an offset.
namespace lanewise::jit::arm {
namespace table {

constexpr Field unsigned_field(std::uint8_t shift, std::uint8_t width, int step = 1) {
    return {0, ((1 << width) - 1) * step, step, shift, width};
}

constexpr Field signed_field(std::uint8_t shift, std::uint8_t width, int step = 1) {
    const int half = 1 << (width - 1);
    return {-half * step, (half - 1) * step, step, shift, width};
}

// Registers, named as in Arm's manual. Only a field with `sp` in its name takes scalar 31.
inline constexpr Field xd{0, 30, 1, 0, 5};
inline constexpr Field xn{0, 30, 1, 5, 5};
inline constexpr Field xt2{0, 30, 1, 10, 5};
inline constexpr Field xm{0, 30, 1, 16, 5};
inline constexpr Field xd_sp = unsigned_field(0, 5);
inline constexpr Field xn_sp = unsigned_field(5, 5);
inline constexpr Field vd = unsigned_field(0, 5);
inline constexpr Field vn = unsigned_field(5, 5);
inline constexpr Field vt2 = unsigned_field(10, 5);
inline constexpr Field vm = unsigned_field(16, 5);
inline constexpr Field vm_low = unsigned_field(16, 3);
inline constexpr Field vm_lower_half = unsigned_field(16, 4);
inline constexpr Field pd = unsigned_field(0, 4);
inline constexpr Field pg = unsigned_field(10, 3);

// Numbers.
inline constexpr Field imm12 = unsigned_field(10, 12);
inline constexpr Field imm16 = unsigned_field(5, 16);
inline constexpr Field halfword = unsigned_field(21, 2, 16);
inline constexpr Field left = unsigned_field(16, 5);
inline constexpr Field right{1, 32, -1, 16, 5};
inline constexpr Field scalar_right = unsigned_field(16, 6);
inline constexpr Field byte_position{0, 255, 1, 10, 3, 16, 5};

// Lanes of 32 bits.
inline constexpr Field lane_d = unsigned_field(19, 2);
inline constexpr Field lane_n = unsigned_field(13, 2);
inline constexpr Field lane_m{0, 3, 1, 21, 1, 11, 1};

// One of the first four lanes of 16 bits.
inline constexpr Field half_m = unsigned_field(20, 2);

// Offsets: in bytes, but for the last two, which count what one access moves.
constexpr Field scaled(int bytes) { return unsigned_field(10, 12, bytes); }
inline constexpr Field no_offset{0, 0, 1};
inline constexpr Field from_here = signed_field(5, 19, 4);
inline constexpr Field increment = signed_field(12, 9);
inline constexpr Field pair_offset = signed_field(15, 7, 16);
inline constexpr Field few_vectors = signed_field(16, 4);
inline constexpr Field many_vectors{-256, 255, 1, 10, 3, 16, 6};

inline constexpr auto rows = std::to_array<Encoding>({
    // Scalars.
    {"mov x{}, x{}", 0xaa0003e0, {xd, xm}},
    {"movz x{}, #{}, lsl #{}", 0xd2800000, {xd, imm16, halfword}},
    {"movn x{}, #{}, lsl #{}", 0x92800000, {xd, imm16, halfword}},
    {"movk x{}, #{}, lsl #{}", 0xf2800000, {xd, imm16, halfword}},
    {"adr x{}, .{:+}", 0x10000000, {xd, from_here}},
    {"add x{}, x{}, #{}", 0x91000000, {xd_sp, xn_sp, imm12}},
    {"sub x{}, x{}, #{}", 0xd1000000, {xd_sp, xn_sp, imm12}},
    {"add x{}, x{}, #{}, lsl #12", 0x91400000, {xd_sp, xn_sp, imm12}},
    {"sub x{}, x{}, #{}, lsl #12", 0xd1400000, {xd_sp, xn_sp, imm12}},
    {"add x{}, x{}, x{}, uxtx", 0x8b206000, {xd_sp, xn_sp, xm}},
    {"add x{}, x{}, x{}", 0x8b000000, {xd, xn, xm}},
    {"sub x{}, x{}, x{}", 0xcb000000, {xd, xn, xm}},
    {"mul x{}, x{}, x{}", 0x9b007c00, {xd, xn, xm}},
    {"and x{}, x{}, x{}", 0x8a000000, {xd, xn, xm}},
    {"asr x{}, x{}, #{}", 0x9340fc00, {xd, xn, scalar_right}},
    {"csel x{}, x{}, x{}, lt", 0x9a80b000, {xd, xn, xm}},
    {"csel x{}, x{}, x{}, gt", 0x9a80c000, {xd, xn, xm}},
    {"and x{}, x{}, #-64", 0x927ae400, {xd_sp, xn}},
    {"ldrb w{}, [x{}, #{}]", 0x39400000, {xd, xn_sp, scaled(1)}},
    {"ldrh w{}, [x{}, #{}]", 0x79400000, {xd, xn_sp, scaled(2)}},
    {"ldr w{}, [x{}, #{}]", 0xb9400000, {xd, xn_sp, scaled(4)}},
    {"ldr x{}, [x{}, #{}]", 0xf9400000, {xd, xn_sp, scaled(8)}},
    {"strb w{}, [x{}, #{}]", 0x39000000, {xd, xn_sp, scaled(1)}},
    {"strh w{}, [x{}, #{}]", 0x79000000, {xd, xn_sp, scaled(2)}},
    {"str w{}, [x{}, #{}]", 0xb9000000, {xd, xn_sp, scaled(4)}},
    {"str x{}, [x{}, #{}]", 0xf9000000, {xd, xn_sp, scaled(8)}},
    {"prfm pldl1keep, [x{}, #{}]", 0xf9800000, {xn_sp, scaled(8)}},
    {"prfm pldl2keep, [x{}, #{}]", 0xf9800002, {xn_sp, scaled(8)}},

    // Control and the stack.
    {"cmp x{}, x{}", 0xeb00001f, {xn, xm}},
    {"cmp x{}, #{}", 0xf100001f, {xn_sp, imm12}},
    {"b.eq .{:+}", 0x54000000, {from_here}},
    {"b.ne .{:+}", 0x54000001, {from_here}},
    {"b.ge .{:+}", 0x5400000a, {from_here}},
    {"b.lt .{:+}", 0x5400000b, {from_here}},
    {"b.gt .{:+}", 0x5400000c, {from_here}},
    {"b.le .{:+}", 0x5400000d, {from_here}},
    {"ret", 0xd65f03c0},
    {"stp x{}, x{}, [sp, #-16]!", 0xa9bf03e0, {xd, xt2}},
    {"stp d{}, d{}, [sp, #-16]!", 0x6dbf03e0, {vd, vt2}},
    {"ldp x{}, x{}, [sp], #16", 0xa8c103e0, {xd, xt2}},
    {"ldp d{}, d{}, [sp], #16", 0x6cc103e0, {vd, vt2}},
    {"str xzr, [sp]", 0xf90003ff},

    // NEON: memory.
    {"ldr b{}, [x{}, #{}]", 0x3d400000, {vd, xn_sp, scaled(1)}},
    {"ldr h{}, [x{}, #{}]", 0x7d400000, {vd, xn_sp, scaled(2)}},
    {"ldr s{}, [x{}, #{}]", 0xbd400000, {vd, xn_sp, scaled(4)}},
    {"ldr d{}, [x{}, #{}]", 0xfd400000, {vd, xn_sp, scaled(8)}},
    {"ldr q{}, [x{}, #{}]", 0x3dc00000, {vd, xn_sp, scaled(16)}},
    {"str b{}, [x{}, #{}]", 0x3d000000, {vd, xn_sp, scaled(1)}},
    {"str h{}, [x{}, #{}]", 0x7d000000, {vd, xn_sp, scaled(2)}},
    {"str s{}, [x{}, #{}]", 0xbd000000, {vd, xn_sp, scaled(4)}},
    {"str d{}, [x{}, #{}]", 0xfd000000, {vd, xn_sp, scaled(8)}},
    {"str q{}, [x{}, #{}]", 0x3d800000, {vd, xn_sp, scaled(16)}},
    {"ldr q{}, [x{}, x{}]", 0x3ce06800, {vd, xn_sp, xm}},
    {"str q{}, [x{}, x{}]", 0x3ca06800, {vd, xn_sp, xm}},
    {"ldp q{}, q{}, [x{}, #{}]", 0xad400000, {vd, vt2, xn_sp, pair_offset}},
    {"stp q{}, q{}, [x{}, #{}]", 0xad000000, {vd, vt2, xn_sp, pair_offset}},
    {"ldr q{}, [x{}], #{}", 0x3cc00400, {vd, xn_sp, increment}},
    {"str q{}, [x{}], #{}", 0x3c800400, {vd, xn_sp, increment}},
    {"ldp q{}, q{}, [x{}], #{}", 0xacc00000, {vd, vt2, xn_sp, pair_offset}},
    {"stp q{}, q{}, [x{}], #{}", 0xac800000, {vd, vt2, xn_sp, pair_offset}},
    {"ldr q{}, .{:+}", 0x9c000000, {vd, from_here}},
    {"ld1 {{v{}.b}}[2], [x{}]", 0x0d400800, {vd, xn_sp, no_offset}},
    {"ld1 {{v{}.h}}[2], [x{}]", 0x0d405000, {vd, xn_sp, no_offset}},
    {"ld1 {{v{}.s}}[2], [x{}]", 0x4d408000, {vd, xn_sp, no_offset}},
    {"st1 {{v{}.b}}[2], [x{}]", 0x0d000800, {vd, xn_sp, no_offset}},
    {"st1 {{v{}.h}}[2], [x{}]", 0x0d005000, {vd, xn_sp, no_offset}},
    {"st1 {{v{}.s}}[2], [x{}]", 0x4d008000, {vd, xn_sp, no_offset}},
    {"ld1r {{v{}.16b}}, [x{}]", 0x4d40c000, {vd, xn_sp, no_offset}},
    {"ld1r {{v{}.8h}}, [x{}]", 0x4d40c400, {vd, xn_sp, no_offset}},
    {"ld1r {{v{}.4s}}, [x{}]", 0x4d40c800, {vd, xn_sp, no_offset}},

    // NEON: moves.
    {"movi v{}.2d, #0", 0x6f00e400, {vd}},
    {"mov v{}.s[{}], v{}.s[{}]", 0x6e040400, {vd, lane_d, vn, lane_n}},
    {"dup v{}.4s, w{}", 0x4e040c00, {vd, xn}},
    {"tbl v{}.16b, {{v{}.16b}}, v{}.16b", 0x4e000000, {vd, vn, vm}},
    {"trn1 v{}.4s, v{}.4s, v{}.4s", 0x4e802800, {vd, vn, vm}},
    {"trn2 v{}.4s, v{}.4s, v{}.4s", 0x4e806800, {vd, vn, vm}},
    {"trn1 v{}.2d, v{}.2d, v{}.2d", 0x4ec02800, {vd, vn, vm}},
    {"trn2 v{}.2d, v{}.2d, v{}.2d", 0x4ec06800, {vd, vn, vm}},
    {"uxtl v{}.8h, v{}.8b", 0x2f08a400, {vd, vn}},
    {"uxtl v{}.4s, v{}.4h", 0x2f10a400, {vd, vn}},
    {"sxtl v{}.8h, v{}.8b", 0x0f08a400, {vd, vn}},
    {"sxtl v{}.4s, v{}.4h", 0x0f10a400, {vd, vn}},
    {"shll v{}.4s, v{}.4h, #16", 0x2e613800, {vd, vn}},
    {"xtn v{}.4h, v{}.4s", 0x0e612800, {vd, vn}},
    {"xtn v{}.8b, v{}.8h", 0x0e212800, {vd, vn}},

    // NEON: f32.
    {"fadd v{}.4s, v{}.4s, v{}.4s", 0x4e20d400, {vd, vn, vm}},
    {"fsub v{}.4s, v{}.4s, v{}.4s", 0x4ea0d400, {vd, vn, vm}},
    {"fmul v{}.4s, v{}.4s, v{}.4s", 0x6e20dc00, {vd, vn, vm}},
    {"fdiv v{}.4s, v{}.4s, v{}.4s", 0x6e20fc00, {vd, vn, vm}},
    {"fmax v{}.4s, v{}.4s, v{}.4s", 0x4e20f400, {vd, vn, vm}},
    {"fmin v{}.4s, v{}.4s, v{}.4s", 0x4ea0f400, {vd, vn, vm}},
    {"fmla v{}.4s, v{}.4s, v{}.4s", 0x4e20cc00, {vd, vn, vm}},
    {"fmla v{}.4s, v{}.4s, v{}.s[{}]", 0x4f801000, {vd, vn, vm, lane_m}},
    {"fcmeq v{}.4s, v{}.4s, v{}.4s", 0x4e20e400, {vd, vn, vm}},
    {"fcmge v{}.4s, v{}.4s, v{}.4s", 0x6e20e400, {vd, vn, vm}},
    {"fcmgt v{}.4s, v{}.4s, v{}.4s", 0x6ea0e400, {vd, vn, vm}},
    {"fsqrt v{}.4s, v{}.4s", 0x6ea1f800, {vd, vn}},
    {"frintn v{}.4s, v{}.4s", 0x4e218800, {vd, vn}},
    {"scvtf v{}.4s, v{}.4s", 0x4e21d800, {vd, vn}},
    {"fcvtns v{}.4s, v{}.4s", 0x4e21a800, {vd, vn}},
    {"fcvtl v{}.4s, v{}.4h", 0x0e217800, {vd, vn}},
    {"fcvtn v{}.4h, v{}.4s", 0x0e216800, {vd, vn}},
    {"bfcvtn v{}.4h, v{}.4s", 0x0ea16800, {vd, vn}},
    {"fcvtzs v{}.4s, v{}.4s, #{}", 0x4f20fc00, {vd, vn, right}},

    // NEON: integers and bits.
    {"add v{}.4s, v{}.4s, v{}.4s", 0x4ea08400, {vd, vn, vm}},
    {"sub v{}.4s, v{}.4s, v{}.4s", 0x6ea08400, {vd, vn, vm}},
    {"mul v{}.4s, v{}.4s, v{}.4s", 0x4ea09c00, {vd, vn, vm}},
    {"mla v{}.4s, v{}.4s, v{}.4s", 0x4ea09400, {vd, vn, vm}},
    {"smin v{}.4s, v{}.4s, v{}.4s", 0x4ea06c00, {vd, vn, vm}},
    {"smax v{}.4s, v{}.4s, v{}.4s", 0x4ea06400, {vd, vn, vm}},
    {"umax v{}.16b, v{}.16b, v{}.16b", 0x6e206400, {vd, vn, vm}},
    {"cmeq v{}.4s, v{}.4s, v{}.4s", 0x6ea08c00, {vd, vn, vm}},
    {"cmge v{}.4s, v{}.4s, v{}.4s", 0x4ea03c00, {vd, vn, vm}},
    {"cmgt v{}.4s, v{}.4s, v{}.4s", 0x4ea03400, {vd, vn, vm}},
    {"ushl v{}.4s, v{}.4s, v{}.4s", 0x6ea04400, {vd, vn, vm}},
    {"eor v{}.16b, v{}.16b, v{}.16b", 0x6e201c00, {vd, vn, vm}},
    {"and v{}.16b, v{}.16b, v{}.16b", 0x4e201c00, {vd, vn, vm}},
    {"orr v{}.16b, v{}.16b, v{}.16b", 0x4ea01c00, {vd, vn, vm}},
    {"bsl v{}.16b, v{}.16b, v{}.16b", 0x6e601c00, {vd, vn, vm}},
    {"bit v{}.16b, v{}.16b, v{}.16b", 0x6ea01c00, {vd, vn, vm}},
    {"bif v{}.16b, v{}.16b, v{}.16b", 0x6ee01c00, {vd, vn, vm}},
    {"bic v{}.4s, #0x40, lsl #16", 0x6f025400, {vd}},
    {"shl v{}.4s, v{}.4s, #{}", 0x4f205400, {vd, vn, left}},
    {"sshr v{}.4s, v{}.4s, #{}", 0x4f200400, {vd, vn, right}},
    {"ushr v{}.4s, v{}.4s, #{}", 0x6f200400, {vd, vn, right}},

    // NEON: dot products.
    {"smull v{}.8h, v{}.8b, v{}.8b", 0x0e20c000, {vd, vn, vm}},
    {"smull2 v{}.8h, v{}.16b, v{}.16b", 0x4e20c000, {vd, vn, vm}},
    {"sadalp v{}.4s, v{}.8h", 0x4e606800, {vd, vn}},
    {"umull v{}.8h, v{}.8b, v{}.8b", 0x2e20c000, {vd, vn, vm}},
    {"umull2 v{}.8h, v{}.16b, v{}.16b", 0x6e20c000, {vd, vn, vm}},
    {"uadalp v{}.4s, v{}.8h", 0x6e606800, {vd, vn}},
    {"sdot v{}.4s, v{}.16b, v{}.16b", 0x4e809400, {vd, vn, vm}},
    {"udot v{}.4s, v{}.16b, v{}.16b", 0x6e809400, {vd, vn, vm}},
    {"usdot v{}.4s, v{}.16b, v{}.16b", 0x4e809c00, {vd, vn, vm}},
    {"bfdot v{}.4s, v{}.8h, v{}.8h", 0x6e40fc00, {vd, vn, vm}},
    {"fmlal v{}.4s, v{}.4h, v{}.4h", 0x4e20ec00, {vd, vn, vm}},
    {"sdot v{}.4s, v{}.16b, v{}.4b[{}]", 0x4f80e000, {vd, vn, vm, lane_m}},
    {"udot v{}.4s, v{}.16b, v{}.4b[{}]", 0x6f80e000, {vd, vn, vm, lane_m}},
    {"usdot v{}.4s, v{}.16b, v{}.4b[{}]", 0x4f80f000, {vd, vn, vm, lane_m}},
    {"sudot v{}.4s, v{}.16b, v{}.4b[{}]", 0x4f00f000, {vd, vn, vm, lane_m}},
    {"bfdot v{}.4s, v{}.8h, v{}.2h[{}]", 0x4f40f000, {vd, vn, vm, lane_m}},
    {"fmlal v{}.4s, v{}.4h, v{}.h[{}]", 0x4f800000, {vd, vn, vm_lower_half, half_m}},
    {"smmla v{}.4s, v{}.16b, v{}.16b", 0x4e80a400, {vd, vn, vm}},
    {"ummla v{}.4s, v{}.16b, v{}.16b", 0x6e80a400, {vd, vn, vm}},
    {"usmmla v{}.4s, v{}.16b, v{}.16b", 0x4e80ac00, {vd, vn, vm}},
    {"bfmmla v{}.4s, v{}.8h, v{}.8h", 0x6e40ec00, {vd, vn, vm}},

    // SVE: memory.
    {"ldr p{}, [x{}]", 0x85800000, {pd, xn_sp, no_offset}},
    {"ldr z{}, [x{}, #{}, mul vl]", 0x85804000, {vd, xn_sp, many_vectors}},
    {"str z{}, [x{}, #{}, mul vl]", 0xe5804000, {vd, xn_sp, many_vectors}},
    {"ld1w z{}.s, p{}/z, [x{}, #{}, mul vl]", 0xa540a000, {vd, pg, xn_sp, few_vectors}},
    {"ld1h z{}.s, p{}/z, [x{}, #{}, mul vl]", 0xa4c0a000, {vd, pg, xn_sp, few_vectors}},
    {"ld1b z{}.s, p{}/z, [x{}, #{}, mul vl]", 0xa440a000, {vd, pg, xn_sp, few_vectors}},
    {"ld1sb z{}.s, p{}/z, [x{}, #{}, mul vl]", 0xa5a0a000, {vd, pg, xn_sp, few_vectors}},
    {"st1w z{}.s, p{}, [x{}, #{}, mul vl]", 0xe540e000, {vd, pg, xn_sp, few_vectors}},
    {"st1h z{}.s, p{}, [x{}, #{}, mul vl]", 0xe4c0e000, {vd, pg, xn_sp, few_vectors}},
    {"st1b z{}.s, p{}, [x{}, #{}, mul vl]", 0xe440e000, {vd, pg, xn_sp, few_vectors}},
    {"ld1rb z{}.b, p{}/z, [x{}, #{}]", 0x84408000, {vd, pg, xn_sp, unsigned_field(16, 6)}},
    {"ld1rh z{}.h, p{}/z, [x{}, #{}]", 0x84c0a000, {vd, pg, xn_sp, unsigned_field(16, 6, 2)}},
    {"ld1rw z{}.s, p{}/z, [x{}, #{}]", 0x8540c000, {vd, pg, xn_sp, unsigned_field(16, 6, 4)}},
    {"ld1rqw z{}.s, p{}/z, [x{}, #{}]", 0xa5002000, {vd, pg, xn_sp, signed_field(16, 4, 16)}},

    // SVE: moves.
    {"ptrue p{}.b", 0x2518e3e0, {pd}},
    {"movprfx z{}, z{}", 0x0420bc00, {vd, vn}},
    {"sel z{}.s, p{}, z{}.s, z{}.s", 0x05a0c000, {vd, unsigned_field(10, 4), vn, vm}},
    {"ext z{0}.b, z{0}.b, z{1}.b, #{2}", 0x05200000, {vd, vn, byte_position}},
    {"trn1 z{}.s, z{}.s, z{}.s", 0x05a07000, {vd, vn, vm}},
    {"trn2 z{}.s, z{}.s, z{}.s", 0x05a07400, {vd, vn, vm}},
    {"trn1 z{}.d, z{}.d, z{}.d", 0x05e07000, {vd, vn, vm}},
    {"trn2 z{}.d, z{}.d, z{}.d", 0x05e07400, {vd, vn, vm}},
    {"dup z{}.s, w{}", 0x05a03800, {vd, xn}},
    {"tbl z{}.b, {{z{}.b}}, z{}.b", 0x05203000, {vd, vn, vm}},
    {"tbl z{}.s, {{z{}.s}}, z{}.s", 0x05a03000, {vd, vn, vm}},

    // SVE: f32.
    {"fadd z{}.s, z{}.s, z{}.s", 0x65800000, {vd, vn, vm}},
    {"fsub z{}.s, z{}.s, z{}.s", 0x65800400, {vd, vn, vm}},
    {"fmul z{}.s, z{}.s, z{}.s", 0x65800800, {vd, vn, vm}},
    {"fdiv z{0}.s, p{1}/m, z{0}.s, z{2}.s", 0x658d8000, {vd, pg, vn}},
    {"fdivr z{0}.s, p{1}/m, z{0}.s, z{2}.s", 0x658c8000, {vd, pg, vn}},
    {"fmax z{0}.s, p{1}/m, z{0}.s, z{2}.s", 0x65868000, {vd, pg, vn}},
    {"fmin z{0}.s, p{1}/m, z{0}.s, z{2}.s", 0x65878000, {vd, pg, vn}},
    {"fscale z{0}.s, p{1}/m, z{0}.s, z{2}.s", 0x65898000, {vd, pg, vn}},
    {"fmla z{}.s, p{}/m, z{}.s, z{}.s", 0x65a00000, {vd, pg, vn, vm}},
    {"fmad z{}.s, p{}/m, z{}.s, z{}.s", 0x65a08000, {vd, pg, vn, vm}},
    {"fmla z{}.s, z{}.s, z{}.s[{}]", 0x64a00000, {vd, vn, vm_low, lane_d}},
    {"fcmeq p{}.s, p{}/z, z{}.s, z{}.s", 0x65806000, {pd, pg, vn, vm}},
    {"fcmge p{}.s, p{}/z, z{}.s, z{}.s", 0x65804000, {pd, pg, vn, vm}},
    {"fcmgt p{}.s, p{}/z, z{}.s, z{}.s", 0x65804010, {pd, pg, vn, vm}},
    {"fsqrt z{}.s, p{}/m, z{}.s", 0x658da000, {vd, pg, vn}},
    {"frintn z{}.s, p{}/m, z{}.s", 0x6580a000, {vd, pg, vn}},
    {"scvtf z{}.s, p{}/m, z{}.s", 0x6594a000, {vd, pg, vn}},
    {"fcvt z{}.s, p{}/m, z{}.h", 0x6589a000, {vd, pg, vn}},
    {"fcvt z{}.h, p{}/m, z{}.s", 0x6588a000, {vd, pg, vn}},
    {"bfcvt z{}.h, p{}/m, z{}.s", 0x658aa000, {vd, pg, vn}},
    {"fcvtzs z{}.s, p{}/m, z{}.s", 0x659ca000, {vd, pg, vn}},

    // SVE: integers and bits.
    {"add z{}.s, z{}.s, z{}.s", 0x04a00000, {vd, vn, vm}},
    {"mul z{0}.s, p{1}/m, z{0}.s, z{2}.s", 0x04900000, {vd, pg, vn}},
    {"sub z{}.s, z{}.s, z{}.s", 0x04a00400, {vd, vn, vm}},
    {"smin z{0}.s, p{1}/m, z{0}.s, z{2}.s", 0x048a0000, {vd, pg, vn}},
    {"smax z{0}.s, p{1}/m, z{0}.s, z{2}.s", 0x04880000, {vd, pg, vn}},
    {"umax z{0}.b, p{1}/m, z{0}.b, z{2}.b", 0x04090000, {vd, pg, vn}},
    {"lsl z{0}.s, p{1}/m, z{0}.s, z{2}.s", 0x04938000, {vd, pg, vn}},
    {"lslr z{0}.s, p{1}/m, z{0}.s, z{2}.s", 0x04978000, {vd, pg, vn}},
    {"cmpeq p{}.s, p{}/z, z{}.s, z{}.s", 0x2480a000, {pd, pg, vn, vm}},
    {"cmpge p{}.s, p{}/z, z{}.s, z{}.s", 0x24808000, {pd, pg, vn, vm}},
    {"cmpgt p{}.s, p{}/z, z{}.s, z{}.s", 0x24808010, {pd, pg, vn, vm}},
    {"eor z{}.d, z{}.d, z{}.d", 0x04a03000, {vd, vn, vm}},
    {"and z{}.d, z{}.d, z{}.d", 0x04203000, {vd, vn, vm}},
    {"orr z{}.d, z{}.d, z{}.d", 0x04603000, {vd, vn, vm}},
    {"lsl z{}.s, z{}.s, #{}", 0x04609c00, {vd, vn, left}},
    {"asr z{}.s, z{}.s, #{}", 0x04609000, {vd, vn, right}},
    {"lsr z{}.s, z{}.s, #{}", 0x04609400, {vd, vn, right}},

    // SVE: dot products.
    {"sdot z{}.s, z{}.b, z{}.b", 0x44800000, {vd, vn, vm}},
    {"udot z{}.s, z{}.b, z{}.b", 0x44800400, {vd, vn, vm}},
    {"usdot z{}.s, z{}.b, z{}.b", 0x44807800, {vd, vn, vm}},
    {"bfdot z{}.s, z{}.h, z{}.h", 0x64608000, {vd, vn, vm}},
    {"sdot z{}.s, z{}.b, z{}.b[{}]", 0x44a00000, {vd, vn, vm_low, lane_d}},
    {"udot z{}.s, z{}.b, z{}.b[{}]", 0x44a00400, {vd, vn, vm_low, lane_d}},
    {"usdot z{}.s, z{}.b, z{}.b[{}]", 0x44a01800, {vd, vn, vm_low, lane_d}},
    {"sudot z{}.s, z{}.b, z{}.b[{}]", 0x44a01c00, {vd, vn, vm_low, lane_d}},
    {"bfdot z{}.s, z{}.h, z{}.h[{}]", 0x64604000, {vd, vn, vm_low, lane_d}},
    {"smmla z{}.s, z{}.b, z{}.b", 0x45009800, {vd, vn, vm}},
    {"ummla z{}.s, z{}.b, z{}.b", 0x45c09800, {vd, vn, vm}},
    {"usmmla z{}.s, z{}.b, z{}.b", 0x45809800, {vd, vn, vm}},
    {"bfmmla z{}.s, z{}.h, z{}.h", 0x6460e400, {vd, vn, vm}},
});

}  // namespace table

// A row of the table, named by its syntax. A syntax that the table lacks does not compile.
class Form {
public:
    consteval Form(const char* syntax) {
        const std::string_view wanted = syntax;
        while (table::rows.at(row_).syntax != wanted) ++row_;
    }

    [[nodiscard]] const Encoding& encoding() const { return table::rows[row_]; }

private:
    std::size_t row_ = 0;
};

}  // namespace lanewise::jit::arm
