// What attention.py calls through ctypes, so that both sides run in one process on the same memory.

#include "lanewise/attention.hpp"

#include <array>
#include <cstdio>

#include "lanewise/machine.hpp"

namespace {

namespace lw = lanewise;

struct Operand {
    void* data;  // Null for an absent mask.
    std::int64_t type;
    std::array<std::int64_t, 4> shape;
    std::array<std::int64_t, 4> strides;

    [[nodiscard]] lw::Tensor tensor() const {
        return lw::Tensor::strided(static_cast<lw::DataType>(type), {shape.begin(), shape.end()},
                                   {strides.begin(), strides.end()});
    }
};

lw::Plan plan;
lw::Arguments arguments;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// Takes query, key, value, mask and dst. Gives the strategy's name, or null after printing an
// error.
const char* prepare(const Operand* given, bool causal) {
    try {
        lw::Attention attention{given[0].tensor(), given[1].tensor(), given[2].tensor(),
                                given[4].tensor()};
        if (given[3].data != nullptr) attention.mask = given[3].tensor();
        if (causal) attention.causal = lw::Attention::Causal::bottom_right;
        plan = lw::plan(attention);
    } catch (const lw::Error& error) {
        std::fprintf(stderr, "%s\n", error.what());
        return nullptr;
    }
    arguments = {.query = given[0].data,
                 .key = given[1].data,
                 .value = given[2].data,
                 .mask = given[3].data,
                 .dst = given[4].data};
    static std::string strategy;
    return (strategy = plan.strategy()).c_str();
}

void run(int threads) {
    lw::OpenMpExecutor executor(threads);
    arguments.executor = &executor;
    plan.run(arguments);
}

double peak_flops(int threads) {
    lw::OpenMpExecutor executor(threads);
    return lw::measure_peaks(&executor).f32_flops;
}
}
#pragma GCC visibility pop
