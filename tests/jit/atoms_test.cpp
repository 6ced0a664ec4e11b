// Each atom as generators use it: the packing of B, the products, and the registers of a tile.

#include <algorithm>

#include "core/types.hpp"
#include "cpu/jit/allocator.hpp"
#include "cpu/jit/atoms.hpp"
#include "cpu/kernels/brgemm.hpp"
#include "cpu/kernels/dot_tile.hpp"
#include "cpu/kernels/pack.hpp"
#include "jit/harness.hpp"
#include "support/guarded_memory.hpp"
#include "support/numbers.hpp"
#include "support/random.hpp"

namespace lanewise::jit {
namespace {

using cpu::PackPanel;
using test::GuardedMemory;
using test::Random;

std::vector<DotAtom> atoms_of(const Target& target) {
    std::vector<DotAtom> atoms = target.atoms;
    if (target.seven_bit_atom) atoms.push_back(*target.seven_bit_atom);
    return atoms;
}

// Integers of the whole range, often its ends. Floats have so few digits that their sums are exact.
double draw(Random& random, DataType type) {
    if (is_float(type)) return static_cast<double>(random.between(-7, 7)) / 2;
    const Interval range = range_of(type);
    const Index any = random.between(range.begin, range.end - 1);
    return static_cast<double>(random.pick({range.begin, range.end - 1, any}));
}

struct Operands {
    const void* a = nullptr;
    const void* b = nullptr;
    void* sums = nullptr;
};

struct Shape {
    int rows = 0;
    int vectors = 0;
    int terms = 0;
};

// Adds the product of dense rows of A and a panel to dense sums.
void multiply(Builder& b, const DotAtom& atom, const Shape& shape) {
    const Int a = b.argument(&Operands::a);
    const Int panel = b.argument(&Operands::b);
    const Int sums = b.argument(&Operands::sums);
    const auto sum_at = [&](int row, int v) {
        return Address(sums, b.vector_bytes() * (row * shape.vectors + v));
    };
    cpu::DotTile tile(b, atom, shape.rows, shape.vectors, 1,
                      [&](int row, int v) { return b.load(sum_at(row, v)); });
    const auto a_at = [&](int row, int group) {
        return Address(a, bytes_of(atom.a) * (row * shape.terms + group * atom.k));
    };
    const auto load_b = [&](int v, int group) {
        return b.dot_load_b(atom,
                            {panel, atom.lane_bytes() * b.lanes() * (group * shape.vectors + v)});
    };
    tile.multiply({a_at, load_b}, shape.terms);
    tile.merge_sets();
    for (int row = 0; row < shape.rows; ++row) {
        for (int v = 0; v < shape.vectors; ++v) b.store(sum_at(row, v), tile.sum(row, v));
    }
}

// Where an element of a panel lies, by the rule in target.hpp.
Index packed_position(const DotAtom& atom, Index width, Index k, Index column) {
    return (k / atom.k * width + column) * atom.k + k % atom.k;
}

void check_product(const Target& target, const DotAtom& atom, const Shape& shape, Random& random) {
    const Index width = Index{shape.vectors} * target.lanes;
    const Index terms = shape.terms;
    const GuardedMemory a(shape.rows * terms * bytes_of(atom.a), test::Edge::end);
    const GuardedMemory b(ceil_div(terms, atom.k) * atom.lane_bytes() * width, test::Edge::end);
    std::ranges::fill(b.bytes(), std::byte{0});
    std::vector<double> expected(shape.rows * width);
    Lanes sums;
    for (double& sum : expected) {
        sum = draw(random, s8);
        sums.push_back(static_cast<Lane>(test::encode(sum, atom.sum)));
    }
    for (Index k = 0; k < terms; ++k) {
        std::vector<double> b_row(width);
        for (Index column = 0; column < width; ++column) {
            b_row[column] = draw(random, atom.b);
            test::write_element(b.bytes().data(), packed_position(atom, width, k, column), atom.b,
                                b_row[column]);
        }
        for (Index row = 0; row < shape.rows; ++row) {
            const double x = std::min(draw(random, atom.a), atom.dot == Dot::u7_s8 ? 127.0 : 255.0);
            test::write_element(a.bytes().data(), row * terms + k, atom.a, x);
            for (Index column = 0; column < width; ++column) {
                expected[row * width + column] += (x + atom.a_shift()) * b_row[column];
            }
        }
    }
    const Operands operands{a.bytes().data(), b.bytes().data(), sums.data()};
    run(target, record(target, [&](Builder& builder) { multiply(builder, atom, shape); }),
        &operands);
    for (std::size_t i = 0; i < sums.size(); ++i) {
        ASSERT_EQ(test::decode(sums[i], atom.sum), expected[i])
            << atom.name() << ", " << shape.rows << " rows of " << terms;
    }
}

// Four groups, which may go by lane, then one more, then each length of a last one.
void check_products(const Target& target) {
    Random random(1);
    for (const DotAtom& atom : atoms_of(target)) {
        for (int last = 1; last <= atom.k; ++last) {
            check_product(target, atom, {3, 1, 5 * atom.k + last}, random);
            check_product(target, atom, {3 + last, 2, 5 * atom.k + last}, random);
        }
    }
}

TEST(Atoms, MultiplyExactly) { for_each_target(check_products); }

TEST(HeavyAtoms, OfEveryTargetMultiplyExactlyWhenInterpreted) {
    for (Target target : targets()) {
        SCOPED_TRACE(target.name);
        target.backend = nullptr;
        if (!target.runnable && target.lanes <= 8) check_products(target);
    }
}

TEST(Atoms, PackAlikeOnEveryTarget) {
    for (const Target& target : targets()) {
        for (const DataType a : number_types) {
            for (const DataType b : number_types) {
                const DotAtom* atom = target.atom(a, b);
                const bool of_bytes = is_int8(a) && is_int8(b);
                ASSERT_EQ(atom != nullptr, of_bytes || (is_float(a) && is_float(b)));
                if (atom == nullptr) continue;
                EXPECT_EQ(atom->sum, of_bytes ? s32 : f32);
                EXPECT_EQ(atom->k, of_bytes ? 4 : 1 + int{a == bf16 && b == bf16});
            }
        }
    }
}

void check_packing(const Target& target, const PackPanel& spec, Random& random) {
    using enum PackPanel::Source;
    const DataType from = spec.from.value_or(spec.atom.b);
    const Index rows = random.between(1, (spec.atom.k + 1) * std::min(target.lanes, 16) + 5);
    const Index gap = random.between(spec.source == strided ? 2 : 0, 3);
    const Index row_stride =
        spec.source == adjacent_rows ? 1 : (spec.columns + 1) * std::max<Index>(gap, 1);
    Index column_stride = spec.source == strided ? gap : 1;
    if (spec.source == adjacent_rows) column_stride = rows + gap;

    const Index width = round_up(spec.columns, target.lanes);
    const GuardedMemory src(
        ((rows - 1) * row_stride + (spec.columns - 1) * column_stride + 1) * bytes_of(from),
        test::Edge::end);
    const GuardedMemory dst(ceil_div(rows, spec.atom.k) * width * spec.atom.lane_bytes(),
                            test::Edge::end);
    std::vector<std::byte> expected(dst.bytes().size());
    for (Index k = 0; k < rows; ++k) {
        for (Index column = 0; column < spec.columns; ++column) {
            const double value = test::rounded(random.uniform(-300, 300), from);
            test::write_element(src.bytes().data(), k * row_stride + column * column_stride, from,
                                value);
            test::write_element(expected.data(), packed_position(spec.atom, width, k, column),
                                spec.atom.b, value);
        }
    }
    const PackPanel::Arguments arguments{.src = src.bytes().data(),
                                         .row_stride = row_stride * bytes_of(from),
                                         .column_stride = column_stride * bytes_of(from),
                                         .count = rows,
                                         .dst = dst.bytes().data()};
    run(target, record(target, [&](Builder& b) { spec.generate(b); }), &arguments);
    EXPECT_TRUE(std::ranges::equal(dst.bytes(), expected))
        << spec.name() << ", " << rows << " rows";
}

TEST(Atoms, PanelsArePackedFromAnyLayoutAndType) {
    using enum PackPanel::Source;
    Random random(2);
    for_each_target([&](const Target& target) {
        for (const DataType type : {f32, bf16, f16, f8_e4m3, s8, u8}) {
            for (const PackPanel::Source source : {adjacent_columns, adjacent_rows, strided}) {
                for (const DataType from :
                     {type, type, f32, random.pick({bf16, f16, f8_e5m2, s8, u8})}) {
                    const auto columns = static_cast<int>(random.between(1, target.lanes + 9));
                    check_packing(target, {*target.atom(type, type), columns, source, from},
                                  random);
                }
            }
        }
    });
}

// The spills and reloads in loops that hold products and no other loop.
int spills_beside_products(const Program& allocated) {
    int total = 0;
    int spills = 0;
    bool multiplies = false;
    bool is_innermost = false;
    for (const Instruction& instruction : allocated.instructions) {
        const Op op = instruction.op;
        if (op == Op::end_loop && is_innermost && multiplies) total += spills;
        if (op == Op::loop || op == Op::end_loop) {
            spills = 0;
            multiplies = false;
            is_innermost = op == Op::loop;
        }
        multiplies = multiplies || op == Op::dot;
        spills += op == Op::spill || op == Op::reload ? 1 : 0;
    }
    return total;
}

TEST(HeavyAtoms, TheTallestTilesSpillNothingAlongK) {
    for (const Target& target : targets()) {
        if (!target.backend) continue;
        for (const DotAtom& atom : atoms_of(target)) {
            if (atom.k == 1 && atom.a != atom.b && atom.a != f32) continue;
            for (int vectors = 1; vectors <= target.vector_registers / 8; ++vectors) {
                cpu::Brgemm spec;
                spec.atom = atom;
                spec.columns = vectors * target.lanes;
                spec.rows = cpu::Brgemm::tallest_tile(target, atom, spec.columns);
                const Program program = record(target, [&](Builder& b) { spec.generate(b); });
                EXPECT_EQ(spills_beside_products(allocate_registers(program, *target.backend)), 0)
                    << target.name << ": " << spec.name();
            }
        }
    }
}

}  // namespace
}  // namespace lanewise::jit
