#include <gtest/gtest.h>

#include <thread>

#include "gpu/cuda/api.hpp"
#include "gpu/cuda/emitter.hpp"
#include "gpu/prototypes.hpp"
#include "lanewise/gpu.hpp"
#include "mock_cuda.hpp"
#include "support/errors.hpp"

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>)
#include <cuda.h>
#include <nvrtc.h>
#endif

namespace lanewise::test {
namespace {

using Kind = Error::Kind;

// Each test must give back all that it took from the driver.
class CudaRuntime : public testing::Test {
protected:
    void SetUp() override {
        try {
            gpu::opened<gpu::cuda::Nvrtc>();
        } catch (const Error& error) {
            GTEST_SKIP() << error.what();
        }
        mock.launches.clear();
        mock.free_bytes = std::size_t{1} << 30;
        mock.arguments = mock.load_status = mock.modules_loaded = mock.waits = 0;
    }

    void TearDown() override {
        EXPECT_EQ(mock.living, 0);
        EXPECT_TRUE(mock.allocations.empty());
        EXPECT_EQ(mock_context_depth(), 0);
    }

    MockCuda& mock = mock_cuda();
    const Softmax softmax{.src = Tensor::dense(f32, {64, 128})};
};

TEST_F(CudaRuntime, ListsDevicesAndRefusesOldOnes) {
    const std::vector<gpu::DeviceInfo> all = gpu::devices();
    EXPECT_EQ(all.at(0).name + all[0].model + all[0].table + all[0].refusal, "cuda:0Mock 0sm_80");
    EXPECT_EQ(all.at(1).table, "sm_90");
    EXPECT_EQ(all.at(2).refusal, "it is sm_75, but the kernels need sm_80 or later");
    expect_error([] { return gpu::Device("cuda:2"); }, "cuda:2: it is sm_75", Kind::unsupported);
    expect_error([] { return gpu::Device("cuda:3"); },
                 "'cuda:3' is none of cuda:0, cuda:1, cuda:2");
}

TEST_F(CudaRuntime, LaunchesOnTheCallersContextAndStreamWithoutWaiting) {
    void* context = MockCuda::context_of(1);
    const gpu::Device device(static_cast<CUctx_st*>(context));
    const gpu::Queue queue(device, reinterpret_cast<CUstream_st*>(&context));
    EXPECT_EQ(device.info().name, "cuda:1");
    const gpu::Plan plan = gpu::plan(softmax, device);
    const gpu::Buffer buffer(device, 2 * plan.dst().bytes());
    const std::uintptr_t src = buffer.memory().address();
    const std::uintptr_t dst = src + plan.dst().bytes();

    mock.arguments = 2;
    plan.run(queue, {.src = reinterpret_cast<void*>(src), .dst = reinterpret_cast<void*>(dst)});
    ASSERT_EQ(mock.launches.size(), 1);
    const MockCuda::Launch& launch = mock.launches.front();
    EXPECT_NE(plan.kernels().front().source.find(launch.function + "(uchar* src, uchar* dst)"),
              std::string::npos);
    EXPECT_EQ(launch.arguments, (std::vector{src, dst}));
    EXPECT_NE(plan.explain().find(std::to_string(launch.groups) + " groups of " +
                                  std::to_string(launch.lanes)),
              std::string::npos);
    EXPECT_EQ(launch.stream, &context);
    EXPECT_EQ(mock.waits, 0);
}

TEST_F(CudaRuntime, ChecksMemoryAndStreamsBeforeItLaunches) {
    const gpu::Device device("cuda:0");
    const gpu::Queue queue(device, static_cast<CUstream_st*>(nullptr));
    const gpu::Plan plan = gpu::plan(softmax, device);
    const gpu::Buffer buffer(device, plan.dst().bytes());
    const auto* const start = reinterpret_cast<const char*>(buffer.memory().address());
    std::vector<float> host(plan.dst().elements());

    expect_error([&] { plan.run(queue, {.src = host.data(), .dst = buffer}); },
                 "src is no memory of the context of cuda:0");
    expect_error([&] { plan.run(queue, {.src = start + 16, .dst = buffer}); },
                 "src needs 32768 bytes, but its memory has only 32752");
    expect_error(
        [&] { plan.run(gpu::Queue(gpu::Device("cuda:1")), {.src = buffer, .dst = buffer}); },
        "the queue is of cuda:1");
    void* foreign = MockCuda::context_of(1);
    expect_error([&] { return gpu::Queue(device, reinterpret_cast<CUstream_st*>(&foreign)); },
                 "the stream belongs to another context");
    expect_error([&] { return gpu::Device(reinterpret_cast<CUctx_st*>(&foreign)); },
                 "the context is not valid");
    EXPECT_TRUE(mock.launches.empty());
}

TEST_F(CudaRuntime, CompilesAKernelOnceAndLaunchesItFromManyThreads) {
    const gpu::Device device("cuda:0");
    const gpu::Buffer buffer(device, softmax.src.bytes());
    const gpu::Plan first = gpu::plan(softmax, device);
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
        thread = std::jthread([&] {
            gpu::plan(softmax, gpu::Device("cuda:0"))
                .run(gpu::Queue(device), {.src = buffer, .dst = buffer});
        });
    }
    threads.clear();
    EXPECT_EQ(mock.modules_loaded, 1);
    EXPECT_EQ(mock.launches.size(), 4);
}

TEST_F(CudaRuntime, SaysWhenTheDeviceIsFullOrAKernelFails) {
    const gpu::Device device("cuda:0");
    mock.free_bytes = 100;
    expect_error([&] { return gpu::Buffer(device, 101); },
                 "cuda: the device is out of memory: cuMemAlloc_v2 gave CUDA_ERROR_OUT_OF_MEMORY",
                 Kind::out_of_memory);
    mock.load_status = 200;
    expect_error([&] { return gpu::plan(softmax, device); },
                 "cuModuleLoadData failed with CUDA_ERROR_INVALID_IMAGE", Kind::unsupported);
    expect_error([] { return gpu::cuda::compile_to_cubin("int x = missing;", 80); },
                 "identifier \"missing\" is undefined", Kind::unsupported);
}

TEST_F(CudaRuntime, CopiesThroughAQueue) {
    const gpu::Queue queue(gpu::Device("cuda:0"));
    const gpu::Buffer buffer(queue.device(), 8);
    std::array<char, 4> letters = {'a', 'b', 'c', 'd'};
    queue.write(buffer, std::as_bytes(std::span(letters)));
    queue.copy(buffer.memory() + 4, buffer, 4);
    queue.read(std::as_writable_bytes(std::span(letters)), buffer.memory() + 2);
    EXPECT_EQ(std::string(letters.data(), 4), "cdab");
    EXPECT_EQ(mock.waits, 2);
}

TEST_F(CudaRuntime, DeclaresWhatTheHeadersDo) {
#ifdef CUDA_VERSION
    using namespace gpu::cuda;
    const auto& api = gpu::opened<Api>();
    EXPECT_PROTOTYPE(api.init, cuInit);
    EXPECT_PROTOTYPE(api.error_name, cuGetErrorName);
    EXPECT_PROTOTYPE(api.device_count, cuDeviceGetCount);
    EXPECT_PROTOTYPE(api.device, cuDeviceGet);
    EXPECT_PROTOTYPE(api.device_name, cuDeviceGetName);
    EXPECT_PROTOTYPE(api.device_attribute, cuDeviceGetAttribute);
    EXPECT_PROTOTYPE(api.retain_primary, cuDevicePrimaryCtxRetain);
    EXPECT_PROTOTYPE(api.release_primary, cuDevicePrimaryCtxRelease);
    EXPECT_PROTOTYPE(api.push, cuCtxPushCurrent);
    EXPECT_PROTOTYPE(api.pop, cuCtxPopCurrent);
    EXPECT_PROTOTYPE(api.current_device, cuCtxGetDevice);
    EXPECT_PROTOTYPE(api.finish_context, cuCtxSynchronize);
    EXPECT_PROTOTYPE(api.create_stream, cuStreamCreate);
    EXPECT_PROTOTYPE(api.stream_context, cuStreamGetCtx);
    EXPECT_PROTOTYPE(api.finish, cuStreamSynchronize);
    EXPECT_PROTOTYPE(api.destroy_stream, cuStreamDestroy);
    EXPECT_PROTOTYPE(api.allocate, cuMemAlloc);
    EXPECT_PROTOTYPE(api.free, cuMemFree);
    EXPECT_PROTOTYPE(api.allocate_in_order, cuMemAllocAsync);
    EXPECT_PROTOTYPE(api.free_in_order, cuMemFreeAsync);
    EXPECT_PROTOTYPE(api.pointer_attributes, cuPointerGetAttributes);
    EXPECT_PROTOTYPE(api.write, cuMemcpyHtoDAsync);
    EXPECT_PROTOTYPE(api.read, cuMemcpyDtoHAsync);
    EXPECT_PROTOTYPE(api.copy, cuMemcpyDtoDAsync);
    EXPECT_PROTOTYPE(api.load, cuModuleLoadData);
    EXPECT_PROTOTYPE(api.function, cuModuleGetFunction);
    EXPECT_PROTOTYPE(api.set_attribute, cuFuncSetAttribute);
    EXPECT_PROTOTYPE(api.unload, cuModuleUnload);
    EXPECT_PROTOTYPE(api.launch, cuLaunchKernel);

    const auto& nvrtc = gpu::opened<Nvrtc>();
    EXPECT_PROTOTYPE(nvrtc.error_name, nvrtcGetErrorString);
    EXPECT_PROTOTYPE(nvrtc.create, nvrtcCreateProgram);
    EXPECT_PROTOTYPE(nvrtc.compile, nvrtcCompileProgram);
    EXPECT_PROTOTYPE(nvrtc.log_size, nvrtcGetProgramLogSize);
    EXPECT_PROTOTYPE(nvrtc.log, nvrtcGetProgramLog);
    EXPECT_PROTOTYPE(nvrtc.cubin_size, nvrtcGetCUBINSize);
    EXPECT_PROTOTYPE(nvrtc.cubin, nvrtcGetCUBIN);
    EXPECT_PROTOTYPE(nvrtc.destroy, nvrtcDestroyProgram);

    static_assert(out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
    static_assert(device_major == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
    static_assert(device_minor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    static_assert(device_most_shared_bytes ==
                  CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    static_assert(function_dynamic_shared_bytes == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    static_assert(pointer_range_start == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
    static_assert(pointer_range_size == CU_POINTER_ATTRIBUTE_RANGE_SIZE);
#else
    GTEST_SKIP() << "it was built without cuda.h and nvrtc.h";
#endif
}

}  // namespace
}  // namespace lanewise::test
