#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lanewise::test {

// Environment variables that narrow or scale the tests:
//
//   LANEWISE_TEST_TARGETS=neon,sve256   only these targets, which must be runnable
//   LANEWISE_TEST_SCALE=0.1             this multiple of the usual number of random problems
//   LANEWISE_TEST_SEED=17               only this problem of each random test

// The targets to test: by default all that this CPU runs.
const std::vector<std::string>& test_targets();

struct Seeds {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
    bool single = false;  // Whether LANEWISE_TEST_SEED chose it.
};

// The seeds of a random test that usually has `count` problems.
Seeds test_seeds(int count);

}  // namespace lanewise::test
