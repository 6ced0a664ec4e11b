#include <bit>

#include "core/fail.hpp"
#include "gpu/ir/printer.hpp"
#include "gpu/opencl/api.hpp"
#include "gpu/opencl/emitter.hpp"
#include "gpu/runtime/runtimes.hpp"

namespace lanewise::gpu::opencl {
namespace {

const Api& api() { return opened<Api>(); }

template <class Answer, class Object>
Answer ask(const Api::Query<Object>& query, Object object, unsigned question) {
    Answer answer{};
    query(object, question, sizeof(Answer), &answer, nullptr);
    return answer;
}

// Empty if the driver does not know the question.
template <class Element, class Query, class... Subject>
std::vector<Element> ask_list(const Query& query, Subject... subject) {
    Size bytes = 0;
    if (query.unchecked(subject..., 0, nullptr, &bytes) != 0 || bytes == 0) return {};
    std::vector<Element> answer(bytes / sizeof(Element));
    query(subject..., bytes, answer.data(), nullptr);
    return answer;
}

template <class Query, class... Subject>
std::string ask_text(const Query& query, Subject... subject) {
    const std::vector<char> letters = ask_list<char>(query, subject...);
    return {letters.begin(), std::ranges::find(letters, '\0')};
}

std::vector<DeviceId> all_devices() {
    unsigned count = 0;
    if (api().platforms.unchecked(0, nullptr, &count) != 0) count = 0;
    std::vector<Platform> platforms(count);
    if (count > 0) api().platforms(count, platforms.data(), nullptr);

    std::vector<DeviceId> found;
    for (Platform platform : platforms) {
        if (api().devices.unchecked(platform, all_device_types, 0, nullptr, &count) != 0) continue;
        found.resize(found.size() + count);
        api().devices(platform, all_device_types, count, &*(found.end() - count), nullptr);
    }
    if (found.empty()) unsupported("opencl", "there is no device; install the device's driver");
    return found;
}

const char* table_name_of(DeviceId device) {
    const std::string extensions =
        " " + ask_text(api().device_info, device, device_extensions) + " ";
    const auto has = [&](const char* name) {
        return extensions.find(text(" cl_intel_{} ", name)) != std::string::npos;
    };
    if (!has("subgroups") || !has("subgroups_short") || !has("required_subgroup_size")) {
        return "opencl";
    }
    if (!has("subgroup_matrix_multiply_accumulate") || !has("subgroup_local_block_io")) {
        return "opencl-subgroups";
    }
    // DPAS runs at a device's smallest size of sub-group.
    const auto sizes = ask_list<Size>(api().device_info, device, device_sub_group_sizes);
    if (std::ranges::find(sizes, Size{8}) != sizes.end()) return "xe-hpg";
    return has("subgroup_2d_block_io") ? "xe-hpc" : "xe-hpc-builtins";
}

Table table_of(DeviceId device) {
    Table table = *find_device_table(table_name_of(device));
    const auto threads = ask<Size>(api().device_info, device, device_max_work_group_size);
    const auto bytes = ask<Index>(api().device_info, device, device_local_mem_size);
    table.max_group_size =
        static_cast<int>(std::min<Size>(table.max_group_size, std::bit_floor(threads)));
    table.shared_bytes = std::min(table.shared_bytes, bytes);
    return table;
}

DeviceInfo info_of(DeviceId device) {
    const std::vector<DeviceId> all = all_devices();
    const auto found = std::ranges::find(all, device);
    return {found == all.end() ? "opencl sub-device" : text("opencl:{}", found - all.begin()),
            Runtime::opencl, ask_text(api().device_info, device, device_name),
            table_name_of(device), ""};
}

class OpenClFunction final : public Function {
public:
    explicit OpenClFunction(KernelObject object)
        : object_(object, api().release_kernel.unchecked) {}

    void launch(void* queue, const Kernel& kernel,
                std::span<const Memory> arguments) const override {
        // A kernel object holds its arguments until it is enqueued.
        const std::scoped_lock lock(mutex_);
        for (unsigned i = 0; i < arguments.size(); ++i) {
            Mem buffer = arguments[i].buffer();
            const auto offset = static_cast<Index>(arguments[i].address());
            api().set_argument(object_.get(), 2 * i, sizeof(Mem), &buffer);
            api().set_argument(object_.get(), 2 * i + 1, sizeof offset, &offset);
        }
        const Size local = kernel.group_size;
        const Size global = local * kernel.groups;
        api().launch(static_cast<CommandQueue>(queue), object_.get(), 1, nullptr, &global, &local,
                     0, nullptr, nullptr);
    }

private:
    Owned object_;
    mutable std::mutex mutex_;
};

class OpenClDevice final : public Device::State {
public:
    OpenClDevice(Context context, DeviceId device)
        : State(info_of(device), table_of(device)), context_(context), device_(device) {
        options_ = build_options(table());
        if ((ask<Flags>(api().device_info, device, device_single_fp_config) &
             exact_divide_and_sqrt) != 0) {
            options_ += " -cl-fp32-correctly-rounded-divide-sqrt";
        }
        api().retain_context(context);
    }

    ~OpenClDevice() override {
        forget_functions();
        api().release_context.unchecked(context_);
    }

    [[nodiscard]] void* context() const override { return context_; }
    [[nodiscard]] void* id() const override { return device_; }

    std::shared_ptr<const Function> compile(const Kernel& kernel,
                                            const std::string& source) override {
        const char* lines = source.c_str();
        const Owned program(api().program.create(context_, 1U, &lines, nullptr),
                            api().release_program.unchecked);
        const int status =
            api().build.unchecked(program.get(), 1, &device_, options_.c_str(), nullptr, nullptr);
        if (status != 0 && !api().means_no_memory(status)) {
            unsupported("opencl", "a kernel failed to compile for {}, with {}:\n{}", info().model,
                        api().name_of(status),
                        ask_text(api().build_info, program.get(), device_, program_build_log));
        }
        api().check(status, api().build.name);
        return std::make_shared<OpenClFunction>(
            api().kernel.create(program.get(), entry_of(kernel).c_str()));
    }

    // OpenCL keeps a released buffer until the work on it has ended.
    std::shared_ptr<const Memory> allocate(std::size_t bytes) override {
        Mem buffer = api().buffer.create(context_, read_write, bytes, nullptr);
        return owning(buffer, [buffer] { api().release_buffer.unchecked(buffer); });
    }

    Owned create_queue() override {
        return {api().queue.create(context_, device_, Flags{0}), api().release_queue.unchecked};
    }

    void check_queue(void* handle) const override {
        auto* const queue = static_cast<CommandQueue>(handle);
        if (queue == nullptr) reject("queue", "the cl_command_queue is null");
        if (ask<Context>(api().queue_info, queue, queue_context) != context_ ||
            ask<DeviceId>(api().queue_info, queue, queue_device) != device_) {
            reject("queue", "it belongs to another context or device than {}", info().name);
        }
        if ((ask<Flags>(api().queue_info, queue, queue_properties) & out_of_order) != 0) {
            unsupported("queue", "it is out of order, but a plan's kernels must run in order");
        }
    }

    void write(void* queue, Memory to, std::span<const std::byte> from) override {
        api().write(static_cast<CommandQueue>(queue), to.buffer(), 1, to.address(), from.size(),
                    from.data(), 0, nullptr, nullptr);
    }

    void read(void* queue, std::span<std::byte> to, Memory from) override {
        api().read(static_cast<CommandQueue>(queue), from.buffer(), 1, from.address(), to.size(),
                   to.data(), 0, nullptr, nullptr);
    }

    void copy(void* queue, Memory to, Memory from, std::size_t bytes) override {
        api().copy(static_cast<CommandQueue>(queue), from.buffer(), to.buffer(), from.address(),
                   to.address(), bytes, 0, nullptr, nullptr);
    }

    void finish(void* queue) override { api().finish(static_cast<CommandQueue>(queue)); }

private:
    [[nodiscard]] std::optional<Placement> place(Memory memory) const override {
        Mem buffer = memory.buffer();
        const auto& query = api().buffer_info;
        if (ask<Context>(query, buffer, mem_context) != context_) return std::nullopt;
        const auto offset = static_cast<Index>(memory.address());
        Placement placed{.space = buffer,
                         .address = offset,
                         .usable = {-offset, ask<Index>(query, buffer, mem_size) - offset},
                         .read_only = (ask<Flags>(query, buffer, mem_flags) & read_only) != 0};
        if (Mem parent = ask<Mem>(query, buffer, mem_parent)) {
            placed.space = parent;
            placed.address += ask<Index>(query, buffer, mem_offset);
        }
        // A device may work on the caller's host memory itself, however that is aligned.
        if (const auto host = ask<Index>(query, buffer, mem_host_pointer); host != 0) {
            placed.space = nullptr;
            placed.address = host + offset;
        }
        return placed;
    }

    Context context_;
    DeviceId device_;
    std::string options_;
};

}  // namespace

std::string Api::name_of(int status) const {
    switch (status) {
        case -2: return "CL_DEVICE_NOT_AVAILABLE";
        case -3: return "CL_COMPILER_NOT_AVAILABLE";
        case allocation_failure: return "CL_MEM_OBJECT_ALLOCATION_FAILURE";
        case -5: return "CL_OUT_OF_RESOURCES";
        case out_of_host_memory: return "CL_OUT_OF_HOST_MEMORY";
        case -11: return "CL_BUILD_PROGRAM_FAILURE";
        case -33: return "CL_INVALID_DEVICE";
        case -34: return "CL_INVALID_CONTEXT";
        case -36: return "CL_INVALID_COMMAND_QUEUE";
        case -38: return "CL_INVALID_MEM_OBJECT";
        case -43: return "CL_INVALID_BUILD_OPTIONS";
        case -54: return "CL_INVALID_WORK_GROUP_SIZE";
        case invalid_buffer_size: return "CL_INVALID_BUFFER_SIZE";
        default: return text("OpenCL's error {}", status);
    }
}

std::vector<DeviceInfo> list() {
    std::vector<DeviceInfo> found;
    for (DeviceId device : all_devices()) found.push_back(info_of(device));
    return found;
}

StatePointer open(int number) {
    DeviceId device = all_devices()[number];
    const Owned context(api().context.create(nullptr, 1U, &device, nullptr, nullptr),
                        api().release_context.unchecked);
    return adopt(static_cast<Context>(context.get()), device);
}

StatePointer adopt(Context context, DeviceId device) {
    const auto members = ask_list<DeviceId>(api().context_info, context, context_devices);
    if (std::ranges::find(members, device) == members.end()) {
        reject("opencl", "the device is none of the context's");
    }
    return std::make_shared<OpenClDevice>(context, device);
}

}  // namespace lanewise::gpu::opencl
