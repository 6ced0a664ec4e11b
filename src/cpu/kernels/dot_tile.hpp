#pragma once

#include <functional>
#include <vector>

#include "cpu/jit/builder.hpp"

namespace lanewise::cpu {

// The sums of a register tile, and the outer products that add to them.
class DotTile {
public:
    // The groups along K that an atom can multiply by lane.
    static constexpr int quad = 4;

    // Groups count from wherever the caller's loop stands.
    struct Factors {
        std::function<jit::Address(int row, int group)> a;
        std::function<jit::Vec(int vector, int group)> b;  // As Builder::dot_load_b gives it.
        std::function<void(int group)> after_group = [](int) {};
    };

    // With several sets of sums, the groups take turns on them, which hides the latency of a small
    // tile. The sums start as zeros, or the first set as start(row, vector).
    DotTile(jit::Builder& b, const jit::DotAtom& atom, int rows, int vectors, int sets = 1,
            const std::function<jit::Vec(int, int)>& start = {});

    // The tallest tile of so many vectors that the registers hold.
    static int tallest(const jit::Target& target, const jit::DotAtom& atom, int vectors);

    // The most vectors of a tile of so few rows that it holds their elements, and no row of B.
    static int widest(const jit::Target& target, const jit::DotAtom& atom, int rows);

    // About how long one group takes.
    static double cycles(const jit::Target& target, const jit::DotAtom& atom, double rows,
                         double vectors, int sets = 1);

    // Adds the products of so many elements along K, unrolled.
    void multiply(const Factors& factors, int elements);

    // Leaves one set. It must come before the sums are read.
    void merge_sets();

    [[nodiscard]] const jit::VecVariable& sum(int row, int vector) const;

    void add(int row, int vector, jit::Vec term) const;

private:
    [[nodiscard]] const jit::VecVariable& held(int row, int vector, int group = 0) const {
        return sums_[(group % sets_ * rows_ + row) * vectors_ + vector];
    }

    void multiply_group(const Factors& factors, int group, int count);
    void multiply_wide_group(const Factors& factors, int group, int count);
    void multiply_quad(const Factors& factors, int first, int part);
    void multiply_paired_quad(const Factors& factors, int first);
    void multiply_paired_group(const Factors& factors, int group, int count);
    void multiply_pairs(const std::vector<jit::Vec>& pairs, int vector, jit::Vec first,
                        jit::Vec second);
    void exchange(int first_group, int second_group);

    jit::Builder& b_;
    const jit::DotAtom& atom_;
    int rows_;
    int vectors_;
    int sets_;

    // Whether neighbouring rows are multiplied as matrices. Until the sets are merged, the even
    // row's register then holds the even columns of both, and the odd row's the odd ones.
    bool paired_;

    std::vector<jit::VecVariable> sums_;
};

}  // namespace lanewise::cpu
