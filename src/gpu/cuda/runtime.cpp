#include "core/fail.hpp"
#include "gpu/cuda/api.hpp"
#include "gpu/cuda/emitter.hpp"
#include "gpu/ir/printer.hpp"
#include "gpu/runtime/runtimes.hpp"

namespace lanewise::gpu::cuda {
namespace {

const Api& api() { return opened<Api>(); }

// Makes a context the calling thread's for a while. If that fails, so does the next call.
class Current {
public:
    explicit Current(Context context) : pushed_(api().push.unchecked(context) == 0) {}
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current() {
        Context popped = nullptr;
        if (pushed_) api().pop.unchecked(&popped);
    }

    explicit operator bool() const { return pushed_; }

private:
    bool pushed_;
};

int attribute_of(int device, int attribute) {
    int value = 0;
    api().device_attribute(&value, attribute, device);
    return value;
}

int capability_of(int device) {
    return 10 * attribute_of(device, device_major) + attribute_of(device, device_minor);
}

int device_at(int number) {
    int device = 0;
    api().device(&device, number);
    return device;
}

DeviceInfo info_of(int device) {
    std::array<char, 256> model{};
    api().device_name(model.data(), model.size() - 1, device);
    const int capability = capability_of(device);
    DeviceInfo info{text("cuda:{}", device), Runtime::cuda, model.data(),
                    capability >= 90 ? "sm_90" : "sm_80", ""};
    if (capability < 80) {
        info.refusal = text("it is sm_{}, but the kernels need sm_80 or later", capability);
    }
    return info;
}

Table table_of(int device) {
    const DeviceInfo info = info_of(device);
    if (!info.refusal.empty()) unsupported(info.name, "{}", info.refusal);
    Table table = *find_device_table(info.table);
    table.shared_bytes =
        std::min<Index>(table.shared_bytes, attribute_of(device, device_most_shared_bytes));
    return table;
}

Memory memory_at(Address address, std::size_t bytes) {
    return {reinterpret_cast<const void*>(address), bytes};
}

class CudaFunction final : public Function {
public:
    CudaFunction(Context context, const Kernel& kernel, const std::string& cubin)
        : context_(context) {
        const Current current(context);
        Module module = nullptr;
        api().load(&module, cubin.data());
        module_ = Owned(module, [context](Module done) {
            // Its last launches may still be running.
            const Current own(context);
            if (!own) return;
            api().finish_context.unchecked();
            api().unload.unchecked(done);
        });
        api().function(&function_, module, entry_of(kernel).c_str());
        api().set_attribute(function_, function_dynamic_shared_bytes,
                            static_cast<int>(kernel.shared_bytes));
    }

    void launch(void* queue, const Kernel& kernel,
                std::span<const Memory> arguments) const override {
        std::vector<Address> addresses(arguments.size());
        std::vector<void*> values(arguments.size());
        for (std::size_t i = 0; i < arguments.size(); ++i) {
            addresses[i] = arguments[i].address();
            values[i] = &addresses[i];
        }
        const Current current(context_);
        api().launch(function_, kernel.groups, 1, 1, kernel.group_size, 1, 1, kernel.shared_bytes,
                     static_cast<Stream>(queue), values.data(), nullptr);
    }

private:
    Context context_;
    Owned module_;
    FunctionHandle function_ = nullptr;
};

class CudaDevice final : public Device::State {
public:
    CudaDevice(Owned context, int device)
        : State(info_of(device), table_of(device)),
          context_(std::static_pointer_cast<CUctx_st>(std::move(context))),
          capability_(capability_of(device)) {}

    ~CudaDevice() override { forget_functions(); }

    [[nodiscard]] void* context() const override { return context_.get(); }

    std::shared_ptr<const Function> compile(const Kernel& kernel,
                                            const std::string& source) override {
        return std::make_shared<CudaFunction>(context_.get(), kernel,
                                              compile_to_cubin(source, capability_));
    }

    std::shared_ptr<const Memory> allocate(std::size_t bytes) override {
        const Current current(context_.get());
        Address address = 0;
        api().allocate(&address, bytes);
        return owning(memory_at(address, bytes), [context = context_, address] {
            if (const Current own(context.get()); own) api().free.unchecked(address);
        });
    }

    std::shared_ptr<const Memory> borrow(void* queue, std::size_t bytes) override {
        const Current current(context_.get());
        auto* const stream = static_cast<Stream>(queue);
        Address address = 0;
        api().allocate_in_order(&address, bytes, stream);
        return owning(memory_at(address, bytes), [context = context_, address, stream] {
            if (const Current own(context.get()); own)
                api().free_in_order.unchecked(address, stream);
        });
    }

    Owned create_queue() override {
        const Current current(context_.get());
        Stream stream = nullptr;
        api().create_stream(&stream, 0);
        return {stream, [context = context_](Stream done) {
                    if (const Current own(context.get()); own) api().destroy_stream.unchecked(done);
                }};
    }

    void check_queue(void* queue) const override {
        const Current current(context_.get());
        Context owner = nullptr;
        api().stream_context(static_cast<Stream>(queue), &owner);
        if (owner != context_.get()) {
            reject("queue", "the stream belongs to another context than {}", info().name);
        }
    }

    void write(void* queue, Memory to, std::span<const std::byte> from) override {
        const Current current(context_.get());
        api().write(to.address(), from.data(), from.size(), static_cast<Stream>(queue));
        finish(queue);
    }

    void read(void* queue, std::span<std::byte> to, Memory from) override {
        const Current current(context_.get());
        api().read(to.data(), from.address(), to.size(), static_cast<Stream>(queue));
        finish(queue);
    }

    void copy(void* queue, Memory to, Memory from, std::size_t bytes) override {
        const Current current(context_.get());
        api().copy(to.address(), from.address(), bytes, static_cast<Stream>(queue));
    }

    void finish(void* queue) override {
        const Current current(context_.get());
        api().finish(static_cast<Stream>(queue));
    }

private:
    // The range stays empty for a pointer that CUDA does not know.
    [[nodiscard]] std::optional<Placement> place(Memory memory) const override {
        const Current current(context_.get());
        Address start = 0;
        Size size = 0;
        std::array attributes = {pointer_range_start, pointer_range_size};
        std::array<void*, 2> answers = {&start, &size};
        api().pointer_attributes(attributes.size(), attributes.data(), answers.data(),
                                 memory.address());
        if (size == 0) return std::nullopt;
        const auto before = static_cast<Index>(memory.address() - start);
        return Placement{.address = static_cast<Index>(memory.address()),
                         .usable = {-before, static_cast<Index>(size) - before}};
    }

    std::shared_ptr<CUctx_st> context_;
    int capability_;
};

}  // namespace

std::string Api::name_of(int status) const {
    const char* name = nullptr;
    return error_name.unchecked(status, &name) == 0 ? name : text("CUDA's error {}", status);
}

std::vector<DeviceInfo> list() {
    int count = 0;
    api().device_count(&count);
    if (count == 0) unsupported("cuda", "there is no device");
    std::vector<DeviceInfo> found;
    found.reserve(count);
    for (int number = 0; number < count; ++number) found.push_back(info_of(device_at(number)));
    return found;
}

StatePointer open(int number) {
    const int device = device_at(number);
    Context context = nullptr;
    api().retain_primary(&context, device);
    return std::make_shared<CudaDevice>(
        Owned(context, [device](void*) { api().release_primary.unchecked(device); }), device);
}

StatePointer adopt(Context context) {
    const Current current(context);
    if (!current) reject("cuda", "the context is not valid");
    int device = 0;
    api().current_device(&device);
    return std::make_shared<CudaDevice>(Owned(context, [](void*) {}), device);
}

}  // namespace lanewise::gpu::cuda
