// The BRGEMM call beside LIBXSMM's, on small f32 matrices that stay in the cache.

#include "lanewise/microkernel.hpp"

#include <fmt/core.h>
#include <libxsmm.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <map>

#include "common/buffer.hpp"
#include "common/fail.hpp"
#include "common/timing.hpp"

namespace lanewise::bench {
namespace {

constexpr std::array sizes{8, 13, 16, 24, 32, 48, 64};
constexpr int calls = 32;  // In one timing, so that its own cost does not count.

// LIBXSMM's time over ours. Its matrices are column-major, so it computes the transposed product.
double ratio(int m, int n, int k, int count) {
    const int a_stride = m * k * int{sizeof(float)};
    const int b_stride = k * n * int{sizeof(float)};
    const microkernel::BrgemmKernel ours(
        {.m = m, .n = n, .k = k, .accumulate = true, .a_stride = a_stride, .b_stride = b_stride});
    const libxsmm_gemm_shape shape =
        libxsmm_create_gemm_shape(n, m, k, n, k, n, LIBXSMM_DATATYPE_F32, LIBXSMM_DATATYPE_F32,
                                  LIBXSMM_DATATYPE_F32, LIBXSMM_DATATYPE_F32);

    // For a single product it gets its plain kernel, which has no loop over the batch.
    const libxsmm_gemmfunction theirs =
        count == 1
            ? libxsmm_dispatch_gemm(shape, LIBXSMM_GEMM_FLAG_NONE, LIBXSMM_GEMM_PREFETCH_NONE)
            : libxsmm_dispatch_brgemm(shape, LIBXSMM_GEMM_FLAG_NONE, LIBXSMM_GEMM_PREFETCH_NONE,
                                      libxsmm_create_gemm_batch_reduce_config(
                                          LIBXSMM_GEMM_BATCH_REDUCE_STRIDE, b_stride, a_stride, 0));
    if (theirs == nullptr) cli::fail("LIBXSMM has no kernel for {}x{}x{}", m, n, k);

    const cli::Buffer a = cli::Buffer::random(Tensor::dense(f32, {count, m, k}), 1);
    const cli::Buffer b = cli::Buffer::random(Tensor::dense(f32, {count, k, n}), 2);
    const cli::Buffer c = cli::Buffer::random(Tensor::dense(f32, {m, n}), 3);
    const cli::Buffer their_c = cli::Buffer::random(Tensor::dense(f32, {m, n}), 3);
    const microkernel::BrgemmKernel::Arguments arguments{
        .a = a.data(), .b = b.data(), .c = c.data(), .count = count};
    unsigned long long their_count = count;  // NOLINT(google-runtime-int): LIBXSMM's type.
    libxsmm_gemm_param parameters{};
    parameters.a.primary = b.data();
    parameters.b.primary = a.data();
    parameters.c.primary = their_c.data();
    parameters.op.tertiary = &their_count;

    ours(arguments);
    theirs(&parameters);
    const auto is_near = [](float x, float y) { return std::abs(x - y) < 1e-4F; };
    if (!std::ranges::equal(c.as<float>(), their_c.as<float>(), is_near))
        cli::fail("the results of {}x{}x{} differ", m, n, k);

    parameters.c.primary = c.data();
    const auto repeated = [](const auto& call) {
        return [call] {
            for (int i = 0; i < calls; ++i) call();
        };
    };
    const std::vector<double> times = cli::best_times(
        {repeated([&] { ours(arguments); }), repeated([&] { theirs(&parameters); })}, 0.012);
    return times[1] / times[0];
}

void compare(int count) {
    fmt::print("\nLIBXSMM {}'s time over ours, batch of {}; each is the mean over K\n M\\N",
               LIBXSMM_VERSION, count);
    for (const int n : sizes) fmt::print("{:6}", n);
    double total = 0;
    std::map<double, std::string> shapes;
    for (const int m : sizes) {
        fmt::print("\n{:4}", m);
        for (const int n : sizes) {
            double logarithms = 0;
            for (const int k : sizes) {
                const double each = ratio(m, n, k, count);
                logarithms += std::log(each) / sizes.size();
                shapes[each] = fmt::format("{}x{}x{}", m, n, k);
            }
            fmt::print("{:6.2f}", std::exp(logarithms));
            total += logarithms / (sizes.size() * sizes.size());
        }
    }
    fmt::print("\ngeometric mean {:.2f}; lowest {:.2f}, for {}\n", std::exp(total),
               shapes.begin()->first, shapes.begin()->second);
}

}  // namespace
}  // namespace lanewise::bench

int main() try {
    for (const int count : {1, 4}) lanewise::bench::compare(count);
} catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}
