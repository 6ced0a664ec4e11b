#pragma once

#include <cstddef>

#include "gpu/runtime/library.hpp"
#include "lanewise/gpu_device.hpp"

// The parts of CUDA's driver API and of NVRTC that are used. The tests compare them with cuda.h and
// nvrtc.h.
namespace lanewise::gpu::cuda {

using Context = CUctx_st*;
using Stream = CUstream_st*;
using Module = void*;
using FunctionHandle = void*;
using Program = void*;
using Address = unsigned long long;
using Size = std::size_t;

inline constexpr int out_of_memory = 2;

inline constexpr int device_major = 75;
inline constexpr int device_minor = 76;
inline constexpr int device_most_shared_bytes = 97;
inline constexpr int function_dynamic_shared_bytes = 8;
inline constexpr int pointer_range_start = 11;
inline constexpr int pointer_range_size = 12;

struct Api final : Library {
    Api() : Library("cuda", {"libcuda.so.1"}, "install NVIDIA's driver") { init(0); }

    [[nodiscard]] std::string name_of(int status) const override;
    [[nodiscard]] bool means_no_memory(int status) const override {
        return status == out_of_memory;
    }

    Entry<int(unsigned)> init{this, "cuInit"};
    Entry<int(int, const char**)> error_name{this, "cuGetErrorName"};

    Entry<int(int*)> device_count{this, "cuDeviceGetCount"};
    Entry<int(int*, int)> device{this, "cuDeviceGet"};
    Entry<int(char*, int, int)> device_name{this, "cuDeviceGetName"};
    Entry<int(int*, int, int)> device_attribute{this, "cuDeviceGetAttribute"};

    Entry<int(Context*, int)> retain_primary{this, "cuDevicePrimaryCtxRetain"};
    Entry<int(int)> release_primary{this, "cuDevicePrimaryCtxRelease_v2"};
    Entry<int(Context)> push{this, "cuCtxPushCurrent_v2"};
    Entry<int(Context*)> pop{this, "cuCtxPopCurrent_v2"};
    Entry<int(int*)> current_device{this, "cuCtxGetDevice"};
    Entry<int()> finish_context{this, "cuCtxSynchronize"};

    Entry<int(Stream*, unsigned)> create_stream{this, "cuStreamCreate"};
    Entry<int(Stream, Context*)> stream_context{this, "cuStreamGetCtx"};
    Entry<int(Stream)> finish{this, "cuStreamSynchronize"};
    Entry<int(Stream)> destroy_stream{this, "cuStreamDestroy_v2"};

    Entry<int(Address*, Size)> allocate{this, "cuMemAlloc_v2"};
    Entry<int(Address)> free{this, "cuMemFree_v2"};
    Entry<int(Address*, Size, Stream)> allocate_in_order{this, "cuMemAllocAsync"};
    Entry<int(Address, Stream)> free_in_order{this, "cuMemFreeAsync"};
    Entry<int(unsigned, int*, void**, Address)> pointer_attributes{this, "cuPointerGetAttributes"};
    Entry<int(Address, const void*, Size, Stream)> write{this, "cuMemcpyHtoDAsync_v2"};
    Entry<int(void*, Address, Size, Stream)> read{this, "cuMemcpyDtoHAsync_v2"};
    Entry<int(Address, Address, Size, Stream)> copy{this, "cuMemcpyDtoDAsync_v2"};

    Entry<int(Module*, const void*)> load{this, "cuModuleLoadData"};
    Entry<int(FunctionHandle*, Module, const char*)> function{this, "cuModuleGetFunction"};
    Entry<int(FunctionHandle, int, int)> set_attribute{this, "cuFuncSetAttribute"};
    Entry<int(Module)> unload{this, "cuModuleUnload"};
    Entry<int(FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
              Stream, void**, void**)>
        launch{this, "cuLaunchKernel"};
};

struct Nvrtc final : Library {
    Nvrtc()
        : Library("cuda",
                  {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so",
                   "/usr/local/cuda/lib64/libnvrtc.so"},
                  "install NVRTC 12 or later, and put its folder on LD_LIBRARY_PATH") {}

    [[nodiscard]] std::string name_of(int status) const override {
        return error_name.unchecked(status);
    }
    [[nodiscard]] bool means_no_memory(int) const override { return false; }

    Entry<const char*(int)> error_name{this, "nvrtcGetErrorString"};
    Entry<int(Program*, const char*, const char*, int, const char* const*, const char* const*)>
        create{this, "nvrtcCreateProgram"};
    Entry<int(Program, int, const char* const*)> compile{this, "nvrtcCompileProgram"};
    Entry<int(Program, Size*)> log_size{this, "nvrtcGetProgramLogSize"};
    Entry<int(Program, char*)> log{this, "nvrtcGetProgramLog"};
    Entry<int(Program, Size*)> cubin_size{this, "nvrtcGetCUBINSize"};
    Entry<int(Program, char*)> cubin{this, "nvrtcGetCUBIN"};
    Entry<int(Program*)> destroy{this, "nvrtcDestroyProgram"};
};

}  // namespace lanewise::gpu::cuda
