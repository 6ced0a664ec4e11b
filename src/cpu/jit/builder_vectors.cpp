#include "core/fail.hpp"
#include "cpu/jit/builder.hpp"

// The Builder's vector operations, and the expansions that every target shares.
namespace lanewise::jit {

Vec operator+(Vec a, Vec b) { return Builder::arithmetic(Op::add, a, b); }
Vec operator-(Vec a, Vec b) { return Builder::arithmetic(Op::subtract, a, b); }
Vec operator*(Vec a, Vec b) { return Builder::arithmetic(Op::multiply, a, b); }
Vec operator/(Vec a, Vec b) { return Builder::arithmetic(Op::divide, a, b); }

void VecVariable::set(Vec value) const { builder_->assign(reg_, value); }

Reg Builder::in_register(Vec value) {
    if (value.reg_) return value.reg_;
    const auto known = std::ranges::find(program_.constants, value.bits_, &Constant::bits);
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

Vec Builder::load(Address address, Elements elements) {
    Instruction instruction = access(Op::load, address);
    instruction.type = elements.type;
    instruction.count = count_of(elements);
    return emit_vector(instruction);
}

void Builder::store(Address address, Vec value, Elements elements) {
    Instruction instruction = access(Op::store, address);
    instruction.in[0] = in_register(value);
    instruction.type = elements.type;
    instruction.count = count_of(elements);
    emit(instruction);
}

Vec Builder::broadcast(Address address) { return emit_vector(access(Op::broadcast, address)); }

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

Vec Builder::integer_add(Vec a, Vec b) { return emit_vector({.op = Op::integer_add}, {a, b}); }

Vec Builder::bit_and(Vec a, Vec b) { return emit_vector({.op = Op::bit_and}, {a, b}); }

Vec Builder::bit_or(Vec a, Vec b) { return emit_vector({.op = Op::bit_or}, {a, b}); }

Vec Builder::shift_left(Vec value, int bits) {
    return emit_vector({.op = Op::shift_left, .immediate = bits}, {value});
}

Vec Builder::shift_right(Vec value, int bits) {
    return emit_vector({.op = Op::shift_right, .immediate = bits}, {value});
}

Vec Builder::dot_broadcast(const DotAtom& atom, Address address, int count) {
    Instruction instruction = access(Op::dot_broadcast, address);
    instruction.dot = atom.dot;
    instruction.count = count;
    return emit_vector(instruction);
}

Vec Builder::dot_load_quad(const DotAtom& atom, Address address) {
    Instruction instruction = access(Op::dot_load_quad, address);
    instruction.dot = atom.dot;
    return emit_vector(instruction);
}

void Builder::dot(const DotAtom& atom, const VecVariable& sum, Vec a, Vec b, int lane) {
    emit({.op = Op::dot,
          .out = sum.reg_,
          .in = {sum.reg_, in_register(a), in_register(b)},
          .immediate = lane,
          .dot = atom.dot});
}

}  // namespace lanewise::jit
