#include "gpu/ir/expr.hpp"

#include <bit>
#include <limits>
#include <numeric>
#include <optional>

#include "core/fail.hpp"

namespace lanewise::gpu {
namespace {

using Kind = Atom::Kind;
using Term = Expr::Term;

// Ranges saturate here. Only the offsets of elements that are masked get so far, and those wrap.
constexpr Index unbounded = Index{1} << 62;

Index wrapped(Index a, Index b, Index c = 0) {
    using Bits = std::uint64_t;
    return static_cast<Index>(static_cast<Bits>(a) * static_cast<Bits>(b) + static_cast<Bits>(c));
}

// a b + c
Index saturated(Index a, Index b, Index c = 0) {
    Index result = 0;
    if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result)) {
        return (a < 0) == (b < 0) ? unbounded : -unbounded;
    }
    return std::clamp(result, -unbounded, unbounded);
}

std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
    hash = (hash ^ value ^ (value >> 29U)) * 0x9E3779B97F4A7C15U + 1;
    return hash ^ (hash >> 32U);
}

bool same(const Atom& a, const Atom& b) {
    return &a == &b || (a.hash == b.hash && a.kind == b.kind && a.number == b.number &&
                        a.operands == b.operands);
}

bool before(const Atom& a, const Atom& b) {
    return std::pair(a.latest, a.hash) < std::pair(b.latest, b.hash);
}

Expr make(Kind kind, Index number, std::vector<Expr> operands, Index lowest, Index highest) {
    if (lowest >= highest) return lowest;
    Atom atom{kind, number, std::move(operands), lowest, highest, std::numeric_limits<int>::min()};
    atom.hash = mix(static_cast<std::uint64_t>(kind), number);
    if (kind == Kind::variable) {
        atom.latest = static_cast<int>(number);
        atom.variables = std::uint64_t{1} << (number & 63);
    }
    for (const Expr& operand : atom.operands) {
        atom.hash = mix(atom.hash, operand.hash());
        for (const Term& term : operand.terms()) {
            atom.latest = std::max(atom.latest, term.atom->latest);
            atom.variables |= term.atom->variables;
        }
    }
    return {{{std::make_shared<const Atom>(std::move(atom)), 1}}, 0};
}

// a + factor b
Expr add_multiple(const Expr& a, const Expr& b, Index factor) {
    std::vector<Term> terms;
    terms.reserve(a.terms().size() + b.terms().size());
    auto left = a.terms().begin();
    for (const Term& right : b.terms()) {
        while (left != a.terms().end() && before(*left->atom, *right.atom))
            terms.push_back(*left++);
        const bool joins = left != a.terms().end() && same(*left->atom, *right.atom);
        const Index coefficient =
            wrapped(right.coefficient, factor, joins ? left++->coefficient : 0);
        if (coefficient != 0) terms.push_back({right.atom, coefficient});
    }
    terms.insert(terms.end(), left, a.terms().end());
    return {std::move(terms), wrapped(b.constant(), factor, a.constant())};
}

Expr alone(const Term& term) { return {{{term.atom, 1}}, 0}; }

// The atom, if the expression is that plus a constant.
const Atom* sole(const Expr& expr, Kind kind) {
    if (expr.terms().size() != 1) return nullptr;
    const Term& term = expr.terms().front();
    return term.coefficient == 1 && term.atom->kind == kind ? term.atom.get() : nullptr;
}

// An expression as factor * whole + rest. It is exact if the rest lies from 0 to below the factor.
struct Split {
    Index factor = 1;
    Expr whole;
    Expr rest;
    bool exact = false;
};

Split split(const Expr& expr, Index factor) {
    std::vector<Term> whole;
    std::vector<Term> others;
    for (const Term& term : expr.terms()) {
        if (term.coefficient % factor == 0) {
            whole.push_back({term.atom, term.coefficient / factor});
        } else {
            others.push_back(term);
        }
    }
    const Expr rest(std::move(others), expr.constant());
    const Index first = floor_div(rest.lowest(), factor);
    const bool exact = first == floor_div(rest.highest(), factor);
    const Index carried = exact ? first : floor_div(expr.constant(), factor);
    return {factor, {std::move(whole), carried}, rest - carried * factor, exact};
}

// The exact split by the largest factor above 1 that divides `multiple`, which may be 0.
std::optional<Split> exact_split(const Expr& expr, Index multiple) {
    std::vector<Index> sizes;
    for (const Term& term : expr.terms()) sizes.push_back(std::abs(term.coefficient));
    std::ranges::sort(sizes, std::greater{});
    Index factor = multiple;
    for (const Index size : sizes) {
        const Index common = std::gcd(factor, size);
        if (common == 1) break;
        if (common == factor) continue;
        factor = common;
        if (Split parts = split(expr, factor); parts.exact) return parts;
    }
    return std::nullopt;
}

// The only term that is no variable, if it is a quotient or its negative.
const Term* sole_quotient(const Expr& expr) {
    const Term* found = nullptr;
    for (const Term& term : expr.terms()) {
        if (term.atom->kind == Kind::variable) continue;
        if (found || term.atom->kind != Kind::quotient || std::abs(term.coefficient) != 1)
            return {};
        found = &term;
    }
    return found;
}

Expr nonnegative(const Expr& expr) {
    if (expr.lowest() >= 0) return 1;
    if (expr.highest() < 0) return 0;
    if (const auto parts = exact_split(expr, 0)) return nonnegative(parts->whole);
    const Term* term = sole_quotient(expr);
    const Index size = std::max(-expr.lowest(), expr.highest()) + 1;
    if (term && saturated(size, term->atom->number) < unbounded / 2) {
        const Expr& dividend = term->atom->operands[0];
        const Index divisor = term->atom->number;
        const Expr rest = expr - Expr({*term}, 0);
        return nonnegative(term->coefficient > 0 ? rest * divisor + dividend
                                                 : (rest + 1) * divisor - 1 - dividend);
    }
    return make(Kind::nonnegative, 0, {expr}, 0, 1);
}

// Whether one bound makes another needless.
bool implies(const Expr& a, const Expr& b) {
    const Atom* first = sole(a, Kind::nonnegative);
    const Atom* second = sole(b, Kind::nonnegative);
    if (!first || !second) return a == b;
    const Expr& x = first->operands[0];
    const Expr& y = second->operands[0];
    return x.terms().size() == y.terms().size() && first->variables == second->variables &&
           (y - x).lowest() >= 0;
}

std::vector<Expr> ordered(const Expr& a, const Expr& b) {
    return a.hash() <= b.hash() ? std::vector{a, b} : std::vector{b, a};
}

// An atom's operation on other operands.
Expr apply(const Atom& atom, const std::function<Expr(const Expr&)>& change) {
    Expr first = change(atom.operands[0]);
    switch (atom.kind) {
        case Kind::quotient: return first / atom.number;
        case Kind::remainder: return first % atom.number;
        case Kind::product: return first * change(atom.operands[1]);
        case Kind::minimum: return min(first, change(atom.operands[1]));
        case Kind::bit_xor: return first ^ change(atom.operands[1]);
        case Kind::nonnegative: return nonnegative(first);
        case Kind::variable:
        case Kind::all: break;
    }
    for (const Expr& operand : std::span(atom.operands).subspan(1))
        first = first && change(operand);
    return first;
}

std::string atom_text(const Atom& atom) {
    if (atom.kind == Kind::variable) {
        return text("{}{}", atom.number < 0 ? 'p' : 'r', std::abs(atom.number));
    }
    const auto operand = [&](std::size_t number) {
        const Expr& expr = atom.operands[number];
        const bool simple = expr.terms().size() + (expr.constant() != 0 ? 1 : 0) <= 1;
        return simple ? expr.to_string() : "(" + expr.to_string() + ")";
    };
    switch (atom.kind) {
        case Kind::quotient: return text("({} / {})", operand(0), atom.number);
        case Kind::remainder: return text("({} % {})", operand(0), atom.number);
        case Kind::product: return text("({} * {})", operand(0), operand(1));
        case Kind::minimum: return text("min({}, {})", operand(0), operand(1));
        case Kind::bit_xor: return text("({} ^ {})", operand(0), operand(1));
        case Kind::nonnegative: return text("({} >= 0)", atom.operands[0].to_string());
        default: break;
    }
    std::string line = operand(0);
    for (std::size_t i = 1; i < atom.operands.size(); ++i) line += " && " + operand(i);
    return "(" + line + ")";
}

}  // namespace

Expr Expr::variable(int number, Interval range) {
    return make(Kind::variable, number, {}, range.begin, range.end - 1);
}

Index Expr::lowest() const {
    Index sum = constant_;
    for (const auto& [atom, coefficient] : terms_) {
        sum = saturated(coefficient, coefficient > 0 ? atom->lowest : atom->highest, sum);
    }
    return sum;
}

Index Expr::highest() const {
    Index sum = constant_;
    for (const auto& [atom, coefficient] : terms_) {
        sum = saturated(coefficient, coefficient > 0 ? atom->highest : atom->lowest, sum);
    }
    return sum;
}

bool Expr::is_multiple_of(Index factor) const {
    return constant_ % factor == 0 && std::ranges::all_of(terms_, [&](const Term& term) {
               const Index missing = factor / std::gcd(factor, term.coefficient);
               const auto divides = [&](const Expr& each) { return each.is_multiple_of(missing); };
               return missing == 1 || (term.atom->kind == Kind::minimum &&
                                       std::ranges::all_of(term.atom->operands, divides));
           });
}

bool Expr::depends_on(const Expr& variable) const {
    if (variable.is_constant()) return false;
    const Atom& wanted = *variable.terms_.front().atom;
    return std::ranges::any_of(terms_, [&](const Term& term) {
        const auto depends = [&](const Expr& operand) { return operand.depends_on(variable); };
        return (term.atom->variables & wanted.variables) != 0 &&
               (same(*term.atom, wanted) || std::ranges::any_of(term.atom->operands, depends));
    });
}

Index Expr::coefficient_of(const Expr& variable) const {
    for (const Term& term : terms_) {
        if (!variable.is_constant() && same(*term.atom, *variable.terms_.front().atom)) {
            return term.coefficient;
        }
    }
    return 0;
}

std::uint64_t Expr::hash() const {
    std::uint64_t hash = mix(0, constant_);
    for (const Term& term : terms_) hash = mix(mix(hash, term.atom->hash), term.coefficient);
    return hash;
}

std::string Expr::to_string() const {
    std::string line;
    const auto append = [&](Index factor, const std::string& atom) {
        if (factor < 0) line += line.empty() ? "-" : " - ";
        if (factor >= 0 && !line.empty()) line += " + ";
        if (std::abs(factor) != 1 || atom.empty()) {
            line += text("{}{}", std::abs(factor), atom.empty() ? "" : " ");
        }
        line += atom;
    };
    for (const Term& term : terms_) append(term.coefficient, atom_text(*term.atom));
    if (constant_ != 0 || line.empty()) append(constant_, "");
    return line;
}

bool Expr::operator==(const Expr& other) const {
    return constant_ == other.constant_ &&
           std::ranges::equal(terms_, other.terms_, [](const Term& a, const Term& b) {
               return a.coefficient == b.coefficient && same(*a.atom, *b.atom);
           });
}

Expr operator+(const Expr& a, const Expr& b) { return add_multiple(a, b, 1); }
Expr operator-(const Expr& a, const Expr& b) { return add_multiple(a, b, -1); }

Expr operator*(const Expr& a, const Expr& b) {
    if (a.is_constant()) return add_multiple(0, b, a.constant());
    if (b.is_constant()) return add_multiple(0, a, b.constant());
    const auto [lowest, highest] =
        std::minmax({saturated(a.lowest(), b.lowest()), saturated(a.lowest(), b.highest()),
                     saturated(a.highest(), b.lowest()), saturated(a.highest(), b.highest())});
    return make(Kind::product, 0, ordered(a, b), lowest, highest);
}

Expr operator/(const Expr& a, Index divisor) {
    expect(divisor > 0, "an index is divided by a number that is not positive");
    if (divisor == 1) return a;
    const auto [factor, whole, rest, exact] = split(a, divisor);
    if (exact) return whole;
    if (const auto parts = exact_split(rest, divisor)) {
        return whole + parts->whole / (divisor / parts->factor);
    }
    if (const Atom* inner = sole(rest, Kind::quotient)) {
        if (const auto both = checked_multiply_add(inner->number, divisor)) {
            return whole + (inner->operands[0] + rest.constant() * inner->number) / *both;
        }
    }
    const Atom* digit = sole(rest, Kind::remainder);
    if (digit && rest.constant() == 0 && digit->number % divisor == 0) {
        return whole + digit->operands[0] / divisor % (digit->number / divisor);
    }
    return whole + make(Kind::quotient, divisor, {rest}, floor_div(rest.lowest(), divisor),
                        floor_div(rest.highest(), divisor));
}

Expr operator%(const Expr& a, Index divisor) {
    expect(divisor > 0, "an index is divided by a number that is not positive");
    const auto [factor, whole, rest, exact] = split(a, divisor);
    if (exact) return rest;
    if (const auto parts = exact_split(rest, divisor)) {
        return parts->whole % (divisor / parts->factor) * parts->factor + parts->rest;
    }
    const Atom* digit = sole(rest, Kind::remainder);
    if (digit && rest.constant() == 0 && digit->number % divisor == 0) {
        return digit->operands[0] % divisor;
    }
    return make(Kind::remainder, divisor, {rest}, 0, divisor - 1);
}

Expr operator^(const Expr& a, const Expr& b) {
    if (a.is_constant() && b.is_constant()) return a.constant() ^ b.constant();
    if (a.is(0) || b.is(0)) return a + b;
    const auto highest = static_cast<std::uint64_t>(std::max(a.highest(), b.highest()));
    return make(Kind::bit_xor, 0, ordered(a, b), 0,
                static_cast<Index>(std::bit_ceil(highest + 1) - 1));
}

Expr min(const Expr& a, const Expr& b) {
    const Expr difference = a - b;
    if (difference.highest() <= 0) return a;
    if (difference.lowest() >= 0) return b;
    return make(Kind::minimum, 0, ordered(a, b), std::min(a.lowest(), b.lowest()),
                std::min(a.highest(), b.highest()));
}

Expr max(const Expr& a, const Expr& b) { return 0 - min(0 - a, 0 - b); }

Expr operator<(const Expr& a, const Expr& b) { return nonnegative(b - a - 1); }
Expr operator<=(const Expr& a, const Expr& b) { return nonnegative(b - a); }
Expr operator>(const Expr& a, const Expr& b) { return b < a; }
Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
Expr equal(const Expr& a, const Expr& b) { return a <= b && b <= a; }

Expr operator&&(const Expr& a, const Expr& b) {
    if (a.is_constant()) return a.is(0) ? a : b;
    if (b.is_constant()) return b.is(0) ? b : a;
    std::vector<Expr> all = conjuncts(a);
    for (const Expr& added : conjuncts(b)) {
        if (std::ranges::any_of(all, [&](const Expr& each) { return implies(each, added); }))
            continue;
        std::erase_if(all, [&](const Expr& each) { return implies(added, each); });
        const auto later = [&](const Expr& each) {
            return before(*added.terms().back().atom, *each.terms().back().atom);
        };
        all.insert(std::ranges::find_if(all, later), added);
    }
    return all.size() == 1 ? all.front() : make(Kind::all, 0, std::move(all), 0, 1);
}

std::vector<Expr> conjuncts(const Expr& condition) {
    if (condition.is(1)) return {};
    const Atom* all = sole(condition, Kind::all);
    return all ? all->operands : std::vector{condition};
}

Expr substitute(const Expr& expr, std::span<const Replacement> replacements) {
    std::uint64_t variables = 0;
    for (const Replacement& each : replacements) {
        for (const Term& term : each.variable.terms()) variables |= term.atom->variables;
    }
    const auto replaced = [&](const Term& term) {
        if ((term.atom->variables & variables) == 0) return alone(term);
        if (term.atom->kind != Kind::variable) {
            return apply(*term.atom,
                         [&](const Expr& each) { return substitute(each, replacements); });
        }
        const auto found = std::ranges::find(replacements, alone(term), &Replacement::variable);
        return found == replacements.end() ? alone(term) : found->value;
    };
    Expr sum = expr.constant();
    for (const Term& term : expr.terms()) sum = add_multiple(sum, replaced(term), term.coefficient);
    return sum;
}

Index evaluate(const Expr& expr, const std::function<Index(const Atom&)>& variable) {
    const auto operand = [&](const Expr& each) { return Expr(evaluate(each, variable)); };
    Index sum = expr.constant();
    for (const auto& [atom, coefficient] : expr.terms()) {
        const bool is_variable = atom->kind == Kind::variable;
        sum = wrapped(is_variable ? variable(*atom) : apply(*atom, operand).constant(), coefficient,
                      sum);
    }
    return sum;
}

Expr recombine(const Expr& expr) {
    Expr expanded = expr;
    for (const Term& term : expr.terms()) {
        if (term.atom->kind != Kind::remainder) continue;
        const Expr& dividend = term.atom->operands[0];
        const Expr same_value = dividend - dividend / term.atom->number * term.atom->number;
        expanded = add_multiple(expanded, same_value - alone(term), term.coefficient);
    }
    const auto operations = [](const Expr& each) {
        return std::ranges::count_if(
            each.terms(), [](const Term& term) { return term.atom->kind != Kind::variable; });
    };
    return operations(expanded) < operations(expr) ? recombine(expanded) : expr;
}

std::vector<Expr> unflatten(const Expr& position, const Dims& shape) {
    std::vector<Expr> index(shape.size());
    const auto outermost = std::ranges::find_if(shape, [](Index size) { return size > 1; });
    const std::size_t first = outermost == shape.end() ? 0 : outermost - shape.begin();
    Expr rest = position;
    for (std::size_t dim = shape.size(); dim-- > first;) {
        const Index size = std::max<Index>(shape[dim], 1);
        index[dim] = dim == first ? rest : rest % size;
        rest = rest / size;
    }
    return index;
}

}  // namespace lanewise::gpu
