#include "cpu/jit/atoms.hpp"

#include <algorithm>

#include "core/types.hpp"

namespace lanewise::jit {
namespace {

// What it takes to turn a loaded element into f32: see builder_conversions.cpp.
struct Widening {
    int operations = 0;
    int registers = 0;
};

Widening widening(DataType type) {
    switch (type) {
        case f32: return {};
        case f8_e4m3: return {.operations = 8, .registers = 4};
        case f8_e5m2: return {.operations = 4};
        default: return {.operations = 1};
    }
}

DotAtom float_atom(const DotProducts& products, int lanes, DataType a, DataType b) {
    DotAtom atom{.a = a, .b = b, .by_lane = products.by_lane};
    if (a == bf16 && b == bf16) {
        atom.k = 2;
        if (products.bf16_pairs) {
            atom.dot = Dot::bf16;
        } else {
            atom.parts = atom.operations = atom.a_operations = atom.b_operations = 2;
            atom.temporaries = 1;  // The mask.
        }
    } else if (a == f16 && b == f16 && products.widening_f16) {
        atom.dot = Dot::f16;
    } else {
        atom.by_lane = products.by_lane && (a == f32 || lanes == 4);
        atom.temporaries = std::max(widening(a).registers, widening(b).registers);
        atom.a_operations = widening(a).operations;
        atom.b_operations = widening(b).operations;
    }
    return atom;
}

DotAtom byte_atom(const DotProducts& products, DataType a, DataType b) {
    DotAtom atom{.a = a, .b = b, .sum = s32, .k = 4};
    if (products.same_signs || products.mixed_signs) {
        atom.flip_a = !(a == b ? products.same_signs : products.mixed_signs);
        const bool mixed = (a != b) != atom.flip_a;
        const Dot same = b == s8 ? Dot::s8_s8 : Dot::u8_u8;
        const Dot other = b == s8 ? Dot::u8_s8 : Dot::s8_u8;
        atom.dot = mixed ? other : same;
        atom.by_lane = products.by_lane;
    } else if (products.split_bytes) {
        atom.dot = b == s8 ? Dot::s8_split : Dot::u8_split;
        atom.flip_a = a != b;
        atom.temporaries = 2;
        atom.operations = 4;
        atom.a_operations = atom.b_operations = 1;
    } else {
        atom.dot = Dot::s16;
        atom.parts = 2;
        atom.temporaries = 1;
        atom.operations = 4;
        atom.a_operations = a == s8 ? 3 : 2;
        atom.b_operations = b == s8 ? 3 : 2;
    }
    if (atom.flip_a) {
        ++atom.temporaries;
        ++atom.a_operations;
    }
    return atom;
}

}  // namespace

std::vector<DotAtom> atoms_for(const DotProducts& products, int lanes) {
    std::vector<DotAtom> atoms;
    for (const DataType a : number_types) {
        for (const DataType b : number_types) {
            if (is_float(a) && is_float(b)) atoms.push_back(float_atom(products, lanes, a, b));
            if (is_int8(a) && is_int8(b)) atoms.push_back(byte_atom(products, a, b));
        }
    }
    return atoms;
}

// Arm's extensions that mix signs and multiply bf16 bring the matrices too, with A as the unsigned
// one.
bool has_matrix_form(const Target& target, const DotAtom& atom) {
    if (!atom.by_lane || atom.k == 1 || atom.dot == Dot::s8_u8) return false;
    return target.atom(bf16, bf16)->dot == Dot::bf16;
}

}  // namespace lanewise::jit
