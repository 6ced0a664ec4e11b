#include <utility>

#include "core/fail.hpp"
#include "cpu/jit/arm/backends.hpp"
#include "cpu/jit/arm/lowering.hpp"
#include "cpu/jit/arm/predicates.hpp"

// Only the first SVE is used, not SVE2.
namespace lanewise::jit::arm {
namespace {

constexpr int all = Predicates::all;

class SveLowering : public Lowering {
public:
    SveLowering(const Program& program, int hardware_bytes)
        : Lowering(program),
          hardware_bytes_(hardware_bytes),
          predicates_(*this, program, hardware_bytes) {}

    void lower(const Instruction& step) {
        const int out = step.out.id;
        const int a = step.in[0].id;
        const int b = step.in[1].id;
        const auto binary = [&](Form form) { emit(form, out, a, b); };
        const auto commutative = [&](Form form) { destructive(form, form, out, a, b); };
        switch (step.op) {
            case Op::load: return load(step);
            case Op::store: return store(step);
            case Op::broadcast: return broadcast(out, location_of(step));
            case Op::splat: return splat(out, static_cast<std::uint32_t>(step.immediate));
            case Op::copy: return copy(out, a);
            case Op::keep_first:
                return emit("sel z{}.s, p{}, z{}.s, z{}.s", out, predicates_.of(step), a, b);
            case Op::interleave_even:
            case Op::interleave_odd: return interleave(step);
            case Op::add: return binary("fadd z{}.s, z{}.s, z{}.s");
            case Op::subtract: return binary("fsub z{}.s, z{}.s, z{}.s");
            case Op::multiply: return binary("fmul z{}.s, z{}.s, z{}.s");
            case Op::divide:
                return destructive("fdiv z{0}.s, p{1}/m, z{0}.s, z{2}.s",
                                   "fdivr z{0}.s, p{1}/m, z{0}.s, z{2}.s", out, a, b);
            case Op::sqrt: return unary("fsqrt z{}.s, p{}/m, z{}.s", out, a);
            case Op::fma: return multiply_add(out, step.in[2].id, a, b);
            case Op::maximum:
            case Op::at_least: return commutative("fmax z{0}.s, p{1}/m, z{0}.s, z{2}.s");
            case Op::at_most: return commutative("fmin z{0}.s, p{1}/m, z{0}.s, z{2}.s");
            case Op::round: return unary("frintn z{}.s, p{}/m, z{}.s", out, a);
            case Op::scale_by_pow2: return scale_by_pow2(out, a, b, step.temporaries[0].id);
            case Op::select: return select(step);
            case Op::to_f32: return unary("scvtf z{}.s, p{}/m, z{}.s", out, a);
            case Op::to_s32:
                unary("frintn z{}.s, p{}/m, z{}.s", out, a);
                return unary("fcvtzs z{}.s, p{}/m, z{}.s", out, out);
            case Op::integer_add: return binary("add z{}.s, z{}.s, z{}.s");
            case Op::bit_and: return binary("and z{}.d, z{}.d, z{}.d");
            case Op::bit_or: return binary("orr z{}.d, z{}.d, z{}.d");
            case Op::shift_left: return emit("lsl z{}.s, z{}.s, #{}", out, a, step.immediate);
            case Op::shift_right:
                if (step.immediate == 0) return copy(out, a);
                return emit("asr z{}.s, z{}.s, #{}", out, a, step.immediate);
            case Op::dot_broadcast:
            case Op::dot_load_quad: return load_groups(step);
            case Op::dot: return step.dot == Dot::f32 ? dot_f32(step) : dot_s16(step);
            default: return lower_scalar(step);
        }
    }

private:
    [[nodiscard]] bool fills_register(const Instruction& step) const {
        return step.count * bytes_of(step.type) == hardware_bytes_;
    }

    void move_lanes(Form form, int reg, const Instruction& step) {
        const Index unit = hardware_bytes_ / 4 * bytes_of(step.type);
        access(form, {reg, predicates_.of(step)}, location_of(step), unit);
    }

    // The unpredicated forms reach 32 times as far.
    void load(const Instruction& step) {
        const int out = step.out.id;
        if (fills_register(step)) {
            return access("ldr z{}, [x{}, #{}, mul vl]", {out}, location_of(step), hardware_bytes_);
        }
        switch (step.type) {
            default: return move_lanes("ld1b z{}.s, p{}/z, [x{}, #{}, mul vl]", out, step);
            case s8: return move_lanes("ld1sb z{}.s, p{}/z, [x{}, #{}, mul vl]", out, step);
            case s32:
            case f32: return move_lanes("ld1w z{}.s, p{}/z, [x{}, #{}, mul vl]", out, step);
        }
    }

    void store(const Instruction& step) {
        const int in = step.in[0].id;
        if (fills_register(step)) {
            return access("str z{}, [x{}, #{}, mul vl]", {in}, location_of(step), hardware_bytes_);
        }
        move_lanes(bytes_of(step.type) == 4 ? Form("st1w z{}.s, p{}, [x{}, #{}, mul vl]")
                                            : Form("st1b z{}.s, p{}, [x{}, #{}, mul vl]"),
                   in, step);
    }

    void broadcast(int out, Location location) {
        access("ld1rw z{}.s, p{}/z, [x{}, #{}]", {out, all}, location);
    }

    void splat(int out, std::uint32_t bits) {
        // A NEON instruction clears the rest of the register, and cores execute this one for free.
        if (bits == 0) return emit("movi v{}.2d, #0", out);
        refer("adr x{}, .{:+}", spare_register, std::array{bits});
        broadcast(out, {.base = spare_register});
    }

    void copy(int out, int in) {
        if (out != in) emit("orr z{}.d, z{}.d, z{}.d", out, in, in);
    }

    // A copy that the core may fuse with the next instruction, which must write `out` in place and
    // name it in no other operand.
    void prefix(int out, int in) {
        if (out != in) emit("movprfx z{}, z{}", out, in);
    }

    // These merge into `out`, so without the prefix they would wait for its last value.
    void unary(Form form, int out, int in) {
        prefix(out, in);
        emit(form, out, all, in);
    }

    // out = a op b, given the forms for `a = a op b` and for `b = a op b`.
    void destructive(Form form, Form reversed, int out, int a, int b) {
        if (out == b) return emit(reversed, out, all, a);
        prefix(out, a);
        emit(form, out, all, b);
    }

    void multiply_add(int out, int addend, int a, int b) {
        if (out == b) std::swap(a, b);
        if (out == a && out != addend) {
            return emit("fmad z{}.s, p{}/m, z{}.s, z{}.s", out, all, b, addend);
        }
        prefix(out, addend);
        emit("fmla z{}.s, p{}/m, z{}.s, z{}.s", out, all, a, b);
    }

    void scale_by_pow2(int out, int value, int exponent, int whole) {
        unary("fcvtzs z{}.s, p{}/m, z{}.s", whole, exponent);
        prefix(out, value);
        emit("fscale z{0}.s, p{1}/m, z{0}.s, z{2}.s", out, all, whole);
    }

    // For groups of one or two lanes.
    void interleave_short(bool odd, int group, int out, int a, int b) {
        constexpr std::array<Form, 4> forms{"trn1 z{}.s, z{}.s, z{}.s", "trn2 z{}.s, z{}.s, z{}.s",
                                            "trn1 z{}.d, z{}.d, z{}.d", "trn2 z{}.d, z{}.d, z{}.d"};
        emit(forms.at(2 * (group - 1) + (odd ? 1 : 0)), out, a, b);
    }

    // Longer groups: one input keeps its place, and the other rotates by a group into the gaps.
    void interleave(const Instruction& step) {
        const bool odd = step.op == Op::interleave_odd;
        const int a = step.in[0].id;
        const int b = step.in[1].id;
        if (step.count < 4) return interleave_short(odd, step.count, step.out.id, a, b);

        const int rotated = step.temporaries[0].id;
        const int moving = odd ? a : b;
        const int bytes = 4 * step.count;
        prefix(rotated, moving);
        emit("ext z{0}.b, z{0}.b, z{1}.b, #{2}", rotated, moving,
             odd ? bytes : hardware_bytes_ - bytes);
        emit("sel z{}.s, p{}, z{}.s, z{}.s", step.out.id, predicates_.of(step), odd ? rotated : a,
             odd ? b : rotated);
    }

    void select(const Instruction& step) {
        const auto [compare, a, b, if_true, if_false] = Selection(step);
        const int mask = Predicates::transient;
        switch (compare) {
            case Compare::equal: emit("fcmeq p{}.s, p{}/z, z{}.s, z{}.s", mask, all, a, b); break;
            case Compare::greater: emit("fcmgt p{}.s, p{}/z, z{}.s, z{}.s", mask, all, a, b); break;
            default: emit("fcmge p{}.s, p{}/z, z{}.s, z{}.s", mask, all, a, b);
        }
        emit("sel z{}.s, p{}, z{}.s, z{}.s", step.out.id, mask, if_true, if_false);
    }

    // One group of A in every lane, or four in every four.
    void load_groups(const Instruction& step) {
        const int out = step.out.id;
        const bool quad = step.op == Op::dot_load_quad;
        const auto replicate = [&](Form form) { access(form, {out, all}, location_of(step)); };
        if (step.dot == Dot::f32) {
            replicate(quad ? Form("ld1rqw z{}.s, p{}/z, [x{}, #{}]")
                           : Form("ld1rw z{}.s, p{}/z, [x{}, #{}]"));
        } else if (!quad && step.count == 1) {
            replicate("ld1rb z{}.s, p{}/z, [x{}, #{}]");
        } else {
            replicate(quad ? Form("ld1rd z{}.d, p{}/z, [x{}, #{}]")
                           : Form("ld1rh z{}.h, p{}/z, [x{}, #{}]"));
            emit("uunpklo z{}.h, z{}.b", out, out);
        }
    }

    void dot_f32(const Instruction& step) {
        const int out = step.out.id;
        const int addend = step.in[0].id;
        const int a = step.in[1].id;
        const int b = step.in[2].id;
        if (step.immediate < 0) return multiply_add(out, addend, a, b);

        const int sum = out != addend && (out == a || out == b) ? step.temporaries[0].id : out;
        prefix(sum, addend);
        emit("fmla z{}.s, z{}.s, z{}.s[{}]", sum, b, a, step.immediate);
        copy(out, sum);
    }

    void dot_s16(const Instruction& step) {
        const auto [products, a_half, b_half] = step.temporaries;
        int a = step.in[1].id;
        if (step.immediate >= 0) {
            interleave_short(step.immediate % 2 == 1, 1, a_half.id, a, a);
            a = a_half.id;
            interleave_short(step.immediate >= 2, 2, a, a, a);
        }
        unary("sxth z{}.s, p{}/m, z{}.s", products.id, a);
        unary("sxth z{}.s, p{}/m, z{}.s", b_half.id, step.in[2].id);
        emit("mul z{0}.s, p{1}/m, z{0}.s, z{2}.s", products.id, all, b_half.id);
        emit("asr z{}.s, z{}.s, #{}", a_half.id, a, 16);
        emit("asr z{}.s, z{}.s, #{}", b_half.id, step.in[2].id, 16);
        emit("mla z{}.s, p{}/m, z{}.s, z{}.s", products.id, all, a_half.id, b_half.id);
        emit("add z{}.s, z{}.s, z{}.s", step.out.id, step.in[0].id, products.id);
    }

    int hardware_bytes_;
    Predicates predicates_;
};

class SveBackend final : public Backend {
public:
    // The indexable registers come last, and before them z8 to z15, which a kernel must save.
    explicit SveBackend(int hardware_bytes) : hardware_bytes_(hardware_bytes) {
        for (int id = 31; id >= 0; --id) registers_.vectors.push_back(id);
    }

    [[nodiscard]] const RegisterFile& registers() const override { return registers_; }

    [[nodiscard]] Needs needs(const Instruction& instruction) const override {
        switch (instruction.op) {
            case Op::interleave_even:
            case Op::interleave_odd: return {.temporaries = instruction.count < 4 ? 0 : 1};
            case Op::scale_by_pow2: return {.temporaries = 1};
            case Op::dot:
                if (instruction.dot == Dot::u8_as_s16) return {.temporaries = 3};
                if (instruction.immediate < 0) return {};
                return {.temporaries = instruction.out == instruction.in[0] ? 0 : 1,
                        .second_input_below = sve_indexable_registers};
            default: return {};
        }
    }

    [[nodiscard]] MachineCode lower(const Program& program) const override {
        expect(4 * program.lanes <= hardware_bytes_, "a program's vectors exceed the registers");
        SveLowering lowering(program, hardware_bytes_);
        for (const Instruction& step : lowering.instructions()) lowering.lower(step);
        return lowering.finish_kernel();
    }

private:
    int hardware_bytes_;
    RegisterFile registers_{.scalars = scalar_registers(), .vectors = {}};
};

}  // namespace

std::shared_ptr<const Backend> sve_backend(int hardware_bytes) {
    return std::make_shared<SveBackend>(hardware_bytes);
}

}  // namespace lanewise::jit::arm
