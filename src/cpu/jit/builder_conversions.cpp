#include "core/types.hpp"
#include "cpu/jit/builder.hpp"

// Conversions between f32 and the other types, in operations that every target has.
namespace lanewise::jit {
namespace {

constexpr unsigned f32_fraction = 23;

Vec bits(std::uint32_t pattern) { return Vec::from_bits(pattern); }

// Adds just under half of the last place that stays, and one more if that place is odd.
Vec round_to_bf16(Builder& b, Vec value) {
    const Vec odd = b.bit_and(b.shift_right_logical(value, 16), bits(1));
    const Vec rounded = b.integer_add(b.integer_add(value, odd), bits(0x7FFF));
    return b.select(value, Compare::equal, value, b.shift_right_logical(rounded, 16), bits(0x7FFF));
}

// Adding a power of two whose last place is the type's rounds the magnitude, subnormal or not, and
// leaves the significand in the lowest bits. The exponent is added to those, so that a carry works.
Vec round_to_f8(Builder& b, Vec value, DataType type) {
    const unsigned fraction = type == f8_e4m3 ? 3 : 2;
    const unsigned dropped = f32_fraction - fraction;
    const auto least_normal = std::bit_cast<std::uint32_t>(type == f8_e4m3 ? 0x1p-6F : 0x1p-14F);
    const float overflow = type == f8_e4m3 ? 480 : 65536;  // What would follow the largest number.

    const Vec magnitude = b.integer_minimum(b.bit_and(value, bits(0x7FFFFFFF)), overflow);
    const Vec power = b.integer_maximum(b.bit_and(magnitude, bits(0x7F800000)), bits(least_normal));
    const std::uint32_t less_bias = -(least_normal >> dropped) & 0xFFU;  // Even, so ties stay.
    const Vec sum = magnitude + b.integer_add(power, bits(dropped << f32_fraction | less_bias));
    const Vec exponent = b.shift_right_logical(power, static_cast<int>(dropped));
    Vec code = b.bit_and(b.integer_add(sum, exponent), bits(0x7F));
    if (type == f8_e5m2) code = b.select(value, Compare::equal, value, code, bits(0x7F));
    return b.bit_or(code, b.bit_and(b.shift_right_logical(value, 24), bits(0x80)));
}

bool is_narrow_integer(DataType type) { return is_int8(type) || is_int4(type); }

// Keeps NaN.
Vec clamp(Builder& b, Vec value, DataType type) {
    const Interval range = range_of(type);
    return b.at_most(b.at_least(value, static_cast<float>(range.begin)),
                     static_cast<float>(range.end - 1));
}

// Like encode, but for the bits that a store drops.
Vec encode_low_bits(Builder& b, Vec value, DataType type) {
    return is_narrow_integer(type) ? b.to_s32_in_range(clamp(b, value, type))
                                   : b.encode(value, type);
}

}  // namespace

// `aligned` is an element, sign-extended and shifted left by 7: an f16 of a 256th of its value, but
// that the exponent's top bit repeats the sign. That bit must be set for NaN alone, which is when
// adding one to the element carries into it.
Vec Builder::decode_e4m3(Vec aligned) {
    const Vec correction = bit_and(integer_add(aligned, bits(0x80)), bits(0x4000));
    return decode(bit_xor(aligned, correction), f16) * 256.0F;
}

Vec Builder::decode(Vec elements, DataType type) {
    switch (type) {
        case f32: return elements;
        case bf16: return shift_left(elements, 16);
        case f16: return emit_vector({.op = Op::from_f16}, {elements});
        case f8_e5m2: return decode(shift_left(elements, 8), f16);
        case f8_e4m3: return decode_e4m3(shift_right(shift_left(elements, 24), 17));
        default: return to_f32(elements);
    }
}

Vec Builder::encode(Vec value, DataType type) {
    switch (type) {
        case f32: return value;
        case bf16:
            if (!target_.converts_to_bf16) return round_to_bf16(*this, value);
            return emit_vector({.op = Op::to_bf16}, {value});
        case f16: return emit_vector({.op = Op::to_f16}, {value});
        case f8_e5m2:
        case f8_e4m3: return round_to_f8(*this, value, type);
        default: return to_s32(is_narrow_integer(type) ? clamp(*this, value, type) : value);
    }
}

Vec Builder::load_f32(Address address, Elements elements) {
    const DataType type = elements.type;
    if (type == f8_e4m3) return decode_e4m3(shift_left(load(address, {s8, elements.count}), 7));
    if (type != f16 && type != bf16) return decode(load(address, elements), type);
    Instruction instruction = transfer(Op::load, address, elements);
    instruction.converts = true;
    return emit_vector(instruction);
}

void Builder::store_f32(Address address, Vec value, Elements elements) {
    if (elements.type != f16) {
        return store(address, encode_low_bits(*this, value, elements.type), elements);
    }
    Instruction instruction = transfer(Op::store, address, elements);
    instruction.in[0] = in_register(value);
    instruction.converts = true;
    emit(instruction);
}

Vec Builder::gather_f32(Address address, Int stride, Elements elements) {
    if (stride.is_known() && stride.value() == bytes_of(elements.type))
        return load_f32(address, elements);
    return decode(gather(address, stride, elements), elements.type);
}

void Builder::scatter_f32(Address address, Int stride, Vec value, Elements elements) {
    if (stride.is_known() && stride.value() == bytes_of(elements.type))
        return store_f32(address, value, elements);
    scatter(address, stride, encode_low_bits(*this, value, elements.type), elements);
}

Vec Builder::broadcast_f32(Address address, DataType type) {
    if (!is_float(type)) return to_f32(broadcast(address, type));
    Instruction instruction = transfer(Op::broadcast, address, {type});
    instruction.converts = type == f16;
    const Vec repeated = emit_vector(instruction);
    return instruction.converts ? repeated : decode(repeated, type);
}

}  // namespace lanewise::jit
