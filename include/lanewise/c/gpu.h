#pragma once

#include "lanewise/c/plan.h"

// Devices, their memory and their queues; gpu_device.hpp defines them. To plan for a device, give
// it in lanewise_plan_options. What is made for a device may outlive its handle. The drivers' own
// handles are void* here, so that none of their headers is needed.

#ifdef __cplusplus
extern "C" {
#endif

/// What runs a device's kernels.
typedef int32_t lanewise_runtime;
enum {
    LANEWISE_RUNTIME_SIMULATOR = 0,
    LANEWISE_RUNTIME_OPENCL = 1,
    LANEWISE_RUNTIME_CUDA = 2,
};

/// A GPU, or a table that stands for a kind of GPU.
typedef struct lanewise_device_info {
    size_t struct_size;
    const char* name;     ///< Such as "cuda:0", "opencl:1" or "xe-hpc".
    const char* model;    ///< As its driver calls it.
    const char* table;    ///< The table of messages and instructions that its kernels are made for.
    const char* refusal;  ///< Why it cannot be used; empty if it can.
    lanewise_runtime runtime;
    int32_t reserved;
    void* context;        ///< The cl_context or CUcontext of an open device, or null.
    void* opencl_device;  ///< Its cl_device_id, or null.
} lanewise_device_info;

/// Lists every CUDA device, every OpenCL device and then the tables, as the first call found them.
/// The strings last for ever.
LANEWISE_API lanewise_status lanewise_machine_device(size_t index, lanewise_device_info* info);

/// Opens one of those. A CUDA device uses its primary context. A table needs no hardware: its plans
/// run in the simulator, on host memory.
LANEWISE_API lanewise_status lanewise_device_open(const char* name, lanewise_device** device);

/// From the caller's cl_context, which is retained, and cl_device_id.
LANEWISE_API lanewise_status lanewise_device_from_opencl(void* context, void* id,
                                                         lanewise_device** device);

/// From the caller's CUcontext, which must outlive all that is made for this device.
LANEWISE_API lanewise_status lanewise_device_from_cuda(void* context, lanewise_device** device);

/// The strings live as long as the device.
LANEWISE_API lanewise_status lanewise_device_get_info(const lanewise_device* device,
                                                      lanewise_device_info* info);

LANEWISE_API void lanewise_device_destroy(lanewise_device* device);

/// A place in a device's memory: `offset` bytes into a buffer, or behind a pointer. It owns
/// nothing. All zeros stand for a null pointer.
typedef struct lanewise_memory {
    void* opencl_buffer;  ///< A cl_mem, or null.
    const void* pointer;  ///< Or a CUDA device pointer, or for the simulator a host pointer.
    size_t offset;

    /// How many from `pointer` on may be used. If 0, CUDA is asked, and the host is trusted.
    size_t bytes;
} lanewise_memory;

/// Uninitialised device memory, aligned for every plan. It must outlive the work enqueued on it.
typedef struct lanewise_buffer lanewise_buffer;

/// A full device is LANEWISE_OUT_OF_MEMORY. OpenCL may put that off until the first use.
LANEWISE_API lanewise_status lanewise_buffer_create(const lanewise_device* device, size_t bytes,
                                                    lanewise_buffer** buffer);

/// Where it starts.
LANEWISE_API lanewise_status lanewise_buffer_memory(const lanewise_buffer* buffer,
                                                    lanewise_memory* memory);

LANEWISE_API void lanewise_buffer_destroy(lanewise_buffer* buffer);

/// An OpenCL command queue or a CUDA stream, which does its work in order.
typedef struct lanewise_queue lanewise_queue;

/// A new one, which the handle owns.
LANEWISE_API lanewise_status lanewise_queue_create(const lanewise_device* device,
                                                   lanewise_queue** queue);

/// From the caller's cl_command_queue or CUstream, which must outlive this, be in order and belong
/// to the device. Null is CUDA's default stream.
LANEWISE_API lanewise_status lanewise_queue_from_handle(const lanewise_device* device, void* handle,
                                                        lanewise_queue** queue);

/// The cl_command_queue or the CUstream.
LANEWISE_API lanewise_status lanewise_queue_handle(const lanewise_queue* queue, void** handle);

/// Each waits for the work before it, and for the copy.
LANEWISE_API lanewise_status lanewise_queue_write(const lanewise_queue* queue,
                                                  const lanewise_memory* to, const void* from,
                                                  size_t bytes);
LANEWISE_API lanewise_status lanewise_queue_read(const lanewise_queue* queue, void* to,
                                                 const lanewise_memory* from, size_t bytes);

/// Enqueues a copy between places that do not overlap.
LANEWISE_API lanewise_status lanewise_queue_copy(const lanewise_queue* queue,
                                                 const lanewise_memory* to,
                                                 const lanewise_memory* from, size_t bytes);

/// Waits for all that is enqueued, and fails if some of it did.
LANEWISE_API lanewise_status lanewise_queue_finish(const lanewise_queue* queue);

LANEWISE_API void lanewise_queue_destroy(lanewise_queue* queue);

/// The memory of one run on a GPU, as in lanewise_arguments. Weights are always plain.
typedef struct lanewise_gpu_arguments {
    size_t struct_size;
    lanewise_memory data[LANEWISE_MAX_ROLES];
    const lanewise_memory* sources;
    size_t source_count;
    const lanewise_memory* operands;
    size_t operand_count;

    /// Runs on different queues must not share it. Without it, a run borrows some from the driver.
    lanewise_memory workspace;
} lanewise_gpu_arguments;

/// Enqueues the kernels of a GPU's plan, and does not wait for them. The plan may be destroyed
/// meanwhile. Wrong arguments are reported before anything is enqueued.
LANEWISE_API lanewise_status lanewise_plan_enqueue(const lanewise_plan* plan,
                                                   const lanewise_queue* queue,
                                                   const lanewise_gpu_arguments* arguments);

#ifdef __cplusplus
}
#endif
