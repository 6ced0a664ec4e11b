// The GEMMs, and the microkernel calls.

#define DNNL_EXPERIMENTAL_UKERNEL
#include <oneapi/dnnl/dnnl_ukernel.h>

#include <algorithm>
#include <cmath>

#include "call.hpp"

// The oneDNN that this program is linked to lacks these.
#pragma weak dnnl_brgemm_create
#pragma weak dnnl_brgemm_destroy
#pragma weak dnnl_brgemm_execute
#pragma weak dnnl_brgemm_execute_postops
#pragma weak dnnl_brgemm_finalize
#pragma weak dnnl_brgemm_generate
#pragma weak dnnl_brgemm_get_B_pack_type
#pragma weak dnnl_brgemm_get_scratchpad_size
#pragma weak dnnl_brgemm_release_hw_context
#pragma weak dnnl_brgemm_set_A_scales
#pragma weak dnnl_brgemm_set_B_scales
#pragma weak dnnl_brgemm_set_D_scales
#pragma weak dnnl_brgemm_set_add_C
#pragma weak dnnl_brgemm_set_hw_context
#pragma weak dnnl_brgemm_set_post_ops
#pragma weak dnnl_transform_create
#pragma weak dnnl_transform_destroy
#pragma weak dnnl_transform_execute
#pragma weak dnnl_transform_generate
#pragma weak dnnl_ukernel_attr_params_create
#pragma weak dnnl_ukernel_attr_params_destroy
#pragma weak dnnl_ukernel_attr_params_set_A_scales
#pragma weak dnnl_ukernel_attr_params_set_B_scales
#pragma weak dnnl_ukernel_attr_params_set_D_scales
#pragma weak dnnl_ukernel_attr_params_set_post_ops_args

namespace lanewise::test {
namespace {

// Row-major, with random values in the gaps too.
class Matrix {
public:
    Matrix(Case& test, Index rows, Index columns, Type of, Range range, Index gap = 0)
        : type(of), pitch(columns + gap), count_(rows * pitch), words_(count_ + 1) {
        for (Index i = 0; const double value : random_values(test, count_, type, range)) {
            write_element(data(), i++, type, value);
        }
    }

    template <class Element = void>
    Element* data() {
        return static_cast<Element*>(static_cast<void*>(words_.data()));
    }

    double at(Index row, Index column) const {
        return read_element(words_.data(), row * pitch + column, type);
    }

    Values values() const {
        Values all(count_);
        for (Index i = 0; i < count_; ++i) all[i] = at(0, i);
        return all;
    }

    Type type;
    Index pitch;

private:
    Index count_;
    std::vector<std::uint32_t> words_;
};

struct Gemm {
    explicit Gemm(Case& test)
        : m(test.between(1, 50)),
          n(test.between(1, 50)),
          k(test.between(1, 90)),
          turn_a(test.pick({'N', 'n', 'T', 't'})),
          turn_b(test.pick({'N', 'n', 'T', 't'})),
          alpha(test.pick({1.0F, 1.0F, 2.0F, -1.0F})),
          beta(test.pick({0.0F, 0.0F, 1.0F, 2.0F})) {
        test.note(fmt::format("m={} n={} k={} {}{} alpha={} beta={}", m, n, k, turn_a, turn_b,
                              alpha, beta));
    }

    static Matrix draw(Case& test, char turn, Index rows, Index columns, Type type, Range range) {
        if (turn == 'T' || turn == 't') std::swap(rows, columns);
        return {test, rows, columns, type, range, test.pick({0, 0, 3})};
    }

    Index m;
    Index n;
    Index k;
    char turn_a;
    char turn_b;
    float alpha;
    float beta;
};

// The B of one batch element as the kernel reads it: by a transform, or by the documented formula.
void pack(Case& test, const Matrix& b, Index k, Index n, Index ldb, dnnl_pack_type_t packing,
          std::uint8_t* packed) {
    const auto size = static_cast<Index>(dnnl_data_type_size(b.type));
    if (test.chance(0.5)) {
        const Index group = packing == dnnl_pack_type_pack32 ? 4 / size : 1;
        for (Index i = 0; i < k * n; ++i) {
            const Index row = i / n;
            write_element(packed, (row / group * ldb + i % n) * group + row % group, b.type,
                          b.at(row, i % n));
        }
        return;
    }
    const bool turned = test.chance(0.5);
    test.note(turned ? "transform(trans)" : "transform");
    Matrix given(test, turned ? n : k, turned ? k : n, b.type, {0, 1}, test.between(0, 2));
    for (Index i = 0; i < k * n; ++i) {
        const Index at = turned ? i % n * given.pitch + i / n : i / n * given.pitch + i % n;
        write_element(given.data(), at, b.type, b.at(i / n, i % n));
    }
    dnnl_transform_t transform = nullptr;
    check(dnnl_transform_create(&transform, k, n,
                                turned ? dnnl_pack_type_trans : dnnl_pack_type_no_trans,
                                given.pitch, ldb, b.type, b.type),
          "dnnl_transform_create");
    check(dnnl_transform_generate(transform), "dnnl_transform_generate");
    check(dnnl_transform_execute(transform, given.data(), packed), "dnnl_transform_execute");
    check(dnnl_transform_destroy(transform), "dnnl_transform_destroy");
}

// D = relu(C * a_scale * b_scale[n] + addend[n]) / d_scale
struct Finish {
    Finish(Case& test, Index m, Index n)
        : d(test, m, n, test.pick({dnnl_f32, dnnl_bf16, dnnl_s8, dnnl_u8}), {0, 9},
            test.between(0, 2)),
          addend(test, 1, n, dnnl_f32, {-2, 2, 0.125}),
          b_scales(test, 1, n, dnnl_f32, {1, 3, 1}) {}

    void describe(dnnl_brgemm_t kernel) const {
        dnnl_post_ops_t steps = nullptr;
        check(dnnl_post_ops_create(&steps), "dnnl_post_ops_create");
        const Descriptor row = Tensor{{1, addend.pitch}}.describe();
        check(dnnl_post_ops_append_binary(steps, dnnl_binary_add, row.get()), "a post-op");
        check(dnnl_post_ops_append_eltwise(steps, dnnl_eltwise_relu, 0, 0), "a post-op");
        check(dnnl_brgemm_set_post_ops(kernel, d.pitch, d.type, steps), "dnnl_brgemm_set_post_ops");
        dnnl_post_ops_destroy(steps);
        check(dnnl_brgemm_set_A_scales(kernel, 0), "dnnl_brgemm_set_A_scales");
        check(dnnl_brgemm_set_B_scales(kernel, 2), "dnnl_brgemm_set_B_scales");
        check(dnnl_brgemm_set_D_scales(kernel, 0), "dnnl_brgemm_set_D_scales");
    }

    std::shared_ptr<dnnl_ukernel_attr_params> parameters() {
        dnnl_ukernel_attr_params_t made = nullptr;
        check(dnnl_ukernel_attr_params_create(&made), "dnnl_ukernel_attr_params_create");
        operand = addend.data();
        check(dnnl_ukernel_attr_params_set_post_ops_args(made, &operand), "the operands");
        check(dnnl_ukernel_attr_params_set_A_scales(made, &a_scale), "A's scale");
        check(dnnl_ukernel_attr_params_set_B_scales(made, b_scales.data()), "B's scales");
        check(dnnl_ukernel_attr_params_set_D_scales(made, &d_scale), "D's scale");
        return {made, dnnl_ukernel_attr_params_destroy};
    }

    double operator()(double sum, Index column) const {
        return std::max(sum * a_scale * b_scales.at(0, column) + addend.at(0, column), 0.0) /
               d_scale;
    }

    Matrix d;
    Matrix addend;
    Matrix b_scales;
    float a_scale = 0.125F;
    float d_scale = 4;
    const void* operand = nullptr;
};

}  // namespace

void float_gemm(Case& test) {
    const Gemm gemm(test);
    Matrix a = Gemm::draw(test, gemm.turn_a, gemm.m, gemm.k, dnnl_f32, {-1, 1});
    Matrix b = Gemm::draw(test, gemm.turn_b, gemm.k, gemm.n, dnnl_f32, {-1, 1});
    Matrix c = Gemm::draw(test, 'N', gemm.m, gemm.n, dnnl_f32, {-1, 1});
    if (gemm.beta == 0) *c.data<float>() = NAN;
    test.status("sgemm", dnnl_sgemm(gemm.turn_a, gemm.turn_b, gemm.m, gemm.n, gemm.k, gemm.alpha,
                                    a.data<float>(), a.pitch, b.data<float>(), b.pitch, gemm.beta,
                                    c.data<float>(), c.pitch));
    test.result("C", c.values(), dnnl_f32);
}

void integer_gemm(Case& test) {
    test.use_grid();
    const Gemm gemm(test);
    const bool is_signed = test.chance(0.5);
    const char offsets = test.pick({'F', 'R', 'C', 'f', 'r', 'c'});
    const auto a_offset = static_cast<std::int8_t>(test.pick({0, 0, 5}));
    const auto b_offset = static_cast<std::int8_t>(test.pick({0, 0, -3}));
    test.note(fmt::format("signed={} offsets={},{},{}", is_signed, offsets, +a_offset, +b_offset));
    Matrix a = Gemm::draw(test, gemm.turn_a, gemm.m, gemm.k, is_signed ? dnnl_s8 : dnnl_u8,
                          is_signed ? Range{-62, 62} : Range{0, 255});
    Matrix b = Gemm::draw(test, gemm.turn_b, gemm.k, gemm.n, dnnl_s8, {-60, 60});
    Matrix c = Gemm::draw(test, 'N', gemm.m, gemm.n, dnnl_s32, {-999, 999});
    Matrix c_offsets(test, 1, std::max(gemm.m, gemm.n), dnnl_s32, {-99, 99});
    const auto run = [&](auto function, auto* left) {
        return function(gemm.turn_a, gemm.turn_b, offsets, gemm.m, gemm.n, gemm.k, gemm.alpha, left,
                        a.pitch, a_offset, b.data<std::int8_t>(), b.pitch, b_offset, gemm.beta,
                        c.data<std::int32_t>(), c.pitch, c_offsets.data<std::int32_t>());
    };
    test.status("gemm", is_signed ? run(dnnl_gemm_s8s8s32, a.data<std::int8_t>())
                                  : run(dnnl_gemm_u8s8s32, a.data<std::uint8_t>()));
    test.result("C", c.values(), dnnl_s32);
}

// Against float64.
void microkernel(Case& test) {
    if (test.is_recording()) return;
    test.require("is exported", dnnl_brgemm_create != nullptr);
    if (!test.faults.empty()) return;

    test.use_grid();
    const Type type = test.pick({dnnl_f32, dnnl_f32, dnnl_bf16, dnnl_f16, dnnl_u8, dnnl_s8});
    const Type b_type = is_integer(type) ? dnnl_s8 : type;
    const Range range = is_integer(type) ? Range{-128, 255} : Range{-1, 1, 0.125};
    const Index ldb = test.pick({16, 32, 48, 64});
    const Index m = test.between(1, 20);
    const Index n = test.between(1, ldb);
    const Index k = test.between(1, 40);
    const Index batch = test.between(1, 3);
    const bool adds = test.chance(0.5);
    const bool finishes = test.chance(0.5);
    test.note(fmt::format("{} m={} n={} k={} ldb={} batch={} add_C={} post-ops={}",
                          dnnl_dt2str(type), m, n, k, ldb, batch, adds, finishes));

    dnnl_pack_type_t packing = dnnl_pack_type_undef;
    check(dnnl_brgemm_get_B_pack_type(&packing, type, b_type), "dnnl_brgemm_get_B_pack_type");
    test.require("pack type",
                 type == dnnl_f16 || (packing == dnnl_pack_type_pack32) == (type != dnnl_f32));

    // The batch's elements lie in reverse order.
    Matrix a(test, batch * m, k, type, range, test.between(0, 2));
    Matrix c(test, m, n, is_integer(type) ? dnnl_s32 : dnnl_f32, {-9, 9, 1}, test.between(0, 2));
    const auto size = static_cast<Index>(dnnl_data_type_size(type));
    const Index packed_size = (k + 3) / 4 * 4 * ldb * size;
    std::vector<std::uint8_t> packed(batch * packed_size);
    Values sums(m * n);
    Dims offsets;
    for (Index element = batch - 1; element >= 0; --element) {
        const Matrix b(test, k, n, b_type, range);
        pack(test, b, k, n, ldb, packing, &packed[element * packed_size]);
        offsets.insert(offsets.end(), {element * m * a.pitch * size, element * packed_size});
        for (Index i = 0; i < m * n * k; ++i) {
            sums[i / k] += a.at(element * m + i / k / n, i % k) * b.at(i % k, i / k % n);
        }
    }

    Finish finish(test, m, n);
    Matrix& result = finishes ? finish.d : c;
    Values expected = result.values();
    for (Index i = 0; i < m * n; ++i) {
        const double sum = sums[i] + (adds ? c.at(i / n, i % n) : 0);
        expected[i / n * result.pitch + i % n] = finishes ? finish(sum, i % n) : sum;
    }

    dnnl_brgemm_t kernel = nullptr;
    check(dnnl_brgemm_create(&kernel, m, n, k, batch, a.pitch, ldb, c.pitch, type, b_type, c.type),
          "dnnl_brgemm_create");
    const std::shared_ptr<dnnl_brgemm> owner(kernel, dnnl_brgemm_destroy);
    check(dnnl_brgemm_set_add_C(kernel, adds ? 1 : 0), "dnnl_brgemm_set_add_C");
    if (finishes) finish.describe(kernel);
    check(dnnl_brgemm_finalize(kernel), "dnnl_brgemm_finalize");
    check(dnnl_brgemm_generate(kernel), "dnnl_brgemm_generate");
    std::size_t bytes = 0;
    check(dnnl_brgemm_get_scratchpad_size(kernel, &bytes), "dnnl_brgemm_get_scratchpad_size");
    std::vector<std::uint8_t> scratchpad(bytes);
    check(dnnl_brgemm_set_hw_context(kernel), "dnnl_brgemm_set_hw_context");
    check(finishes ? dnnl_brgemm_execute_postops(kernel, a.data(), packed.data(), offsets.data(),
                                                 c.data(), result.data(), scratchpad.data(),
                                                 finish.parameters().get())
                   : dnnl_brgemm_execute(kernel, a.data(), packed.data(), offsets.data(), c.data(),
                                         scratchpad.data()),
          "the execution");
    check(dnnl_brgemm_release_hw_context(), "dnnl_brgemm_release_hw_context");
    test.expect("result", result.values(), expected, result.type);
}

}  // namespace lanewise::test
