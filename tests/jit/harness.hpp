#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "cpu/jit/builder.hpp"
#include "cpu/jit/executable_memory.hpp"

namespace lanewise::jit {

using Lane = std::uint32_t;
using Lanes = std::vector<Lane>;

inline constexpr std::array all_compares{Compare::equal,   Compare::not_equal,
                                         Compare::less,    Compare::less_equal,
                                         Compare::greater, Compare::greater_equal};

// The names of the targets under test that have a back end.
std::vector<std::string> tested_backends();

// Names a test after its parameter, a target's name.
std::string target_label(const testing::TestParamInfo<std::string>& info);

// The interpreter, at another vector length.
Target interpreter_with_lanes(int lanes);

// Checks the targets under test, the interpreter also at its shortest and longest.
void for_each_target(const std::function<void(const Target&)>& check);

Program record(const Target& target, const std::function<void(Builder&)>& generator);

// The machine code of an allocated program. Each call also checks that the code preserves the
// registers that the calling convention says it must.
class NativeCode {
public:
    NativeCode(const Backend& backend, const Program& allocated);

    void operator()(const void* arguments) const;

private:
    ExecutableMemory code_;
};

// Runs a program that has not been allocated, as the target would.
void run(const Target& target, const Program& program, const void* arguments);

int count_of(Op op, const Program& program);

}  // namespace lanewise::jit
