#pragma once

#include <functional>

#include "gpu/ir/ir.hpp"

namespace lanewise::gpu {

struct Simulation {
    // The host memory of each parameter. It is never asked for a program's workspace.
    std::function<void*(const Parameter&)> pointer{};

    // If given, it is told the bytes that each lane's message touches in global memory.
    std::function<void(const Parameter&, Operation, Interval bytes)> observe{};
};

// Runs kernels on the CPU, one work-group after another, with each instruction done for all lanes.
// Throws Error (internal), naming the kernel, the instruction and the lane, on
//
// - a message that the device lacks, that is misaligned or breaks a rule of its surface, or that
//   strays from Parameter::bytes or from shared memory;
// - a race on shared memory, async copies included;
// - a read of a register that was never written;
// - an unspecified value that reaches global memory, an address or a branch;
// - a barrier or a sub-group's instruction that only some of its lanes reach;
// - a kernel that is too large for the device;
// - a pointer with less than its parameter's alignment.
void simulate(const Kernel& kernel, const Table& device, const Simulation& simulation);

// The workspace is the simulator's own, and starts as NaNs.
void simulate(const Program& program, const Table& device, const Simulation& simulation);

}  // namespace lanewise::gpu
