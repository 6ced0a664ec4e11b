#include <bit>

#include "core/fail.hpp"
#include "cpu/jit/arm/backends.hpp"
#include "cpu/jit/arm/lowering.hpp"
#include "cpu/jit/arm/peephole.hpp"

namespace lanewise::jit::arm {
namespace {

constexpr int lanes = 4;

// The forms that move data in one direction.
struct Transfers {
    std::array<Form, 5> low_bytes;  // By the logarithm of their number.
    std::array<Form, 3> third;      // The third element, by the logarithm of its size.
    Form indexed;
    Form pair;
    Form advancing;
    Form advancing_pair;
};

constexpr Transfers loads{
    {"ldr b{}, [x{}, #{}]", "ldr h{}, [x{}, #{}]", "ldr s{}, [x{}, #{}]", "ldr d{}, [x{}, #{}]",
     "ldr q{}, [x{}, #{}]"},
    {"ld1 {{v{}.b}}[2], [x{}]", "ld1 {{v{}.h}}[2], [x{}]", "ld1 {{v{}.s}}[2], [x{}]"},
    "ldr q{}, [x{}, x{}]",
    "ldp q{}, q{}, [x{}, #{}]",
    "ldr q{}, [x{}], #{}",
    "ldp q{}, q{}, [x{}], #{}"};

constexpr Transfers stores{
    {"str b{}, [x{}, #{}]", "str h{}, [x{}, #{}]", "str s{}, [x{}, #{}]", "str d{}, [x{}, #{}]",
     "str q{}, [x{}, #{}]"},
    {"st1 {{v{}.b}}[2], [x{}]", "st1 {{v{}.h}}[2], [x{}]", "st1 {{v{}.s}}[2], [x{}]"},
    "str q{}, [x{}, x{}]",
    "stp q{}, q{}, [x{}, #{}]",
    "str q{}, [x{}], #{}",
    "stp q{}, q{}, [x{}], #{}"};

DotForms dot_forms(Dot dot) {
    switch (dot) {
        case Dot::f32: return {"fmla v{}.4s, v{}.4s, v{}.4s", "fmla v{}.4s, v{}.4s, v{}.s[{}]"};
        case Dot::f16: return {"fmlal v{}.4s, v{}.4h, v{}.4h", "fmlal v{}.4s, v{}.4h, v{}.h[{}]"};
        case Dot::bf16:
            return {"bfdot v{}.4s, v{}.8h, v{}.8h", "bfdot v{}.4s, v{}.8h, v{}.2h[{}]",
                    Form("bfmmla v{}.4s, v{}.8h, v{}.8h")};
        case Dot::s8_s8:
            return {"sdot v{}.4s, v{}.16b, v{}.16b", "sdot v{}.4s, v{}.16b, v{}.4b[{}]",
                    Form("smmla v{}.4s, v{}.16b, v{}.16b")};
        case Dot::u8_u8:
            return {"udot v{}.4s, v{}.16b, v{}.16b", "udot v{}.4s, v{}.16b, v{}.4b[{}]",
                    Form("ummla v{}.4s, v{}.16b, v{}.16b")};
        case Dot::u8_s8:
            return {"usdot v{}.4s, v{}.16b, v{}.16b", "sudot v{}.4s, v{}.16b, v{}.4b[{}]",
                    Form("usmmla v{}.4s, v{}.16b, v{}.16b")};
        case Dot::s8_u8:
            return {"usdot v{}.4s, v{}.16b, v{}.16b", "usdot v{}.4s, v{}.16b, v{}.4b[{}]"};
        default: internal_error(text("no NEON code for a dot product of {}", name_of(dot)));
    }
}

bool is_split(Dot dot) { return dot == Dot::s8_split || dot == Dot::u8_split; }

class NeonLowering : public Lowering {
public:
    using Lowering::Lowering;

    void lower(const Fused& step) {
        if (step.moves_whole_vector()) return move_whole(step);

        const int out = step.out.id;
        const int a = step.in[0].id;
        const int b = step.in[1].id;
        const auto binary = [&](Form form) { emit(form, out, a, b); };
        switch (step.op) {
            case Op::load: return load(step);
            case Op::store: return store(step);
            case Op::broadcast: return broadcast(step);
            case Op::splat_scalar: return emit("dup v{}.4s, w{}", out, a);
            case Op::table:
                return refer("ldr q{}, .{:+}", out, program().tables.at(step.immediate));
            case Op::permute: return permute(step);
            case Op::permute_bytes: return binary("tbl v{}.16b, {{v{}.16b}}, v{}.16b");
            case Op::splat: return splat(out, static_cast<std::uint32_t>(step.immediate));
            case Op::copy: return copy(out, a);
            case Op::keep_first: return keep_first(out, step.count, a, b);
            case Op::interleave_even:
                return binary(step.count == 1 ? Form("trn1 v{}.4s, v{}.4s, v{}.4s")
                                              : Form("trn1 v{}.2d, v{}.2d, v{}.2d"));
            case Op::interleave_odd:
                return binary(step.count == 1 ? Form("trn2 v{}.4s, v{}.4s, v{}.4s")
                                              : Form("trn2 v{}.2d, v{}.2d, v{}.2d"));
            case Op::add: return binary("fadd v{}.4s, v{}.4s, v{}.4s");
            case Op::subtract: return binary("fsub v{}.4s, v{}.4s, v{}.4s");
            case Op::multiply: return binary("fmul v{}.4s, v{}.4s, v{}.4s");
            case Op::divide: return binary("fdiv v{}.4s, v{}.4s, v{}.4s");
            case Op::sqrt: return emit("fsqrt v{}.4s, v{}.4s", out, a);
            case Op::fma: return multiply_add(step);
            case Op::maximum:
            case Op::at_least: return binary("fmax v{}.4s, v{}.4s, v{}.4s");
            case Op::at_most: return binary("fmin v{}.4s, v{}.4s, v{}.4s");
            case Op::round: return emit("frintn v{}.4s, v{}.4s", out, a);
            case Op::scale_by_pow2: return scale_by_pow2(step);
            case Op::select: return select(step);
            case Op::to_f32: return emit("scvtf v{}.4s, v{}.4s", out, a);
            case Op::to_s32:
            case Op::to_s32_in_range: return emit("fcvtns v{}.4s, v{}.4s", out, a);
            case Op::from_f16:
                emit("xtn v{}.4h, v{}.4s", out, a);
                return emit("fcvtl v{}.4s, v{}.4h", out, out);
            case Op::to_f16:
            case Op::to_bf16:
                emit(step.op == Op::to_f16 ? Form("fcvtn v{}.4h, v{}.4s")
                                           : Form("bfcvtn v{}.4h, v{}.4s"),
                     out, a);
                return emit("uxtl v{}.4s, v{}.4h", out, out);
            case Op::integer_add: return binary("add v{}.4s, v{}.4s, v{}.4s");
            case Op::integer_subtract: return binary("sub v{}.4s, v{}.4s, v{}.4s");
            case Op::integer_multiply: return binary("mul v{}.4s, v{}.4s, v{}.4s");
            case Op::integer_minimum: return binary("smin v{}.4s, v{}.4s, v{}.4s");
            case Op::integer_maximum: return binary("smax v{}.4s, v{}.4s, v{}.4s");
            case Op::byte_maximum: return binary("umax v{}.16b, v{}.16b, v{}.16b");
            case Op::bit_xor: return binary("eor v{}.16b, v{}.16b, v{}.16b");
            case Op::bit_and: return binary("and v{}.16b, v{}.16b, v{}.16b");
            case Op::bit_or: return binary("orr v{}.16b, v{}.16b, v{}.16b");
            case Op::bit_select: return bit_select(out, a, b, step.in[2].id);
            case Op::shift_left: return emit("shl v{}.4s, v{}.4s, #{}", out, a, step.immediate);
            case Op::shift_right:
                if (step.immediate == 0) return copy(out, a);
                return emit("sshr v{}.4s, v{}.4s, #{}", out, a, step.immediate);
            case Op::shift_right_logical:
                if (step.immediate == 0) return copy(out, a);
                return emit("ushr v{}.4s, v{}.4s, #{}", out, a, step.immediate);
            case Op::shift_left_by: return binary("ushl v{}.4s, v{}.4s, v{}.4s");
            case Op::dot_part: return split_halves(out, a, step.temporaries[0].id);
            case Op::dot: return dot(step);
            default: return lower_scalar(step);
        }
    }

private:
    void move_whole(const Fused& step) {
        const Transfers& forms = step.op == Op::store ? stores : loads;
        const int first = step.data().id;
        if (step.advance != 0) {
            if (step.second) {
                emit(forms.advancing_pair, first, step.second.id, step.base.id, step.advance);
            } else {
                emit(forms.advancing, first, step.base.id, step.advance);
            }
            scalar_changed(step.base.id);
        } else if (step.second) {
            access(forms.pair, {first, step.second.id}, location_of(step));
        } else if (step.index && step.offset == 0) {
            emit(forms.indexed, first, step.base.id, step.index.id);
        } else {
            access(forms.low_bytes.back(), {first}, location_of(step));
        }
    }

    // Moves the step's elements, packed at the low end of a register. A load clears the rest.
    void move_part(const Transfers& forms, int reg, const Instruction& step) {
        const Index size = bytes_of(step.type);
        Location location = location_of(step);
        const int logarithm = std::bit_width(static_cast<unsigned>(step.count * size)) - 1;
        access(forms.low_bytes.at(logarithm), {reg}, location);
        if (step.count == 3) {
            location.offset = difference(location.offset, -2 * size);
            access(forms.third.at(size / 2), {reg}, location);
        }
    }

    void load(const Instruction& step) {
        const int out = step.out.id;
        move_part(loads, out, step);
        if (step.type == s8) {
            emit("sxtl v{}.8h, v{}.8b", out, out);
            emit("sxtl v{}.4s, v{}.4h", out, out);
        } else if (step.converts) {
            emit(step.type == f16 ? Form("fcvtl v{}.4s, v{}.4h") : Form("shll v{}.4s, v{}.4h, #16"),
                 out, out);
        } else if (bytes_of(step.type) < 4) {
            if (bytes_of(step.type) == 1) emit("uxtl v{}.8h, v{}.8b", out, out);
            emit("uxtl v{}.4s, v{}.4h", out, out);
        }
    }

    void store(const Instruction& step) {
        if (bytes_of(step.type) == 4) return move_part(stores, step.in[0].id, step);
        const int narrow = step.temporaries[0].id;
        emit(step.converts ? Form("fcvtn v{}.4h, v{}.4s") : Form("xtn v{}.4h, v{}.4s"), narrow,
             step.in[0].id);
        if (bytes_of(step.type) == 1) emit("xtn v{}.8b, v{}.8h", narrow, narrow);
        move_part(stores, narrow, step);
    }

    void broadcast(const Instruction& step) {
        constexpr std::array<Form, 3> forms{"ld1r {{v{}.16b}}, [x{}]", "ld1r {{v{}.8h}}, [x{}]",
                                            "ld1r {{v{}.4s}}, [x{}]"};
        const int out = step.out.id;
        access(forms.at(bytes_of(step.type) / 2), {out}, location_of(step));
        if (step.converts) emit("fcvtl v{}.4s, v{}.4h", out, out);
    }

    // TBL wants the number of each byte.
    void permute(const Instruction& step) {
        const int bytes = step.temporaries[0].id;
        const int fours = step.temporaries[1].id;
        splat(bytes, 0x03020100);
        splat(fours, 0x04040404);
        emit("mla v{}.4s, v{}.4s, v{}.4s", bytes, step.in[1].id, fours);
        emit("tbl v{}.16b, {{v{}.16b}}, v{}.16b", step.out.id, step.in[0].id, bytes);
    }

    void splat(int out, std::uint32_t bits) {
        if (bits == 0) return emit("movi v{}.2d, #0", out);
        refer("ldr q{}, .{:+}", out, std::array{bits, bits, bits, bits});
    }

    void copy(int out, int in) {
        if (out != in) emit("orr v{}.16b, v{}.16b, v{}.16b", out, in, in);
    }

    void keep_first(int out, int count, int first, int rest) {
        const int majority = count > lanes / 2 ? first : rest;
        const int present = out == first || out == rest ? out : majority;
        copy(out, present);
        for (int lane = 0; lane < lanes; ++lane) {
            const int source = lane < count ? first : rest;
            if (source != present) emit("mov v{}.s[{}], v{}.s[{}]", out, lane, source, lane);
        }
    }

    // Where a sum can grow from its addend, without overwriting a factor.
    static int sum_register(const Instruction& step, Reg addend, Reg a, Reg b, Reg spare) {
        const Reg out = step.out;
        return out != addend && (out == a || out == b) ? spare.id : out.id;
    }

    void multiply_add(const Instruction& step) {
        const auto& [a, b, addend, unused] = step.in;
        const int sum = sum_register(step, addend, a, b, step.temporaries[0]);
        copy(sum, addend.id);
        emit("fmla v{}.4s, v{}.4s, v{}.4s", sum, a.id, b.id);
        copy(step.out.id, sum);
    }

    // Multiplies by 2^floor(n/2), which is exact, and then by 2^ceil(n/2). Both are normal numbers.
    void scale_by_pow2(const Instruction& step) {
        const int low = step.temporaries[0].id;
        const int high = step.temporaries[1].id;

        // n/2 in the exponent's place, with its bias. A half lands in the mantissa's top bit.
        splat(high, std::bit_cast<std::uint32_t>(1.0F));
        emit("fcvtzs v{}.4s, v{}.4s, #{}", low, step.in[1].id, 22);
        emit("add v{}.4s, v{}.4s, v{}.4s", low, low, high);

        emit("add v{}.4s, v{}.4s, v{}.4s", high, low, low);
        emit("bic v{}.4s, #0x40, lsl #16", low);
        emit("sub v{}.4s, v{}.4s, v{}.4s", high, high, low);
        emit("fmul v{}.4s, v{}.4s, v{}.4s", low, step.in[0].id, low);
        emit("fmul v{}.4s, v{}.4s, v{}.4s", step.out.id, low, high);
    }

    void select(const Instruction& step) {
        constexpr std::array<Form, 6> comparisons{
            "fcmeq v{}.4s, v{}.4s, v{}.4s", "fcmgt v{}.4s, v{}.4s, v{}.4s",
            "fcmge v{}.4s, v{}.4s, v{}.4s", "cmeq v{}.4s, v{}.4s, v{}.4s",
            "cmgt v{}.4s, v{}.4s, v{}.4s",  "cmge v{}.4s, v{}.4s, v{}.4s"};
        const Selection selection(step);
        const int if_true = selection.if_true;
        const int if_false = selection.if_false;
        const int out = step.out.id;
        const int mask = out == if_true || out == if_false ? step.temporaries[0].id : out;
        emit(comparisons.at(selection.form()), mask, selection.a, selection.b);
        bit_select(out, if_true, if_false, mask);
    }

    void bit_select(int out, int if_one, int if_zero, int mask) {
        if (out == if_one) return emit("bif v{}.16b, v{}.16b, v{}.16b", out, if_zero, mask);
        if (out == if_zero) return emit("bit v{}.16b, v{}.16b, v{}.16b", out, if_one, mask);
        copy(out, mask);
        emit("bsl v{}.16b, v{}.16b, v{}.16b", out, if_one, if_zero);
    }

    void split_halves(int out, int in, int order) {
        refer("ldr q{}, .{:+}", order,
              std::array<std::uint32_t, 4>{0x05040100, 0x0D0C0908, 0x07060302, 0x0F0E0B0A});
        emit("tbl v{}.16b, {{v{}.16b}}, v{}.16b", out, in, order);
    }

    void dot(const Instruction& step) {
        if (is_split(step.dot)) return dot_split(step);
        const auto& [addend, a, b, unused] = step.in;
        const int sum = sum_register(step, addend, a, b, step.temporaries[0]);
        copy(sum, addend.id);
        add_product(dot_forms(step.dot), sum, step);
        copy(step.out.id, sum);
    }

    // A product of two bytes fills 16 bits, so neighbours are widened as they are added. Cores that
    // lack SDOT multiply in one pipe and add in the other.
    void dot_split(const Instruction& step) {
        constexpr std::array<Form, 3> with_signs{"smull v{}.8h, v{}.8b, v{}.8b",
                                                 "smull2 v{}.8h, v{}.16b, v{}.16b",
                                                 "sadalp v{}.4s, v{}.8h"};
        constexpr std::array<Form, 3> without{"umull v{}.8h, v{}.8b, v{}.8b",
                                              "umull2 v{}.8h, v{}.16b, v{}.16b",
                                              "uadalp v{}.4s, v{}.8h"};
        const auto& [multiply_low, multiply_high, add_pairs] =
            step.dot == Dot::s8_split ? with_signs : without;
        const int low = step.temporaries[0].id;
        const int high = step.temporaries[1].id;
        emit(multiply_low, low, step.in[1].id, step.in[2].id);
        emit(multiply_high, high, step.in[1].id, step.in[2].id);
        copy(step.out.id, step.in[0].id);
        emit(add_pairs, step.out.id, low);
        emit(add_pairs, step.out.id, high);
    }
};

class NeonBackend final : public Backend {
public:
    // v8 to v15 come last, because a kernel must save them.
    NeonBackend() {
        for (int id = 16; id < 48; ++id) registers_.vectors.push_back(id % 32);
    }

    [[nodiscard]] const RegisterFile& registers() const override { return registers_; }

    [[nodiscard]] Needs needs(const Instruction& instruction) const override {
        const auto& [first, second, third, fourth] = instruction.in;
        const Reg out = instruction.out;
        switch (instruction.op) {
            case Op::store: return {.temporaries = bytes_of(instruction.type) == 4 ? 0 : 1};
            case Op::fma:
                if (out == third) return {};
                if (out == first || out == second) return {.temporaries = 1};
                return {.output_apart = true};
            case Op::permute:
            case Op::scale_by_pow2: return {.temporaries = 2};
            case Op::dot_part:
            case Op::select: return {.temporaries = 1};
            case Op::dot:
                if (is_split(instruction.dot)) return {.temporaries = 2};
                return {.temporaries = out == first ? 0 : 1,
                        .second_input_below =
                            instruction.dot == Dot::f16 && instruction.immediate >= 0 ? 16 : 0};
            default: return {};
        }
    }

    [[nodiscard]] MachineCode lower(const Program& program) const override {
        expect(program.lanes == lanes, "a program for NEON has four lanes");
        NeonLowering lowering(program);
        for (const Fused& step : fuse_accesses(lowering.instructions())) lowering.lower(step);
        return lowering.finish_kernel();
    }

private:
    RegisterFile registers_{.scalars = scalar_registers(), .vectors = {}};
};

}  // namespace

std::shared_ptr<const Backend> neon_backend() { return std::make_shared<NeonBackend>(); }

}  // namespace lanewise::jit::arm
