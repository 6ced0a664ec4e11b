#pragma once

#include "lanewise/c/epilogue.h"
#include "lanewise/c/plan.h"

// Kernels for people who write their own loops and threads; microkernel.hpp defines them. Here each
// type is f32 by default, and of the options only the target counts.

#ifdef __cplusplus
extern "C" {
#endif

/// How many consecutive elements along K of one column of B lie together, for these types of A and
/// B. If it is 1, any row-major matrix will do for B. Otherwise B must be packed.
LANEWISE_API lanewise_status lanewise_brgemm_interleave(lanewise_type a, lanewise_type b,
                                                        int* interleave);

/// How a call finds its pairs of matrices.
typedef int32_t lanewise_batch;
enum {
    LANEWISE_BATCH_STRIDE = 0,
    LANEWISE_BATCH_OFFSETS = 1,
    LANEWISE_BATCH_ADDRESSES = 2,
};

/// The batch-reduce product: C = A_0 B_0 + A_1 B_1 + ..., with all sizes built into the kernel.
typedef struct lanewise_brgemm {
    size_t struct_size;
    int64_t m;
    int64_t n;
    int64_t k;
    lanewise_type a_type;
    lanewise_type b_type;
    int64_t lda;  ///< The elements from one row to the next; K, N and N by default.
    int64_t ldb;
    int64_t ldc;
    lanewise_bool accumulate;  ///< Whether the sum starts from what C holds.
    lanewise_batch batch;
    int64_t a_stride;  ///< For a batch by stride: the bytes from one matrix to the next.
    int64_t b_stride;
    const lanewise_epilogue* epilogue;
    const lanewise_tensor* dst;  ///< An (M, N) tensor that takes the result in place of C, or null.
} lanewise_brgemm;

/// In bytes, from the arguments `a` and `b`.
typedef struct lanewise_brgemm_offsets {
    int64_t a;
    int64_t b;
} lanewise_brgemm_offsets;

/// Where one A and its B start.
typedef struct lanewise_brgemm_addresses {
    const void* a;
    const void* b;
} lanewise_brgemm_addresses;

/// What the kernel does not take may be null.
typedef struct lanewise_brgemm_arguments {
    size_t struct_size;
    const void* a;  ///< Unless the batch is by addresses.
    const void* b;
    void* c;
    const lanewise_brgemm_offsets* offsets;  ///< One for each pair, if the batch is by these.
    const lanewise_brgemm_addresses* addresses;
    void* dst;
    const void* const* operands;
    size_t operand_count;
} lanewise_brgemm_arguments;

/// The code for a lanewise_brgemm. It is immutable.
typedef struct lanewise_brgemm_kernel lanewise_brgemm_kernel;

/// Checks the description, and fetches or generates the code.
LANEWISE_API lanewise_status lanewise_brgemm_kernel_create(const lanewise_brgemm* brgemm,
                                                           const lanewise_plan_options* options,
                                                           lanewise_brgemm_kernel** kernel);

/// Sums `count` products, 0 or more. It allocates nothing, takes no lock, runs under the caller's
/// floating-point mode, and checks its pointers only against null.
LANEWISE_API lanewise_status lanewise_brgemm_kernel_run(const lanewise_brgemm_kernel* kernel,
                                                        int64_t count,
                                                        const lanewise_brgemm_arguments* arguments);

/// For people to read: the description, the target and the tiles.
LANEWISE_API lanewise_status lanewise_brgemm_kernel_explain(const lanewise_brgemm_kernel* kernel,
                                                            const char** text);

/// Its name, its IR and its instructions.
LANEWISE_API lanewise_status lanewise_brgemm_kernel_get_info(const lanewise_brgemm_kernel* kernel,
                                                             lanewise_kernel_info* info);

LANEWISE_API void lanewise_brgemm_kernel_destroy(lanewise_brgemm_kernel* kernel);

/// Copies a K x N matrix into panels that are each a B, with ldb = `panel_width`. What lies past
/// the last row and column is zero.
typedef struct lanewise_pack {
    size_t struct_size;
    int64_t k;
    int64_t n;
    int64_t ld;  ///< The elements from one row of src to the next; by default there is no gap.
    lanewise_type src_type;
    lanewise_type dst_type;    ///< The product's b_type.
    lanewise_type a_type;      ///< The product's; `dst_type` by default.
    lanewise_bool transposed;  ///< If so, src holds N rows of K elements.
    int32_t panel_width;       ///< 16, 32, 48 or, by default, 64.
    int32_t reserved;
} lanewise_pack;

/// The code for a lanewise_pack. It is immutable.
typedef struct lanewise_pack_kernel lanewise_pack_kernel;

/// Checks the description, and fetches or generates the code.
LANEWISE_API lanewise_status lanewise_pack_kernel_create(const lanewise_pack* pack,
                                                         const lanewise_plan_options* options,
                                                         lanewise_pack_kernel** kernel);

/// The bytes of all the panels, and from one to the next.
LANEWISE_API lanewise_status lanewise_pack_kernel_bytes(const lanewise_pack_kernel* kernel,
                                                        size_t* bytes, size_t* panel_bytes);

/// Writes exactly the bytes of all the panels. src and dst must not overlap.
LANEWISE_API lanewise_status lanewise_pack_kernel_run(const lanewise_pack_kernel* kernel,
                                                      const void* src, void* dst);

/// For people to read.
LANEWISE_API lanewise_status lanewise_pack_kernel_explain(const lanewise_pack_kernel* kernel,
                                                          const char** text);

LANEWISE_API void lanewise_pack_kernel_destroy(lanewise_pack_kernel* kernel);

#ifdef __cplusplus
}
#endif
