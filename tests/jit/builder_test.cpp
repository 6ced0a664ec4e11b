#include <algorithm>
#include <numeric>

#include "cpu/jit/allocator.hpp"
#include "jit/harness.hpp"
#include "support/errors.hpp"
#include "support/guarded_memory.hpp"

namespace lanewise::jit {
namespace {

using Generator = std::function<void(Builder&)>;

struct Arguments {
    const void* src = nullptr;
    void* dst = nullptr;
    Index number = 0;
};

Lanes counting(Index count) {
    Lanes lanes(static_cast<std::size_t>(count));
    std::iota(lanes.begin(), lanes.end(), 1);
    return lanes;
}

void run(const Target& target, const Generator& generator, const Arguments& arguments) {
    run(target, record(target, generator), &arguments);
}

TEST(Builder, BodiesSideBySideTakeTurns) {
    const Program program = record(interpreter_with_lanes(4), [](Builder& b) {
        const Int dst = b.argument(&Arguments::dst);
        b.side_by_side(2, [&](int i) {
            const Address at(dst, i * b.vector_bytes());
            const Vec x = b.load(at);
            b.store(at, i == 0 ? b.round(b.sqrt(x)) : x + x);
        });
    });
    std::vector<Op> order;
    for (const Instruction& instruction : program.instructions) order.push_back(instruction.op);
    EXPECT_EQ(order, (std::vector{Op::arguments, Op::scalar_load, Op::load, Op::load, Op::sqrt,
                                  Op::add, Op::round, Op::store, Op::store}));
}

TEST(Builder, ScalarsGiveTheSameKnownOrNot) {
    const auto formula = [](Builder& b, Int x) {
        return b.scalar_minimum(x >> 2, 5) * 100 + b.scalar_maximum(-3, x) * 10 + (x & 6);
    };
    for_each_target([&](const Target& target) {
        for (const auto& [x, expected] :
             {std::pair<Index, Index>{-9, -324}, {7, 176}, {99, 1492}}) {
            Index result = 0;
            const auto generator = [&](Builder& b) {
                EXPECT_EQ(formula(b, x).value(), expected);
                b.store_scalar(b.argument(&Arguments::dst),
                               formula(b, b.argument(&Arguments::number)));
            };
            run(target, generator, {.dst = &result, .number = x});
            EXPECT_EQ(result, expected);
        }
    });
}

TEST(Builder, PermutesByLaneNumbers) {
    for_each_target([](const Target& target) {
        const Lanes src = counting(target.lanes);
        Lanes dst(src.size());
        const auto reverse = [](Builder& b) {
            const Vec last = b.splat(b.argument(&Arguments::number));
            const Vec mirrored = b.integer_subtract(last, b.lane_numbers());
            b.store(b.argument(&Arguments::dst),
                    b.permute(b.load(b.argument(&Arguments::src)), mirrored));
        };
        run(target, reverse, {src.data(), dst.data(), target.lanes - 1});
        EXPECT_EQ(dst, Lanes(src.rbegin(), src.rend()));
    });
}

TEST(Builder, StreamsAWholeVector) {
    for_each_target([](const Target& target) {
        const Lanes src = counting(target.lanes);
        alignas(256) std::array<Lane, 65> dst{};
        const auto copy = [](Builder& b) {
            b.stream(b.argument(&Arguments::dst), b.load(b.argument(&Arguments::src)));
        };
        run(target, copy, {src.data(), dst.data(), 0});
        EXPECT_EQ(Lanes(dst.begin(), dst.begin() + target.lanes), src);
        EXPECT_EQ(dst.at(target.lanes), 0U);
    });
}

TEST(Builder, Transposes) {
    for_each_target([](const Target& target) {
        const Index lanes = target.lanes;
        Lanes square = counting(lanes * lanes);
        const auto generator = [&](Builder& b) {
            const Int dst = b.argument(&Arguments::dst);
            std::vector<Vec> rows;
            for (Index row = 0; row < lanes; ++row) rows.push_back(b.load({dst, 4 * lanes * row}));
            b.transpose(rows);
            for (Index row = 0; row < lanes; ++row) b.store({dst, 4 * lanes * row}, rows[row]);
        };
        run(target, generator, {.dst = square.data()});
        for (Index i = 0; i < lanes * lanes; ++i) {
            ASSERT_EQ(square[i], 1 + i % lanes * lanes + i / lanes) << i;
        }
    });
}

TEST(Builder, ReducesIntoEveryLane) {
    for_each_target([](const Target& target) {
        Lanes lanes = counting(target.lanes);
        const auto generator = [](Builder& b) {
            const Int dst = b.argument(&Arguments::dst);
            b.store(dst, b.reduce(b.load(dst), [&](Vec x, Vec y) { return b.integer_add(x, y); }));
        };
        run(target, generator, {.dst = lanes.data()});
        EXPECT_EQ(lanes, Lanes(target.lanes, target.lanes * (target.lanes + 1) / 2));
    });
}

// Scatters a vector to memory that ends at a guard page, and gathers it again.
void check_round_trip(const Target& target, Elements elements, Index step, bool stride_is_known) {
    const Index size = bytes_of(elements.type);
    const Index span = (elements.count - 1) * std::abs(step) + 1;
    const test::GuardedMemory memory(span * size, test::Edge::end);
    const std::span<std::byte> bytes = memory.bytes();
    const Index first = step < 0 ? span - 1 : 0;

    Lanes lanes = counting(target.lanes);
    for (Lane& lane : lanes) lane += 0xFFFFFF80;
    Lanes expected(lanes.size());
    std::vector<std::byte> expected_bytes(bytes.begin(), bytes.end());
    for (Index lane = 0; lane < elements.count; ++lane) {
        expected[lane] = lanes[lane] & (elements.type == u8 ? 0xFFU : ~0U);
        std::copy_n(std::as_bytes(std::span(lanes)).begin() + 4 * lane, size,
                    expected_bytes.begin() + (first + lane * step) * size);
    }

    const auto generator = [&](Builder& b) {
        const Address strided{b.argument(&Arguments::src), first * size};
        const Int dst = b.argument(&Arguments::dst);
        const Int stride = stride_is_known ? Int(step * size) : b.argument(&Arguments::number);
        b.scatter(strided, stride, b.load(dst), elements);
        b.store(dst, b.gather(strided, stride, elements));
    };
    run(target, generator, {.src = bytes.data(), .dst = lanes.data(), .number = step * size});
    EXPECT_TRUE(std::ranges::equal(bytes, expected_bytes) && memory.slack_is_poisoned());
    EXPECT_EQ(lanes, expected);
}

TEST(Builder, ScattersAndGathers) {
    for_each_target([](const Target& target) {
        for (const DataType type : {f32, s8, u8}) {
            for (const int count : {1, 3, target.lanes}) {
                for (const Index step : {1, 3, -2}) {
                    SCOPED_TRACE(testing::Message()
                                 << count << " x " << name_of(type) << ", step " << step);
                    check_round_trip(target, {type, count}, step, true);
                    check_round_trip(target, {type, count}, step, false);
                }
            }
        }
    });
}

// The value of an expression of one number, which must not depend on whether that is known.
void expect_value(const std::function<Int(Builder&, Int)>& expression, Index number, Index value) {
    for_each_target([&](const Target& target) {
        for (const bool is_known : {true, false}) {
            Index result = -99;
            const auto generator = [&](Builder& b) {
                const Int found = expression(b, is_known ? number : b.argument(&Arguments::number));
                b.store_scalar(b.argument(&Arguments::dst), found);
            };
            run(target, generator, {.dst = &result, .number = number});
            EXPECT_EQ(result, value) << number << (is_known ? ", known" : ", at run time");
        }
    });
}

TEST(Builder, ArithmeticIsTheSameOnKnownNumbers) {
    expect_value([](Builder&, Int x) { return (10 - x) * (x + 0) * 1 - x * 0 + (0 - x); }, 3, 18);
    expect_value([](Builder&, Int x) { return x * x * 4 + 7; }, Index{1} << 31, 7);
}

TEST(Builder, RepeatsNeverForCountsBelowOne) {
    const auto turns = [](Builder& b, Int count) -> Int {
        const IntVariable done = b.variable(0);
        b.repeat(count, [&] { done += 1; });
        return done;
    };
    for (const Index count : {-5, 0, 1, 2, 7})
        expect_value(turns, count, std::max<Index>(count, 0));
}

TEST(Builder, BranchesOnEachComparison) {
    const auto outcomes = [](Builder& b, Int x) -> Int {
        const IntVariable digits = b.variable(0);
        for (const Condition& condition :
             {x == 1, x != 1, (x < 1), x <= 1, (x > 1), x >= 1, 0 < x}) {
            digits.set(digits * 10);
            b.when(condition, [&] { digits += 1; });
        }
        return digits;
    };
    expect_value(outcomes, -1, 111'000);
    expect_value(outcomes, 1, 1'001'011);
    expect_value(outcomes, 2, 100'111);
}

TEST(Builder, AnExpressionKeepsItsValueWhenAVariableChanges) {
    const auto earlier = [](Builder& b, Int x) {
        const IntVariable variable = b.variable(x);
        const Int sum = variable + 0;
        const Int product = variable * 1;
        variable += 100;
        return sum + product + variable;
    };
    expect_value(earlier, 2, 106);
}

TEST(Builder, DroppingDeadCodeKeepsAVariableInScope) {
    const auto with_dead_writes = [](Builder& b, Int x) -> Int {
        const IntVariable unread = b.variable(x + 1);
        const IntVariable copy = b.variable(unread);
        b.when(x > 0, [&] { unread.set(1); });
        unread.set(2);
        return copy;
    };
    expect_value(with_dead_writes, 4, 5);
}

TEST(Builder, FoldsKnownNumbersAndDropsWhatNothingReads) {
    const Program program = record(interpreter_with_lanes(4), [](Builder& b) {
        const Int dst = b.argument(&Arguments::dst);
        const Int six = Int(2) * 4 - 2;
        const Vec sum = b.load(dst) + 1.0F;
        static_cast<void>(sum * sum);
        b.when(six < 6, [&] { b.store(dst, 0.0F); });
        b.when(six == 6, [&] { b.repeat(six - 5, [&] { b.store({dst + 0, six, -14}, sum); }); });
    });
    EXPECT_EQ(to_string(program),
              "v3 = constant 0x3f800000 (1)\n"
              "r0 = arguments\n"
              "r1 = scalar_load 8 bytes [r0 + 8]\n"
              "v2 = load 4 x f32 [r1]\n"
              "v4 = add v2, v3\n"
              "store 4 x f32 [r1 - 8], v4\n");
}

TEST(Builder, UpdatesVariablesInPlace) {
    const Program program = record(interpreter_with_lanes(4), [](Builder& b) {
        const IntVariable dst = b.variable(b.argument(&Arguments::dst));
        b.repeat(3, [&] {
            b.prefetch(dst, 2);
            dst += 64;
        });
    });
    EXPECT_EQ(to_string(program),
              "r0 = arguments\n"
              "r2 = scalar_load 8 bytes [r0 + 8]\n"
              "r3 = set 3\n"
              "loop r3 > 0\n"
              "    prefetch L2 [r2]\n"
              "    r2 = scalar_add r2, 64\n"
              "    r3 = scalar_subtract r3, 1\n"
              "end_loop r3 > 0\n");
}

TEST(Builder, AValueMayNotLeaveItsLoop) {
    const Target& target = find_target("avx2");
    const Program program = record(target, [](Builder& b) {
        const Int dst = b.argument(&Arguments::dst);
        Vec inner;
        b.repeat(2, [&] { inner = b.load(dst); });
        b.store(dst, inner);
    });
    test::expect_error([&] { return allocate_registers(program, *target.backend); },
                       "outside its loop", Error::Kind::internal);
}

}  // namespace
}  // namespace lanewise::jit
