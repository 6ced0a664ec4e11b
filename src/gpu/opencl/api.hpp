#pragma once

#include <cstddef>
#include <cstdint>

#include "gpu/runtime/library.hpp"
#include "lanewise/gpu_device.hpp"

// The part of OpenCL 1.2 that is used. The tests compare it with CL/cl.h.
namespace lanewise::gpu::opencl {

using Platform = void*;
using DeviceId = _cl_device_id*;
using Context = _cl_context*;
using CommandQueue = _cl_command_queue*;
using Mem = _cl_mem*;
using Program = void*;
using KernelObject = void*;
using Event = void*;
using Flags = std::uint64_t;
using Size = std::size_t;

inline constexpr int allocation_failure = -4;
inline constexpr int out_of_host_memory = -6;
inline constexpr int invalid_buffer_size = -61;

inline constexpr Flags all_device_types = 0xFFFFFFFF;
inline constexpr Flags read_write = 1;
inline constexpr Flags read_only = 4;
inline constexpr Flags out_of_order = 1;
inline constexpr Flags exact_divide_and_sqrt = 128;

inline constexpr unsigned device_max_work_group_size = 0x1004;
inline constexpr unsigned device_single_fp_config = 0x101B;
inline constexpr unsigned device_local_mem_size = 0x1023;
inline constexpr unsigned device_name = 0x102B;
inline constexpr unsigned device_extensions = 0x1030;
inline constexpr unsigned device_sub_group_sizes = 0x4108;
inline constexpr unsigned context_devices = 0x1081;
inline constexpr unsigned queue_context = 0x1090;
inline constexpr unsigned queue_device = 0x1091;
inline constexpr unsigned queue_properties = 0x1093;
inline constexpr unsigned mem_flags = 0x1101;
inline constexpr unsigned mem_size = 0x1102;
inline constexpr unsigned mem_host_pointer = 0x1103;
inline constexpr unsigned mem_context = 0x1106;
inline constexpr unsigned mem_parent = 0x1107;
inline constexpr unsigned mem_offset = 0x1108;
inline constexpr unsigned program_build_log = 0x1183;

struct Api final : Library {
    Api()
        : Library("opencl", {"libOpenCL.so.1", "libOpenCL.so"},
                  "install an OpenCL loader and the device's driver") {}

    [[nodiscard]] std::string name_of(int status) const override;
    [[nodiscard]] bool means_no_memory(int status) const override {
        return status == allocation_failure || status == out_of_host_memory ||
               status == invalid_buffer_size;
    }

    template <class Object>
    using Query = Entry<int(Object, unsigned, Size, void*, Size*)>;

    // For a function whose last arguments are the events to wait for, and the one to make.
    template <class... Parameters>
    using Enqueue = Entry<int(CommandQueue, Parameters..., unsigned, const Event*, Event*)>;

    Entry<int(unsigned, Platform*, unsigned*)> platforms{this, "clGetPlatformIDs"};
    Entry<int(Platform, Flags, unsigned, DeviceId*, unsigned*)> devices{this, "clGetDeviceIDs"};
    Query<DeviceId> device_info{this, "clGetDeviceInfo"};

    Entry<Context(const std::intptr_t*, unsigned, const DeviceId*, void*, void*, int*)> context{
        this, "clCreateContext"};
    Query<Context> context_info{this, "clGetContextInfo"};
    Entry<int(Context)> retain_context{this, "clRetainContext"};
    Entry<int(Context)> release_context{this, "clReleaseContext"};

    Entry<CommandQueue(Context, DeviceId, Flags, int*)> queue{this, "clCreateCommandQueue"};
    Query<CommandQueue> queue_info{this, "clGetCommandQueueInfo"};
    Entry<int(CommandQueue)> finish{this, "clFinish"};
    Entry<int(CommandQueue)> release_queue{this, "clReleaseCommandQueue"};

    Entry<Mem(Context, Flags, Size, void*, int*)> buffer{this, "clCreateBuffer"};
    Query<Mem> buffer_info{this, "clGetMemObjectInfo"};
    Entry<int(Mem)> release_buffer{this, "clReleaseMemObject"};
    Enqueue<Mem, unsigned, Size, Size, const void*> write{this, "clEnqueueWriteBuffer"};
    Enqueue<Mem, unsigned, Size, Size, void*> read{this, "clEnqueueReadBuffer"};
    Enqueue<Mem, Mem, Size, Size, Size> copy{this, "clEnqueueCopyBuffer"};

    Entry<Program(Context, unsigned, const char**, const Size*, int*)> program{
        this, "clCreateProgramWithSource"};
    Entry<int(Program, unsigned, const DeviceId*, const char*, void*, void*)> build{
        this, "clBuildProgram"};
    Entry<int(Program, DeviceId, unsigned, Size, void*, Size*)> build_info{this,
                                                                           "clGetProgramBuildInfo"};
    Entry<int(Program)> release_program{this, "clReleaseProgram"};

    Entry<KernelObject(Program, const char*, int*)> kernel{this, "clCreateKernel"};
    Entry<int(KernelObject, unsigned, Size, const void*)> set_argument{this, "clSetKernelArg"};
    Enqueue<KernelObject, unsigned, const Size*, const Size*, const Size*> launch{
        this, "clEnqueueNDRangeKernel"};
    Entry<int(KernelObject)> release_kernel{this, "clReleaseKernel"};
};

}  // namespace lanewise::gpu::opencl
