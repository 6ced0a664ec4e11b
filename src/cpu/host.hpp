#pragma once

#include <string>

#include "core/integers.hpp"

namespace lanewise::cpu {

// Sizes in bytes, of one cache each. Where the system does not tell, they are modest guesses.
struct Caches {
    Index l1 = 0;
    Index l2 = 0;
    Index l3 = 0;
    Index all_l3 = 0;  // Of all the machine's cores together.
};

const Caches& host_caches();
std::string host_cpu_name();
int host_cores();

}  // namespace lanewise::cpu
