#include <algorithm>
#include <cctype>
#include <cmath>
#include <mutex>

#include "lanewise/matmul.hpp"
#include "memory.hpp"
#include "settings.hpp"

// The BLAS-like calls. All their matrices are row-major.
namespace lanewise::adapter {
namespace {

struct Matrix {
    DataType type;
    dnnl_dim_t rows;
    dnnl_dim_t columns;
    dnnl_dim_t leading;
    char transposition = 'N';

    [[nodiscard]] bool transposed() const { return std::toupper(transposition) == 'T'; }

    void check(const void* data) const {
        require(transposed() || std::toupper(transposition) == 'N', "a transposition is N or T");
        require(data != nullptr && rows >= 0 && columns >= 0 &&
                    leading >= std::max<dnnl_dim_t>(1, transposed() ? rows : columns),
                "a matrix is null, or its sizes are wrong");
    }

    [[nodiscard]] Tensor tensor() const {
        return Tensor::strided(type, {rows, columns},
                               transposed() ? Dims{1, leading} : Dims{leading, 1});
    }

    bool operator==(const Matrix&) const = default;
};

// What a plan depends on. Alpha and the zero points are values of a run.
struct Gemm {
    Matrix a;
    Matrix b;
    Matrix c;
    bool has_alpha = false;
    float beta = 0;
    bool shifts_a = false;
    bool shifts_b = false;

    [[nodiscard]] Plan make_plan() const {
        Matmul product{.src = a.tensor(), .weights = b.tensor(), .dst = c.tensor()};
        if (has_alpha) product.epilogue.push_back(multiply(Tensor{f32}));
        if (beta != 0) product.epilogue.push_back(add_dst(beta));
        if (shifts_a) product.src_quantization.zero_points = Tensor{a.type};
        if (shifts_b) product.weights_quantization.zero_points = Tensor{b.type};
        return plan(product, plan_options());
    }

    bool operator==(const Gemm&) const = default;
};

// These calls have no descriptor to keep a plan in, so the latest few are kept here.
Plan recent_plan(const Gemm& gemm) {
    struct Recent {
        std::mutex mutex;
        std::vector<std::pair<Gemm, Plan>> plans;
    };
    static auto& recent = *new Recent;  // It outlives the destructors that may still call.
    constexpr std::size_t capacity = 64;
    const std::scoped_lock lock(recent.mutex);
    auto& plans = recent.plans;
    auto found = std::ranges::find(plans, gemm, &std::pair<Gemm, Plan>::first);
    if (found == plans.end()) {
        if (plans.size() == capacity) plans.pop_back();
        found = plans.emplace(plans.end(), gemm, gemm.make_plan());
    }
    std::rotate(plans.begin(), found, found + 1);
    return plans.front().second;
}

void run(const Gemm& gemm, const Arguments& arguments) {
    const auto started = traces(Trace::executions) ? Clock::now() : Clock::time_point();
    recent_plan(gemm).run(arguments);
    if (!traces(Trace::executions)) return;
    trace("exec",
          "gemm_api,,undef,,,," + gemm.a.tensor().to_string() + ":" + gemm.b.tensor().to_string(),
          started);
}

// f32 could not hold the exact sums, so alpha, beta and the offsets get a pass in f64.
void integer_gemm(Gemm gemm, Arguments arguments, char offset_kind, float alpha, float beta,
                  const std::int32_t* offsets) {
    const Matrix c = gemm.c;
    auto* result = static_cast<std::int32_t*>(arguments.dst);
    gemm.a.check(arguments.src);
    gemm.b.check(arguments.weights.plain());
    c.check(result);
    const int kind = std::toupper(offset_kind);
    require((kind == 'F' || kind == 'R' || kind == 'C') && offsets != nullptr,
            "the offsets of C are null, or not F, R or C");
    if (c.rows == 0 || c.columns == 0) return;
    if (!gemm.shifts_a) arguments.src_zero_points = nullptr;
    if (!gemm.shifts_b) arguments.weights_zero_points = nullptr;

    std::shared_ptr<void> apart;
    if (beta != 0) {
        gemm.c.leading = c.columns;
        apart = allocate(gemm.c.tensor().bytes());
        arguments.dst = apart.get();
    }
    run(gemm, arguments);
    if (alpha == 1 && beta == 0 && kind == 'F' && offsets[0] == 0) return;

    for (dnnl_dim_t i = 0; i < c.rows; ++i) {
        const auto* sums = static_cast<const std::int32_t*>(arguments.dst) + i * gemm.c.leading;
        std::int32_t* row = result + i * c.leading;
        for (dnnl_dim_t j = 0; j < c.columns; ++j) {
            const double value = double{alpha} * sums[j] + double{beta} * row[j] +
                                 offsets[kind == 'R'   ? j
                                         : kind == 'C' ? i
                                                       : 0];
            row[j] = static_cast<std::int32_t>(
                std::lrint(std::clamp<double>(value, INT32_MIN, INT32_MAX)));
        }
    }
}

}  // namespace

extern "C" {

dnnl_status_t dnnl_sgemm(char trans_a, char trans_b, dnnl_dim_t m, dnnl_dim_t n, dnnl_dim_t k,
                         float alpha, const float* a, dnnl_dim_t lda, const float* b,
                         dnnl_dim_t ldb, float beta, float* c, dnnl_dim_t ldc) {
    return guarded([&] {
        Gemm gemm{{f32, m, k, lda, trans_a},
                  {f32, k, n, ldb, trans_b},
                  {f32, m, n, ldc},
                  alpha != 1,
                  beta};
        gemm.a.check(a);
        gemm.b.check(b);
        gemm.c.check(c);
        if (alpha == 0) gemm.a.columns = gemm.b.rows = 0;  // As in BLAS, A and B are not read.
        run(gemm, {.src = a,
                   .weights = b,
                   .dst = c,
                   .operands = alpha != 1 ? Operands{&alpha} : Operands()});
    });
}

dnnl_status_t dnnl_gemm_u8s8s32(char trans_a, char trans_b, char offset_kind, dnnl_dim_t m,
                                dnnl_dim_t n, dnnl_dim_t k, float alpha, const uint8_t* a,
                                dnnl_dim_t lda, uint8_t a_zero, const int8_t* b, dnnl_dim_t ldb,
                                int8_t b_zero, float beta, int32_t* c, dnnl_dim_t ldc,
                                const int32_t* offsets) {
    return guarded([&] {
        integer_gemm({.a = {u8, m, k, lda, trans_a},
                      .b = {s8, k, n, ldb, trans_b},
                      .c = {s32, m, n, ldc},
                      .shifts_a = a_zero != 0,
                      .shifts_b = b_zero != 0},
                     {.src = a,
                      .weights = b,
                      .dst = c,
                      .src_zero_points = &a_zero,
                      .weights_zero_points = &b_zero},
                     offset_kind, alpha, beta, offsets);
    });
}

dnnl_status_t dnnl_gemm_s8s8s32(char trans_a, char trans_b, char offset_kind, dnnl_dim_t m,
                                dnnl_dim_t n, dnnl_dim_t k, float alpha, const int8_t* a,
                                dnnl_dim_t lda, int8_t a_zero, const int8_t* b, dnnl_dim_t ldb,
                                int8_t b_zero, float beta, int32_t* c, dnnl_dim_t ldc,
                                const int32_t* offsets) {
    return guarded([&] {
        integer_gemm({.a = {s8, m, k, lda, trans_a},
                      .b = {s8, k, n, ldb, trans_b},
                      .c = {s32, m, n, ldc},
                      .shifts_a = a_zero != 0,
                      .shifts_b = b_zero != 0},
                     {.src = a,
                      .weights = b,
                      .dst = c,
                      .src_zero_points = &a_zero,
                      .weights_zero_points = &b_zero},
                     offset_kind, alpha, beta, offsets);
    });
}

}  // extern "C"

}  // namespace lanewise::adapter
