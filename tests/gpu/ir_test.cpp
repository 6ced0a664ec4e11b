#include <gtest/gtest.h>

#include <cmath>

#include "gpu/host.hpp"
#include "support/errors.hpp"
#include "support/settings.hpp"

namespace lanewise::test {
namespace {

using gpu::Builder;
using gpu::Expr;
using gpu::Message;
using gpu::MessageKind;
using gpu::Operation;
using gpu::Scope;
using gpu::Value;

// An expression with its value in each lane, computed without it.
struct Known {
    Expr expr;
    std::vector<Index> values;
};

template <class Function>
Known combine(Expr expr, const Known& a, const Known& b, Function function) {
    Known result{std::move(expr), {}};
    for (std::size_t i = 0; i < a.values.size(); ++i)
        result.values.push_back(function(a.values[i], b.values[i]));
    return result;
}

Known random_expr(Random& random, const std::vector<Known>& leaves, int depth) {
    if (depth == 0) return leaves[random.between(0, std::ssize(leaves) - 1)];
    const Known a = random_expr(random, leaves, depth - 1);
    const Known b = random_expr(random, leaves, static_cast<int>(random.between(0, depth - 1)));
    const auto d = random.pick<Index>({2, 3, 4, 6, 8, 12, 16, 24, 64});
    const Index c =
        random.between(-20, 20) * (depth == 2 && random.chance(0.1) ? Index{1} << 29 : 1);
    const auto modulo = [=](Index x) { return x - floor_div(x, d) * d; };
    const auto& [x, y] = std::pair(a.expr, b.expr);
    switch (random.between(0, 10)) {
        case 0: return combine(x - y + c, a, b, [=](Index p, Index q) { return p - q + c; });
        case 1:
        case 2: return combine(x * d + y, a, b, [=](Index p, Index q) { return p * d + q; });
        case 3:
        case 4: return combine(x / d, a, b, [=](Index p, Index) { return floor_div(p, d); });
        case 5: return combine(x % d, a, b, [=](Index p, Index) { return modulo(p); });
        case 6: return combine(x / d * d + x % d, a, b, [](Index p, Index) { return p; });
        case 7:
            return combine(min(x, y) + max(x, c), a, b,
                           [=](Index p, Index q) { return std::min(p, q) + std::max(p, c); });
        case 8:
            return combine((x % d ^ y % d) * y, a, b,
                           [=](Index p, Index q) { return (modulo(p) ^ modulo(q)) * q; });
        case 9: return combine(equal(x, y), a, b, [](Index p, Index q) { return p == q; });
        default:
            return combine(x < y && x >= c && x > -d, a, b,
                           [=](Index p, Index q) { return p < q && p >= c && p > -d; });
    }
}

TEST(Index, RandomExpressionsKeepTheirValues) {
    constexpr int lanes = 64;
    const Seeds seeds = test_seeds(1000);
    for (auto seed = seeds.begin; seed < seeds.end; ++seed) {
        Random random(seed);
        Builder b({table("xe-hpg")}, "index", 1, lanes);
        std::vector<Known> leaves{{b.lane(), {}}, {b.sub_group(), {}}, {b.thread(), {}}};
        for (Index i = 0; i < lanes; ++i) {
            leaves[0].values.push_back(i % 8);
            leaves[1].values.push_back(i / 8);
            leaves[2].values.push_back(i);
        }
        const auto [expr, values] = random_expr(random, leaves, 4);
        SCOPED_TRACE("LANEWISE_TEST_SEED=" + std::to_string(seed) + ": " + expr.to_string());
        const Expr shorter = recombine(expr);
        for (Index i = 0; i < lanes; i += 7) {
            const std::array<gpu::Replacement, 2> at{{{b.lane(), i % 8}, {b.sub_group(), i / 8}}};
            ASSERT_TRUE(substitute(shorter, at).is(values[i]));
            ASSERT_TRUE(expr.lowest() <= values[i] && values[i] <= expr.highest());
            ASSERT_TRUE(!expr.is_multiple_of(4) || values[i] % 4 == 0);
        }

        Host host;
        host.add(Role::dst, Tensor::dense(s64, {1, lanes}));
        store(b, host.view(b, Role::dst).part({0, b.thread()}, {1, 1}),
              {Scope::lane, Layout::dense({1, 1}), s64, {b.value(expr, gpu::Type::i64)}});
        simulate(b.finish(), table("xe-hpg"), host.simulation());
        ASSERT_EQ(host.read(Role::dst).values, std::vector<double>(values.begin(), values.end()));
    }
}

TEST(Index, RangesRemoveWork) {
    const Expr q = Expr::variable(1, {0, 100});
    const Expr e = Expr::variable(2, {0, 8});
    EXPECT_EQ(((8 * q + e) / 16).to_string(), "(r1 / 2)");
    EXPECT_EQ(((8 * q + e) % 16).to_string(), "8 (r1 % 2) + r2");
    EXPECT_TRUE((8 * q + e < 800).is(1));
    EXPECT_TRUE((8 * q + e < 64) == (q < 8));
    EXPECT_TRUE((q / 7 < 3 && q < 50) == (q < 21));
    const std::vector<Expr> digits = unflatten(q, {4, 5, 6});
    EXPECT_TRUE(recombine(digits[0] * 30 + digits[1] * 6 + digits[2]) == q);
}

TEST(Ir, SharesWorkDropsTheUnusedAndPrints) {
    Host host;
    host.add(Role::dst, Tensor::dense(f32, {1, 3}));
    Builder b({table("opencl")}, "twice", 1, 4);
    const gpu::View view = host.view(b, Role::dst);
    gpu::Fragment x = load(b, view, {.cache = gpu::Cache::reused});
    static_cast<void>(b.sqrt(x.values[0]));
    x.values[0] = x.values[0] * 2.0F;
    store(b, view, x, gpu::Cache::streaming);
    const std::string text = b.finish().to_string();
    const auto count = [&](std::string_view word) {
        int found = 0;
        for (auto at = text.find(word); at != std::string::npos; at = text.find(word, at + 1))
            ++found;
        return found;
    };
    EXPECT_EQ(count("kernel twice(dst): 1 groups of 4 lanes"), 1) << text;
    EXPECT_EQ(count("scattered load 4 B dst["), 1) << text;
    EXPECT_EQ(count("less_equal"), 1) << text;
    EXPECT_EQ(count("else 0 reused"), 1) << text;
    EXPECT_EQ(count("streaming <- "), 1) << text;
    EXPECT_EQ(count("sqrt"), 0) << text;
}

Array converted(const Array& values, DataType from, DataType to) {
    Host host;
    host.add(Role::src, Tensor::dense(from, values.shape), values);
    host.add(Role::dst, Tensor::dense(to, values.shape));
    Builder b({table("sm_80")}, "convert", 1, 1024);
    store(b, host.view(b, Role::dst), load(b, host.view(b, Role::src)));
    simulate(b.finish(), table("sm_80"), host.simulation());
    return host.read(Role::dst);
}

TEST(Ir, ConvertsEachNumberOfEachTypeAndTheTiesBetween) {
    for (const DataType type : {bf16, f16, f8_e4m3, f8_e5m2, s8, u8, s32}) {
        Array values{{}, {0x1p-149, 3e38, -3e38, INFINITY, -INFINITY, NAN, 464, 465, 61440, 65520}};
        for (std::uint64_t bits = 0; bits < 1U << std::min(bits_of(type), 16);
             bits += bits > 300 ? 7 : 1) {
            const auto tie = static_cast<float>((decode(bits, type) + decode(bits + 1, type)) / 2);
            values.values.insert(values.values.end(),
                                 {decode(bits, type), tie, -tie, std::nextafter(tie, 0.0F),
                                  std::nextafter(tie, 2 * tie)});
        }
        values.shape = {1, values.size()};
        const Array narrow = converted(values, f32, type);
        const Array wide = converted(narrow, type, f32);
        for (Index i = 0; i < values.size(); ++i) {
            const double expected = rounded(values[i], type);
            const auto same = [](double x, double y) {
                return x == y || (std::isnan(x) && std::isnan(y));
            };
            ASSERT_TRUE(same(narrow[i], expected) && same(wide[i], rounded(expected, f32)))
                << values[i] << " to " << name_of(type) << " gives " << narrow[i] << ", "
                << wide[i];
        }
    }
}

// The tables' layouts against the formulas of the PTX manual and of Intel's extension.
TEST(Tables, HaveTheDocumentedFragments) {
    const auto holds = [](const Layout& layout, Index row, Index column, Index slot, Index lane,
                          Index lanes) {
        EXPECT_EQ(layout.offset_of(std::array{row, column}), slot * lanes + lane);
    };
    const gpu::MatrixInstruction& mma = *table("sm_80").matrix;
    for (Index lane = 0; lane < 32; ++lane) {
        const Index group = lane / 4;
        const Index pair = lane % 4 * 2;
        for (Index i = 0; i < 8; ++i) {
            holds(mma.a, group + (i & 2) * 4, pair + i % 2 + (i >= 4 ? 8 : 0), i, lane, 32);
            if (i >= 4) continue;
            holds(mma.b, pair + i % 2 + (i >= 2 ? 8 : 0), group, i, lane, 32);
            holds(mma.c, group + (i >= 2 ? 8 : 0), pair + i % 2, i, lane, 32);
        }
    }
    for (Index lane = 0; lane < 16; ++lane) {
        for (Index i = 0; i < 16; ++i) {
            holds(table("xe-hpc").matrix->a, i / 2, lane, i / 2, lane, 16);
            holds(table("xe-hpc").matrix->b, i, lane, i, lane, 16);
            holds(table("xe-hpc").matrix->c, i / 2, lane, i / 2, lane, 16);
            holds(table("xe-hpg").matrix->a, i / 2, lane / 2 * 2 + i % 2, i, lane / 2, 8);
            holds(table("xe-hpg").matrix->b, i, lane / 2, i, lane / 2, 8);
        }
    }
}

// Kernels whose messages are written by hand, so that they can be wrong.
class Simulator : public testing::Test {
protected:
    void start(std::string_view name, int lanes = 64) {
        device = &table(name);
        b.emplace(gpu::Target{*device}, "faulty", 1, lanes);
        const Tensor memory = Tensor::dense(f32, {32, 32});
        host.add(Role::dst, memory, Array::filled({32, 32}, 1));
        b->argument(Role::dst, memory);
        b->shared(f32, 256);
    }

    Message message(MessageKind kind, Operation operation, gpu::Space space, int count,
                    const Expr& offset) {
        const auto type = std::ranges::find_if(device->messages, [&](const gpu::MessageType& each) {
            return each.kind == kind && each.operation == operation && each.space == space &&
                   each.count == count && each.unit == 4;
        });
        return {.type = *type,
                .parameter = space == gpu::Space::shared ? gpu::shared_memory : 0,
                .offset = b->value(offset).operand};
    }

    Message word(Operation operation, gpu::Space space, const Expr& index) {
        return message(MessageKind::scattered, operation, space, 1, 4 * index);
    }

    void put(gpu::Space space, const Expr& index, Value value) {
        b->send(word(Operation::store, space, index), {&value, 1});
    }

    Value get(gpu::Space space, const Expr& index) {
        return b->send(word(Operation::load, space, index))[0];
    }

    // Uses a value, so that it is not dropped.
    void keep(Value value) { put(global, 512 + b->thread(), value); }

    void expect_fault(std::string_view text,
                      std::source_location where = std::source_location::current()) {
        const auto run = [&] { simulate(b->finish(), *device, host.simulation()); };
        expect_error(run, text, Error::Kind::internal, where);
    }

    void expect_clean() { EXPECT_NO_THROW(simulate(b->finish(), *device, host.simulation())); }

    static constexpr gpu::Space global = gpu::Space::global;
    static constexpr gpu::Space shared = gpu::Space::shared;
    const gpu::Table* device = nullptr;
    std::optional<Builder> b;
    Host host;
};

TEST_F(Simulator, RejectsStrayMessages) {
    start("opencl");
    keep(get(global, b->thread() + 961));
    expect_fault("lane 63: offset 4096 strays from dst");
    start("opencl");
    put(global, b->thread() - 1, 1.0F);
    expect_fault("lane 0: offset -4 strays from dst");
    start("opencl");
    put(shared, b->thread() + 200, 1.0F);
    expect_fault("strays from shared memory");
}

TEST_F(Simulator, RejectsMisalignedMessages) {
    for (const char* name : {"sm_80", "opencl"}) {
        start(name);
        keep(b->send(message(MessageKind::vector, Operation::load, global, 4, b->thread() * 8))[0]);
        device->language == gpu::Table::Language::cuda ? expect_fault("offset 8 is misaligned")
                                                       : expect_clean();
    }
    start("xe-hpg", 8);
    const Value one = 1.0F;
    b->send(message(MessageKind::block_1d, Operation::store, global, 1, 4), {&one, 1});
    expect_fault("it needs 16 B");
}

TEST_F(Simulator, RejectsIllegalMessages) {
    start("xe-hpc");
    const Message block = message(MessageKind::block_1d, Operation::load, global, 1, 0);
    start("opencl");
    keep(b->send(block)[0]);
    expect_fault("illegal message for opencl");

    start("xe-hpc");
    keep(b->send(message(MessageKind::block_1d, Operation::load, global, 1, b->lane() * 4))[0]);
    expect_fault("not uniform");

    start("xe-hpc");
    b->when(b->lane() < 5, [&] { keep(b->send(block)[0]); });
    expect_fault("only a part of its sub-group");
}

TEST_F(Simulator, RejectsIllegalSurfaces) {
    const auto load_block = [&](Index base, Index width, Index pitch, Index height) {
        start("xe-hpc");
        Message block = message(MessageKind::block_2d, Operation::load, global, 1, base);
        block.width.bits = width;
        block.pitch = pitch;
        block.height.bits = height;
        keep(b->send(block)[0]);
    };
    load_block(64, 64, 80, 1);
    expect_clean();
    load_block(32, 64, 80, 1);
    expect_fault("it needs 64 B");
    for (const auto& [width, pitch, height] :
         {std::array{60, 80, 1}, {66, 80, 1}, {64, 72, 1}, {96, 80, 1}, {64, 80, 0}}) {
        load_block(64, width, pitch, height);
        expect_fault("illegal surface");
    }
}

TEST_F(Simulator, RejectsRaces) {
    const auto exchange = [&](bool first_barrier, bool second_barrier) {
        start("opencl");
        put(shared, b->thread(), 1.0F);
        if (first_barrier) b->barrier();
        keep(get(shared, b->thread() ^ 1));
        if (second_barrier) b->barrier();
        put(shared, b->thread(), 2.0F);
    };
    exchange(true, true);
    expect_clean();
    exchange(false, true);
    expect_fault("race at offset 4: another lane has written it");
    exchange(true, false);
    expect_fault("race at offset 0: another lane has read it");
    start("opencl");
    put(shared, b->thread() / 2, 1.0F);
    expect_fault("another lane has written it");
    start("opencl");
    b->when(b->thread() < 63, [&] { b->barrier(); });
    expect_fault("lane 63: it misses a barrier");
}

TEST_F(Simulator, RejectsRacesWithAsyncCopies) {
    const auto copy = [&](int pending, bool barrier) {
        start("sm_80");
        Message async =
            message(MessageKind::async_copy, Operation::load, global, 1, 4 * b->thread());
        async.shared_offset = async.offset;
        b->send(async);
        b->commit();
        b->wait(pending);
        if (barrier) b->barrier();
        keep(get(shared, b->thread() ^ 1));
    };
    copy(0, true);
    expect_clean();
    copy(1, true);
    expect_fault("an async copy has not landed");
    copy(0, false);
    expect_fault("another lane has written it");
}

TEST_F(Simulator, RejectsValuesThatWereNeverWritten) {
    start("opencl");
    Value leaked;
    b->when(b->thread() < 9, [&] { leaked = get(global, 0); });
    keep(leaked);
    expect_fault("lane 9: it reads an unwritten register");

    start("opencl");
    keep(get(shared, b->thread()) + 1.0F);
    expect_fault("an unspecified value reaches global memory");

    start("opencl");
    Message masked = word(Operation::load, global, 0);
    masked.mask = b->value(b->thread() < 9).operand;
    masked.zero_fill = false;
    keep(b->send(masked)[0]);
    expect_fault("lane 9: an unspecified value");
}

TEST_F(Simulator, ReducesAndAddsAtomically) {
    start("xe-hpc");
    b->when(b->thread() < 1, [&] { put(shared, 0, 0.0F); });
    b->barrier();
    const Value sum = b->reduce(b->to_f32(b->value(b->thread())), 16, std::plus{});
    b->when(b->lane() < 1, [&] { b->send(word(Operation::atomic_add, shared, 0), {&sum, 1}); });
    b->barrier();
    keep(get(shared, 0));
    expect_clean();
    EXPECT_EQ(host.read(Role::dst)[512], 63 * 64 / 2);
}

}  // namespace
}  // namespace lanewise::test
