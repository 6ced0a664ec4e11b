#pragma once
#include <cstdlib>
#define knob(name, fallback)                                                         \
    ([] {                                                                            \
        static const long v =                                                        \
            std::getenv("K_" name) ? std::atol(std::getenv("K_" name)) : (fallback); \
        return v;                                                                    \
    }())
