#include "cpu/jit/builder.hpp"

#include <utility>

#include "core/fail.hpp"
#include "cpu/jit/interpreter/interpreter.hpp"

// The Builder's scalars, control flow and bookkeeping. Its vectors are in builder_vectors.cpp.
namespace lanewise::jit {
namespace {

Index fold(Op op, Index a, Index b) {
    const auto x = static_cast<std::uint64_t>(a);
    const auto y = static_cast<std::uint64_t>(b);
    switch (op) {
        case Op::scalar_add: return static_cast<Index>(x + y);
        case Op::scalar_subtract: return static_cast<Index>(x - y);
        case Op::scalar_multiply: return static_cast<Index>(x * y);
        case Op::scalar_and: return static_cast<Index>(x & y);
        case Op::scalar_minimum: return std::min(a, b);
        case Op::scalar_maximum: return std::max(a, b);
        default: return a >> b;
    }
}

// Whether `a op b` is a, whatever a is.
bool is_neutral(Op op, Index b) {
    if (op == Op::scalar_minimum || op == Op::scalar_maximum) return false;
    if (op == Op::scalar_and) return b == -1;
    return b == (op == Op::scalar_multiply ? 1 : 0);
}

bool is_known(const Condition& condition) {
    return condition.a.is_known() && condition.b.is_known();
}

bool is_true(const Condition& known) {
    return holds(known.a.value(), known.compare, known.b.value());
}

// `x = x + 1` is recorded as an operation and a copy. This makes the two one again, and drops the
// operations whose results nothing reads, so that generators need not be careful about either.
void tidy(Program& program) {
    std::vector<int> reads(program.registers);
    const auto count_reads = [&](const Instruction& instruction, int change) {
        for (const Reg reg : instruction.inputs()) {
            if (reg) reads[reg.id] += change;
        }
    };
    std::vector<Instruction>& instructions = program.instructions;
    for (const Instruction& instruction : instructions) count_reads(instruction, 1);

    // A variable's first write gives its scope, so it stays if a later one does.
    std::vector<bool> written_later(program.registers);
    const auto is_last_write = [&](Reg reg) { return reg && !written_later[reg.id]; };

    auto kept = instructions.end();
    for (auto at = instructions.end(); at-- != instructions.begin() + 1;) {
        const bool is_copy = at->op == Op::copy || at->op == Op::scalar_copy;
        if (is_last_write(at->out) && reads[at->out.id] == 0) {
            count_reads(*at, -1);
        } else if (is_copy && at[-1].out == at->in[0] && reads[at->in[0].id] == 1 &&
                   is_last_write(at->in[0])) {
            at[-1].out = at->out;
        } else {
            if (at->out) written_later[at->out.id] = true;
            *--kept = *at;
        }
    }
    instructions.erase(instructions.begin() + 1, kept);
}

}  // namespace

Int operator+(Int a, Int b) { return Builder::arithmetic(Op::scalar_add, a, b); }
Int operator-(Int a, Int b) { return Builder::arithmetic(Op::scalar_subtract, a, b); }
Int operator*(Int a, Int b) { return Builder::arithmetic(Op::scalar_multiply, a, b); }
Int operator&(Int a, Int b) { return Builder::arithmetic(Op::scalar_and, a, b); }
Int operator>>(Int value, int bits) {
    return Builder::arithmetic(Op::scalar_shift_right, value, bits);
}

Int Builder::scalar_minimum(Int a, Int b) { return arithmetic(Op::scalar_minimum, a, b); }
Int Builder::scalar_maximum(Int a, Int b) { return arithmetic(Op::scalar_maximum, a, b); }

Condition operator==(Int a, Int b) { return {a, Compare::equal, b}; }
Condition operator!=(Int a, Int b) { return {a, Compare::not_equal, b}; }
Condition operator<(Int a, Int b) { return {a, Compare::less, b}; }
Condition operator<=(Int a, Int b) { return {a, Compare::less_equal, b}; }
Condition operator>(Int a, Int b) { return {a, Compare::greater, b}; }
Condition operator>=(Int a, Int b) { return {a, Compare::greater_equal, b}; }

void IntVariable::set(Int value) const { builder_->assign(reg_, value); }

Builder::Builder(const Target& target) : target_(target) {
    program_.lanes = target.lanes;
    arguments_ = emit_scalar({.op = Op::arguments});
}

Program Builder::finish() && {
    tidy(program_);
    return std::move(program_);
}

void Builder::emit(const Instruction& instruction) { program_.instructions.push_back(instruction); }

Int Builder::emit_scalar(Instruction instruction) {
    Int result;
    result.builder_ = this;
    result.reg_ = instruction.out = {program_.registers++, Bank::scalar};
    emit(instruction);
    return result;
}

Reg Builder::in_register(Int value) {
    return value.is_known() ? emit_scalar({.op = Op::set, .immediate = value.value_}).reg_
                            : value.reg_;
}

// The value as it is now, whatever is assigned later.
Int Builder::snapshot(Int value) {
    if (std::ranges::count(scalar_variables_, value.reg_) == 0) return value;
    return emit_scalar({.op = Op::scalar_copy, .in = {value.reg_}});
}

Int Builder::arithmetic(Op op, Int a, Int b) {
    if (a.is_known() && b.is_known()) return fold(op, a.value_, b.value_);
    if (a.is_known() && op != Op::scalar_subtract) std::swap(a, b);
    Builder& builder = a.is_known() ? *b.builder_ : *a.builder_;
    if (!b.is_known()) {
        return builder.emit_scalar({.op = op, .in = {builder.in_register(a), b.reg_}});
    }
    if (op == Op::scalar_multiply && b.value_ == 0) return 0;
    if (is_neutral(op, b.value_)) return builder.snapshot(a);
    return builder.emit_scalar({.op = op, .in = {a.reg_}, .immediate = b.value_});
}

void Builder::assign(Reg variable, Int value) {
    if (value.is_known()) {
        emit({.op = Op::set, .out = variable, .immediate = value.value_});
    } else {
        emit({.op = Op::scalar_copy, .out = variable, .in = {value.reg_}});
    }
}

IntVariable Builder::variable(Int initial) {
    Int fresh;
    fresh.builder_ = this;
    fresh.reg_ = {program_.registers++, Bank::scalar};
    scalar_variables_.push_back(fresh.reg_);
    assign(fresh.reg_, initial);
    return IntVariable(fresh);
}

Int Builder::scratch(Index bytes) {
    const Index offset = program_.scratch_bytes;
    program_.scratch_bytes += round_up(bytes, cache_line);
    return emit_scalar({.op = Op::scratch, .immediate = offset});
}

// One vector of scratch, through which gathers and scatters pass.
Int Builder::lane_buffer() {
    if (lane_buffer_ >= 0) return emit_scalar({.op = Op::scratch, .immediate = lane_buffer_});
    lane_buffer_ = program_.scratch_bytes;
    return scratch(vector_bytes());
}

Instruction Builder::access(Op op, const Address& address) {
    Instruction instruction{.op = op, .base = in_register(address.base), .offset = address.offset};
    if (address.index.is_known()) {
        instruction.offset += address.index.value_;
    } else {
        instruction.index = address.index.reg_;
    }
    return instruction;
}

Int Builder::load_scalar(Address address, int bytes) {
    Instruction instruction = access(Op::scalar_load, address);
    instruction.count = bytes;
    return emit_scalar(instruction);
}

void Builder::store_scalar(Address address, Int value, int bytes) {
    Instruction instruction = access(Op::scalar_store, address);
    instruction.in[0] = in_register(value);
    instruction.count = bytes;
    emit(instruction);
}

void Builder::prefetch(Address address, int level) {
    Instruction instruction = access(Op::prefetch, address);
    instruction.immediate = level;
    emit(instruction);
}

Instruction Builder::test(Op op, Condition condition) {
    return {.op = op,
            .in = {in_register(condition.a), condition.b.reg_},
            .immediate = condition.b.value_,
            .compare = condition.compare};
}

void Builder::when(const Condition& condition, const Body& body) {
    if (is_known(condition)) {
        if (is_true(condition)) body();
        return;
    }
    emit(test(Op::when, condition));
    body();
    emit({.op = Op::end_when});
}

void Builder::loop(const Condition& condition, const Body& body) {
    if (is_known(condition)) {
        expect(!is_true(condition), "a generated loop would never end");
        return;
    }
    Instruction instruction = test(Op::loop, condition);
    emit(instruction);
    body();
    instruction.op = Op::end_loop;
    emit(instruction);
}

void Builder::side_by_side(int count, const std::function<void(int)>& body) {
    std::vector<Instruction> before = std::exchange(program_.instructions, {});
    std::vector<std::vector<Instruction>> bodies;
    std::size_t longest = 0;
    for (int i = 0; i < count; ++i) {
        body(i);
        longest = std::max(longest, program_.instructions.size());
        bodies.push_back(std::exchange(program_.instructions, {}));
    }
    program_.instructions = std::move(before);
    for (std::size_t turn = 0; turn < longest; ++turn) {
        for (const std::vector<Instruction>& each : bodies) {
            if (turn < each.size()) emit(each[turn]);
        }
    }
}

void Builder::repeat(Int count, const Body& body) {
    if (count.is_known() && count.value_ <= 1) {
        if (count.value_ == 1) body();
        return;
    }
    const IntVariable left = variable(count);
    loop(left > 0, [&] {
        body();
        left -= 1;
    });
}

}  // namespace lanewise::jit
