#include "cpu/kernels/dot_tile.hpp"

#include <utility>

#include "core/fail.hpp"
#include "cpu/jit/atoms.hpp"

namespace lanewise::cpu {

using namespace jit;

namespace {

// In a smaller tile, interleaving the factors takes as long as the matrices save.
bool gains_by_pairs(const Target& target, const DotAtom& atom, double rows, double vectors,
                    int sets) {
    return sets == 1 && rows >= 4 && vectors >= 2 && has_matrix_form(target, atom);
}

}  // namespace

DotTile::DotTile(Builder& b, const DotAtom& atom, int rows, int vectors, int sets,
                 const std::function<Vec(int, int)>& start)
    : b_(b),
      atom_(atom),
      rows_(rows),
      vectors_(vectors),
      sets_(sets),
      paired_(gains_by_pairs(b.target(), atom, rows, vectors, sets)) {
    for (int i = 0; i < sets * rows * vectors; ++i) {
        const bool given = start && i < rows * vectors;
        sums_.push_back(b.vector_variable(given ? start(i / vectors, i % vectors) : 0.0F));
    }
    if (paired_ && start) exchange(2, 1);
}

int DotTile::tallest(const Target& target, const DotAtom& atom, int vectors) {
    const int registers = target.vector_registers - atom.temporaries;
    const int rows = (registers - vectors - 1) / vectors;
    return atom.by_lane ? std::min(rows, (registers - 2) / (vectors + 1)) : rows;
}

int DotTile::widest(const Target& target, const DotAtom& atom, int rows) {
    return (target.vector_registers - atom.temporaries - rows - 1) / rows;
}

double DotTile::cycles(const Target& target, const DotAtom& atom, double rows, double vectors,
                       int sets) {
    const Core& core = target.core;
    const double a_loads = atom.by_lane ? rows / quad : rows;
    const double products = gains_by_pairs(target, atom, rows, vectors, sets)
                                ? rows * vectors / 2 + a_loads + vectors
                                : rows * vectors * atom.operations;
    const double operations = products + a_loads * atom.a_operations + vectors * atom.b_operations;
    return std::max({operations / core.multiply_adds, atom.parts * (a_loads + vectors) / core.loads,
                     atom.parts * core.latency / sets});
}

void DotTile::multiply(const Factors& factors, int elements) {
    int group = 0;
    for (; atom_.by_lane && (group + quad) * atom_.k <= elements; group += quad) {
        for (int part = 0; part < atom_.parts; ++part) {
            paired_ ? multiply_paired_quad(factors, group) : multiply_quad(factors, group, part);
        }
    }
    for (; group * atom_.k < elements; ++group) {
        const int count = std::min(atom_.k, elements - group * atom_.k);
        if (paired_) {
            multiply_paired_group(factors, group, count);
        } else if (rows_ > tallest(b_.target(), atom_, vectors_)) {
            multiply_wide_group(factors, group, count);
        } else {
            multiply_group(factors, group, count);
        }
        factors.after_group(group);
    }
}

// Holds a row of B, and broadcasts A's elements one after another. Each part loads them anew, which
// is cheaper than the registers to keep them.
void DotTile::multiply_group(const Factors& factors, int group, int count) {
    for (int part = 0; part < std::min(atom_.parts, count); ++part) {
        std::vector<Vec> b_row(vectors_);
        for (int v = 0; v < vectors_; ++v)
            b_row[v] = b_.dot_part_b(atom_, factors.b(v, group), part);
        for (int row = 0; row < rows_; ++row) {
            const Vec whole = b_.dot_broadcast(atom_, factors.a(row, group), count);
            const Vec element = b_.dot_part_a(atom_, whole, part);
            for (int v = 0; v < vectors_; ++v)
                b_.dot(atom_, held(row, v, group), element, b_row[v]);
        }
    }
}

// Holds an element of each row of A, and loads B's vectors one after another.
void DotTile::multiply_wide_group(const Factors& factors, int group, int count) {
    for (int part = 0; part < std::min(atom_.parts, count); ++part) {
        std::vector<Vec> elements(rows_);
        for (int row = 0; row < rows_; ++row) {
            const Vec whole = b_.dot_broadcast(atom_, factors.a(row, group), count);
            elements[row] = b_.dot_part_a(atom_, whole, part);
        }
        for (int v = 0; v < vectors_; ++v) {
            const Vec columns = b_.dot_part_b(atom_, factors.b(v, group), part);
            for (int row = 0; row < rows_; ++row)
                b_.dot(atom_, held(row, v, group), elements[row], columns);
        }
    }
}

// Holds four groups of each row of A, and loads B's vectors two at a time.
void DotTile::multiply_quad(const Factors& factors, int first, int part) {
    std::vector<Vec> quads(rows_);
    for (int row = 0; row < rows_; ++row) {
        quads[row] = b_.dot_part_a(atom_, b_.dot_load_quad(atom_, factors.a(row, first)), part);
    }
    for (int group = first; group < first + quad; ++group) {
        const auto load_b = [&](int v) { return b_.dot_part_b(atom_, factors.b(v, group), part); };
        std::array<Vec, 2> pair;
        for (int v = 0; v < vectors_; ++v) {
            if (v % 2 == 0) pair[0] = load_b(v);
            if (v % 2 == 0 && v + 1 < vectors_) pair[1] = load_b(v + 1);
            for (int row = 0; row < rows_; ++row) {
                b_.dot(atom_, held(row, v, group), quads[row], pair[v % 2], group - first);
            }
        }
        if (part == 0) factors.after_group(group);
    }
}

// Two groups at a time. An odd last row is multiplied by lane.
void DotTile::multiply_paired_quad(const Factors& factors, int first) {
    const auto load_quad = [&](int row) { return b_.dot_load_quad(atom_, factors.a(row, first)); };
    const bool has_odd_row = rows_ % 2 != 0;
    const Vec odd_row = has_odd_row ? load_quad(rows_ - 1) : 0.0F;
    for (int lane = 0; lane < quad; lane += 2) {
        std::vector<Vec> pairs;
        for (int row = 0; row + 1 < rows_; row += 2) {
            const Vec upper = load_quad(row);
            const Vec lower = load_quad(row + 1);
            pairs.push_back(lane == 0 ? b_.interleave_even(upper, lower, 2)
                                      : b_.interleave_odd(upper, lower, 2));
        }
        for (int v = 0; v < vectors_; ++v) {
            const std::array groups{factors.b(v, first + lane), factors.b(v, first + lane + 1)};
            for (int i = 0; has_odd_row && i < 2; ++i)
                b_.dot(atom_, held(rows_ - 1, v), odd_row, groups[i], lane + i);
            multiply_pairs(pairs, v, groups[0], groups[1]);
        }
        factors.after_group(first + lane);
        factors.after_group(first + lane + 1);
    }
}

// The matrices' second group is zeros in A, and minus zeros in B, whose product changes no bit of a
// sum.
void DotTile::multiply_paired_group(const Factors& factors, int group, int count) {
    const auto load_a = [&](int row) {
        return b_.dot_broadcast(atom_, factors.a(row, group), count);
    };
    std::vector<Vec> pairs;
    for (int row = 0; row + 1 < rows_; row += 2) {
        const Vec upper = load_a(row);
        pairs.push_back(b_.interleave_even(b_.interleave_even(upper, load_a(row + 1), 2), 0.0F, 1));
    }
    const bool has_odd_row = rows_ % 2 != 0;
    const Vec odd_row = has_odd_row ? load_a(rows_ - 1) : 0.0F;
    for (int v = 0; v < vectors_; ++v) {
        const Vec columns = factors.b(v, group);
        if (has_odd_row) b_.dot(atom_, held(rows_ - 1, v), odd_row, columns);
        multiply_pairs(pairs, v, columns, Vec::from_bits(0x80008000));
    }
}

// `first` and `second` are two groups of one vector of B.
void DotTile::multiply_pairs(const std::vector<Vec>& pairs, int vector, Vec first, Vec second) {
    const std::array columns{b_.interleave_even(first, second, 1),
                             b_.interleave_odd(first, second, 1)};
    for (int row = 0; row < 2 * std::ssize(pairs); ++row) {
        b_.dot(atom_, held(row, vector), pairs[row / 2], columns[row % 2], as_matrices);
    }
}

// Interleaves the sums of each pair of rows twice: by 2 and 1 lanes to pair them, and by 1 and 2 to
// part them.
void DotTile::exchange(int first_group, int second_group) {
    for (int row = 0; row + 1 < rows_; row += 2) {
        for (int v = 0; v < vectors_; ++v) {
            const Vec even = b_.interleave_even(held(row, v), held(row + 1, v), first_group);
            const Vec odd = b_.interleave_odd(held(row, v), held(row + 1, v), first_group);
            held(row, v).set(b_.interleave_even(even, odd, second_group));
            held(row + 1, v).set(b_.interleave_odd(even, odd, second_group));
        }
    }
}

const VecVariable& DotTile::sum(int row, int vector) const {
    expect(!paired_, "a tile's sums are read before its sets are merged");
    return held(row, vector);
}

void DotTile::merge_sets() {
    if (std::exchange(paired_, false)) exchange(1, 2);
    const int size = rows_ * vectors_;
    for (int i = size; i < std::ssize(sums_); ++i) add(i % size / vectors_, i % vectors_, sums_[i]);
    sums_.erase(sums_.begin() + size, sums_.end());
    sets_ = 1;
}

void DotTile::add(int row, int vector, Vec term) const {
    const VecVariable& total = sum(row, vector);
    total.set(atom_.sum == f32 ? total + term : b_.integer_add(total, term));
}

}  // namespace lanewise::cpu
