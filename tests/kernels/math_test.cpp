#include "cpu/kernels/math.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "cpu/jit/kernel.hpp"
#include "cpu/kernels/walk.hpp"
#include "support/settings.hpp"

namespace lanewise::cpu {
namespace {

using Function = jit::Vec (*)(jit::Builder&, jit::Vec);
using Limits = std::numeric_limits<float>;

std::vector<float> evaluate(const std::string& target, Function function, std::vector<float> x) {
    const std::size_t count = x.size();
    x.resize(round_up(std::ssize(x), jit::find_target(target).lanes), 1);
    const jit::Kernel kernel(jit::find_target(target), "math", [&](jit::Builder& b) {
        const jit::Int data = reinterpret_cast<Index>(x.data());
        walk(b, {data, 0}, {std::ssize(x), f32_bytes, 0}, {b.lanes()},
             [&](Pointers at, int) { b.store(at.src, function(b, b.load(at.src))); });
    });
    kernel(nullptr);
    x.resize(count);
    return x;
}

// So many floats of one sign, evenly spaced in their bits.
void add_samples(std::vector<float>& x, float from, float to, std::uint32_t count) {
    const auto first = std::bit_cast<std::uint32_t>(from);
    const auto last = std::bit_cast<std::uint32_t>(to);
    for (std::uint32_t bits = first; bits < last; bits += ((last - first) / count) | 1U) {
        x.push_back(std::bit_cast<float>(bits));
    }
    x.push_back(to);
}

void expect_within(double ulps, Function function, double (*exact)(double),
                   const std::vector<float>& x) {
    const std::vector<float> first = evaluate(test::test_targets().front(), function, x);
    double worst = 0;
    for (std::size_t i = 0; i < x.size(); ++i) {
        const double wanted = exact(x[i]);
        const double error =
            std::abs(first[i] - wanted) / std::ldexp(1, std::max(std::ilogb(wanted), -126) - 23);
        ASSERT_LE(error, ulps) << "at " << x[i];
        worst = std::max(worst, error);
    }
    testing::Test::RecordProperty("worst_ulp", std::to_string(worst));
    for (const std::string& target : test::test_targets()) {
        EXPECT_TRUE(evaluate(target, function, x) == first) << target;
    }
}

TEST(Math, ExpIsWithinThreeUlp) {
    std::vector<float> x;
    add_samples(x, -0.0F, exp_underflow, 20'000);
    add_samples(x, -0.125F, exp_underflow, 200'000);
    expect_within(3, exp_nonpositive, [](double value) { return std::exp(value); }, x);
}

TEST(Math, WeightsKeepTheirBounds) {
    const Function fine = [](jit::Builder& b, jit::Vec x) { return exp_weight(b, x); };
    const Function rough = [](jit::Builder& b, jit::Vec x) { return exp_weight(b, x, true); };
    const auto exact = [](double value) { return std::exp(value); };
    for (const float reach : {1.0F, 20.0F, -exp_underflow}) {
        std::vector<float> x;
        add_samples(x, -0.01F, -reach, 20'000);
        expect_within(3 + reach / 20, fine, exact, x);
        expect_within(1.1e-4 * 0x1p24, rough, exact, x);
    }
    for (const Function function : {fine, rough}) {
        const std::vector<float> y = evaluate(test::test_targets().front(), function,
                                              {0, -88, -Limits::infinity(), Limits::quiet_NaN()});
        EXPECT_TRUE(y[0] == 1 && y[1] == 0 && y[2] == 0 && std::isnan(y[3]));
    }
}

TEST(Math, LogIsWithinTwoUlp) {
    std::vector<float> x;
    add_samples(x, Limits::min(), Limits::max(), 50'000);
    add_samples(x, 0.5F, 2.0F, 200'000);
    expect_within(2, log_positive, [](double value) { return std::log(value); }, x);
}

TEST(Math, SpecialValues) {
    for (const std::string& target : test::test_targets()) {
        SCOPED_TRACE(target);
        EXPECT_EQ(
            evaluate(target, exp_nonpositive, {0.0F, -0.0F, -87.01F, -1e30F, -Limits::infinity()}),
            (std::vector<float>{1, 1, 0, 0, 0}));
        EXPECT_TRUE(std::isnan(evaluate(target, exp_nonpositive, {Limits::quiet_NaN()})[0]));
        EXPECT_EQ(evaluate(target, log_positive, {1})[0], 0);
        for (const float y : evaluate(target, log_positive, {0, -1, Limits::quiet_NaN()})) {
            EXPECT_TRUE(std::isnan(y));
        }
    }
}

}  // namespace
}  // namespace lanewise::cpu
