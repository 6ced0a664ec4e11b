#include "gpu/access/access.hpp"

#include "core/fail.hpp"

namespace lanewise::gpu {
namespace {

void note(Builder& b, const char* verb, const View& view, const AccessPlan& plan) {
    const bool shared = view.buffer.space() == Space::shared;
    b.note_access(text("{} {}{}, {}x{} of {}:\n{}", verb, view.name,
                       shared ? " in shared memory" : "", view.shape[0], view.shape[1],
                       name_of(view.buffer.type), plan.to_string(view.buffer.type)));
}

Message lowered(Builder& b, const View& view, const PlannedMessage& planned, const Access& access) {
    const auto narrow = [&](const Expr& expr) { return b.value(expr, Type::i32).operand; };
    return {.type = planned.type,
            .parameter = view.buffer.parameter,
            .cache = access.cache,
            .offset = b.value(planned.offset).operand,
            .mask = narrow(planned.mask),
            .zero_fill = access.zero_fill,
            .shared_offset = narrow(planned.shared_offset),
            .width = narrow(planned.width),
            .height = narrow(planned.height),
            .x = narrow(planned.x),
            .y = narrow(planned.y),
            .pitch = planned.pitch};
}

// The element of a message's registers that has this number.
Value element_of(Builder& b, std::span<const Value> registers, int unit, DataType type,
                 int number) {
    if (type == s64) {
        const auto words = registers.subspan(2 * static_cast<std::size_t>(number), 2);
        return b.bit_or(b.shift_left(b.as(Type::i64, words[1]), 32),
                        b.bit_and(words[0], b.value(Index{0xFFFFFFFF})));
    }
    const auto bytes = static_cast<int>(bytes_of(type));
    const int parts = unit / bytes;
    const Value word = registers[number / parts];
    if (type == f32) return b.as(Type::f32, word);
    return parts == 1 ? word : b.unpack(word, bytes, number % parts);
}

std::vector<Value> registers_of(Builder& b, const Fragment& fragment,
                                const PlannedMessage& message) {
    const auto bytes = static_cast<int>(bytes_of(fragment.type));
    std::vector<Value> registers;
    std::vector<Value> parts;
    for (const int slot : message.slots) {
        const Value value = fragment.values.at(slot);
        if (fragment.type == s64) {
            registers.push_back(b.as(Type::i32, value));
            registers.push_back(b.as(Type::i32, b.shift_right(b.as(Type::i64, value), 32)));
            continue;
        }
        parts.push_back(value);
        if (std::ssize(parts) * bytes < message.type.unit) continue;
        registers.push_back(b.pack(parts, bytes));
        parts.clear();
    }
    return registers;
}

// An integer that f32 holds exactly, and that rounds to the same bf16 as x.
Value rounded_to_odd(Builder& b, Value x) {
    const Value low = Value::from_bits(0xFF);
    const Value sticky = b.integer_add(b.bit_and(x, low), low);
    const Value beyond = b.shift_right(b.integer_add(x, Value::from_bits(1U << 24U)), 25);
    return b.select(beyond, b.bit_and(b.bit_or(x, sticky), Value::from_bits(~0xFFU)), x);
}

void write(Builder& b, const View& view, const Fragment& given, Operation operation, Cache cache) {
    const Fragment fragment = convert(b, given, view.buffer.type);
    Access access = fragment.alike();
    access.cache = cache;
    const AccessPlan plan = plan_access(b, view, operation, access);
    note(b, operation == Operation::store ? "store" : "add to", view, plan);
    for (const PlannedMessage& message : plan.messages) {
        const std::vector<Value> data = registers_of(b, fragment, message);
        b.send(lowered(b, view, message, access), data);
    }
}

}  // namespace

Fragment load(Builder& b, const View& view, const Access& access) {
    const DataType type = view.buffer.type;
    const AccessPlan plan = plan_access(b, view, Operation::load, access);
    note(b, "load", view, plan);
    const Type held = type == f32 ? Type::f32 : type == s64 ? Type::i64 : Type::i32;
    Fragment fragment{access.scope, plan.layout, type,
                      std::vector(plan.slots, b.as(held, Value::from_bits(0)))};
    for (const PlannedMessage& message : plan.messages) {
        const std::vector<Value> registers = b.send(lowered(b, view, message, access));
        for (int i = 0; i < std::ssize(message.slots); ++i) {
            fragment.values[message.slots[i]] =
                element_of(b, registers, message.type.unit, type, i);
        }
    }
    for (const auto& [slot, other] : plan.repeats) fragment.values[slot] = fragment.values[other];
    return fragment;
}

Fragment convert(Builder& b, Fragment fragment, DataType type) {
    if (fragment.type == type) return fragment;
    for (Value& value : fragment.values) {
        if (fragment.type == s32 && type == bf16) value = rounded_to_odd(b, value);
        value = b.encode(b.decode(value, fragment.type), type);
    }
    fragment.type = type;
    return fragment;
}

void store(Builder& b, const View& view, const Fragment& fragment, Cache cache) {
    write(b, view, fragment, Operation::store, cache);
}

void atomic_add(Builder& b, const View& view, const Fragment& fragment) {
    expect(view.buffer.type == f32, "only f32 is added atomically");
    write(b, view, fragment, Operation::atomic_add, Cache::normal);
}

void prefetch(Builder& b, const View& view, const Access& access) {
    const AccessPlan plan = plan_access(b, view, Operation::prefetch, access);
    note(b, "prefetch", view, plan);
    for (const PlannedMessage& message : plan.messages) b.send(lowered(b, view, message, access));
}

bool copy_async(Builder& b, const View& from, const View& to, const Access& access) {
    if (!b.device().has(MessageKind::async_copy)) return false;
    const AccessPlan plan = plan_copy(b, from, to, access);
    note(b, "copy", from, plan);
    for (const PlannedMessage& message : plan.messages) {
        b.when(message.shared_mask, [&] { b.send(lowered(b, from, message, access)); });
    }
    return !plan.messages.empty();
}

Fragment filled(Builder& b, const View& view, Value value, const Access& access) {
    const AccessPlan plan = plan_access(b, view, Operation::store, access);
    return {access.scope, plan.layout, f32, std::vector(plan.slots, b.as(Type::f32, value))};
}

Expr is_inside(const Builder& b, const View& view, const Fragment& fragment, int slot) {
    const Point point = point_of(b, fragment.layout, fragment.scope, slot);
    return at(view.inside(), point) && point[0] < view.shape[0] && point[1] < view.shape[1];
}

}  // namespace lanewise::gpu
