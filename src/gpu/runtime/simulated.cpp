#include <cstring>
#include <new>

#include "core/fail.hpp"
#include "gpu/runtime/runtimes.hpp"
#include "gpu/simulator/simulator.hpp"

// A table as a device: its memory is the host's, and its kernels run in the simulator.
namespace lanewise::gpu::simulated {
namespace {

void* pointer_of(Memory memory) { return reinterpret_cast<void*>(memory.address()); }

class SimulatedFunction final : public Function {
public:
    explicit SimulatedFunction(const Table& table) : table_(table) {}

    void launch(void*, const Kernel& kernel, std::span<const Memory> arguments) const override {
        const auto pointer = [&](const Parameter& wanted) {
            const auto found =
                std::ranges::find(kernel.parameters, wanted.name(), &Parameter::name);
            return pointer_of(arguments[found - kernel.parameters.begin()]);
        };
        simulate(kernel, table_, {.pointer = pointer});
    }

private:
    const Table& table_;
};

class SimulatedDevice final : public Device::State {
public:
    using State::State;

    [[nodiscard]] void* context() const override { return nullptr; }

    std::shared_ptr<const Function> compile(const Kernel&, const std::string&) override {
        return std::make_shared<SimulatedFunction>(table());
    }

    // It is filled with NaNs, so that a kernel that reads what nothing wrote shows.
    std::shared_ptr<const Memory> allocate(std::size_t bytes) override {
        constexpr std::align_val_t alignment{workspace_alignment};
        void* const block =
            bytes < index_limit ? operator new(bytes, alignment, std::nothrow) : nullptr;
        if (block == nullptr) {
            throw Error(Error::Kind::out_of_memory,
                        text("{}: the host has no room for {} bytes", info().name, bytes));
        }
        std::memset(block, 0xFF, bytes);
        return owning({block, bytes}, [=] { operator delete(block, alignment); });
    }

    Owned create_queue() override { return {}; }
    void check_queue(void*) const override {}
    void finish(void*) override {}

    void write(void*, Memory to, std::span<const std::byte> from) override {
        std::memcpy(pointer_of(to), from.data(), from.size());
    }
    void read(void*, std::span<std::byte> to, Memory from) override {
        std::memcpy(to.data(), pointer_of(from), to.size());
    }
    void copy(void*, Memory to, Memory from, std::size_t bytes) override {
        std::memcpy(pointer_of(to), pointer_of(from), bytes);
    }

private:
    [[nodiscard]] std::optional<Placement> place(Memory memory) const override {
        return Placement{.address = static_cast<Index>(memory.address())};
    }
};

}  // namespace

std::vector<DeviceInfo> list() {
    std::vector<DeviceInfo> found;
    for (const Table& table : device_tables()) {
        found.push_back({table.name, Runtime::simulator, "simulator", table.name, ""});
    }
    return found;
}

StatePointer open(int number) {
    return std::make_shared<SimulatedDevice>(list()[number], device_tables()[number]);
}

}  // namespace lanewise::gpu::simulated
