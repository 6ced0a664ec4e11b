#include "cpu/kernels/dot_tile.hpp"

namespace lanewise::cpu {

using namespace jit;

DotTile::DotTile(Builder& b, const DotAtom& atom, int rows, int vectors, int sets,
                 const std::function<Vec(int, int)>& start)
    : b_(b), atom_(atom), rows_(rows), vectors_(vectors), sets_(sets) {
    for (int i = 0; i < sets * rows * vectors; ++i) {
        const bool given = start && i < rows * vectors;
        sums_.push_back(b.vector_variable(given ? start(i / vectors, i % vectors) : 0.0F));
    }
}

int DotTile::tallest(const Target& target, const DotAtom& atom, int vectors) {
    const int registers = target.vector_registers - atom.temporaries;
    const int rows = (registers - vectors - 1) / vectors;
    return atom.by_lane ? std::min(rows, (registers - 2) / (vectors + 1)) : rows;
}

double DotTile::cycles(const Target& target, const DotAtom& atom, double rows, double vectors,
                       int sets) {
    const Core& core = target.core;
    const double a_loads = atom.by_lane ? rows / quad : rows;
    const double operations = rows * vectors * atom.operations + a_loads * atom.a_operations +
                              vectors * atom.b_operations;
    return std::max({operations / core.multiply_adds, atom.parts * (a_loads + vectors) / core.loads,
                     atom.parts * core.latency / sets});
}

void DotTile::multiply(const Factors& factors, int elements) {
    int group = 0;
    for (; atom_.by_lane && (group + quad) * atom_.k <= elements; group += quad) {
        for (int part = 0; part < atom_.parts; ++part) multiply_quad(factors, group, part);
    }
    for (; group * atom_.k < elements; ++group) {
        multiply_group(factors, group, std::min(atom_.k, elements - group * atom_.k));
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
            for (int v = 0; v < vectors_; ++v) b_.dot(atom_, sum(row, v, group), element, b_row[v]);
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
                b_.dot(atom_, sum(row, v, group), quads[row], pair[v % 2], group - first);
            }
        }
        if (part == 0) factors.after_group(group);
    }
}

void DotTile::merge_sets() {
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
