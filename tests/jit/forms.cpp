#include "jit/forms.hpp"

#include <bit>
#include <cmath>
#include <limits>
#include <set>

#include "cpu/jit/atoms.hpp"
#include "lanewise/error.hpp"
#include "support/numbers.hpp"

namespace lanewise::jit {
namespace {

using Forms = std::vector<Instruction>;

constexpr Reg r{0, Bank::scalar};
constexpr Reg v{0, Bank::vector};

std::vector<Index> wide_numbers() {
    std::vector<Index> numbers{0, 3, -5, 1000, 0x123000, 0x12345678, 0x123456789ABCDEF0};
    for (const int bits : {0, 7, 8, 12, 16, 24, 31, 32, 48}) {
        const Index power = Index{1} << bits;
        numbers.insert(numbers.end(), {power - 1, power, -power, -power - 1});
    }
    return numbers;
}

std::vector<int> from_to(int first, int last) {
    std::vector<int> numbers;
    for (int number = first; number <= last; ++number) numbers.push_back(number);
    return numbers;
}

// Each of the forms with each of the values in one field.
template <class Field, class Values = std::vector<Field>>
Forms vary(const Forms& forms, Field Instruction::* field, const Values& values) {
    Forms varied;
    for (Instruction form : forms) {
        for (const auto& value : values) {
            form.*field = value;
            varied.push_back(form);
        }
    }
    return varied;
}

Forms operator+(Forms forms, const Forms& more) {
    forms.insert(forms.end(), more.begin(), more.end());
    return forms;
}

Forms with_any_immediate(const Instruction& form) {
    using Limits = std::numeric_limits<Index>;
    // No value would end a loop that tests against an extreme.
    const Forms extremes = vary({form}, &Instruction::immediate, {Limits::min(), Limits::max()});
    return vary({form}, &Instruction::immediate, wide_numbers()) +
           (form.op == Op::end_loop ? Forms{} : extremes);
}

Forms with_any_second_scalar(Op op, Reg out) {
    return Forms(4, {.op = op, .out = out, .in = {r, r}}) +
           with_any_immediate({.op = op, .out = out, .in = {r}});
}

Forms with_any_address(const Forms& forms) {
    return vary(vary(forms, &Instruction::base, {r}), &Instruction::index, {Reg{}, r});
}

// With elements of each width, and with those that the operation converts.
Forms with_any_type(const Instruction& form) {
    const std::vector converted = form.op == Op::load ? std::vector{f16, bf16} : std::vector{f16};
    return vary({form}, &Instruction::type, {f32, s8, u8, f16}) +
           vary(vary({form}, &Instruction::type, converted), &Instruction::converts, {true});
}

Forms with_any_elements(const Instruction& form, const Target& target) {
    return with_any_address(
        vary(with_any_type(form), &Instruction::count, from_to(1, target.lanes)));
}

bool is_split(Dot dot) { return dot == Dot::s8_split || dot == Dot::u8_split; }

Forms dot_forms(Op op, const Target& target) {
    std::set<Dot> kinds;
    for (const DotAtom& atom : target.atoms) kinds.insert(atom.dot);
    if (target.seven_bit_atom) kinds.insert(target.seven_bit_atom->dot);
    Forms forms;
    for (const DotAtom& atom : target.atoms) {
        if (op != Op::dot || !has_matrix_form(target, atom)) continue;
        forms.push_back(
            {.op = op, .out = v, .in = {v, v, v}, .immediate = as_matrices, .dot = atom.dot});
    }
    for (const Dot dot : kinds) {
        const Forms product{{.op = op, .out = v, .in = {v, v, v}, .dot = dot}};
        const Forms part{{.op = op, .out = v, .in = {v}, .dot = dot}};
        if (op == Op::dot) {
            forms =
                forms + vary(product, &Instruction::immediate, from_to(-1, is_split(dot) ? -1 : 3));
        } else if (dot == Dot::s16) {
            forms = forms +
                    vary(vary(part, &Instruction::type, {s8, u8}), &Instruction::immediate, {0, 1});
        } else if (is_split(dot)) {
            forms = forms + part;
        }
    }
    return forms;
}

Lane draw_bits(test::Random& random) {
    if (random.chance(0.7)) return static_cast<Lane>(random.bits());
    return random.pick<Lane>(
        {0, 1, 0x80, 0xFF, 0x01000001, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 0x80808080, 0x7F7F7F7F});
}

float draw_f32(test::Random& random) {
    using Limits = std::numeric_limits<float>;
    const auto sign = random.pick({1.0F, -1.0F});
    switch (random.between(0, 4)) {
        case 0: return std::bit_cast<float>(draw_bits(random));
        case 1: return static_cast<float>(random.between(-8, 8)) / 2;
        case 2: return static_cast<float>(random.uniform(-300, 300));
        default:
            return sign * random.pick({0.0F, Limits::denorm_min(), Limits::min(), 0x1.FFFFFEp-2F,
                                       0x1.FFFFFEp22F, 0x1.FFFFFEp30F, 0x1p31F, Limits::max(),
                                       Limits::infinity(), Limits::quiet_NaN()});
    }
}

float draw_for_scaling(test::Random& random, const Instruction& instruction, int input) {
    const Index limit = instruction.in[0] == instruction.in[1] ? 4 : 200;
    if (input == 1) return static_cast<float>(random.between(-limit, limit));
    if (random.chance(0.2)) return random.pick({0.0F, -0.0F, 0.25F, 4.0F, std::nanf("")});
    const auto sign = random.pick({1.0F, -1.0F});
    return sign * static_cast<float>(random.uniform(0.25, 4));
}

bool gives_f32(const Instruction& instruction) {
    if (instruction.op == Op::dot)
        return instruction.dot == Dot::f32 || instruction.dot == Dot::f16;
    if (instruction.op == Op::from_f16 || instruction.converts) return true;
    return instruction.op >= Op::add && instruction.op <= Op::scale_by_pow2;
}

// Two bf16 of few digits, which also make an f32 of few: their sums are exact in any order.
Lane draw_bf16_pair(test::Random& random) {
    const auto half = [&] {
        return static_cast<Lane>(test::encode(static_cast<double>(random.between(-4, 4)), bf16));
    };
    const auto high = static_cast<Lane>(test::encode(random.pick({-7.0, 4.0, 5.0, 6.0}), bf16));
    return high << 16U | half();
}

}  // namespace

std::vector<Op> all_operations() {
    std::vector<Op> operations;
    try {
        for (int code = 0; *name_of(static_cast<Op>(code)) != '\0'; ++code) {
            operations.push_back(static_cast<Op>(code));
        }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the names have run out.
    }
    return operations;
}

Forms forms_of(Op op, const Target& target) {
    const Instruction unary{.op = op, .out = v, .in = {v}};
    const Instruction binary{.op = op, .out = v, .in = {v, v}};
    const std::vector widths{1, 2, 4, 8};
    switch (op) {
        case Op::arguments: return {{.op = op}};
        case Op::scratch:
            return vary({{.op = op, .out = r}}, &Instruction::immediate, {0, 64, 4096, 70'016});
        case Op::set: return with_any_immediate({.op = op, .out = r});
        case Op::scalar_copy: return {{.op = op, .out = r, .in = {r}}};
        case Op::scalar_add:
        case Op::scalar_subtract:
        case Op::scalar_and:
        case Op::scalar_minimum:
        case Op::scalar_maximum:
        case Op::scalar_multiply: return with_any_second_scalar(op, r);
        case Op::scalar_shift_right:
            return vary({{.op = op, .out = r, .in = {r}}}, &Instruction::immediate, from_to(0, 63));
        case Op::scalar_load:
            return with_any_address(vary({{.op = op, .out = r}}, &Instruction::count, widths));
        case Op::scalar_store:
            return with_any_address(vary({{.op = op, .in = {r}}}, &Instruction::count, widths));

        case Op::loop:
        case Op::end_loop:
        case Op::when:
            return vary(with_any_second_scalar(op, {}), &Instruction::compare, all_compares);
        case Op::end_when: return {{.op = Op::when, .in = {r, r}}};

        case Op::load: return with_any_elements({.op = op, .out = v}, target);
        case Op::store: return with_any_elements({.op = op, .in = {v}}, target);
        case Op::broadcast: return with_any_address(with_any_type({.op = op, .out = v}));
        case Op::prefetch:
            return with_any_address(vary({{.op = op}}, &Instruction::immediate, {1, 2}));

        case Op::splat:
            return with_any_immediate({.op = op, .out = v}) +
                   vary({{.op = op, .out = v}}, &Instruction::immediate,
                        {0x3F800000, 0xC0200000, 0x7F800000, 0x7FA00001, 0x00FF00FF});
        case Op::splat_scalar: return {{.op = op, .out = v, .in = {r}}};
        case Op::table: return vary({{.op = op, .out = v}}, &Instruction::immediate, {0, 1});
        case Op::keep_first:
            return vary({binary}, &Instruction::count, from_to(1, target.lanes - 1));
        case Op::interleave_even:
        case Op::interleave_odd: {
            std::vector<int> groups;
            for (int group = 1; group < target.lanes; group *= 2) groups.push_back(group);
            return vary({binary}, &Instruction::count, groups);
        }

        case Op::copy:
        case Op::sqrt:
        case Op::round:
        case Op::to_f32:
        case Op::to_s32:
        case Op::to_s32_in_range:
        case Op::from_f16:
        case Op::to_f16: return {unary};
        case Op::to_bf16: return target.converts_to_bf16 ? Forms{unary} : Forms{};
        case Op::permute:
        case Op::permute_bytes:
        case Op::add:
        case Op::subtract:
        case Op::multiply:
        case Op::divide:
        case Op::maximum:
        case Op::at_least:
        case Op::at_most:
        case Op::scale_by_pow2:
        case Op::integer_add:
        case Op::integer_subtract:
        case Op::integer_multiply:
        case Op::integer_minimum:
        case Op::integer_maximum:
        case Op::byte_maximum:
        case Op::shift_left_by:
        case Op::bit_xor:
        case Op::bit_and:
        case Op::bit_or: return {binary};
        case Op::bit_select:
        case Op::fma: return {{.op = op, .out = v, .in = {v, v, v}}};
        case Op::select:
            return vary(
                vary({{.op = op, .out = v, .in = {v, v, v, v}}}, &Instruction::type, {f32, s32}),
                &Instruction::compare, all_compares);
        case Op::shift_left:
        case Op::shift_right_logical:
        case Op::shift_right: return vary({unary}, &Instruction::immediate, from_to(0, 31));

        case Op::dot_load_quad: return with_any_address({{.op = op, .out = v}});
        case Op::dot_part:
        case Op::dot: return dot_forms(op, target);

        case Op::spill:
        case Op::reload:
            return vary({{.op = op, .out = r, .in = {r}}, unary}, &Instruction::immediate,
                        {0, 1, 15, 16, 127, 128, 255, 256, 4200});
    }
    return {};
}

Index bytes_accessed(const Instruction& instruction) {
    switch (instruction.op) {
        case Op::scalar_load:
        case Op::scalar_store: return instruction.count;
        case Op::load:
        case Op::store: return instruction.count * bytes_of(instruction.type);
        case Op::broadcast: return bytes_of(instruction.type);
        case Op::dot_load_quad: return 16;
        default: return 0;
    }
}

Index draw_offset(test::Random& random) {
    static const std::vector<Index> wide = wide_numbers();
    if (random.chance(0.3)) return wide[random.bits() % wide.size()];
    if (random.chance(0.1)) return (Index{1} << 31) - random.between(1, 70);

    // Encodings scale short offsets by the size of the access.
    const Index unit = Index{1} << random.between(0, 6);
    return unit * (random.chance(0.5) ? random.between(-9, 9) : random.between(-260, 260));
}

Index draw_scalar(test::Random& random, Index near) {
    if (random.chance(0.3)) return static_cast<Index>(random.bits());
    const auto step = random.pick<Index>({0, 0, 1, -1, Index{1} << 32});
    return static_cast<Index>(static_cast<std::uint64_t>(near) + static_cast<std::uint64_t>(step));
}

Lane draw_lane(test::Random& random, const Instruction& instruction, int input, int lane,
               int lanes) {
    const Op op = instruction.op;
    if (op == Op::scale_by_pow2) {
        return std::bit_cast<Lane>(draw_for_scaling(random, instruction, input));
    }
    if (op == Op::permute && input == 1) return static_cast<Lane>(random.between(0, lanes - 1));
    if (op == Op::permute_bytes && input == 1)
        return (draw_bits(random) & 0x0F0F0F0FU) | static_cast<Lane>(lane / 4) * 0x10101010U;
    if (op == Op::shift_left_by && input == 1) return static_cast<Lane>(random.between(0, 31));
    if (op == Op::dot && instruction.dot == Dot::bf16) return draw_bf16_pair(random);
    if (op == Op::dot && instruction.dot == Dot::u7_s8 && input == 1)
        return draw_bits(random) & 0x7F7F7F7FU;
    const bool takes_f32 = gives_f32(instruction) || (op >= Op::select && op <= Op::to_bf16);
    if (!takes_f32 || op == Op::to_f32) return draw_bits(random);
    float value = draw_f32(random);
    if (op == Op::to_s32_in_range && std::abs(value) >= 0x1p31F) value = 0;
    if (op == Op::store && std::isnan(value)) value = 0;  // Memory is compared bit by bit.
    const bool is_bound = (op == Op::at_least || op == Op::at_most) && input == 1;
    return std::bit_cast<Lane>(is_bound && std::isnan(value) ? 0.0F : value);
}

bool is_allowed(const Instruction& instruction, Lane actual, Lane expected) {
    if (actual == expected) return true;
    const Op op = instruction.op;
    if (op == Op::to_s32_in_range) return expected == 0 && actual == 0x80000000;
    if (op == Op::to_f16 || op == Op::to_bf16) {
        const DataType type = op == Op::to_f16 ? f16 : bf16;
        return actual <= 0xFFFF && std::isnan(test::decode(actual, type)) &&
               std::isnan(test::decode(expected, type));
    }
    if (!gives_f32(instruction)) return false;
    const auto a = std::bit_cast<float>(actual);
    const auto b = std::bit_cast<float>(expected);
    const bool picks_either_zero = op == Op::maximum || op == Op::at_least || op == Op::at_most;
    return (std::isnan(a) && std::isnan(b)) || (picks_either_zero && a == b);
}

}  // namespace lanewise::jit
