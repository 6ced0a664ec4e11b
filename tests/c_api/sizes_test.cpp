#include "lanewise/lanewise.h"

// Programs that were built against an earlier release depend on these sizes. Fields may be added
// only at the end of a struct that has a struct_size. Its size here then goes to `first_size` in
// src/c_api/boundary.hpp, unless it has grown before.

static_assert(sizeof(lanewise_machine_info) == 56);
static_assert(sizeof(lanewise_target_info) == 32);
static_assert(sizeof(lanewise_peaks) == 48);
static_assert(sizeof(lanewise_code_cache_info) == 48);
static_assert(sizeof(lanewise_piece) == 16);
static_assert(sizeof(lanewise_tensor_info) == 72);
static_assert(sizeof(lanewise_dimension_info) == 48);
static_assert(sizeof(lanewise_plan_options) == 48);
static_assert(sizeof(lanewise_arguments) == 456);
static_assert(sizeof(lanewise_plan_info) == 48);
static_assert(sizeof(lanewise_parameter_info) == 32);
static_assert(sizeof(lanewise_candidate_info) == 32);
static_assert(sizeof(lanewise_kernel_info) == 56);
static_assert(sizeof(lanewise_packed_info) == 24);
static_assert(sizeof(lanewise_dims) == 16);
static_assert(sizeof(lanewise_output) == 16);
static_assert(sizeof(lanewise_quantization) == 16);
static_assert(sizeof(lanewise_gradient) == 72);
static_assert(sizeof(lanewise_convolution) == 200);
static_assert(sizeof(lanewise_matmul) == 112);
static_assert(sizeof(lanewise_attention) == 72);
static_assert(sizeof(lanewise_softmax) == 96);
static_assert(sizeof(lanewise_pooling) == 168);
static_assert(sizeof(lanewise_resampling) == 80);
static_assert(sizeof(lanewise_local_response_norm) == 96);
static_assert(sizeof(lanewise_normalization) == 112);
static_assert(sizeof(lanewise_reduction) == 88);
static_assert(sizeof(lanewise_reorder) == 72);
static_assert(sizeof(lanewise_elementwise) == 48);
static_assert(sizeof(lanewise_select) == 56);
static_assert(sizeof(lanewise_sum) == 56);
static_assert(sizeof(lanewise_prelu) == 40);
static_assert(sizeof(lanewise_concat) == 48);
static_assert(sizeof(lanewise_shuffle) == 48);
static_assert(sizeof(lanewise_brgemm) == 104);
static_assert(sizeof(lanewise_brgemm_offsets) == 16);
static_assert(sizeof(lanewise_brgemm_addresses) == 16);
static_assert(sizeof(lanewise_brgemm_arguments) == 72);
static_assert(sizeof(lanewise_pack) == 56);
static_assert(sizeof(lanewise_device_info) == 64);
static_assert(sizeof(lanewise_memory) == 32);
static_assert(sizeof(lanewise_gpu_arguments) == 1608);
