#include "cpu/jit/arm/peephole.hpp"

#include <algorithm>
#include <span>

#include "cpu/jit/arm/assembler.hpp"

namespace lanewise::jit::arm {
namespace {

constexpr Index vector_bytes = 16;

// How many instructions may lie between the two halves of a pair.
constexpr Index pairing_window = 8;

bool is_control(Op op) {
    return op == Op::loop || op == Op::end_loop || op == Op::when || op == Op::end_when;
}

bool is_store(Op op) { return op == Op::store || op == Op::scalar_store; }

bool among(std::span<const Reg> registers, Reg reg) {
    return std::ranges::find(registers, reg) != registers.end();
}

bool writes(const Fused& step, Reg reg) {
    return reg &&
           (step.out == reg || among(step.temporaries, reg) ||
            (step.second == reg && !is_store(step.op)) || (step.base == reg && step.advance != 0));
}

bool touches(const Fused& step, Reg reg) {
    return writes(step, reg) || among(step.inputs(), reg) || step.second == reg;
}

// Whether a load can move up past another instruction, or a store down past it.
bool can_pass(const Fused& access, const Fused& other) {
    if (is_control(other.op) || writes(other, access.base) || writes(other, access.index)) {
        return false;
    }
    if (is_store(access.op)) return !other.base && !writes(other, access.data());
    return !is_store(other.op) && !touches(other, access.data());
}

bool are_neighbours(const Fused& a, const Fused& b) {
    const Index distance = difference(a.offset, b.offset);
    return a.moves_whole_vector() && !a.second && a.advance == 0 &&
           is_store(a.op) == is_store(b.op) && a.base == b.base && a.index == b.index &&
           (distance == vector_bytes || distance == -vector_bytes) &&
           (is_store(a.op) || a.out != b.out);
}

// Adds `access` to the steps as half of a pair, if its other half is among the last of them. A
// pair of loads takes the earlier place, and a pair of stores the later.
bool pair_up(std::vector<Fused>& steps, const Fused& access) {
    if (!access.moves_whole_vector()) return false;
    const auto stop = steps.rbegin() + std::min(pairing_window + 1, std::ssize(steps));
    const auto other = std::find_if(
        steps.rbegin(), stop, [&](const Fused& step) { return are_neighbours(step, access); });
    if (other == stop) return false;

    const Fused& moved = is_store(access.op) ? *other : access;
    const auto lets_pass = [&](const Fused& step) { return can_pass(moved, step); };
    if (!std::all_of(steps.rbegin(), other, lets_pass)) return false;

    const bool ascending = difference(access.offset, other->offset) > 0;
    Fused pair = ascending ? *other : access;
    pair.second = ascending ? access.data() : other->data();
    if (is_store(access.op)) {
        steps.erase(std::next(other).base());
        steps.push_back(pair);
    } else {
        *other = pair;
    }
    return true;
}

// Folds `pointer += bytes` into the last step that uses the pointer, if that one can take it.
bool fold_increment(std::vector<Fused>& steps, const Fused& add) {
    if (add.op != Op::scalar_add || add.in[1] || add.out != add.in[0]) return false;
    const auto last = std::find_if(steps.rbegin(), steps.rend(), [&](const Fused& step) {
        return is_control(step.op) || touches(step, add.out);
    });
    if (last == steps.rend() || !last->moves_whole_vector()) return false;

    const Field& range = last->second ? table::pair_offset : table::increment;
    if (last->index || last->offset != 0 || last->advance != 0 || !range.holds(add.immediate)) {
        return false;
    }
    last->advance = add.immediate;
    return true;
}

}  // namespace

bool Fused::moves_whole_vector() const {
    if (op == Op::dot_load_quad) return true;
    return (op == Op::load || op == Op::store) && count * bytes_of(type) == vector_bytes;
}

std::vector<Fused> fuse_accesses(const std::vector<Instruction>& instructions) {
    std::vector<Fused> steps;
    steps.reserve(instructions.size());
    for (const Instruction& instruction : instructions) {
        const Fused step{instruction};
        if (!pair_up(steps, step) && !fold_increment(steps, step)) steps.push_back(step);
    }
    return steps;
}

}  // namespace lanewise::jit::arm
