#include <gtest/gtest.h>
#include <sys/mman.h>

#include <cmath>
#include <numeric>
#include <thread>

#include "gpu/driver.hpp"
#include "gpu/folding_kernel.hpp"
#include "gpu/opencl/api.hpp"
#include "gpu/prototypes.hpp"
#include "gpu/runtime/device_state.hpp"
#include "support/errors.hpp"

#ifdef LANEWISE_HAS_OPENCL_HEADERS
#define CL_TARGET_OPENCL_VERSION 120
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl_ext.h>
#endif

namespace lanewise::test {
namespace {

using Kind = Error::Kind;
using Floats = std::vector<float>;

constexpr Index size = 256;
constexpr std::size_t bytes = size * sizeof(float);

Elementwise doubling() { return {.src = Tensor::dense(f32, {size}), .epilogue = {linear(2)}}; }

// It holds 0, 1, 2 and so on.
gpu::Buffer counting(const gpu::Queue& queue, Index count) {
    Floats values(count);
    std::iota(values.begin(), values.end(), 0.0F);
    gpu::Buffer buffer(queue.device(), count * sizeof(float));
    queue.write(buffer, std::as_bytes(std::span(values)));
    return buffer;
}

Floats read(const gpu::Queue& queue, gpu::Memory memory, Index count = size) {
    Floats values(count);
    queue.read(std::as_writable_bytes(std::span(values)), memory);
    return values;
}

TEST(GpuApi, ListsEachDriverAndEachTable) {
    std::string tables;
    int drivers = 0;
    for (const gpu::DeviceInfo& info : gpu::devices()) {
        if (info.runtime == gpu::Runtime::simulator)
            tables += gpu::Device(info.name).info().table + ' ';
        if (info.name.ends_with(":0")) ++drivers;
        if (!info.refusal.empty())
            expect_error([&] { return gpu::Device(info.name); }, info.refusal, Kind::unsupported);
    }
    EXPECT_EQ(drivers, 2);
    EXPECT_EQ(tables, "opencl opencl-subgroups xe-hpg xe-hpc xe-hpc-builtins sm_80 sm_90 ");
    expect_error([] { return gpu::Device("h100"); },
                 "device: 'h100' is none of cuda:N, opencl:N, opencl,");
}

TEST(GpuApi, SaysWhichDriverIsMissing) {
    struct Driver final : gpu::Library {
        explicit Driver(const char* file) : Library("cuda", {file}, "install the driver") {}
        [[nodiscard]] std::string name_of(int) const override { return {}; }
        [[nodiscard]] bool means_no_memory(int) const override { return false; }
    };
    expect_error([] { return Driver("liblanewise-absent.so").symbol("cuInit"); },
                 "cuda: liblanewise-absent.so: cannot open shared object file", Kind::unsupported);
    expect_error([] { return Driver("libc.so.6").symbol("cuInvented"); },
                 "libc.so.6 is too old: it has no cuInvented", Kind::unsupported);
}

TEST(GpuApi, RefusesEmptyObjectsAndWrongOptions) {
    const gpu::Device device("xe-hpc");
    expect_error([] { return gpu::Plan().dst(); }, "plan: it is empty");
    expect_error([] { return gpu::plan(doubling(), gpu::Device()); }, "device: it is empty");
    expect_error([&] { gpu::plan(doubling(), device).run({}, {}); }, "the queue is empty");
    expect_error([&] { return gpu::plan(doubling(), device, {.alignment = 24}); },
                 "alignment is 24");
    expect_error([&] { return gpu::Queue(device, static_cast<CUstream_st*>(nullptr)); },
                 "it is a CUstream, which xe-hpc does not take");
    expect_error([] { return gpu::Device(static_cast<CUctx_st*>(nullptr)); },
                 "the CUcontext is null");
    expect_error([] { return gpu::Device(nullptr, nullptr); }, "the cl_context is null");
}

TEST(GpuApi, ExplainsMessagesRegistersAndRejections) {
    const gpu::Plan plan = gpu::plan(Softmax{Tensor::dense(bf16, {64, 197})}, gpu::Device("sm_90"));
    for (const char* words : {"softmax: src bf16 (64, 197)", "table sm_90", "kernel softmax:",
                              "load src", "scattered load 2 B", "registers:", "not vector load"}) {
        EXPECT_NE(plan.explain().find(words), std::string::npos) << words << " in\n"
                                                                 << plan.explain();
    }
}

TEST(GpuApi, ReachesPastFourBillionElements) {
    constexpr Index apart = (Index{1} << 32) + 4;
    const Tensor vast = Tensor::strided(f32, {2, 1, 4}, {apart, 0, 1});
    void* const memory = mmap(nullptr, vast.bytes(), PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ASSERT_NE(memory, MAP_FAILED);
    const std::span last(static_cast<float*>(memory) + apart, 4);
    const gpu::Queue queue(gpu::Device("sm_90"));
    const auto run = [&](const auto& operation, const void* src, void* dst) {
        gpu::plan(operation, queue.device()).run(queue, {.src = src, .dst = dst});
    };
    Floats small = {0, 0, 0, 0, 7, 7, -HUGE_VALF, -HUGE_VALF};
    run(Reorder{Tensor::dense(f32, vast.shape()), vast}, small.data(), memory);
    run(Softmax{vast, vast}, memory, memory);
    run(Pooling{.src = vast, .window = {4}}, memory, small.data());
    EXPECT_EQ(Floats(last.begin(), last.end()), (Floats{0.5, 0.5, 0, 0}));
    EXPECT_EQ(Floats(small.begin(), small.begin() + 2), (Floats{0.25, 0.5}));
    munmap(memory, vast.bytes());
}

// So that a run which is meant for one table cannot pass on another.
TEST(SampleApi, HasTheTableThatIsExpected) {
    const char* expected = std::getenv("LANEWISE_TEST_TABLE");
    for (const gpu::Device& device : test_devices()) {
        const gpu::DeviceInfo& info = device.info();
        EXPECT_EQ(gpu::Device(expected != nullptr ? expected : info.table).info().name, info.table);
    }
}

TEST(SampleApi, ChecksArgumentsBeforeItEnqueues) {
    for (const gpu::Device& device : test_devices()) {
        const gpu::Queue queue(device);
        const gpu::Plan plan = gpu::plan(doubling(), device);
        const gpu::Buffer buffer = counting(queue, 2 * size);
        const gpu::Memory low = buffer;
        const gpu::Memory high = low + bytes;
        const auto refuses = [&](const gpu::Arguments& arguments, std::string_view text) {
            expect_error([&] { plan.run(queue, arguments); }, text);
        };
        refuses({.dst = low}, "elementwise: src is null");
        refuses({.src = low, .dst = high + 4},
                "dst needs 1024 bytes, but its memory has only 1020");
        refuses({.src = low + 4, .dst = high}, "src overlaps dst");
        refuses({.src = low + 2, .dst = high}, "src is not aligned to its elements");
        refuses({.src = low, .mask = low, .dst = high}, "it takes no mask");
        refuses({.src = low, .dst = high, .operands = {low}}, "operands has 1 pointers");
        expect_error([&] { return read(queue, high, size + 1); }, "the source needs 1028 bytes");
        expect_error([&] { return gpu::Buffer(device, std::size_t{1} << 60); }, "",
                     Kind::out_of_memory);
        EXPECT_EQ(read(queue, high).back(), 2 * size - 1);
    }
}

TEST(SampleApi, RunsInPlaceAndOnLessAlignedMemory) {
    for (const gpu::Device& device : test_devices()) {
        const gpu::Queue queue(device);
        const gpu::Buffer buffer = counting(queue, size + 2);
        const gpu::Plan plan = gpu::plan(doubling(), device);
        plan.run(queue, {.src = buffer.memory() + 4, .dst = buffer.memory() + 4});
        const Floats values = read(queue, buffer, size + 2);
        for (Index i = 0; i < size + 2; ++i) ASSERT_EQ(values[i], i > size ? i : 2 * i);
    }
}

TEST(SampleApi, AddsAtomically) {
    for (const gpu::Device& device : test_devices()) {
        const gpu::Queue queue(device);
        const gpu::Buffer rows = counting(queue, 4 * size);
        const gpu::Buffer sums = counting(queue, size);
        const gpu::Kernel kernel = folding_kernel(device.state().table());
        device.state().fetch(kernel)->launch(queue.handle(), kernel,
                                             std::array{rows.memory(), sums.memory()});
        const Floats values = read(queue, sums);
        for (Index i = 0; i < size; ++i) ASSERT_EQ(values[i], 5 * i + 6 * size);
    }
}

class OpenCl : public testing::Test {
protected:
    void SetUp() override {
        for (const gpu::Device& each : test_devices()) {
            if (each.info().runtime == gpu::Runtime::opencl) device = each;
        }
        if (!device) GTEST_SKIP() << "LANEWISE_TEST_DEVICES names no OpenCL device";
    }

    static const gpu::opencl::Api& api() { return gpu::opened<gpu::opencl::Api>(); }

    gpu::Device device;
};

TEST_F(OpenCl, RunsOnTheCallersContextQueueAndBuffers) {
    _cl_device_id* id = device.opencl_device();
    _cl_context* context = api().context.create(nullptr, 1U, &id, nullptr, nullptr);
    const gpu::Device own(context, id);
    api().release_context(context);
    _cl_command_queue* native = api().queue.create(context, id, 0U);
    _cl_mem* constant = api().buffer.create(context, gpu::opencl::read_only, 2 * bytes, nullptr);

    const gpu::Queue queue(own, native);
    const gpu::Buffer dst = counting(queue, size);
    queue.copy({constant, bytes}, dst, bytes);
    const gpu::Plan plan = gpu::plan(doubling(), own);
    plan.run(queue, {.src = {constant, bytes}, .dst = dst});
    EXPECT_EQ(read(queue, dst).back(), 2 * (size - 1));

    const gpu::Buffer foreign(device, bytes);
    Floats host(size);
    expect_error([&] { plan.run(queue, {.src = dst, .dst = constant}); },
                 "dst is written, but its buffer is read-only");
    expect_error([&] { plan.run(queue, {.src = foreign, .dst = dst}); },
                 "src is no memory of the context");
    expect_error([&] { plan.run(queue, {.src = host.data(), .dst = dst}); },
                 "src is a pointer, but opencl:0 takes cl_mem");
    expect_error([&] { plan.run(gpu::Queue(device), {.src = dst, .dst = dst}); },
                 "another device or context");
    expect_error([&] { return gpu::Queue(device, native); }, "it belongs to another context");
    const Reorder backwards{Tensor::strided(f32, {size}, {-1})};
    expect_error([&] { gpu::plan(backwards, own).run(queue, {.src = {constant, 16}, .dst = dst}); },
                 "src reaches 1020 bytes back, but its memory has only 16");

    _cl_command_queue* unordered = api().queue.create(context, id, gpu::opencl::out_of_order);
    expect_error([&] { return gpu::Queue(own, unordered); }, "it is out of order",
                 Kind::unsupported);
    api().release_queue(unordered);
    api().release_queue(native);
    api().release_buffer(constant);
}

TEST_F(OpenCl, RunsOnePlanFromManyThreads) {
    const gpu::Plan plan = gpu::plan(doubling(), device);
    std::vector<std::jthread> threads;
    for (const int runs : {20, 21, 22, 23}) {
        threads.emplace_back([&, runs] {
            const gpu::Queue queue(device);
            const gpu::Buffer buffer = counting(queue, size);
            for (int run = 0; run < runs; ++run) plan.run(queue, {.src = buffer, .dst = buffer});
            EXPECT_EQ(read(queue, buffer)[1], static_cast<float>(1 << runs));
        });
    }
}

TEST_F(OpenCl, ReportsTheCompilersLog) {
    expect_error([&] { return device.state().compile({}, "kernel void k() { missing = 1; }"); },
                 "undeclared identifier 'missing'", Kind::unsupported);
}

TEST_F(OpenCl, DeclaresWhatTheHeadersDo) {
#ifdef CL_VERSION_1_2
    using namespace gpu::opencl;
    EXPECT_PROTOTYPE(api().platforms, clGetPlatformIDs);
    EXPECT_PROTOTYPE(api().devices, clGetDeviceIDs);
    EXPECT_PROTOTYPE(api().device_info, clGetDeviceInfo);
    EXPECT_PROTOTYPE(api().context, clCreateContext);
    EXPECT_PROTOTYPE(api().context_info, clGetContextInfo);
    EXPECT_PROTOTYPE(api().retain_context, clRetainContext);
    EXPECT_PROTOTYPE(api().release_context, clReleaseContext);
    EXPECT_PROTOTYPE(api().queue, clCreateCommandQueue);
    EXPECT_PROTOTYPE(api().queue_info, clGetCommandQueueInfo);
    EXPECT_PROTOTYPE(api().finish, clFinish);
    EXPECT_PROTOTYPE(api().release_queue, clReleaseCommandQueue);
    EXPECT_PROTOTYPE(api().buffer, clCreateBuffer);
    EXPECT_PROTOTYPE(api().buffer_info, clGetMemObjectInfo);
    EXPECT_PROTOTYPE(api().release_buffer, clReleaseMemObject);
    EXPECT_PROTOTYPE(api().write, clEnqueueWriteBuffer);
    EXPECT_PROTOTYPE(api().read, clEnqueueReadBuffer);
    EXPECT_PROTOTYPE(api().copy, clEnqueueCopyBuffer);
    EXPECT_PROTOTYPE(api().program, clCreateProgramWithSource);
    EXPECT_PROTOTYPE(api().build, clBuildProgram);
    EXPECT_PROTOTYPE(api().build_info, clGetProgramBuildInfo);
    EXPECT_PROTOTYPE(api().release_program, clReleaseProgram);
    EXPECT_PROTOTYPE(api().kernel, clCreateKernel);
    EXPECT_PROTOTYPE(api().set_argument, clSetKernelArg);
    EXPECT_PROTOTYPE(api().launch, clEnqueueNDRangeKernel);
    EXPECT_PROTOTYPE(api().release_kernel, clReleaseKernel);

    static_assert(allocation_failure == CL_MEM_OBJECT_ALLOCATION_FAILURE);
    static_assert(out_of_host_memory == CL_OUT_OF_HOST_MEMORY);
    static_assert(invalid_buffer_size == CL_INVALID_BUFFER_SIZE);
    static_assert(all_device_types == CL_DEVICE_TYPE_ALL);
    static_assert(read_write == CL_MEM_READ_WRITE);
    static_assert(read_only == CL_MEM_READ_ONLY);
    static_assert(out_of_order == CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    static_assert(exact_divide_and_sqrt == CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT);
    static_assert(device_max_work_group_size == CL_DEVICE_MAX_WORK_GROUP_SIZE);
    static_assert(device_single_fp_config == CL_DEVICE_SINGLE_FP_CONFIG);
    static_assert(device_local_mem_size == CL_DEVICE_LOCAL_MEM_SIZE);
    static_assert(device_name == CL_DEVICE_NAME);
    static_assert(device_extensions == CL_DEVICE_EXTENSIONS);
    static_assert(device_sub_group_sizes == CL_DEVICE_SUB_GROUP_SIZES_INTEL);
    static_assert(context_devices == CL_CONTEXT_DEVICES);
    static_assert(queue_context == CL_QUEUE_CONTEXT);
    static_assert(queue_device == CL_QUEUE_DEVICE);
    static_assert(queue_properties == CL_QUEUE_PROPERTIES);
    static_assert(mem_flags == CL_MEM_FLAGS);
    static_assert(mem_size == CL_MEM_SIZE);
    static_assert(mem_host_pointer == CL_MEM_HOST_PTR);
    static_assert(mem_context == CL_MEM_CONTEXT);
    static_assert(mem_parent == CL_MEM_ASSOCIATED_MEMOBJECT);
    static_assert(mem_offset == CL_MEM_OFFSET);
    static_assert(program_build_log == CL_PROGRAM_BUILD_LOG);
#else
    GTEST_SKIP() << "it was built without CL/cl.h";
#endif
}

}  // namespace
}  // namespace lanewise::test
