#include "c_api/boundary.hpp"

// Devices, their memory and their queues.

using namespace lanewise;
using namespace lanewise::c_api;

struct lanewise_buffer {
    gpu::Buffer value;
};

struct lanewise_queue {
    gpu::Queue value;
};

namespace {

lanewise_device_info describe(const gpu::DeviceInfo& info) {
    static_assert(static_cast<int>(gpu::Runtime::cuda) == LANEWISE_RUNTIME_CUDA);
    return {.struct_size = 0,
            .name = info.name.c_str(),
            .model = info.model.c_str(),
            .table = info.table.c_str(),
            .refusal = info.refusal.c_str(),
            .runtime = static_cast<lanewise_runtime>(info.runtime),
            .reserved = 0,
            .context = nullptr,
            .opencl_device = nullptr};
}

gpu::Memory memory_of(const lanewise_memory* memory, const char* name) {
    const auto& [buffer, pointer, offset, bytes] = required(memory, name);
    if (buffer != nullptr) {
        if (pointer != nullptr || bytes != 0)
            refuse(name, "has a buffer, and so no pointer or bytes");
        return {static_cast<_cl_mem*>(buffer), offset};
    }
    if (pointer == nullptr) return {};
    return gpu::Memory(pointer, bytes != 0 ? bytes : gpu::Memory::unknown_size) + offset;
}

std::vector<gpu::Memory> memories(const lanewise_memory* given, std::size_t count,
                                  const char* name) {
    const auto places = list(given, count, name);
    std::vector<gpu::Memory> converted(count);
    for (std::size_t i = 0; i < count; ++i) converted[i] = memory_of(&places[i], name);
    return converted;
}

}  // namespace

lanewise_status lanewise_machine_device(size_t index, lanewise_device_info* info) {
    return fill(info, "info", [&] {
        static const auto* const found = new std::vector(gpu::devices());
        return describe(entry(*found, index));
    });
}

lanewise_status lanewise_device_open(const char* name, lanewise_device** device) {
    return create(device, "device",
                  [&] { return gpu::Device(std::string_view(&required(name, "name"))); });
}

lanewise_status lanewise_device_from_opencl(void* context, void* id, lanewise_device** device) {
    return create(device, "device", [&] {
        if (context == nullptr || id == nullptr) refuse("context or id", "is null");
        return gpu::Device(static_cast<_cl_context*>(context), static_cast<_cl_device_id*>(id));
    });
}

lanewise_status lanewise_device_from_cuda(void* context, lanewise_device** device) {
    return create(device, "device", [&] {
        if (context == nullptr) refuse("context", "is null");
        return gpu::Device(static_cast<CUctx_st*>(context));
    });
}

lanewise_status lanewise_device_get_info(const lanewise_device* device,
                                         lanewise_device_info* info) {
    return fill(info, "info", [&] {
        const gpu::Device& open = required(device, "device").value;
        lanewise_device_info described = describe(open.info());
        described.context = open.opencl_context();
        if (described.context == nullptr) described.context = open.cuda_context();
        described.opencl_device = open.opencl_device();
        return described;
    });
}

void lanewise_device_destroy(lanewise_device* device) { delete device; }

lanewise_status lanewise_buffer_create(const lanewise_device* device, size_t bytes,
                                       lanewise_buffer** buffer) {
    return create(buffer, "buffer",
                  [&] { return gpu::Buffer(required(device, "device").value, bytes); });
}

lanewise_status lanewise_buffer_memory(const lanewise_buffer* buffer, lanewise_memory* memory) {
    return answer(memory, "memory", [&]() -> lanewise_memory {
        const gpu::Memory start = required(buffer, "buffer").value.memory();
        if (start.buffer() != nullptr) return {start.buffer(), nullptr, start.address(), 0};
        if (buffer->value.size() == 0)
            return {};  // 0 bytes behind a pointer would mean any number.
        return {nullptr, reinterpret_cast<const void*>(start.address()), 0, buffer->value.size()};
    });
}

void lanewise_buffer_destroy(lanewise_buffer* buffer) { delete buffer; }

lanewise_status lanewise_queue_create(const lanewise_device* device, lanewise_queue** queue) {
    return create(queue, "queue", [&] { return gpu::Queue(required(device, "device").value); });
}

lanewise_status lanewise_queue_from_handle(const lanewise_device* device, void* handle,
                                           lanewise_queue** queue) {
    return create(queue, "queue", [&] {
        const gpu::Device& open = required(device, "device").value;
        return open.info().runtime == gpu::Runtime::cuda
                   ? gpu::Queue(open, static_cast<CUstream_st*>(handle))
                   : gpu::Queue(open, static_cast<_cl_command_queue*>(handle));
    });
}

lanewise_status lanewise_queue_handle(const lanewise_queue* queue, void** handle) {
    return answer(handle, "handle", [&] { return required(queue, "queue").value.handle(); });
}

lanewise_status lanewise_queue_write(const lanewise_queue* queue, const lanewise_memory* to,
                                     const void* from, size_t bytes) {
    return guard([&] {
        const auto host = list(static_cast<const std::byte*>(from), bytes, "from", PTRDIFF_MAX);
        required(queue, "queue").value.write(memory_of(to, "to"), host);
    });
}

lanewise_status lanewise_queue_read(const lanewise_queue* queue, void* to,
                                    const lanewise_memory* from, size_t bytes) {
    return guard([&] {
        const auto host = list(static_cast<std::byte*>(to), bytes, "to", PTRDIFF_MAX);
        required(queue, "queue").value.read(host, memory_of(from, "from"));
    });
}

lanewise_status lanewise_queue_copy(const lanewise_queue* queue, const lanewise_memory* to,
                                    const lanewise_memory* from, size_t bytes) {
    return guard([&] {
        required(queue, "queue").value.copy(memory_of(to, "to"), memory_of(from, "from"), bytes);
    });
}

lanewise_status lanewise_queue_finish(const lanewise_queue* queue) {
    return guard([&] { required(queue, "queue").value.finish(); });
}

void lanewise_queue_destroy(lanewise_queue* queue) { delete queue; }

lanewise_status lanewise_plan_enqueue(const lanewise_plan* plan, const lanewise_queue* queue,
                                      const lanewise_gpu_arguments* arguments) {
    return guard([&] {
        if (required(plan, "plan").value.cpu)
            refuse("plan", "is for the CPU, but must be for a GPU");
        const lanewise_gpu_arguments given = read(arguments, "arguments");
        gpu::Arguments run{
            .sources = memories(given.sources, given.source_count, "sources"),
            .operands = memories(given.operands, given.operand_count, "operands"),
            .workspace = memory_of(&given.workspace, "workspace"),
        };
        for (lanewise_role role = 0; role < LANEWISE_MAX_ROLES; ++role) {
            if (const gpu::Memory memory = memory_of(&given.data[role], "data"))
                run.set(single_role(role), memory);
        }
        plan->value.gpu.run(required(queue, "queue").value, run);
    });
}
