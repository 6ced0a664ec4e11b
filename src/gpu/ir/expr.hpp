#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/integers.hpp"
#include "lanewise/layout.hpp"

namespace lanewise::gpu {

struct Atom;

// An index: a whole number that may differ from lane to lane. It is an immutable value in a normal
// form, a constant plus multiples of atoms, and each operation simplifies by the ranges of its
// operands. So `(8 * q + 3) / 16` is `q / 2`, and a bound that always holds is the constant 1.
//
// A condition is an Expr that is 0 or 1. No code exists until Builder::value asks for it.
class Expr {
public:
    struct Term {
        std::shared_ptr<const Atom> atom;
        Index coefficient = 1;
    };

    Expr(Index constant = 0) : constant_(constant) {}
    Expr(int constant) : constant_(constant) {}

    // The terms must be in the order of terms(), each with another atom.
    Expr(std::vector<Term> terms, Index constant) : terms_(std::move(terms)), constant_(constant) {}

    // A number from 0 up is a register's. Those below are placeholders, which `substitute` removes.
    static Expr variable(int number, Interval range);

    // Those of earlier variables come first, so that a loop's invariants are summed first.
    [[nodiscard]] std::span<const Term> terms() const { return terms_; }
    [[nodiscard]] Index constant() const { return constant_; }
    [[nodiscard]] bool is_constant() const { return terms_.empty(); }
    [[nodiscard]] bool is(Index value) const { return is_constant() && constant_ == value; }

    // Bounds on its values, both included.
    [[nodiscard]] Index lowest() const;
    [[nodiscard]] Index highest() const;

    // Whether that can be proved.
    [[nodiscard]] bool is_multiple_of(Index factor) const;

    // Both take a variable, or a constant, on which nothing depends.
    [[nodiscard]] bool depends_on(const Expr& variable) const;
    [[nodiscard]] Index coefficient_of(const Expr& variable) const;

    [[nodiscard]] std::uint64_t hash() const;
    [[nodiscard]] std::string to_string() const;

    // Whether the normal forms are the same. The condition is `equal`.
    bool operator==(const Expr& other) const;

private:
    std::vector<Term> terms_;
    Index constant_ = 0;
};

// What a sum cannot express.
struct Atom {
    enum class Kind : std::uint8_t {
        variable,   // `number` names it.
        quotient,   // Of its operand by `number`, rounded down.
        remainder,  // Likewise.
        product,    // Of two operands, as are the next two.
        minimum,
        bit_xor,
        nonnegative,  // The condition that its operand is.
        all,          // The condition that all its operands hold.
    };

    Kind kind = Kind::variable;
    Index number = 0;
    std::vector<Expr> operands{};
    Index lowest = 0;
    Index highest = 0;
    int latest = 0;               // The highest number of its variables.
    std::uint64_t variables = 0;  // A bit for each, by its number modulo 64.
    std::uint64_t hash = 0;
};

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator*(const Expr& a, const Expr& b);

// By a positive number. They round down, so a remainder is never negative.
Expr operator/(const Expr& a, Index divisor);
Expr operator%(const Expr& a, Index divisor);

// Neither may be negative.
Expr operator^(const Expr& a, const Expr& b);

Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);

Expr operator<(const Expr& a, const Expr& b);
Expr operator<=(const Expr& a, const Expr& b);
Expr operator>(const Expr& a, const Expr& b);
Expr operator>=(const Expr& a, const Expr& b);
Expr equal(const Expr& a, const Expr& b);
Expr operator&&(const Expr& a, const Expr& b);

// The conditions that must all hold for this one to.
std::vector<Expr> conjuncts(const Expr& condition);

struct Replacement {
    Expr variable;
    Expr value;
};

// Replaces them all at once, and simplifies again.
Expr substitute(const Expr& expr, std::span<const Replacement> replacements);

// Its value, given that of each variable.
Index evaluate(const Expr& expr, const std::function<Index(const Atom&)>& variable);

// Joins digits again where that is shorter: `x / 7 * 7 + x % 7` becomes `x`.
Expr recombine(const Expr& expr);

// The index of the element at a row-major position in `shape`. The digit of the first size above 1
// is not wrapped, so a position past the end gives an index past the end, unless the shape has rank
// 0. A size of 0 counts as 1.
std::vector<Expr> unflatten(const Expr& position, const Dims& shape);

}  // namespace lanewise::gpu
