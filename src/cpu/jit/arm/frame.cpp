#include "cpu/jit/arm/frame.hpp"

#include <algorithm>
#include <bitset>

namespace lanewise::jit::arm {
namespace {

// The stack grows by no more than this between two touches, so that it cannot skip a guard page.
constexpr Index probe_interval = 4096;

// The caller keeps x19 to x28, and the low 64 bits of v8 to v15.
std::vector<Reg> pairs_to_save(const Program& program) {
    std::bitset<32> scalars;
    std::bitset<32> vectors;
    const auto note = [&](Reg reg) {
        if (reg) (reg.bank == Bank::scalar ? scalars : vectors).set(reg.id);
    };
    for (const Instruction& instruction : program.instructions) {
        note(instruction.out);
        std::ranges::for_each(instruction.temporaries, note);
    }

    std::vector<Reg> pairs;
    for (int id = 19; id < 28; id += 2) {
        if (scalars[id] || scalars[id + 1]) pairs.push_back({id, Bank::scalar});
    }
    for (int id = 8; id < 15; id += 2) {
        if (vectors[id] || vectors[id + 1]) pairs.push_back({id, Bank::vector});
    }
    return pairs;
}

}  // namespace

Frame::Frame(const Program& program)
    : vector_bytes_(Index{4} * program.lanes),
      scalar_slots_(program.vector_slots * vector_bytes_),
      scratch_(round_up(slot(Bank::scalar, program.scalar_slots), cache_line)),
      local_bytes_(round_up(scratch_ + program.scratch_bytes, cache_line)),
      saved_pairs_(pairs_to_save(program)) {
    if (local_bytes_ > 0 || !saved_pairs_.empty()) {
        saved_pairs_.insert(saved_pairs_.begin(), {frame_pointer, Bank::scalar});
    }
}

Index Frame::slot(Bank bank, Index number) const {
    return bank == Bank::vector ? number * vector_bytes_ : scalar_slots_ + number * 8;
}

void Frame::enter(Assembler& assembler) const {
    for (const auto [id, bank] : saved_pairs_) {
        assembler.emit(bank == Bank::scalar ? Form("stp x{}, x{}, [sp, #-16]!")
                                            : Form("stp d{}, d{}, [sp, #-16]!"),
                       id, id + 1);
        if (id == frame_pointer) assembler.add(frame_pointer, stack_pointer, 0);
    }
    if (local_bytes_ == 0) return;

    Index remaining = local_bytes_;
    for (; remaining + cache_line > probe_interval; remaining -= probe_interval) {
        assembler.add(stack_pointer, stack_pointer, -probe_interval);
        assembler.emit("str xzr, [sp]");
    }
    assembler.add(spare_register, stack_pointer, -std::max<Index>(remaining, 0));
    assembler.emit("and x{}, x{}, #-64", stack_pointer, spare_register);
}

void Frame::leave(Assembler& assembler) const {
    if (local_bytes_ > 0) {
        assembler.add(stack_pointer, frame_pointer, -16 * (std::ssize(saved_pairs_) - 1));
    }
    std::for_each(saved_pairs_.rbegin(), saved_pairs_.rend(), [&](Reg first) {
        assembler.emit(first.bank == Bank::scalar ? Form("ldp x{}, x{}, [sp], #16")
                                                  : Form("ldp d{}, d{}, [sp], #16"),
                       first.id, first.id + 1);
    });
    assembler.emit("ret");
}

}  // namespace lanewise::jit::arm
