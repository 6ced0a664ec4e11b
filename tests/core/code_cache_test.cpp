#include <gtest/gtest.h>

#include <atomic>
#include <fstream>
#include <sstream>

#include "lanewise/machine.hpp"
#include "lanewise/matmul.hpp"
#include "sample.hpp"
#include "support/executor.hpp"
#include "support/settings.hpp"

namespace lanewise::test {
namespace {

// Products with different numbers of steps need different kernels.
Sample product(int variant) {
    Epilogue epilogue(variant, relu());
    epilogue.push_back(bias());
    return {plan(Matmul{.src = Tensor::dense(f32, {5, 9}),
                        .weights = Tensor::dense(f32, {9, 20}),
                        .epilogue = epilogue},
                 {.target = test_targets().front()}),
            true};
}

bool is_cached(int variant) {
    const std::size_t misses = code_cache_statistics().misses;
    product(variant);
    return code_cache_statistics().misses == misses;
}

struct Mapping {
    std::size_t bytes;
    std::string permissions;  // Such as "r-xp".
    bool anonymous;
};

std::vector<Mapping> executable_mappings() {
    std::vector<Mapping> mappings;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        std::istringstream fields(line);
        std::size_t begin = 0;
        std::size_t end = 0;
        char dash = 0;
        std::string permissions;
        std::string unused;
        std::string path;
        fields >> std::hex >> begin >> dash >> end >> permissions >> unused >> unused >> unused >>
            path;
        if (permissions.at(2) == 'x') mappings.push_back({end - begin, permissions, path.empty()});
    }
    return mappings;
}

std::size_t generated_code_bytes() {
    std::size_t bytes = 0;
    for (const Mapping& mapping : executable_mappings()) {
        if (mapping.anonymous) bytes += mapping.bytes;
    }
    return bytes;
}

// Each test starts with an empty cache.
class CodeCache : public testing::Test {
protected:
    void SetUp() override {
        set_code_cache_capacity(0);
        set_code_cache_capacity(std::size_t{32} << 20U);
    }

    void TearDown() override { set_code_cache_capacity(capacity_); }

private:
    std::size_t capacity_ = code_cache_statistics().capacity;
};

TEST_F(CodeCache, ASecondPlanGeneratesNothing) {
    const CodeCacheStatistics empty = code_cache_statistics();
    EXPECT_EQ(empty.bytes + empty.kernels, 0U);
    const std::size_t kernels = sample().plan.kernels().size();
    const CodeCacheStatistics first = code_cache_statistics();
    EXPECT_GT(kernels, 0U);
    EXPECT_EQ(first.kernels, kernels);
    EXPECT_EQ(first.misses, empty.misses + kernels);

    sample();
    const CodeCacheStatistics second = code_cache_statistics();
    EXPECT_EQ(second.misses, first.misses);
    EXPECT_EQ(second.bytes, first.bytes);
    EXPECT_GE(second.hits, first.hits + kernels);
}

TEST_F(CodeCache, KernelsAreKeyedByTileNotByProblem) {
    const auto plan_sides = [](Index first, Index last) {
        for (Index side = first; side <= last; ++side) plan(sample_convolution(1, side));
        return code_cache_statistics().kernels;
    };
    const std::size_t kernels = plan_sides(1, 100);
    EXPECT_LT(plan_sides(101, 400), kernels + 30);
}

TEST_F(CodeCache, StaysUnderItsCapAndDropsTheLeastRecentlyUsed) {
    for (const int variant : {0, 1, 2}) product(variant);
    EXPECT_TRUE(is_cached(0));
    const std::size_t capacity = code_cache_statistics().bytes - 1;
    set_code_cache_capacity(capacity);
    EXPECT_TRUE(is_cached(0));
    EXPECT_TRUE(is_cached(2));
    EXPECT_FALSE(is_cached(1));

    for (int variant = 3; variant < 12; ++variant) {
        product(variant);
        const CodeCacheStatistics statistics = code_cache_statistics();
        EXPECT_EQ(statistics.capacity, capacity);
        EXPECT_LE(statistics.bytes, capacity);
        EXPECT_GT(statistics.kernels, 0U);
    }
}

TEST_F(CodeCache, APlanKeepsTheKernelsThatTheCacheHasDropped) {
    const std::vector<Sample> kept = samples(test_targets().front());
    std::vector<Bits> expected(kept.size());
    for (std::size_t i = 0; i < kept.size(); ++i) expected[i] = kept[i].run();
    set_code_cache_capacity(0);
    EXPECT_EQ(code_cache_statistics().kernels, 0U);

    // These would take the place of any that had been freed.
    const std::vector<Sample> others = {product(0), product(1), product(2), product(3)};
    for (std::size_t i = 0; i < kept.size(); ++i) EXPECT_EQ(kept[i].run(), expected[i]);
}

TEST_F(CodeCache, ThreadsPlanAtOnceUnderATinyCap) {
    constexpr int variants = 5;
    std::vector<Bits> expected(variants);
    for (int variant = 0; variant < variants; ++variant) expected[variant] = product(variant).run();
    const std::size_t capacity = code_cache_statistics().bytes / 3;
    set_code_cache_capacity(capacity);

    std::atomic<int> wrong = 0;
    on_threads(6, [&](int thread) {
        Random random(thread);
        for (int round = 0; round < 40; ++round) {
            const auto variant = static_cast<int>(random.between(0, variants - 1));
            if (product(variant).run_serially() != expected[variant]) ++wrong;
            if (code_cache_statistics().bytes > capacity) ++wrong;
        }
    });
    EXPECT_EQ(wrong, 0);
}

TEST_F(CodeCache, CodeIsPrivateNeverWritableAndFreedWithItsLastOwner) {
    if (test_targets().front() == "interpreter") GTEST_SKIP() << "there is no machine code";
    const std::size_t before = generated_code_bytes();
    std::vector<Sample> kept = samples(test_targets().front());
    EXPECT_GT(generated_code_bytes(), before);
    EXPECT_LE(generated_code_bytes(), before + code_cache_statistics().bytes);
    for (const Mapping& mapping : executable_mappings()) {
        EXPECT_TRUE(mapping.permissions.ends_with("-xp")) << mapping.permissions;
    }
    set_code_cache_capacity(0);
    kept.clear();
    EXPECT_EQ(generated_code_bytes(), before);
}

}  // namespace
}  // namespace lanewise::test
