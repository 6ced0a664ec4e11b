#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cpu/jit/backend.hpp"

namespace lanewise::jit {

// How a target best multiplies one pair of types: sum[1 x lanes] += A[1 x k] B[k x lanes].
// Packed B holds, in each 32-bit lane, the k elements of one column, each widened to 32 / k bits.
struct DotAtom {
    Dot dot = Dot::f32;
    DataType a = f32;
    DataType b = f32;
    DataType sum = f32;
    int k = 1;

    // Whether A is best loaded four groups at a time and multiplied by lane, not broadcast.
    bool by_lane = false;

    int temporaries = 0;  // The vector registers that one atom needs beside its operands.
    int operations = 1;   // The slots of the multiply-add pipes that it takes.
};

// What the cost models know of a core. The figures are fixed for a kind of CPU and never timed,
// so that a problem gets the same strategy, and the same bits, in every process.
struct Core {
    double multiply_adds = 2;  // Vector instructions a cycle.
    double loads = 2;          // Likewise.
    double latency = 4;        // Of a multiply-add, in cycles.

    // Bytes a cycle that one core can stream.
    double l2_bandwidth = 32;
    double l3_bandwidth = 12;
    double memory_bandwidth = 6;
};

// Everything that a generator or a strategy may know about an instruction set.
struct Target {
    std::string name;
    std::string architecture;
    bool runnable = false;

    int lanes = 0;
    int vector_registers = 0;
    int max_tile_rows = 0;  // Rows of A that can have a pointer, and by lane a register, each.

    // Whether base + index + offset is a single addressing mode. If not, loops bump pointers.
    bool indexed_addressing = false;

    // Whether a loop that streams from L2 gains by prefetching into L1.
    bool prefetch_streams = false;

    std::vector<DotAtom> atoms;
    Core core;
    std::shared_ptr<const Backend> backend;  // Null for the interpreter.

    [[nodiscard]] Index vector_bytes() const { return Index{4} * lanes; }

    // Null if the target has no atom for these types.
    [[nodiscard]] const DotAtom* atom(DataType a, DataType b) const;
};

// Every target; of those that one CPU runs, the fastest first. The interpreter is last.
std::span<const Target> targets();

// An empty name means LANEWISE_TARGET, or else the fastest runnable. Rejects an unknown name.
const Target& find_target(std::string_view name);

}  // namespace lanewise::jit
