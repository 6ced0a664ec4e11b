#include <cmath>
#include <limits>

#include "core/fail.hpp"
#include "gpu/ir/builder.hpp"

// Builder's arithmetic and conversions.
namespace lanewise::gpu {
namespace {

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

Value bits(Index pattern) { return Value::from_bits(static_cast<std::uint32_t>(pattern)); }

Type integer_type(Value a, Value b) {
    return a.operand.type == Type::i64 || b.operand.type == Type::i64 ? Type::i64 : Type::i32;
}

Value operate(Op op, Value a, Value b) {
    Builder* builder = a.builder ? a.builder : b.builder;
    expect(builder != nullptr, "an operation on two constants has no builder");
    return builder->arithmetic(op, a, b);
}

}  // namespace

Value operator+(Value a, Value b) { return operate(Op::add, a, b); }
Value operator-(Value a, Value b) { return operate(Op::subtract, a, b); }
Value operator*(Value a, Value b) { return operate(Op::multiply, a, b); }
Value operator/(Value a, Value b) { return operate(Op::divide, a, b); }

Value Builder::as(Type type, Value x) {
    const Operand given = x.operand;
    if (given.type == type) return {this, given};
    const bool resizes = type == Type::i64 || given.type == Type::i64;
    expect(!resizes || (type != Type::f32 && given.type != Type::f32), "an f32 is used as an i64");
    if (given.is_constant()) {
        const Index pattern = type == Type::f32 ? Index{static_cast<std::uint32_t>(given.bits)}
                                                : Index{static_cast<std::int32_t>(given.bits)};
        return {this, {type, -1, pattern}};
    }
    if (resizes) return compute(Op::resize, type, {x});
    if (const auto cast = parts_.find(given.number);
        cast != parts_.end() && cast->second.bytes == 4) {
        return {this, cast->second.word};
    }
    const Value cast = compute(Op::bit_cast, type, {x});
    parts_[cast.operand.number] = {given, 4, 0};
    return cast;
}

Value Builder::arithmetic(Op op, Value a, Value b) {
    return compute(op, Type::f32, {as(Type::f32, a), as(Type::f32, b)});
}

Value Builder::fma(Value a, Value b, Value c) {
    return compute(Op::fma, Type::f32, {as(Type::f32, a), as(Type::f32, b), as(Type::f32, c)});
}

Value Builder::sqrt(Value x) { return compute(Op::sqrt, Type::f32, {as(Type::f32, x)}); }
Value Builder::round(Value x) { return compute(Op::round, Type::f32, {as(Type::f32, x)}); }

Value Builder::scale_by_pow2(Value x, Value n) {
    return compute(Op::scale, Type::f32, {as(Type::f32, x), to_i32(n)});
}

Value Builder::at_least(Value x, Value low) { return select(x, Compare::less, low, low, x); }
Value Builder::at_most(Value x, Value high) { return select(x, Compare::greater, high, high, x); }

Value Builder::maximum(Value a, Value b) { return select(b, Compare::equal, b, at_least(a, b), b); }

Value Builder::comparison(Type type, Value a, Compare how, Value b) {
    constexpr std::array ops{Op::equal,      Op::not_equal, Op::less,
                             Op::less_equal, Op::less,      Op::less_equal};
    if (how == Compare::greater || how == Compare::greater_equal) std::swap(a, b);
    return compute(ops.at(static_cast<std::size_t>(how)), Type::i32, {as(type, a), as(type, b)});
}

Value Builder::compare(Value a, Compare how, Value b) { return comparison(Type::f32, a, how, b); }

Value Builder::integer_compare(Value a, Compare how, Value b) {
    return comparison(integer_type(a, b), a, how, b);
}

Value Builder::select(Value a, Compare how, Value b, Value yes, Value no) {
    return select(compare(a, how, b), yes, no);
}

Value Builder::select(Value condition, Value yes, Value no) {
    const bool real = yes.operand.type == Type::f32 || no.operand.type == Type::f32;
    const Type type = real ? Type::f32 : integer_type(yes, no);
    if (condition.operand.is_constant()) return as(type, condition.operand.bits != 0 ? yes : no);
    return compute(Op::select, type, {as(Type::i32, condition), as(type, yes), as(type, no)});
}

Value Builder::integer(Op op, Value a, Value b) {
    const Type type = integer_type(a, b);
    return compute(op, type, {as(type, a), as(type, b)});
}

Value Builder::shift_left(Value x, int count) {
    return count == 0 ? x : integer(Op::shift_left, x, bits(count));
}

Value Builder::shift_right(Value x, int count) {
    return count == 0 ? x : integer(Op::shift_right, x, bits(count));
}

Value Builder::to_f32(Value integer) {
    return compute(Op::to_f32, Type::f32, {as(Type::i32, integer)});
}

Value Builder::to_i32(Value x) { return compute(Op::to_i32, Type::i32, {as(Type::f32, x)}); }

Value Builder::decode(Value element, DataType type) {
    switch (type) {
        case f32: return as(Type::f32, element);
        case bf16: return as(Type::f32, shift_left(element, 16));
        case f16: return compute(Op::decode_f16, Type::f32, {element});
        case f8_e5m2: return decode(shift_left(element, 8), f16);
        case f8_e4m3: {
            // With its fields moved to those of an f16, it is too small by 2^8.
            const Value size = bit_and(element, bits(0x7F));
            const Value sign = shift_left(bit_and(element, bits(0x80)), 8);
            const Value number = decode(bit_or(sign, shift_left(size, 7)), f16) * 256.0F;
            return select(integer_compare(size, Compare::equal, bits(0x7F)), not_a_number, number);
        }
        case s8: return to_f32(shift_right(shift_left(element, 24), 24));
        case s32:
        case u8: return to_f32(element);
        default: internal_error("a GPU kernel converts from a type that is no number");
    }
}

Value Builder::encode_f8(Value x, int fraction_bits, std::uint32_t overflow) {
    const int bias = (1 << (6 - fraction_bits)) - 1;
    const int dropped = 23 - fraction_bits;
    const Value size = integer(Op::minimum, bit_and(x, bits(0x7FFFFFFF)), bits(0x7F800000));
    const Value odd = bit_and(shift_right(size, dropped), bits(1));
    const Value rounded = integer_add(size, integer_add(odd, bits((1 << (dropped - 1)) - 1)));
    const Value normal =
        integer_add(shift_right(rounded, dropped), bits((bias - 127) * (1 << fraction_bits)));
    const Value subnormal = to_i32(size * std::ldexp(1.0F, bias - 1 + fraction_bits));
    const Value finite = select(size, Compare::less, std::ldexp(1.0F, 1 - bias), subnormal,
                                integer(Op::minimum, normal, bits(overflow)));
    return bit_or(select(x, Compare::equal, x, finite, bits(0x7F)),
                  bit_and(shift_right(x, 24), bits(0x80)));
}

Value Builder::encode(Value x, DataType type) {
    x = as(Type::f32, x);
    switch (type) {
        case f32: return x;
        case bf16: return compute(Op::encode_bf16, Type::i32, {x});
        case f16: return compute(Op::encode_f16, Type::i32, {x});
        case f8_e5m2: return encode_f8(x, 2, 0x7C);
        case f8_e4m3: return encode_f8(x, 3, 0x7F);
        case s8: return bit_and(to_i32(at_most(at_least(x, -128.0F), 127.0F)), bits(0xFF));
        case u8: return to_i32(at_most(at_least(x, 0.0F), 255.0F));
        case s32: return to_i32(x);
        default: internal_error("a GPU kernel converts to a type that is no number");
    }
}

Value Builder::unpack(Value word, int bytes, int part) {
    const Value element = bit_and(shift_right(word, 8 * bytes * part), bits((1 << 8 * bytes) - 1));
    parts_[element.operand.number] = {word.operand, bytes, part};
    return element;
}

Value Builder::pack(std::span<const Value> parts, int bytes) {
    const auto first = parts_.find(parts.front().operand.number);
    bool is_whole = std::ssize(parts) * bytes == 4 && first != parts_.end();
    Value word = parts.front();
    for (int part = 0; part < std::ssize(parts); ++part) {
        const auto found = parts_.find(parts[part].operand.number);
        is_whole = is_whole && found != parts_.end() && found->second.bytes == bytes &&
                   found->second.part == part && found->second.word == first->second.word;
        if (part > 0) word = bit_or(word, shift_left(parts[part], 8 * bytes * part));
    }
    return as(Type::i32, is_whole ? Value(this, first->second.word) : word);
}

}  // namespace lanewise::gpu
