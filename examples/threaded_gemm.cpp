// A threaded bf16 GEMM from the two microkernels: each thread packs panels of B, and multiplies all
// of A by them.

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <iostream>
#include <thread>
#include <vector>

#include "lanewise/microkernel.hpp"

namespace {

namespace lw = lanewise;
namespace micro = lanewise::microkernel;

using Bf16 = std::uint16_t;

// C = relu(A B), for A of M x K in bf16 and B of K x N in f32. K is a multiple of `depth`.
class Gemm {
public:
    static constexpr std::int64_t width = 64;
    static constexpr std::int64_t depth = 128;

    Gemm(std::int64_t m, std::int64_t n, std::int64_t k)
        : m_(m), n_(n), k_(k), full_(kernels_for(width)), last_(kernels_for(n % width)) {}

    void operator()(const Bf16* a, const float* b, float* c, unsigned threads) const {
        std::atomic<std::int64_t> next = 0;
        const auto work = [&] {
            std::vector<std::byte> panel(full_.pack.bytes());
            for (std::int64_t column = 0; (column = next.fetch_add(width)) < n_;) {
                const Kernels& kernels = column + width <= n_ ? full_ : last_;
                kernels.pack(b + column, panel.data());
                kernels.multiply({.a = a, .b = panel.data(), .c = c + column, .count = k_ / depth});
            }
        };
        std::vector<std::jthread> helpers;
        for (unsigned i = 1; i < threads; ++i) helpers.emplace_back(work);
        work();
    }

private:
    struct Kernels {
        micro::PackKernel pack;
        micro::BrgemmKernel multiply;
    };

    // The batch walks along K.
    [[nodiscard]] Kernels kernels_for(std::int64_t columns) const {
        return {micro::PackKernel({.k = k_,
                                   .n = columns,
                                   .src_type = lw::f32,
                                   .dst_type = lw::bf16,
                                   .ld = n_,
                                   .panel_width = width}),
                micro::BrgemmKernel({.m = m_,
                                     .n = columns,
                                     .k = depth,
                                     .a_type = lw::bf16,
                                     .b_type = lw::bf16,
                                     .lda = k_,
                                     .ldb = width,
                                     .ldc = n_,
                                     .a_stride = depth * sizeof(Bf16),
                                     .b_stride = depth * width * sizeof(Bf16),
                                     .epilogue = {lw::relu()}})};
    }

    std::int64_t m_;
    std::int64_t n_;
    std::int64_t k_;
    Kernels full_;
    Kernels last_;
};

// Small whole numbers, whose products and sums are exact.
float value_at(std::int64_t i) { return static_cast<float>(i * i % 11 - 4); }

}  // namespace

int main() {
    constexpr std::int64_t m = 100;
    constexpr std::int64_t n = 300;
    constexpr std::int64_t k = 384;
    std::vector<Bf16> a(m * k);
    std::vector<float> b(k * n);
    std::vector<float> c(m * n);
    for (std::int64_t i = 0; i < m * k; ++i)
        a[i] = std::bit_cast<std::uint32_t>(value_at(i)) >> 16U;
    for (std::int64_t i = 0; i < k * n; ++i) b[i] = value_at(i + 1);

    Gemm(m, n, k)(a.data(), b.data(), c.data(),
                  std::clamp(std::thread::hardware_concurrency(), 2U, 8U));

    std::int64_t wrong = 0;
    for (std::int64_t i = 0; i < m * n; ++i) {
        float sum = 0;
        for (std::int64_t j = 0; j < k; ++j) sum += value_at(i / n * k + j) * b[j * n + i % n];
        wrong += c[i] == std::max(sum, 0.0F) ? 0 : 1;
    }
    std::cout << wrong << " of " << m * n << " results differ from a plain loop's\n";
    return wrong == 0 ? 0 : 1;
}
