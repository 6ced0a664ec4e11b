#include "gpu/simulator/machine.hpp"

#include "core/fail.hpp"

namespace lanewise::gpu {

Machine::Machine(const Kernel& running, const Table& table)
    : kernel(running),
      device(table),
      lanes(running.group_size),
      registers_(running.registers.size()) {
    if (lanes > device.max_group_size || lanes > static_cast<int>(max_lanes) ||
        kernel.shared_bytes > device.shared_bytes ||
        kernel.sub_group_size != device.sub_group_size) {
        fault(0, "it does not fit " + device.name);
    }
    for (int lane = 0; lane < lanes; ++lane) everyone.set(lane);
}

void Machine::start(Index number) {
    group = number;
    active = everyone;
    for (Register& each : registers_) each.written.reset();
}

const Machine::Register& Machine::read(const Operand& operand) {
    if (!operand.is_constant()) {
        const Register& found = unchecked(operand);
        if (found.written != active)
            forbid(active & ~found.written, "it reads an unwritten register");
        return found;
    }
    const Index value =
        operand.type == Type::i64 ? operand.bits : static_cast<std::int32_t>(operand.bits);
    Register& constant = constants_[value];
    constant.values.resize(lanes, value);
    return constant;
}

const Machine::Register& Machine::read_specified(const Operand& operand, const Lanes& where) {
    const Register& found = read(operand);
    forbid(found.unspecified & where, "it needs a value that is unspecified");
    return found;
}

Machine::Register& Machine::write(const Operand& operand) {
    Register& found = unchecked(operand);
    found.values.resize(lanes);
    found.written = active;
    found.unspecified.reset();
    return found;
}

std::vector<int> Machine::active_sub_groups() const {
    std::vector<int> firsts;
    const bool all = active == everyone;
    for (int first = 0; first < lanes; first += kernel.sub_group_size) {
        for (int lane = first; !all && lane < first + kernel.sub_group_size; ++lane) {
            if (active[lane] != active[first]) fault(lane, "only a part of its sub-group is here");
        }
        if (active[first]) firsts.push_back(first);
    }
    return firsts;
}

void Machine::fault(int lane, const std::string& what) const {
    internal_error(text("kernel {}, group {}, lane {}: {}{}", kernel.name, group, lane, what,
                        instruction ? ", in: " + instruction->to_string(kernel) : ""));
}

void Machine::forbid(const Lanes& culprits, const char* what) const {
    if (culprits.none()) return;
    int lane = 0;
    while (!culprits[lane]) ++lane;
    fault(lane, what);
}

}  // namespace lanewise::gpu
