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
    Form third_byte;
    Form third_word;
    Form indexed;
    Form pair;
    Form advancing;
    Form advancing_pair;
};

constexpr Transfers loads{{"ldr b{}, [x{}, #{}]", "ldr h{}, [x{}, #{}]", "ldr s{}, [x{}, #{}]",
                           "ldr d{}, [x{}, #{}]", "ldr q{}, [x{}, #{}]"},
                          "ld1 {{v{}.b}}[2], [x{}]",
                          "ld1 {{v{}.s}}[2], [x{}]",
                          "ldr q{}, [x{}, x{}]",
                          "ldp q{}, q{}, [x{}, #{}]",
                          "ldr q{}, [x{}], #{}",
                          "ldp q{}, q{}, [x{}], #{}"};

constexpr Transfers stores{{"str b{}, [x{}, #{}]", "str h{}, [x{}, #{}]", "str s{}, [x{}, #{}]",
                            "str d{}, [x{}, #{}]", "str q{}, [x{}, #{}]"},
                           "st1 {{v{}.b}}[2], [x{}]",
                           "st1 {{v{}.s}}[2], [x{}]",
                           "str q{}, [x{}, x{}]",
                           "stp q{}, q{}, [x{}, #{}]",
                           "str q{}, [x{}], #{}",
                           "stp q{}, q{}, [x{}], #{}"};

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
            case Op::broadcast: return access("ld1r {{v{}.4s}}, [x{}]", {out}, location_of(step));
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
            case Op::fma: return multiply_add(step, step.in[2].id, a, b, -1);
            case Op::maximum:
            case Op::at_least: return binary("fmax v{}.4s, v{}.4s, v{}.4s");
            case Op::at_most: return binary("fmin v{}.4s, v{}.4s, v{}.4s");
            case Op::round: return emit("frintn v{}.4s, v{}.4s", out, a);
            case Op::scale_by_pow2: return scale_by_pow2(step);
            case Op::select: return select(step);
            case Op::to_f32: return emit("scvtf v{}.4s, v{}.4s", out, a);
            case Op::to_s32: return emit("fcvtns v{}.4s, v{}.4s", out, a);
            case Op::integer_add: return binary("add v{}.4s, v{}.4s, v{}.4s");
            case Op::bit_and: return binary("and v{}.16b, v{}.16b, v{}.16b");
            case Op::bit_or: return binary("orr v{}.16b, v{}.16b, v{}.16b");
            case Op::shift_left: return emit("shl v{}.4s, v{}.4s, #{}", out, a, step.immediate);
            case Op::shift_right:
                if (step.immediate == 0) return copy(out, a);
                return emit("sshr v{}.4s, v{}.4s, #{}", out, a, step.immediate);
            case Op::dot_broadcast: return dot_broadcast(step);
            case Op::dot_load_quad:  // Of u8; one of f32 is a whole vector.
                access("ldr d{}, [x{}, #{}]", {out}, location_of(step));
                return emit("uxtl v{}.8h, v{}.8b", out, out);
            case Op::dot:
                if (step.dot == Dot::u8_as_s16) return dot_s16(step);
                return multiply_add(step, a, b, step.in[2].id, step.immediate);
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
            access(size == 1 ? forms.third_byte : forms.third_word, {reg}, location);
        }
    }

    void load(const Instruction& step) {
        const int out = step.out.id;
        move_part(loads, out, step);
        if (step.type == s8) {
            emit("sxtl v{}.8h, v{}.8b", out, out);
            emit("sxtl v{}.4s, v{}.4h", out, out);
        } else if (step.type == u8) {
            emit("uxtl v{}.8h, v{}.8b", out, out);
            emit("uxtl v{}.4s, v{}.4h", out, out);
        }
    }

    void store(const Instruction& step) {
        if (bytes_of(step.type) == 4) return move_part(stores, step.in[0].id, step);
        const int narrow = step.temporaries[0].id;
        emit("xtn v{}.4h, v{}.4s", narrow, step.in[0].id);
        emit("xtn v{}.8b, v{}.8h", narrow, narrow);
        move_part(stores, narrow, step);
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

    // out = addend + a * b. If `lane` is not negative, that lane stands for all of a.
    void multiply_add(const Instruction& step, int addend, int a, int b, Index lane) {
        const int out = step.out.id;
        const int sum = out != addend && (out == a || out == b) ? step.temporaries[0].id : out;
        copy(sum, addend);
        if (lane < 0) {
            emit("fmla v{}.4s, v{}.4s, v{}.4s", sum, a, b);
        } else {
            emit("fmla v{}.4s, v{}.4s, v{}.s[{}]", sum, b, a, lane);
        }
        copy(out, sum);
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
        const auto [compare, a, b, if_true, if_false] = Selection(step);
        const int out = step.out.id;
        const int mask = out == if_true || out == if_false ? step.temporaries[0].id : out;
        switch (compare) {
            case Compare::equal: emit("fcmeq v{}.4s, v{}.4s, v{}.4s", mask, a, b); break;
            case Compare::greater: emit("fcmgt v{}.4s, v{}.4s, v{}.4s", mask, a, b); break;
            default: emit("fcmge v{}.4s, v{}.4s, v{}.4s", mask, a, b);
        }
        if (out == if_true) return emit("bif v{}.16b, v{}.16b, v{}.16b", out, if_false, mask);
        if (out == if_false) return emit("bit v{}.16b, v{}.16b, v{}.16b", out, if_true, mask);
        emit("bsl v{}.16b, v{}.16b, v{}.16b", out, if_true, if_false);
    }

    void dot_broadcast(const Instruction& step) {
        const int out = step.out.id;
        if (step.dot == Dot::f32) {
            access("ld1r {{v{}.4s}}, [x{}]", {out}, location_of(step));
        } else if (step.count == 1) {
            access("ld1r {{v{}.16b}}, [x{}]", {out}, location_of(step));
            emit("ushr v{}.4s, v{}.4s, #{}", out, out, 24);
        } else {
            access("ld1r {{v{}.8h}}, [x{}]", {out}, location_of(step));
            emit("uxtl v{}.8h, v{}.8b", out, out);
        }
    }

    void dot_s16(const Instruction& step) {
        const int low = step.temporaries[0].id;
        const int high = step.temporaries[1].id;
        int a = step.in[1].id;
        if (step.immediate >= 0) {
            emit("dup v{}.4s, v{}.s[{}]", high, a, step.immediate);
            a = high;
        }
        emit("smull v{}.4s, v{}.4h, v{}.4h", low, a, step.in[2].id);
        emit("smull2 v{}.4s, v{}.8h, v{}.8h", high, a, step.in[2].id);
        emit("addp v{}.4s, v{}.4s, v{}.4s", low, low, high);
        emit("add v{}.4s, v{}.4s, v{}.4s", step.out.id, step.in[0].id, low);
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
            case Op::scale_by_pow2: return {.temporaries = 2};
            case Op::select: return {.temporaries = 1};
            case Op::dot:
                if (instruction.dot == Dot::u8_as_s16) return {.temporaries = 2};
                return {.temporaries = out == first ? 0 : 1};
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
