#include "cpu/jit/liveness.hpp"

#include <limits>

#include "core/fail.hpp"

namespace lanewise::jit {
namespace {

bool opens(Op op) { return op == Op::loop || op == Op::when; }
bool closes(Op op) { return op == Op::end_loop || op == Op::end_when; }

std::vector<Region> find_regions(const Program& program) {
    std::vector<Region> regions;
    std::vector<std::size_t> open;
    for (int position = 0; position < std::ssize(program.instructions); ++position) {
        const Op op = program.instructions[position].op;
        if (opens(op)) {
            for (const std::size_t outer : open) regions[outer].holds_loop |= op == Op::loop;
            open.push_back(regions.size());
            regions.push_back({.begin = position, .is_loop = op == Op::loop});
        } else if (closes(op)) {
            regions[open.back()].end = position;
            open.pop_back();
        }
    }
    return regions;
}

}  // namespace

int Lifetime::next_use(int position) const {
    const auto use = std::ranges::lower_bound(uses, position);
    return use != uses.end() ? *use : std::numeric_limits<int>::max() / 4;
}

Liveness::Liveness(const Program& program)
    : values(program.registers), regions(find_regions(program)) {
    const int length = static_cast<int>(program.instructions.size());
    std::vector<int> valid_until(values.size(), -1);
    for (const Constant& constant : program.constants) valid_until[constant.reg.id] = length;

    std::vector<Region> open;
    auto next_region = regions.begin();
    for (int position = 0; position < length; ++position) {
        const auto use = [&](Reg reg) {
            expect(position <= valid_until[reg.id], "a value is used outside its loop or branch");
            Lifetime& value = values[reg.id];
            value.bank = reg.bank;
            value.uses.push_back(position);
            const auto around = std::ranges::find_if(open, [&](const Region& region) {
                return region.is_loop && region.begin > value.first;
            });
            value.last = std::max(value.last, around != open.end() ? around->end : position);
        };

        const Instruction& instruction = program.instructions[position];
        for (const Reg reg : instruction.inputs()) {
            if (reg) use(reg);
        }
        if (const Reg out = instruction.out) {
            if (valid_until[out.id] < 0) {
                values[out.id].first = position;
                valid_until[out.id] = open.empty() ? length : open.back().end;
            }
            use(out);
        }
        if (opens(instruction.op)) open.push_back(*next_region++);
        if (closes(instruction.op)) open.pop_back();
    }
}

}  // namespace lanewise::jit
