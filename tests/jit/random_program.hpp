#pragma once

#include "jit/harness.hpp"
#include "support/random.hpp"

namespace lanewise::jit {

// Nested loops and branches over more live values than any target has registers. It uses only
// results whose every bit is specified, and leaves a trace of each in the memory that it is given
// as its arguments.
Program random_program(const Target& target, test::Random& random);

// Memory for such a program to run on.
Lanes random_memory(const Target& target, test::Random& random);

}  // namespace lanewise::jit
