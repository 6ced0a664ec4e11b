#include "status.hpp"

// Every function of oneDNN's headers that no other file defines, so that any program loads.
namespace lanewise::adapter {
namespace {

dnnl_status_t lacking(const char* function) {
    return guarded([&] { unimplemented(function); });
}

}  // namespace

extern "C" {
#include "stubs.inc"

// oneDNN exports these without declaring them.
dnnl_status_t dnnl_gemm_bf16bf16f32() { return lacking(__func__); }
dnnl_status_t dnnl_impl_notify_profiling_complete() { return lacking(__func__); }
dnnl_status_t dnnl_impl_zero_pad() { return lacking(__func__); }
dnnl_status_t dnnl_memory_desc_create_with_string_tag() { return lacking(__func__); }
dnnl_status_t dnnl_memory_desc_set_data_type() { return lacking(__func__); }
}

}  // namespace lanewise::adapter
