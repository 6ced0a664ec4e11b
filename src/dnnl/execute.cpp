#include <algorithm>
#include <memory_resource>

#include "builder.hpp"
#include "memory.hpp"

// Executing a primitive: from the arguments to the slots, and from those to each stage's roles.
namespace lanewise::adapter {
namespace {

using Given = std::span<const dnnl_exec_arg_t>;

// Null memories do not count.
const dnnl_memory* memory_of(Given given, int arg) {
    const dnnl_memory* found = nullptr;
    for (const dnnl_exec_arg_t& each : given) {
        if (each.arg != arg || each.memory == nullptr) continue;
        require(found == nullptr, "an argument is given twice");
        found = each.memory;
    }
    return found;
}

void* pointer_of(const Slot& slot, Given given, std::byte* scratchpad) {
    static constexpr float zero = 0;
    if (slot.kind == Slot::Kind::zero) return const_cast<float*>(&zero);
    if (slot.kind == Slot::Kind::temporary) return scratchpad + slot.start;
    const dnnl_memory* memory = memory_of(given, slot.arg);
    void* pointer = memory != nullptr ? memory->handle : nullptr;
    require(pointer != nullptr || slot.desc.is_empty(), "an argument is missing");
    return pointer;
}

void run_stages(const Primitive& primitive, Given given) {
    std::shared_ptr<void> own;
    std::byte* scratchpad = nullptr;
    std::span<std::byte> workspace;
    if (const std::size_t bytes = primitive.scratchpad.bytes(); bytes > 0) {
        const dnnl_memory* memory = memory_of(given, DNNL_ARG_SCRATCHPAD);
        require(memory != nullptr && memory->handle != nullptr && memory->desc.bytes() >= bytes,
                "the scratchpad is missing or too small");
        auto* begin = static_cast<std::byte*>(memory->handle);
        scratchpad = begin + (-reinterpret_cast<std::uintptr_t>(begin) & (cache_line - 1));
        workspace = {scratchpad + primitive.temporary_bytes, begin + bytes};
    } else if (primitive.temporary_bytes > 0) {
        own = allocate(primitive.temporary_bytes);
        scratchpad = static_cast<std::byte*>(own.get());
    }

    std::array<std::byte, 1024> stack;
    std::pmr::monotonic_buffer_resource arena(stack.data(), stack.size());
    std::pmr::vector<void*> pointers(primitive.slots.size(), &arena);
    std::pmr::vector<const void*> sources(&arena);
    for (std::size_t i = 0; i < pointers.size(); ++i)
        pointers[i] = pointer_of(primitive.slots[i], given, scratchpad);

    OpenMpExecutor executor =
        primitive.threads > 0 ? OpenMpExecutor(primitive.threads) : OpenMpExecutor();
    for (const Stage& stage : primitive.stages) {
        Arguments arguments{.executor = &executor, .workspace = workspace};
        Packed packed;
        sources.clear();
        for (const auto [role, slot] : stage.links) {
            if (role == Role::sources) {
                sources.push_back(pointers[slot]);
            } else if (role == Role::weights && primitive.slots[slot].desc.is_packed()) {
                packed = stage.plan.packed_at(pointers[slot]);
                arguments.weights = packed;
            } else {
                arguments.set(role, pointers[slot]);
            }
        }
        arguments.sources = sources;
        stage.instead ? stage.instead(arguments) : stage.plan.run(arguments);
    }
}

// The primitive for the dimensions of these memories.
std::shared_ptr<const Primitive> specialized(const Primitive& general, Given given) {
    std::vector<std::pair<int, const Descriptor*>> actual;
    for (const Slot& slot : general.slots) {
        if (slot.desc.has_run_time_values())
            actual.emplace_back(slot.arg, &at(memory_of(given, slot.arg)).desc);
    }
    const std::scoped_lock lock(general.mutex);
    auto& recent = general.recent;
    auto found = std::ranges::find_if(recent, [&](const auto& primitive) {
        return std::ranges::all_of(
            actual, [&](const auto& each) { return primitive->desc(each.first) == *each.second; });
    });
    if (found == recent.end()) {
        constexpr std::size_t capacity = 16;
        Builder builder(general.kind, &general.attributes);
        const auto made = builder.specialize(general.recipe, std::move(actual));
        if (recent.size() == capacity) recent.pop_back();
        found = recent.insert(recent.end(), made);
    }
    std::rotate(recent.begin(), found, found + 1);
    return recent.front();
}

void run_traced(const Primitive& primitive, Given given) {
    if (!traces(Trace::executions)) return run_stages(primitive, given);
    const auto started = Clock::now();
    run_stages(primitive, given);
    trace("exec", primitive.to_string(), started);
}

}  // namespace

extern "C" dnnl_status_t dnnl_primitive_execute(const_dnnl_primitive_t handle, dnnl_stream_t stream,
                                                int count, const dnnl_exec_arg_t* args) {
    return guarded([&] {
        require(stream != nullptr && count >= 0 && (args != nullptr || count == 0),
                "the stream or the arguments are null");
        const Primitive& primitive = *at(handle).desc.shared;
        const Given given(args, count);
        run_traced(primitive.recipe ? *specialized(primitive, given) : primitive, given);
    });
}

}  // namespace lanewise::adapter
