#pragma once

#include <functional>
#include <vector>

#include "cpu/jit/builder.hpp"
#include "cpu/sweep.hpp"

// The loops of kernels that go through src and dst together.
namespace lanewise::cpu {

struct Pointers {
    jit::Int src;
    jit::Int dst;
};

// A Sweep as a kernel sees it. A stride that is known to be 0 costs nothing.
struct Walk {
    jit::Int count;
    jit::Int src;
    jit::Int dst;
};

// Reads Sweep number `index` of those that lie at an address.
Walk load_walk(jit::Builder& b, const jit::Address& sweeps, int index = 0);

// Covers a walk with steps of the given sizes, each for as long as it fits. The body is generated
// once for each size; those that are 0, or no smaller than the one before, are left out.
void walk(jit::Builder& b, Pointers start, const Walk& along, const std::vector<int>& steps,
          const std::function<void(Pointers, int step)>& body);

// One element at a time.
void walk(jit::Builder& b, Pointers start, const Walk& along,
          const std::function<void(Pointers)>& body);

// Steps that cover any number of whole vectors and then `tail` elements: `vectors` at a time, what
// is left of them at once, and the tail.
std::vector<int> vector_steps(const jit::Builder& b, int vectors, int tail);

// The offsets 0, stride, 2 stride... of `count` neighbours, to be added to one moving pointer.
std::vector<jit::Int> multiples(jit::Int stride, int count);

}  // namespace lanewise::cpu
