#include "cpu/jit/arm/targets.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

namespace lanewise::jit::arm {
namespace {

// The fastest first.
std::string runnable_on(const Host& host) {
    std::string names;
    for (const Target& target : targets(host)) {
        if (target.runnable) names += (names.empty() ? "" : " ") + target.name;
    }
    return names;
}

double multiply_adds(const Host& host, std::string_view name) {
    const std::vector<Target> all = targets(host);
    return std::ranges::find(all, name, &Target::name)->core.multiply_adds;
}

TEST(ArmTargets, FollowTheLengthOfSve) {
    EXPECT_EQ(runnable_on({}), "");
    EXPECT_EQ(runnable_on({.neon = true}), "neon");
    EXPECT_EQ(runnable_on({.neon = true, .sve_bytes = 16}), "neon sve128");
    EXPECT_EQ(runnable_on({.neon = true, .sve_bytes = 32}), "sve256 neon");
    EXPECT_EQ(runnable_on({.neon = true, .sve_bytes = 48}), "sve256 neon");
    EXPECT_EQ(runnable_on({.neon = true, .sve_bytes = 64}), "sve512 neon");
    EXPECT_EQ(runnable_on({.neon = true, .sve_bytes = 240}), "sve1024 neon");
    EXPECT_EQ(runnable_on({.neon = true, .sve_bytes = 256}), "sve2048 neon");
}

TEST(ArmTargets, FollowTheDotProducts) {
    Host host{.neon = true, .dot = true};
    EXPECT_EQ(runnable_on(host), "neon_dot neon");
    host.sve_bytes = 32;
    EXPECT_EQ(runnable_on(host), "sve256 neon_dot neon");
    host.neon_i8mm = host.sve_i8mm = true;
    EXPECT_EQ(runnable_on(host), "sve256_i8mm sve256 neon_i8mm neon_dot neon");
    host.sve_bytes = 16;
    EXPECT_EQ(runnable_on(host), "neon_i8mm neon_dot neon sve128_i8mm sve128");
}

TEST(ArmTargets, KnowTheCoreWhateverItsRevision) {
    const Host neoverse_v1{.neon = true, .sve_bytes = 32, .midr = 0x411fd401};
    EXPECT_EQ(multiply_adds(neoverse_v1, "neon"), 4);
    EXPECT_EQ(multiply_adds(neoverse_v1, "sve256"), 2);
    EXPECT_EQ(multiply_adds({.neon = true, .midr = 0x410fd083}, "neon"), 1);  // Cortex-A72
    EXPECT_EQ(multiply_adds({.neon = true, .midr = 0x12345678}, "neon"), 2);
}

// The arm suite says what each emulated CPU must be found to have.
TEST(ArmTargets, AreDetected) {
    const char* expected = std::getenv("LANEWISE_TEST_DETECTED");
    if (expected == nullptr) GTEST_SKIP() << "LANEWISE_TEST_DETECTED is not set";
    const Host host = detect_host();
    EXPECT_EQ(runnable_on(host), expected);
    EXPECT_NE(host.midr, 0U);
}

}  // namespace
}  // namespace lanewise::jit::arm
