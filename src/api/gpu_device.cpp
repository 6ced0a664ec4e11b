#include "lanewise/gpu_device.hpp"

#include "core/fail.hpp"
#include "gpu/runtime/runtimes.hpp"

namespace lanewise::gpu {
namespace {

struct Provider {
    const char* name;
    Runtime runtime;
    std::vector<DeviceInfo> (*list)();
    StatePointer (*open)(int number);
};

constexpr std::array<Provider, 3> providers = {{
    {"cuda", Runtime::cuda, cuda::list, cuda::open},
    {"opencl", Runtime::opencl, opencl::list, opencl::open},
    {"", Runtime::simulator, simulated::list, simulated::open},
}};

// Devices that are asked for alike share their state, and so their context and their compiled
// kernels, for as long as one of them lives.
StatePointer shared(const std::string& key, const std::function<StatePointer()>& open) {
    static std::mutex mutex;
    static auto* const living = new std::map<std::string, std::weak_ptr<Device::State>>;
    const std::scoped_lock lock(mutex);
    std::erase_if(*living, [](const auto& entry) { return entry.second.expired(); });
    StatePointer state = (*living)[key].lock();
    if (!state) (*living)[key] = state = open();
    return state;
}

StatePointer open_named(std::string_view name) {
    const std::size_t colon = name.find(':');
    const auto* const provider =
        std::ranges::find_if(providers.begin(), providers.end() - 1, [&](const Provider& each) {
            return colon != std::string_view::npos && name.substr(0, colon) == each.name;
        });
    std::string names;
    for (int number = 0; const DeviceInfo& info : provider->list()) {
        if (info.name == name) return shared(info.name, [&] { return provider->open(number); });
        names += text("{}{}", number++ == 0 ? "" : ", ", info.name);
    }
    if (provider->runtime == Runtime::simulator) names = "cuda:N, opencl:N, " + names;
    reject("device", "'{}' is none of {}", name, names);
}

Owned adopted(const Device& device, Runtime runtime, const char* type, void* queue) {
    if (device.info().runtime != runtime) {
        reject("queue", "it is a {}, which {} does not take", type, device.info().name);
    }
    device.state().check_queue(queue);
    return {queue, [](void*) {}};
}

// The queue's state, once it is sure that a transfer stays inside the memory.
Device::State& checked(const Queue& queue, const char* name, Memory memory, std::size_t bytes) {
    Device::State& state = queue.device().state();
    const auto size = static_cast<Index>(std::min<std::size_t>(bytes, index_limit));
    static_cast<void>(state.locate("queue", name, memory, {0, size}));
    return state;
}

}  // namespace

std::vector<DeviceInfo> devices() {
    std::vector<DeviceInfo> all;
    for (const Provider& provider : providers) {
        try {
            std::ranges::move(provider.list(), std::back_inserter(all));
        } catch (const Error& error) {
            const std::string message = error.what();
            all.push_back({text("{}:0", provider.name), provider.runtime, "", "",
                           message.substr(message.find(' ') + 1)});
        }
    }
    return all;
}

Device::Device(std::string_view name) : state_(open_named(name)) {}

Device::Device(_cl_context* context, _cl_device_id* device) {
    if (context == nullptr || device == nullptr) {
        reject("device", "the {} is null", context == nullptr ? "cl_context" : "cl_device_id");
    }
    state_ = shared(text("{} {}", static_cast<void*>(context), static_cast<void*>(device)),
                    [&] { return opencl::adopt(context, device); });
}

Device::Device(CUctx_st* context) {
    if (context == nullptr) reject("device", "the CUcontext is null");
    state_ = shared(text("{}", static_cast<void*>(context)), [&] { return cuda::adopt(context); });
}

Device::State& Device::state() const {
    if (!state_) reject("device", "it is empty: make one from a name or a context");
    return *state_;
}

const DeviceInfo& Device::info() const { return state().info(); }

_cl_context* Device::opencl_context() const {
    return info().runtime == Runtime::opencl ? static_cast<_cl_context*>(state_->context())
                                             : nullptr;
}

_cl_device_id* Device::opencl_device() const { return static_cast<_cl_device_id*>(state().id()); }

CUctx_st* Device::cuda_context() const {
    return info().runtime == Runtime::cuda ? static_cast<CUctx_st*>(state_->context()) : nullptr;
}

Buffer::Buffer(const Device& device, std::size_t bytes) : size_(bytes) {
    Device::State& state = device.state();
    if (bytes > 0) memory_ = state.allocate(bytes);
}

Queue::Queue(const Device& device) : device_(device), handle_(device.state().create_queue()) {}

Queue::Queue(const Device& device, _cl_command_queue* queue)
    : device_(device), handle_(adopted(device, Runtime::opencl, "cl_command_queue", queue)) {}

Queue::Queue(const Device& device, CUstream_st* stream)
    : device_(device), handle_(adopted(device, Runtime::cuda, "CUstream", stream)) {}

void Queue::write(Memory to, std::span<const std::byte> from) const {
    if (!from.empty()) checked(*this, "the destination", to, from.size()).write(handle(), to, from);
}

void Queue::read(std::span<std::byte> to, Memory from) const {
    if (!to.empty()) checked(*this, "the source", from, to.size()).read(handle(), to, from);
}

void Queue::copy(Memory to, Memory from, std::size_t bytes) const {
    if (bytes == 0) return;
    checked(*this, "the source", from, bytes);
    checked(*this, "the destination", to, bytes).copy(handle(), to, from, bytes);
}

void Queue::finish() const { device_.state().finish(handle()); }

}  // namespace lanewise::gpu
