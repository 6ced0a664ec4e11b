#include "lanewise/microkernel.hpp"

#include <oneapi/dnnl/dnnl_ukernel.h>

#include "attributes.hpp"
#include "settings.hpp"

struct dnnl_ukernel_attr_params {
    const void** operands = nullptr;
    const void* a_scales = nullptr;
    const void* b_scales = nullptr;
    const void* d_scales = nullptr;
};

struct dnnl_brgemm {
    lanewise::microkernel::Brgemm sums;
    dnnl_dim_t batch = 0;
    dnnl_data_type_t c_type = dnnl_data_type_undef;

    // What leads from C to D. A mask is absent without its scales.
    dnnl_dim_t ldd = 0;
    dnnl_data_type_t d_type = dnnl_data_type_undef;
    dnnl_post_ops post_ops{};
    std::optional<int> a_mask{};
    std::optional<int> b_mask{};
    std::optional<int> d_mask{};

    lanewise::microkernel::BrgemmKernel to_c{};
    lanewise::microkernel::BrgemmKernel to_d{};
};

struct dnnl_transform {
    lanewise::microkernel::PackKernel kernel;
};

namespace lanewise::adapter {
namespace {

using microkernel::BrgemmKernel;

bool is_byte(dnnl_data_type_t type) { return type == dnnl_s8 || type == dnnl_u8; }

void check_pair(dnnl_data_type_t a, dnnl_data_type_t b) {
    const auto is_float = [](dnnl_data_type_t type) {
        return type == dnnl_f32 || type == dnnl_bf16 || type == dnnl_f16 || type == dnnl_f8_e4m3 ||
               type == dnnl_f8_e5m2;
    };
    support((is_byte(a) && is_byte(b)) || (is_float(a) && is_float(b)), "these types of A and B");
}

microkernel::Brgemm with_post_ops(const dnnl_brgemm& brgemm) {
    microkernel::Brgemm full = brgemm.sums;
    full.dst = Tensor::strided(type_of(brgemm.d_type), {full.m, full.n}, {brgemm.ldd, 1});
    if (brgemm.a_mask) full.epilogue.push_back(multiply(Tensor{f32}));
    if (brgemm.b_mask)
        full.epilogue.push_back(multiply(Tensor::dense(f32, {brgemm.b_mask == 0 ? 1 : full.n})));
    for (const PostOp& post_op : brgemm.post_ops.list) {
        if (post_op.kind == dnnl_eltwise) {
            Activation(post_op.algorithm, post_op.alpha, post_op.beta).append_to(full.epilogue);
        } else if (post_op.kind == dnnl_binary) {
            full.epilogue.push_back(
                binary_step(post_op.algorithm, tensor_of(or_dense(post_op.operand))));
        } else {
            support(post_op.kind == dnnl_sum &&
                        (post_op.type == dnnl_data_type_undef || post_op.type == brgemm.d_type),
                    "this post-op in a microkernel");
            full.epilogue.push_back(add_dst(post_op.alpha, static_cast<float>(post_op.zero_point)));
        }
    }
    if (brgemm.d_mask) full.epilogue.push_back(divide(Tensor{f32}));
    return full;
}

bool leads_to_d(const dnnl_brgemm& brgemm) {
    return brgemm.d_type != brgemm.c_type || !brgemm.post_ops.list.empty() || brgemm.a_mask ||
           brgemm.b_mask || brgemm.d_mask;
}

dnnl_brgemm& unfinished(dnnl_brgemm* brgemm) {
    require(!at(brgemm).to_c, "the microkernel is finalised");
    return *brgemm;
}

dnnl_status_t set_mask(dnnl_brgemm* brgemm, std::optional<int> dnnl_brgemm::* member, int mask,
                       int per_column = 0) {
    return guarded([&] {
        support(mask == 0 || mask == per_column, "this mask of scales");
        unfinished(brgemm).*member = mask;
    });
}

BrgemmKernel::Arguments arguments_of(const dnnl_brgemm* brgemm, const void* a, const void* b,
                                     const dnnl_dim_t* offsets, const void* c) {
    return {.a = a,
            .b = b,
            .c = const_cast<void*>(c),
            .count = at(brgemm).batch,
            .offsets = reinterpret_cast<const BrgemmKernel::Offsets*>(offsets)};
}

}  // namespace

extern "C" {

dnnl_status_t dnnl_ukernel_attr_params_create(dnnl_ukernel_attr_params_t* result) {
    return guarded([&] { hand_out(result, dnnl_ukernel_attr_params()); });
}

dnnl_status_t dnnl_ukernel_attr_params_set_post_ops_args(dnnl_ukernel_attr_params_t values,
                                                         const void** operands) {
    return guarded([&] { at(values).operands = operands; });
}

dnnl_status_t dnnl_ukernel_attr_params_set_A_scales(dnnl_ukernel_attr_params_t values,
                                                    const void* scales) {
    return guarded([&] { at(values).a_scales = scales; });
}

dnnl_status_t dnnl_ukernel_attr_params_set_B_scales(dnnl_ukernel_attr_params_t values,
                                                    const void* scales) {
    return guarded([&] { at(values).b_scales = scales; });
}

dnnl_status_t dnnl_ukernel_attr_params_set_D_scales(dnnl_ukernel_attr_params_t values,
                                                    const void* scales) {
    return guarded([&] { at(values).d_scales = scales; });
}

dnnl_status_t dnnl_ukernel_attr_params_destroy(dnnl_ukernel_attr_params_t values) {
    delete values;
    return dnnl_success;
}

dnnl_status_t dnnl_brgemm_get_B_pack_type(dnnl_pack_type_t* result, dnnl_data_type_t a_type,
                                          dnnl_data_type_t b_type) {
    return guarded([&] {
        check_pair(a_type, b_type);
        const bool packs = microkernel::needs_packing(type_of(a_type), type_of(b_type));
        at(result) = packs ? dnnl_pack_type_pack32 : dnnl_pack_type_no_trans;
    });
}

dnnl_status_t dnnl_brgemm_create(dnnl_brgemm_t* result, dnnl_dim_t m, dnnl_dim_t n, dnnl_dim_t k,
                                 dnnl_dim_t batch, dnnl_dim_t lda, dnnl_dim_t ldb, dnnl_dim_t ldc,
                                 dnnl_data_type_t a_type, dnnl_data_type_t b_type,
                                 dnnl_data_type_t c_type) {
    return guarded([&] {
        require(m > 0 && n > 0 && k > 0 && batch > 0 && lda >= k && ldb >= n && ldc >= n,
                "a size or a leading dimension is too small");
        check_pair(a_type, b_type);
        support(c_type == (is_byte(a_type) ? dnnl_s32 : dnnl_f32), "this type of C");
        hand_out(result, dnnl_brgemm{.sums = {.m = m,
                                              .n = n,
                                              .k = k,
                                              .a_type = type_of(a_type),
                                              .b_type = type_of(b_type),
                                              .lda = lda,
                                              .ldb = ldb,
                                              .ldc = ldc,
                                              .batch = microkernel::Brgemm::Batch::offsets},
                                     .batch = batch,
                                     .c_type = c_type,
                                     .ldd = ldc,
                                     .d_type = c_type});
    });
}

dnnl_status_t dnnl_brgemm_set_add_C(dnnl_brgemm_t brgemm, int adds) {
    return guarded([&] { unfinished(brgemm).sums.accumulate = adds != 0; });
}

dnnl_status_t dnnl_brgemm_set_post_ops(dnnl_brgemm_t brgemm, dnnl_dim_t ldd, dnnl_data_type_t type,
                                       const_dnnl_post_ops_t post_ops) {
    return guarded([&] {
        require(ldd >= unfinished(brgemm).sums.n, "the rows of D overlap");
        brgemm->ldd = ldd;
        brgemm->d_type = type;
        brgemm->post_ops = post_ops != nullptr ? *post_ops : dnnl_post_ops();
    });
}

dnnl_status_t dnnl_brgemm_set_A_scales(dnnl_brgemm_t brgemm, int mask) {
    return set_mask(brgemm, &dnnl_brgemm::a_mask, mask);
}

dnnl_status_t dnnl_brgemm_set_B_scales(dnnl_brgemm_t brgemm, int mask) {
    return set_mask(brgemm, &dnnl_brgemm::b_mask, mask, 2);
}

dnnl_status_t dnnl_brgemm_set_D_scales(dnnl_brgemm_t brgemm, int mask) {
    return set_mask(brgemm, &dnnl_brgemm::d_mask, mask);
}

dnnl_status_t dnnl_brgemm_finalize(dnnl_brgemm_t brgemm) {
    return guarded([&] {
        if (leads_to_d(at(brgemm)))
            brgemm->to_d = BrgemmKernel(with_post_ops(*brgemm), plan_options());
        brgemm->to_c = BrgemmKernel(brgemm->sums, plan_options());
    });
}

dnnl_status_t dnnl_brgemm_generate(dnnl_brgemm_t brgemm) {
    return guarded([&] { require(bool(at(brgemm).to_c), "the microkernel is not finalised"); });
}

dnnl_status_t dnnl_brgemm_get_scratchpad_size(const_dnnl_brgemm_t brgemm, size_t* size) {
    return guarded([&] { at(brgemm), at(size) = 0; });
}

dnnl_status_t dnnl_brgemm_is_execute_postops_valid(const_dnnl_brgemm_t brgemm, int* valid) {
    return guarded([&] { at(valid) = leads_to_d(at(brgemm)) ? 1 : 0; });
}

dnnl_status_t dnnl_brgemm_set_hw_context(const_dnnl_brgemm_t brgemm) {
    return guarded([&] { at(brgemm); });
}

dnnl_status_t dnnl_brgemm_release_hw_context() { return dnnl_success; }

dnnl_status_t dnnl_brgemm_execute(const_dnnl_brgemm_t brgemm, const void* a, const void* b,
                                  const dnnl_dim_t* offsets, void* c, void*) {
    return guarded([&] { at(brgemm).to_c(arguments_of(brgemm, a, b, offsets, c)); });
}

dnnl_status_t dnnl_brgemm_execute_postops(const_dnnl_brgemm_t brgemm, const void* a, const void* b,
                                          const dnnl_dim_t* offsets, const void* c, void* d, void*,
                                          const_dnnl_ukernel_attr_params_t given) {
    return guarded([&] {
        BrgemmKernel::Arguments arguments = arguments_of(brgemm, a, b, offsets, c);
        if (!leads_to_d(*brgemm)) {
            require(c == d, "without post-ops, D must be C");
            return brgemm->to_c(arguments);
        }
        const auto values = given != nullptr ? *given : dnnl_ukernel_attr_params();
        Operands operands;
        if (brgemm->a_mask) operands.push_back(values.a_scales);
        if (brgemm->b_mask) operands.push_back(values.b_scales);
        for (int next = 0; const PostOp& post_op : brgemm->post_ops.list) {
            if (post_op.kind == dnnl_binary) operands.push_back((&at(values.operands))[next++]);
        }
        if (brgemm->d_mask) operands.push_back(values.d_scales);
        arguments.dst = d;
        arguments.operands = operands.pointers();
        brgemm->to_d(arguments);
    });
}

dnnl_status_t dnnl_brgemm_destroy(dnnl_brgemm_t brgemm) {
    delete brgemm;
    return dnnl_success;
}

dnnl_status_t dnnl_transform_create(dnnl_transform_t* result, dnnl_dim_t k, dnnl_dim_t n,
                                    dnnl_pack_type_t arrangement, dnnl_dim_t src_ld,
                                    dnnl_dim_t dst_ld, dnnl_data_type_t src_type,
                                    dnnl_data_type_t dst_type) {
    return guarded([&] {
        const bool transposed = arrangement == dnnl_pack_type_trans;
        require((transposed || arrangement == dnnl_pack_type_no_trans) && src_ld > 0 &&
                    dst_ld > 0 && dst_ld <= 64,
                "the arrangement or a leading dimension is wrong");
        const microkernel::Pack pack{.k = k,
                                     .n = n,
                                     .src_type = type_of(src_type),
                                     .dst_type = type_of(dst_type),
                                     .transposed = transposed,
                                     .ld = src_ld,
                                     .panel_width = static_cast<int>(dst_ld)};
        hand_out(result, dnnl_transform{microkernel::PackKernel(pack, plan_options())});
    });
}

dnnl_status_t dnnl_transform_generate(dnnl_transform_t transform) {
    return guarded([&] { at(transform); });
}

dnnl_status_t dnnl_transform_execute(const_dnnl_transform_t transform, const void* src, void* dst) {
    return guarded([&] { at(transform).kernel(src, dst); });
}

dnnl_status_t dnnl_transform_destroy(dnnl_transform_t transform) {
    delete transform;
    return dnnl_success;
}

}  // extern "C"

}  // namespace lanewise::adapter
