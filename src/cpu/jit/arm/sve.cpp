#include <utility>

#include "core/fail.hpp"
#include "cpu/jit/arm/backends.hpp"
#include "cpu/jit/arm/lowering.hpp"
#include "cpu/jit/arm/predicates.hpp"

// Only the first SVE is used, not SVE2.
namespace lanewise::jit::arm {
namespace {

constexpr int all = Predicates::all;

DotForms dot_forms(Dot dot) {
    switch (dot) {
        case Dot::f32: return {"fmla z{}.s, p{}/m, z{}.s, z{}.s", "fmla z{}.s, z{}.s, z{}.s[{}]"};
        case Dot::bf16:
            return {"bfdot z{}.s, z{}.h, z{}.h", "bfdot z{}.s, z{}.h, z{}.h[{}]",
                    Form("bfmmla z{}.s, z{}.h, z{}.h")};
        case Dot::s8_s8:
            return {"sdot z{}.s, z{}.b, z{}.b", "sdot z{}.s, z{}.b, z{}.b[{}]",
                    Form("smmla z{}.s, z{}.b, z{}.b")};
        case Dot::u8_u8:
            return {"udot z{}.s, z{}.b, z{}.b", "udot z{}.s, z{}.b, z{}.b[{}]",
                    Form("ummla z{}.s, z{}.b, z{}.b")};
        case Dot::u8_s8:
            return {"usdot z{}.s, z{}.b, z{}.b", "sudot z{}.s, z{}.b, z{}.b[{}]",
                    Form("usmmla z{}.s, z{}.b, z{}.b")};
        case Dot::s8_u8: return {"usdot z{}.s, z{}.b, z{}.b", "usdot z{}.s, z{}.b, z{}.b[{}]"};
        default: internal_error(text("no SVE code for a dot product of {}", name_of(dot)));
    }
}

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
            case Op::broadcast: return broadcast(step);
            case Op::splat_scalar: return emit("dup z{}.s, w{}", out, a);
            case Op::table:
                refer("adr x{}, .{:+}", spare_register, program().tables.at(step.immediate));
                return access("ld1w z{}.s, p{}/z, [x{}, #{}, mul vl]", {out, all},
                              {.base = spare_register});
            case Op::permute: return binary("tbl z{}.s, {{z{}.s}}, z{}.s");
            case Op::permute_bytes: return binary("tbl z{}.b, {{z{}.b}}, z{}.b");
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
            case Op::to_s32_in_range:
                unary("frintn z{}.s, p{}/m, z{}.s", out, a);
                return unary("fcvtzs z{}.s, p{}/m, z{}.s", out, out);
            case Op::from_f16: return unary("fcvt z{}.s, p{}/m, z{}.h", out, a);
            case Op::to_f16: return unary("fcvt z{}.h, p{}/m, z{}.s", out, a);
            case Op::to_bf16: return unary("bfcvt z{}.h, p{}/m, z{}.s", out, a);
            case Op::integer_add: return binary("add z{}.s, z{}.s, z{}.s");
            case Op::integer_subtract: return binary("sub z{}.s, z{}.s, z{}.s");
            case Op::integer_multiply: return commutative("mul z{0}.s, p{1}/m, z{0}.s, z{2}.s");
            case Op::integer_minimum: return commutative("smin z{0}.s, p{1}/m, z{0}.s, z{2}.s");
            case Op::integer_maximum: return commutative("smax z{0}.s, p{1}/m, z{0}.s, z{2}.s");
            case Op::byte_maximum: return commutative("umax z{0}.b, p{1}/m, z{0}.b, z{2}.b");
            case Op::bit_xor: return binary("eor z{}.d, z{}.d, z{}.d");
            case Op::bit_and: return binary("and z{}.d, z{}.d, z{}.d");
            case Op::bit_or: return binary("orr z{}.d, z{}.d, z{}.d");
            case Op::bit_select: return bit_select(step);
            case Op::shift_left: return emit("lsl z{}.s, z{}.s, #{}", out, a, step.immediate);
            case Op::shift_right:
                if (step.immediate == 0) return copy(out, a);
                return emit("asr z{}.s, z{}.s, #{}", out, a, step.immediate);
            case Op::shift_right_logical:
                if (step.immediate == 0) return copy(out, a);
                return emit("lsr z{}.s, z{}.s, #{}", out, a, step.immediate);
            case Op::shift_left_by:
                return destructive("lsl z{0}.s, p{1}/m, z{0}.s, z{2}.s",
                                   "lslr z{0}.s, p{1}/m, z{0}.s, z{2}.s", out, a, b);
            case Op::dot_load_quad:
                return access("ld1rqw z{}.s, p{}/z, [x{}, #{}]", {out, all}, location_of(step));
            case Op::dot: return dot(step);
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
        constexpr std::array<Form, 3> forms{"ld1b z{}.s, p{}/z, [x{}, #{}, mul vl]",
                                            "ld1h z{}.s, p{}/z, [x{}, #{}, mul vl]",
                                            "ld1w z{}.s, p{}/z, [x{}, #{}, mul vl]"};
        move_lanes(step.type == s8 ? Form("ld1sb z{}.s, p{}/z, [x{}, #{}, mul vl]")
                                   : forms.at(bytes_of(step.type) / 2),
                   out, step);
        if (!step.converts) return;
        step.type == f16 ? unary("fcvt z{}.s, p{}/m, z{}.h", out, out)
                         : emit("lsl z{}.s, z{}.s, #{}", out, out, 16);
    }

    void store(const Instruction& step) {
        int in = step.in[0].id;
        if (fills_register(step)) {
            return access("str z{}, [x{}, #{}, mul vl]", {in}, location_of(step), hardware_bytes_);
        }
        if (step.converts) {
            unary("fcvt z{}.h, p{}/m, z{}.s", step.temporaries[0].id, in);
            in = step.temporaries[0].id;
        }
        constexpr std::array<Form, 3> forms{"st1b z{}.s, p{}, [x{}, #{}, mul vl]",
                                            "st1h z{}.s, p{}, [x{}, #{}, mul vl]",
                                            "st1w z{}.s, p{}, [x{}, #{}, mul vl]"};
        move_lanes(forms.at(bytes_of(step.type) / 2), in, step);
    }

    void broadcast(const Instruction& step) {
        constexpr std::array<Form, 3> forms{"ld1rb z{}.b, p{}/z, [x{}, #{}]",
                                            "ld1rh z{}.h, p{}/z, [x{}, #{}]",
                                            "ld1rw z{}.s, p{}/z, [x{}, #{}]"};
        const int out = step.out.id;
        access(forms.at(bytes_of(step.type) / 2), {out, all}, location_of(step));
        if (step.converts) unary("fcvt z{}.s, p{}/m, z{}.h", out, out);
    }

    void splat(int out, std::uint32_t bits) {
        // A NEON instruction clears the rest of the register, and cores execute this one for free.
        if (bits == 0) return emit("movi v{}.2d, #0", out);
        refer("adr x{}, .{:+}", spare_register, std::array{bits});
        access("ld1rw z{}.s, p{}/z, [x{}, #{}]", {out, all}, {.base = spare_register});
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
        constexpr std::array<Form, 6> comparisons{
            "fcmeq p{}.s, p{}/z, z{}.s, z{}.s", "fcmgt p{}.s, p{}/z, z{}.s, z{}.s",
            "fcmge p{}.s, p{}/z, z{}.s, z{}.s", "cmpeq p{}.s, p{}/z, z{}.s, z{}.s",
            "cmpgt p{}.s, p{}/z, z{}.s, z{}.s", "cmpge p{}.s, p{}/z, z{}.s, z{}.s"};
        const Selection selection(step);
        const int mask = Predicates::transient;
        emit(comparisons.at(selection.form()), mask, all, selection.a, selection.b);
        emit("sel z{}.s, p{}, z{}.s, z{}.s", step.out.id, mask, selection.if_true,
             selection.if_false);
    }

    void bit_select(const Instruction& step) {
        const auto& [if_one, if_zero, mask, unused] = step.in;
        const int changes = step.temporaries[0].id;
        emit("eor z{}.d, z{}.d, z{}.d", changes, if_one.id, if_zero.id);
        emit("and z{}.d, z{}.d, z{}.d", changes, changes, mask.id);
        emit("eor z{}.d, z{}.d, z{}.d", step.out.id, if_zero.id, changes);
    }

    void dot(const Instruction& step) {
        const int out = step.out.id;
        const int addend = step.in[0].id;
        const int a = step.in[1].id;
        const int b = step.in[2].id;
        if (step.dot == Dot::f32 && step.immediate < 0) return multiply_add(out, addend, a, b);

        const int sum = out != addend && (out == a || out == b) ? step.temporaries[0].id : out;
        prefix(sum, addend);
        add_product(dot_forms(step.dot), sum, step);
        copy(out, sum);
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
            case Op::store: return {.temporaries = instruction.converts ? 1 : 0};
            case Op::bit_select:
            case Op::scale_by_pow2: return {.temporaries = 1};
            case Op::dot:
                return {
                    .temporaries = instruction.out == instruction.in[0] ? 0 : 1,
                    .second_input_below = instruction.immediate < 0 ? 0 : sve_indexable_registers};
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
