#include "core/fail.hpp"
#include "core/types.hpp"
#include "cpu/jit/builder.hpp"

// The Builder's vector operations, and the expansions that every target shares.
namespace lanewise::jit {
namespace {

constexpr std::uint32_t top_bits = 0x80808080;  // Of each byte.

}  // namespace

Vec operator+(Vec a, Vec b) { return Builder::arithmetic(Op::add, a, b); }
Vec operator-(Vec a, Vec b) { return Builder::arithmetic(Op::subtract, a, b); }
Vec operator*(Vec a, Vec b) { return Builder::arithmetic(Op::multiply, a, b); }
Vec operator/(Vec a, Vec b) { return Builder::arithmetic(Op::divide, a, b); }

void VecVariable::set(Vec value) const { builder_->assign(reg_, value); }

Reg Builder::in_register(Vec value) {
    if (value.reg_) return value.reg_;
    const auto known = std::ranges::find_if(program_.constants, [&](const Constant& constant) {
        return constant.table < 0 && constant.bits == value.bits_;
    });
    if (known != program_.constants.end()) return known->reg;
    program_.constants.push_back({{program_.registers++, Bank::vector}, value.bits_});
    return program_.constants.back().reg;
}

Vec Builder::emit_vector(Instruction instruction, std::initializer_list<Vec> inputs) {
    std::ranges::transform(inputs, instruction.in.begin(), [&](Vec v) { return in_register(v); });
    Vec result;
    result.builder_ = this;
    result.reg_ = instruction.out = {program_.registers++, Bank::vector};
    emit(instruction);
    return result;
}

Vec Builder::arithmetic(Op op, Vec a, Vec b) {
    Builder* builder = a.builder_ != nullptr ? a.builder_ : b.builder_;
    expect(builder != nullptr, "arithmetic on two constant vectors");
    return builder->emit_vector({.op = op}, {a, b});
}

void Builder::assign(Reg variable, Vec value) {
    if (value.reg_) {
        emit({.op = Op::copy, .out = variable, .in = {value.reg_}});
    } else {
        emit({.op = Op::splat, .out = variable, .immediate = value.bits_});
    }
}

VecVariable Builder::vector_variable(Vec initial) {
    Vec fresh;
    fresh.builder_ = this;
    fresh.reg_ = {program_.registers++, Bank::vector};
    assign(fresh.reg_, initial);
    return VecVariable(fresh);
}

Vec Builder::table(const std::function<std::uint32_t(int)>& bits_in) {
    std::vector<std::uint32_t> words(lanes());
    for (int lane = 0; lane < lanes(); ++lane) words[lane] = bits_in(lane);
    auto& tables = program_.tables;
    const auto number = static_cast<int>(std::ranges::find(tables, words) - tables.begin());
    if (number == std::ssize(tables)) {
        tables.push_back(std::move(words));
        program_.constants.push_back({{program_.registers++, Bank::vector}, 0, number});
    }
    Vec result;
    result.builder_ = this;
    result.reg_ = std::ranges::find(program_.constants, number, &Constant::table)->reg;
    return result;
}

Vec Builder::lane_numbers() {
    return table([](int lane) { return lane; });
}

Vec Builder::splat(Int value) {
    if (!value.is_known()) return emit_vector({.op = Op::splat_scalar, .in = {value.reg_}});
    Vec constant = Vec::from_bits(static_cast<std::uint32_t>(value.value_));
    constant.builder_ = this;
    return constant;
}

Instruction Builder::transfer(Op op, const Address& address, Elements elements) {
    Instruction instruction = access(op, address);
    instruction.type = elements.type;
    instruction.count = count_of(elements);
    return instruction;
}

Vec Builder::load(Address address, Elements elements) {
    if (is_int4(elements.type)) return load_nibbles(address, elements);
    return emit_vector(transfer(Op::load, address, elements));
}

void Builder::store(Address address, Vec value, Elements elements) {
    if (is_int4(elements.type)) return store_nibbles(address, value, count_of(elements));
    Instruction instruction = transfer(Op::store, address, elements);
    instruction.in[0] = in_register(value);
    emit(instruction);
}

void Builder::stream(Address address, Vec value) {
    Instruction instruction = transfer(Op::store, address, {});
    instruction.in[0] = in_register(value);
    instruction.streams = true;
    emit(instruction);
}

// Each lane gets the word or the byte that holds its element, and shifts that to the top and back.
Vec Builder::load_nibbles(Address address, Elements elements) {
    const int count = count_of(elements);
    const bool is_one_word = count == 8 && lanes() == 8;
    const int together = count % 8 == 0 ? 8 : 2;
    const Elements holders{together == 8 ? s32 : u8, (count + 1) / together};
    const Vec held = is_one_word ? broadcast(address)
                                 : permute(load(address, holders),
                                           table([&](int lane) { return lane / together; }));
    const Vec top =
        shift_left_by(held, table([&](int lane) { return 28 - 4 * (lane % together); }));
    const Vec widened = elements.type == s4 ? shift_right(top, 28) : shift_right_logical(top, 28);
    return count % 2 == 0 ? widened : keep_first(count, widened, 0.0F);
}

void Builder::store_nibbles(Address address, Vec value, int count) {
    if (count % 2 != 0) {
        value = keep_first(count, value, splat(load_scalar(address.plus(count / 2), 1) >> 4));
    }
    const Vec high = shift_left(interleave_odd(value, value, 1), 4);
    const Vec pairs = bit_or(bit_and(value, Vec::from_bits(0xF)), high);
    const Vec even_lanes = table([&](int lane) { return 2 * lane % lanes(); });
    store(address, permute(pairs, even_lanes), {u8, (count + 1) / 2});
}

Vec Builder::broadcast(Address address, DataType type) {
    const Vec repeated = emit_vector(transfer(Op::broadcast, address, {is_int4(type) ? u8 : type}));
    const int spare = 32 - bits_of(type);
    if (spare == 0) return repeated;
    const Vec top = is_int4(type) ? shift_left(repeated, 4) : repeated;
    return type == s8 || type == s4 ? shift_right(top, spare) : shift_right_logical(top, spare);
}

Vec Builder::gather(Address address, Int stride, Elements elements) {
    const auto bytes = static_cast<int>(bytes_of(elements.type));
    if (count_of(elements) == 1 || (stride.is_known() && stride.value() == bytes)) {
        return load(address, elements);
    }
    const Int buffer = lane_buffer();
    Int source = address.base + address.index;
    for (Index lane = 0; lane < count_of(elements); ++lane, source = source + stride) {
        store_scalar({buffer, lane * bytes}, load_scalar({source, address.offset}, bytes), bytes);
    }
    return load(buffer, elements);
}

void Builder::scatter(Address address, Int stride, Vec value, Elements elements) {
    const auto bytes = static_cast<int>(bytes_of(elements.type));
    if (count_of(elements) == 1 || (stride.is_known() && stride.value() == bytes)) {
        store(address, value, elements);
        return;
    }
    const Int buffer = lane_buffer();
    store(buffer, value, {elements.type});
    Int target = address.base + address.index;
    for (Index lane = 0; lane < count_of(elements); ++lane, target = target + stride) {
        store_scalar({target, address.offset}, load_scalar({buffer, lane * bytes}, bytes), bytes);
    }
}

Vec Builder::permute(Vec value, Vec indices) {
    return emit_vector({.op = Op::permute}, {value, indices});
}

Vec Builder::permute_bytes(Vec value, const std::function<int(int)>& origin) {
    const Vec indices = table([&](int lane) {
        std::uint32_t word = 0;
        for (int i = 0; i < 4; ++i)
            word |= static_cast<std::uint32_t>(lane / 4 * 16 + origin(lane % 4 * 4 + i)) << 8 * i;
        return word;
    });
    return emit_vector({.op = Op::permute_bytes}, {value, indices});
}

Vec Builder::keep_first(int count, Vec first, Vec rest) {
    if (count <= 0) return rest;
    if (count >= lanes()) return first;
    return emit_vector({.op = Op::keep_first, .count = count}, {first, rest});
}

Vec Builder::interleave_even(Vec a, Vec b, int group) {
    return emit_vector({.op = Op::interleave_even, .count = group}, {a, b});
}

Vec Builder::interleave_odd(Vec a, Vec b, int group) {
    return emit_vector({.op = Op::interleave_odd, .count = group}, {a, b});
}

void Builder::transpose(std::span<Vec> rows) {
    expect(std::ssize(rows) == lanes(), "a transpose takes a square");
    for (int group = 1; group < lanes(); group *= 2) {
        for (int row = 0; row < lanes(); ++row) {
            if ((row & group) != 0) continue;
            const Vec even = interleave_even(rows[row], rows[row + group], group);
            rows[row + group] = interleave_odd(rows[row], rows[row + group], group);
            rows[row] = even;
        }
    }
}

Vec Builder::reduce(Vec value, const Combine& combine) {
    for (int group = 1; group < lanes(); group *= 2) {
        const Vec even = interleave_even(value, value, group);
        value = combine(even, interleave_odd(value, value, group));
    }
    return value;
}

Vec Builder::sqrt(Vec value) { return emit_vector({.op = Op::sqrt}, {value}); }

Vec Builder::fma(Vec a, Vec b, Vec addend) { return emit_vector({.op = Op::fma}, {a, b, addend}); }

Vec Builder::maximum(Vec a, Vec b) { return emit_vector({.op = Op::maximum}, {a, b}); }

Vec Builder::at_least(Vec value, Vec bound) {
    return emit_vector({.op = Op::at_least}, {value, bound});
}

Vec Builder::at_most(Vec value, Vec bound) {
    return emit_vector({.op = Op::at_most}, {value, bound});
}

Vec Builder::round(Vec value) { return emit_vector({.op = Op::round}, {value}); }

Vec Builder::scale_by_pow2(Vec value, Vec exponent) {
    return emit_vector({.op = Op::scale_by_pow2}, {value, exponent});
}

Vec Builder::select(Vec a, Compare compare, Vec b, Vec if_true, Vec if_false) {
    return emit_vector({.op = Op::select, .compare = compare}, {a, b, if_true, if_false});
}

Vec Builder::to_f32(Vec value) { return emit_vector({.op = Op::to_f32}, {value}); }

Vec Builder::to_s32(Vec value) { return emit_vector({.op = Op::to_s32}, {value}); }

Vec Builder::to_s32_in_range(Vec value) {
    return emit_vector({.op = Op::to_s32_in_range}, {value});
}

Vec Builder::integer_add(Vec a, Vec b) { return emit_vector({.op = Op::integer_add}, {a, b}); }

Vec Builder::integer_subtract(Vec a, Vec b) {
    return emit_vector({.op = Op::integer_subtract}, {a, b});
}

Vec Builder::integer_multiply(Vec a, Vec b) {
    return emit_vector({.op = Op::integer_multiply}, {a, b});
}

Vec Builder::integer_minimum(Vec a, Vec b) {
    return emit_vector({.op = Op::integer_minimum}, {a, b});
}

Vec Builder::integer_maximum(Vec a, Vec b) {
    return emit_vector({.op = Op::integer_maximum}, {a, b});
}

Vec Builder::integer_select(Vec a, Compare compare, Vec b, Vec if_true, Vec if_false) {
    return emit_vector({.op = Op::select, .type = s32, .compare = compare},
                       {a, b, if_true, if_false});
}

Vec Builder::bit_xor(Vec a, Vec b) { return emit_vector({.op = Op::bit_xor}, {a, b}); }

Vec Builder::bit_and(Vec a, Vec b) { return emit_vector({.op = Op::bit_and}, {a, b}); }

Vec Builder::byte_maximum(Vec a, Vec b) { return emit_vector({.op = Op::byte_maximum}, {a, b}); }

Vec Builder::bit_or(Vec a, Vec b) { return emit_vector({.op = Op::bit_or}, {a, b}); }

Vec Builder::bit_select(Vec if_one, Vec if_zero, Vec mask) {
    return emit_vector({.op = Op::bit_select}, {if_one, if_zero, mask});
}

Vec Builder::shift_left(Vec value, int bits) {
    return emit_vector({.op = Op::shift_left, .immediate = bits}, {value});
}

Vec Builder::shift_right(Vec value, int bits) {
    return emit_vector({.op = Op::shift_right, .immediate = bits}, {value});
}

Vec Builder::shift_right_logical(Vec value, int bits) {
    return emit_vector({.op = Op::shift_right_logical, .immediate = bits}, {value});
}

Vec Builder::shift_left_by(Vec value, Vec bits) {
    return emit_vector({.op = Op::shift_left_by}, {value, bits});
}

Vec Builder::dot_broadcast(const DotAtom& atom, Address address, int count) {
    if (atom.dot == Dot::f16) return emit_vector(transfer(Op::broadcast, address, {f16}));
    if (atom.k == 1) return broadcast_f32(address, atom.a);
    const Index bytes = count * bytes_of(atom.a);
    Vec group = broadcast(address, std::array{u8, bf16, bf16, s32}.at(bytes - 1));
    if (bytes == 3) group = bit_or(group, shift_left(broadcast(address.plus(2), u8), 16));
    return atom.flip_a ? bit_xor(group, Vec::from_bits(top_bits >> (32 - 8 * bytes))) : group;
}

Vec Builder::dot_load_quad(const DotAtom& atom, Address address) {
    if (atom.k == 1 && atom.a != f32) {
        expect(lanes() == 4, "narrow elements are multiplied by lane only in vectors of four");
        return atom.dot == Dot::f16 ? load(address, {s32, 2}) : load_f32(address, {atom.a});
    }
    const Vec groups = emit_vector(access(Op::dot_load_quad, address));
    return atom.flip_a ? bit_xor(groups, Vec::from_bits(top_bits)) : groups;
}

Vec Builder::dot_load_b(const DotAtom& atom, Address address) {
    if (atom.dot == Dot::f16) return load(address, {s32, lanes() / 2});
    return atom.k == 1 ? load_f32(address, {atom.b}) : load(address);
}

Vec Builder::dot_part(const DotAtom& atom, DataType type, Vec groups, int part) {
    if (atom.dot == Dot::s16 || atom.dot == Dot::s8_split || atom.dot == Dot::u8_split) {
        return emit_vector({.op = Op::dot_part, .immediate = part, .type = type, .dot = atom.dot},
                           {groups});
    }
    if (atom.parts == 1) return groups;
    return part == 0 ? shift_left(groups, 16) : bit_and(groups, Vec::from_bits(0xFFFF0000));
}

Vec Builder::dot_part_a(const DotAtom& atom, Vec a, int part) {
    return dot_part(atom, atom.a, a, part);
}

Vec Builder::dot_part_b(const DotAtom& atom, Vec b, int part) {
    return dot_part(atom, atom.b, b, part);
}

void Builder::dot(const DotAtom& atom, const VecVariable& sum, Vec a, Vec b, int lane) {
    const bool holds_ones = atom.dot == Dot::u7_s8 && atom.temporaries > 1;
    emit({.op = Op::dot,
          .out = sum.reg_,
          .in = {sum.reg_, in_register(a), in_register(b),
                 holds_ones ? in_register(Vec::from_bits(0x00010001)) : Reg{}},
          .immediate = lane,
          .dot = atom.dot});
}

}  // namespace lanewise::jit
