#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cpu/jit/backend.hpp"

namespace lanewise::jit {

// How a target best multiplies one pair of types: sum[1 x lanes] += A[1 x k] B[k x lanes].
//
// The packing depends on the types alone. A is plain. A lane of packed B holds a group of k
// consecutive elements of one column, as they are, and zeros past the end of K:
//   s8 or u8 by s8 or u8   k = 4, summed exactly in s32
//   bf16 by bf16           k = 2
//   other floating types   k = 1; a row of B is `lanes` elements, however narrow
//
// One group is multiplied like this. Each value can be shared over a tile.
//   for (int part = 0; part < atom.parts; ++part) {
//       Vec x = b.dot_part_a(atom, b.dot_broadcast(atom, a_address, atom.k), part);
//       Vec y = b.dot_part_b(atom, b.dot_load_b(atom, b_address), part);
//       b.dot(atom, sum, x, y);
//   }
struct DotAtom {
    Dot dot = Dot::f32;
    DataType a = f32;  // In memory.
    DataType b = f32;
    DataType sum = f32;
    int k = 1;

    // More than 1 where a group takes as many dot products, each on a part of A and of B.
    int parts = 1;

    // Whether A's top bits are inverted as it is loaded, because the instruction wants the other
    // signedness. The sum is then too large by a_shift() times the sum of B's column. B is never
    // flipped: an instruction that mixes signs takes its operands in either order.
    bool flip_a = false;

    // Whether A is best loaded four groups at a time and multiplied by lane, not broadcast.
    bool by_lane = false;

    int temporaries = 0;   // The vector registers that it needs beside its operands, constants too.
    int operations = 1;    // The slots of the multiply-add pipes that all its parts take.
    int a_operations = 0;  // Those that it takes to prepare a loaded vector of A,
    int b_operations = 0;  // and of B.

    // What the atom adds to each element of A.
    [[nodiscard]] int a_shift() const { return flip_a ? (a == s8 ? 128 : -128) : 0; }

    // The bytes of one group in packed B.
    [[nodiscard]] Index lane_bytes() const { return Index{k} * bits_of(b) / 8; }

    // Tells apart the atoms of one target.
    [[nodiscard]] std::string name() const;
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

    // Whether a vector's two square roots and a division take less than a series in their place.
    bool quick_roots = false;

    // Whether a run of memory beyond L3 is written sooner by Builder::stream.
    bool streams_runs = false;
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

    // Whether Builder::stream writes a cache line without reading it first.
    bool streams_lines = false;

    // Whether the back end has Op::to_bf16. If not, the Builder expands it.
    bool converts_to_bf16 = false;

    // Whether Op::permute takes any index, modulo the lanes.
    bool permute_wraps = false;

    // For every pair of floating-point types, and every pair of s8 and u8.
    std::vector<DotAtom> atoms;

    // Where there is one, a faster atom for u8 by s8 that is exact only if all of A is below 128.
    std::optional<DotAtom> seven_bit_atom;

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
