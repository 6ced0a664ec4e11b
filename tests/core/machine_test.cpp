#include "lanewise/machine.hpp"

#include <gtest/gtest.h>

#include <set>

#include "support/errors.hpp"
#include "support/executor.hpp"

namespace lanewise::test {
namespace {

TEST(Machine, DescribesItsCachesAndTargets) {
    const Machine host = machine();
    EXPECT_NE(host.cpu, "");
    EXPECT_GE(host.cores, 1);
    EXPECT_GE(host.l1_bytes, 4096U);
    EXPECT_GE(host.l2_bytes, host.l1_bytes);

    std::set<std::string> names;
    for (const TargetInfo& target : host.targets) {
        EXPECT_TRUE(names.insert(target.name).second) << target.name;
        EXPECT_GE(target.vector_bits, 128);
        EXPECT_TRUE(target.runnable || target.name != host.default_target);
    }
    EXPECT_TRUE(names.contains(host.default_target));
    for (const char* name :
         {"avx2", "avx512", "neon", "sve128", "sve256", "sve512", "interpreter"}) {
        EXPECT_TRUE(names.contains(name)) << name;
    }
}

TEST(Machine, PeaksNeedAThreadAndARunnableTarget) {
    CountingExecutor none(0, CountingExecutor::Mode::backwards);
    expect_error([&] { return measure_peaks(&none); },
                 "measure_peaks: the executor has 0 threads, but needs 1");
    for (const TargetInfo& target : machine().targets) {
        if (target.runnable) continue;
        expect_error([&] { return measure_peaks(nullptr, target.name); },
                     "measure_peaks: this CPU cannot run " + target.name, Error::Kind::unsupported);
    }
}

}  // namespace
}  // namespace lanewise::test
