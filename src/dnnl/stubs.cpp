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

// oneDNN exports this one without declaring it.
dnnl_status_t dnnl_gemm_bf16bf16f32() { return lacking("dnnl_gemm_bf16bf16f32"); }
}

}  // namespace lanewise::adapter
