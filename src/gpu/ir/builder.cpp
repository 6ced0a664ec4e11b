#include "gpu/ir/builder.hpp"

#include <cmath>
#include <limits>
#include <utility>

#include "core/fail.hpp"

namespace lanewise::gpu {
namespace {

constexpr Index i32_limit = std::numeric_limits<std::int32_t>::max();
constexpr Index shared_alignment = 128;

Value constant(Type type, Index value) { return {nullptr, {type, -1, value}}; }

// Whether every partial sum fits an i32.
bool is_narrow(const Expr& expr) {
    auto size = std::abs(static_cast<double>(expr.constant()));
    for (const auto& [atom, coefficient] : expr.terms()) {
        size += std::abs(static_cast<double>(coefficient)) *
                static_cast<double>(std::max(-atom->lowest, atom->highest));
    }
    return size <= static_cast<double>(i32_limit);
}

bool has_effect(const Kernel& kernel, const Instruction& instruction) {
    return instruction.op == Op::loop || instruction.results.empty() ||
           (instruction.op == Op::message &&
            kernel.messages[instruction.detail].type.operation != Operation::load);
}

void drop_unused(Kernel& kernel) {
    std::vector<bool> used(kernel.registers.size());
    const auto is_needed = [&](const Instruction& instruction) {
        return has_effect(kernel, instruction) ||
               std::ranges::any_of(instruction.results,
                                   [&](const Operand& each) { return used[each.number]; });
    };
    bool changed = true;
    const auto use = [&](std::span<const Operand> operands) {
        for (const Operand& operand : operands) {
            if (operand.is_constant() || used[operand.number]) continue;
            used[operand.number] = true;
            changed = true;
        }
    };
    while (std::exchange(changed, false)) {
        for (auto each = kernel.instructions.rbegin(); each != kernel.instructions.rend(); ++each) {
            if (!is_needed(*each)) continue;
            use(each->operands);
            if (each->op == Op::message) use(kernel.messages[each->detail].operands());
        }
    }
    std::erase_if(kernel.instructions, [&](const Instruction& each) { return !is_needed(each); });
}

}  // namespace

Builder::Builder(const Target& target, std::string name, Index groups, int group_size)
    : target_(target), computed_(1) {
    const int lanes = device().sub_group_size;
    expect(std::has_single_bit(static_cast<unsigned>(group_size)) && group_size >= lanes &&
               groups >= 1,
           "a kernel has an invalid grid");
    if (groups > i32_limit) {
        unsupported(name, "the problem needs {} work-groups, but a GPU's grid holds {}", groups,
                    i32_limit);
    }
    kernel_.name = std::move(name);
    kernel_.groups = groups;
    kernel_.group_size = group_size;
    kernel_.sub_group_size = lanes;
    group_ = index(compute(Op::group_id, Type::i32, {}), {0, groups});
    sub_group_ = index(compute(Op::sub_group_id, Type::i32, {}), {0, group_size / lanes});
    lane_ = index(compute(Op::lane_id, Type::i32, {}), {0, lanes});
}

Kernel Builder::finish() {
    drop_unused(kernel_);
    return std::move(kernel_);
}

Array Builder::parameter(Parameter wanted, const Tensor& tensor, Index start) {
    const Index size = bytes_of(tensor.type);
    const Layout::Range reach = tensor.layout.reach();
    wanted.bytes = {start + reach.begin * size, start + reach.end * size};
    auto& all = kernel_.parameters;
    auto found = std::ranges::find(all, wanted.name(), &Parameter::name);
    if (found == all.end()) found = all.insert(found, wanted);
    found->bytes = {std::min(found->bytes.begin, wanted.bytes.begin),
                    std::max(found->bytes.end, wanted.bytes.end)};
    return {static_cast<int>(found - all.begin()), tensor.type, start, found->alignment};
}

Array Builder::argument(Role role, const Tensor& tensor, int number) {
    const Index alignment = std::max(target_.alignment, bytes_of(tensor.type));
    return parameter({.role = role, .number = number, .alignment = alignment}, tensor, 0);
}

Array Builder::workspace(const Tensor& tensor, Index start) {
    return parameter({.is_workspace = true, .alignment = workspace_alignment}, tensor, start);
}

Array Builder::shared(DataType type, Index elements) {
    const Index start = round_up(kernel_.shared_bytes, shared_alignment);
    kernel_.shared_bytes = start + elements * bytes_of(type);
    return {shared_memory, type, start, shared_alignment};
}

Operand Builder::new_register(Type type) {
    kernel_.registers.push_back(type);
    return {type, static_cast<int>(kernel_.registers.size()) - 1};
}

Value Builder::compute(Op op, Type type, std::initializer_list<Value> operands) {
    Key key{static_cast<Index>(op) * 4 + static_cast<Index>(type)};
    Instruction instruction{op};
    std::size_t next = 1;
    for (const Value& each : operands) {
        key.at(next++) = Index{each.operand.number} * 4 + static_cast<Index>(each.operand.type);
        key.at(next++) = each.operand.bits;
        instruction.operands.push_back(each.operand);
    }
    for (const auto& known : computed_) {
        if (const auto found = known.find(key); found != known.end()) return {this, found->second};
    }
    const Operand result = new_register(type);
    instruction.results = {result};
    kernel_.instructions.push_back(std::move(instruction));
    computed_.back().emplace(key, result);
    return {this, result};
}

Value Builder::value(const Expr& expr) {
    const Type type = is_narrow(expr) ? Type::i32 : Type::i64;
    std::optional<Value> sum;
    for (const auto& [atom, coefficient] : expr.terms()) {
        Value term = as(type, lower(*atom));
        if (coefficient != 1) term = integer(Op::multiply, term, constant(type, coefficient));
        sum = sum ? integer_add(*sum, term) : term;
    }
    const Value rest{this, {type, -1, expr.constant()}};
    if (!sum) return rest;
    return expr.constant() == 0 ? *sum : integer_add(*sum, rest);
}

Value Builder::value(const Expr& expr, Type type) { return as(type, value(expr)); }

Value Builder::lower(const Atom& atom) {
    using Kind = Atom::Kind;
    if (atom.kind == Kind::variable) {
        return {this, {kernel_.registers.at(atom.number), static_cast<int>(atom.number)}};
    }
    const Expr& first = atom.operands[0];
    const auto binary = [&](Op op) {
        const bool wide = std::max(-atom.lowest, atom.highest) > i32_limit;
        const Value left = wide ? value(first, Type::i64) : value(first);
        return integer(op, left, value(atom.operands[1]));
    };
    switch (atom.kind) {
        case Kind::product: return binary(Op::multiply);
        case Kind::minimum: return binary(Op::minimum);
        case Kind::bit_xor: return binary(Op::bit_xor);
        case Kind::nonnegative: {
            const Value bound = value(-first.constant());
            return integer_compare(bound, Compare::less_equal, value(first - first.constant()));
        }
        case Kind::all: {
            Value all = value(first);
            for (const Expr& each : std::span(atom.operands).subspan(1)) {
                all = bit_and(all, value(each));
            }
            return all;
        }
        default: break;
    }
    const Index divisor = atom.number;
    if (const auto bits = static_cast<std::uint64_t>(divisor); std::has_single_bit(bits)) {
        const Value mask = value(divisor - 1);
        if (atom.kind == Kind::remainder) return bit_and(value(first), mask);
        const Value dividend = divisor > i32_limit ? value(first, Type::i64) : value(first);
        return shift_right(dividend, std::countr_zero(bits));
    }
    // The instructions take no negative dividend.
    const Index lift = std::max<Index>(-floor_div(first.lowest(), divisor), 0);
    const Value dividend = value(first + lift * divisor);
    if (atom.kind == Kind::remainder) return integer(Op::remainder, dividend, value(divisor));
    const Value quotient = integer(Op::divide, dividend, value(divisor));
    return lift == 0 ? quotient : integer(Op::subtract, quotient, value(lift));
}

Expr Builder::index(Value integer, Interval range) {
    const Operand operand =
        integer.operand.type == Type::f32 ? as(Type::i32, integer).operand : integer.operand;
    return operand.is_constant() ? Expr(operand.bits) : Expr::variable(operand.number, range);
}

void Builder::nest(Instruction opening, const std::function<void()>& body) {
    kernel_.instructions.push_back(std::move(opening));
    computed_.emplace_back();
    body();
    computed_.pop_back();
    kernel_.instructions.push_back({Op::end});
}

void Builder::loop(const Expr& count, const std::function<void(const Expr&)>& body) {
    if (count.highest() <= 0) return;
    if (count.is(1)) return body(0);
    const Operand end = value(count).operand;
    const Operand counter = new_register(end.type);
    nest({Op::loop, {counter}, {{end.type}, end}},
         [&] { body(Expr::variable(counter.number, {0, count.highest()})); });
}

void Builder::when(const Expr& condition, const std::function<void()>& body) {
    if (condition.is(0)) return;
    if (condition.is_constant()) return body();
    nest({Op::when, {}, {value(condition, Type::i32).operand}}, body);
}

void Builder::barrier() { kernel_.instructions.push_back({Op::barrier}); }
void Builder::commit() { kernel_.instructions.push_back({Op::commit}); }

void Builder::wait(int pending_groups) {
    kernel_.instructions.push_back({Op::wait, {}, {}, pending_groups});
}

Variable Builder::variable(Value initial) {
    const Variable made{new_register(initial.operand.type)};
    assign(made, initial);
    return made;
}

Value Builder::read(Variable variable) {
    return {this, this->variable({this, variable.operand}).operand};
}

void Builder::assign(Variable variable, Value value) {
    const Operand source = as(variable.operand.type, value).operand;
    kernel_.instructions.push_back({Op::copy, {variable.operand}, {source}});
}

Value Builder::shuffle(Value x, const Expr& from_lane) {
    if (device().sub_group_size == 1 || x.operand.is_constant()) return x;
    expect(x.operand.type != Type::i64, "a shuffle moves 32 bits");
    return compute(Op::shuffle, x.operand.type, {x, value(from_lane, Type::i32)});
}

Value Builder::reduce(Value x, int lanes, const std::function<Value(Value, Value)>& combine) {
    expect(lanes <= device().sub_group_size, "a reduction is wider than a sub-group");
    for (int distance = 1; distance < lanes; distance *= 2) {
        x = combine(x, shuffle(x, lane_ ^ distance));
    }
    return x;
}

void Builder::matrix(DataType type, std::span<const Value> a, std::span<const Value> b,
                     std::span<const Variable> sums) {
    Instruction instruction{Op::matrix, {}, {}, static_cast<int>(type)};
    for (const Value& each : a) instruction.operands.push_back(as(Type::i32, each).operand);
    for (const Value& each : b) instruction.operands.push_back(as(Type::i32, each).operand);
    for (const Variable& each : sums) {
        instruction.operands.push_back(instruction.results.emplace_back(each.operand));
    }
    kernel_.instructions.push_back(std::move(instruction));
}

std::vector<Value> Builder::send(const Message& message, std::span<const Value> data) {
    const MessageType& type = message.type;
    Instruction instruction{Op::message, {}, {}, static_cast<int>(kernel_.messages.size())};
    for (const Value& each : data) instruction.operands.push_back(as(Type::i32, each).operand);
    std::vector<Value> results;
    if (type.operation == Operation::load && type.kind != MessageKind::async_copy) {
        for (int i = 0; i < type.count; ++i) {
            results.emplace_back(this, instruction.results.emplace_back(new_register(Type::i32)));
        }
    }
    if (!data.empty() && message.parameter != shared_memory) {
        kernel_.parameters.at(message.parameter).written = true;
    }
    kernel_.messages.push_back(message);
    kernel_.instructions.push_back(std::move(instruction));
    return results;
}

void Builder::note_access(const std::string& plan) {
    auto& plans = kernel_.access_plans;
    if (std::ranges::find(plans, plan) == plans.end()) plans.push_back(plan);
}

}  // namespace lanewise::gpu
