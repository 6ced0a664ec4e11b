#include "memory.hpp"

#include <sys/mman.h>

#include <cstring>

// The engine, streams and memory objects. Execution is synchronous, so a stream has no state.
namespace lanewise::adapter {
namespace {

template <class Memory>
Memory& buffer_of(Memory* memory, int index) {
    require(index == 0, "a memory has one buffer");
    return at(memory);
}

std::size_t scalar_bytes(const dnnl_memory& memory) {
    require(memory.desc.kind == dnnl_format_kind_host_scalar, "the memory is no host scalar");
    return dnnl_data_type_size(memory.desc.type);
}

dnnl_memory allocated(const Descriptor& desc) {
    dnnl_memory memory{desc};
    if (desc.bytes() == 0) return memory;
    memory.owned = allocate(desc.bytes() + desc.offset * dnnl_data_type_size(desc.type));
    memory.handle = memory.owned.get();
    // Primitives may rely on zeros in the padding.
    if (desc.blocks > 0) std::memset(memory.handle, 0, desc.bytes());
    return memory;
}

}  // namespace

dnnl_engine* cpu_engine() {
    static dnnl_engine engine;
    return &engine;
}

std::shared_ptr<void> allocate(std::size_t bytes) {
    constexpr std::size_t huge_page = std::size_t{2} << 20;
    const bool large = bytes >= huge_page / 2;
    const std::size_t alignment = large ? huge_page : 64;
    const std::size_t size = (bytes / alignment + 1) * alignment;
    void* memory = size > bytes ? std::aligned_alloc(alignment, size) : nullptr;
    if (memory == nullptr) throw std::bad_alloc();
    if (large) madvise(memory, size, MADV_HUGEPAGE);
    return {memory, std::free};
}

extern "C" {

size_t dnnl_engine_get_count(dnnl_engine_kind_t kind) { return kind == dnnl_cpu ? 1 : 0; }

dnnl_status_t dnnl_engine_create(dnnl_engine_t* result, dnnl_engine_kind_t kind, size_t index) {
    return guarded([&] {
        require(index < dnnl_engine_get_count(kind), "the only engine is CPU 0");
        at(result) = cpu_engine();
    });
}

dnnl_status_t dnnl_engine_get_kind(dnnl_engine_t engine, dnnl_engine_kind_t* kind) {
    return guarded([&] { at(engine), at(kind) = dnnl_cpu; });
}

dnnl_status_t dnnl_engine_destroy(dnnl_engine_t) { return dnnl_success; }

dnnl_status_t dnnl_stream_create(dnnl_stream_t* result, dnnl_engine_t engine, unsigned) {
    return guarded([&] { at(engine), hand_out(result, dnnl_stream()); });
}

dnnl_status_t dnnl_stream_get_engine(const_dnnl_stream_t stream, dnnl_engine_t* engine) {
    return guarded([&] { at(stream), at(engine) = cpu_engine(); });
}

dnnl_status_t dnnl_stream_wait(dnnl_stream_t stream) {
    return guarded([&] { at(stream); });
}

dnnl_status_t dnnl_stream_destroy(dnnl_stream_t stream) {
    delete stream;
    return dnnl_success;
}

dnnl_status_t dnnl_memory_create(dnnl_memory_t* result, const Descriptor* given,
                                 dnnl_engine_t engine, void* handle) {
    return guarded([&] {
        const Descriptor& desc = or_zero(given);
        require(engine != nullptr, "the engine is null");
        require(!desc.is_any() && !desc.has_run_time_values(), "a memory needs a known layout");
        hand_out(result,
                 handle == DNNL_MEMORY_ALLOCATE ? allocated(desc) : dnnl_memory{desc, handle});
    });
}

dnnl_status_t dnnl_memory_create_v2(dnnl_memory_t* result, const Descriptor* desc,
                                    dnnl_engine_t engine, int count, void** handles) {
    if (count != 1 || handles == nullptr) return dnnl_invalid_arguments;
    return dnnl_memory_create(result, desc, engine, handles[0]);
}

dnnl_status_t dnnl_memory_create_host_scalar(dnnl_memory_t* result, const Descriptor* desc,
                                             void* value) {
    return guarded([&] {
        require(value != nullptr, "the value is null");
        const std::size_t bytes = scalar_bytes({at(desc)});
        const dnnl_memory memory = allocated(*desc);
        std::memcpy(memory.handle, value, bytes);
        hand_out(result, memory);
    });
}

dnnl_status_t dnnl_memory_get_host_scalar_value(const_dnnl_memory_t memory, void* value) {
    return guarded([&] {
        const std::size_t bytes = scalar_bytes(at(memory));
        require(value != nullptr && memory->handle != nullptr, "the value is null");
        std::memcpy(value, memory->handle, bytes);
    });
}

dnnl_status_t dnnl_memory_set_host_scalar_value(dnnl_memory_t memory, const void* value) {
    return guarded([&] {
        const std::size_t bytes = scalar_bytes(at(memory));
        require(value != nullptr && memory->handle != nullptr, "the value is null");
        std::memcpy(memory->handle, value, bytes);
    });
}

dnnl_status_t dnnl_memory_get_memory_desc(const_dnnl_memory_t memory, const Descriptor** desc) {
    return guarded([&] { at(desc) = &at(memory).desc; });
}

dnnl_status_t dnnl_memory_get_engine(const_dnnl_memory_t memory, dnnl_engine_t* engine) {
    return guarded([&] { at(memory), at(engine) = cpu_engine(); });
}

dnnl_status_t dnnl_memory_get_data_handle_v2(const_dnnl_memory_t memory, void** handle, int index) {
    return guarded(
        [&] { at(handle) = memory == nullptr ? nullptr : buffer_of(memory, index).handle; });
}

dnnl_status_t dnnl_memory_get_data_handle(const_dnnl_memory_t memory, void** handle) {
    return dnnl_memory_get_data_handle_v2(memory, handle, 0);
}

dnnl_status_t dnnl_memory_set_data_handle_v2(dnnl_memory_t memory, void* handle, int index) {
    return guarded([&] { buffer_of(memory, index).handle = handle; });
}

dnnl_status_t dnnl_memory_set_data_handle(dnnl_memory_t memory, void* handle) {
    return dnnl_memory_set_data_handle_v2(memory, handle, 0);
}

dnnl_status_t dnnl_memory_map_data_v2(const_dnnl_memory_t memory, void** mapped, int index) {
    return guarded([&] { at(mapped) = buffer_of(memory, index).handle; });
}

dnnl_status_t dnnl_memory_map_data(const_dnnl_memory_t memory, void** mapped) {
    return dnnl_memory_map_data_v2(memory, mapped, 0);
}

dnnl_status_t dnnl_memory_unmap_data_v2(const_dnnl_memory_t memory, void*, int index) {
    return guarded([&] { buffer_of(memory, index); });
}

dnnl_status_t dnnl_memory_unmap_data(const_dnnl_memory_t memory, void* mapped) {
    return dnnl_memory_unmap_data_v2(memory, mapped, 0);
}

dnnl_status_t dnnl_memory_destroy(dnnl_memory_t memory) {
    delete memory;
    return dnnl_success;
}

}  // extern "C"

}  // namespace lanewise::adapter
