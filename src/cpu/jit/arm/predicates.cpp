#include "cpu/jit/arm/predicates.hpp"

#include <algorithm>

namespace lanewise::jit::arm {
namespace {

std::uint64_t first_lanes(int count) { return count == 64 ? ~0ULL : (1ULL << count) - 1; }

}  // namespace

Predicates::Predicates(Assembler& assembler, const Program& program, int hardware_bytes)
    : assembler_(assembler), lanes_(program.lanes), resident_{first_lanes(lanes_)} {
    if (4 * lanes_ == hardware_bytes) {
        assembler_.emit("ptrue p{}.b", all);
    } else {
        load(all, resident_[all]);
    }
    for (const Instruction& instruction : program.instructions) {
        const Lanes lanes = lanes_of(instruction);
        const auto reg = static_cast<int>(resident_.size());
        if (reg < transient && std::ranges::count(resident_, lanes) == 0) {
            load(reg, lanes);
            resident_.push_back(lanes);
        }
    }
}

int Predicates::of(const Instruction& instruction) {
    const Lanes lanes = lanes_of(instruction);
    const auto found = std::ranges::find(resident_, lanes);
    if (found != resident_.end()) return static_cast<int>(found - resident_.begin());
    load(transient, lanes);
    return transient;
}

Predicates::Lanes Predicates::lanes_of(const Instruction& instruction) const {
    const int count = instruction.count;
    switch (instruction.op) {
        case Op::load:
        case Op::store:
        case Op::keep_first: return first_lanes(count);
        case Op::interleave_even:
        case Op::interleave_odd:
            // Shorter groups have instructions of their own.
            if (count >= 4) {
                Lanes even_groups = 0;
                for (int at = 0; at < lanes_; at += 2 * count) {
                    even_groups |= first_lanes(count) << at;
                }
                return even_groups;
            }
            [[fallthrough]];
        default: return first_lanes(lanes_);
    }
}

// In memory a predicate has a bit for each byte of a vector, so four for a lane.
void Predicates::load(int reg, Lanes lanes) {
    std::array<std::uint32_t, 8> words{};
    for (int lane = 0; lane < lanes_; ++lane) {
        if ((lanes >> lane & 1) != 0) words[lane / 8] |= 0xfU << lane % 8 * 4;
    }
    assembler_.refer("adr x{}, .{:+}", spare_register, words);
    assembler_.access("ldr p{}, [x{}]", {reg}, {.base = spare_register});
}

}  // namespace lanewise::jit::arm
