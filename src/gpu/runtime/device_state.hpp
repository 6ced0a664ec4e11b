#pragma once

#include <list>
#include <mutex>
#include <unordered_map>

#include "gpu/ir/ir.hpp"
#include "gpu/runtime/library.hpp"
#include "lanewise/gpu_device.hpp"

namespace lanewise::gpu {

// A kernel that a device has compiled. It must not outlive the device.
class Function {
public:
    Function() = default;
    Function(const Function&) = delete;
    Function& operator=(const Function&) = delete;
    virtual ~Function() = default;

    // `kernel` has this function's source, and there is an argument for each of its parameters.
    // Any number of threads may call it at once.
    virtual void launch(void* queue, const Kernel& kernel,
                        std::span<const Memory> arguments) const = 0;
};

// Where a Memory lies. Two places can overlap only if they have the same `space`.
struct Placement {
    const void* space = nullptr;
    Index address = 0;  // As aligned as the device's own address is, up to 128 bytes.
    Interval usable{-index_limit, index_limit};  // In bytes from there.
    bool read_only = false;
};

// What a runtime does for one device in one context. A queue is its native handle.
class Device::State {
public:
    State(DeviceInfo info, Table table) : info_(std::move(info)), table_(std::move(table)) {}
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    virtual ~State() = default;

    [[nodiscard]] const DeviceInfo& info() const { return info_; }
    [[nodiscard]] const Table& table() const { return table_; }

    // The native handles, which tell whether two states are of one device in one context.
    [[nodiscard]] virtual void* context() const = 0;
    [[nodiscard]] virtual void* id() const { return nullptr; }

    // Compiles the kernel, unless its source is among the latest few megabytes that were.
    std::shared_ptr<const Function> fetch(const Kernel& kernel);

    [[nodiscard]] virtual std::shared_ptr<const Function> compile(const Kernel& kernel,
                                                                  const std::string& source) = 0;

    // `allocate` gives memory for a Buffer. `borrow` gives it for the work that is enqueued until
    // it is released, which waits for nothing.
    [[nodiscard]] virtual std::shared_ptr<const Memory> allocate(std::size_t bytes) = 0;
    [[nodiscard]] virtual std::shared_ptr<const Memory> borrow(void* /*queue*/, std::size_t bytes) {
        return allocate(bytes);
    }

    // Rejects memory of another runtime or context, and less of it than `needed`.
    [[nodiscard]] Placement locate(const char* subject, std::string_view name, Memory memory,
                                   Interval needed) const;

    [[nodiscard]] virtual Owned create_queue() = 0;
    virtual void check_queue(void* queue) const = 0;
    virtual void write(void* queue, Memory to, std::span<const std::byte> from) = 0;
    virtual void read(void* queue, std::span<std::byte> to, Memory from) = 0;
    virtual void copy(void* queue, Memory to, Memory from, std::size_t bytes) = 0;
    virtual void finish(void* queue) = 0;

protected:
    // What the driver knows of it, or nothing if it is not this context's.
    [[nodiscard]] virtual std::optional<Placement> place(Memory memory) const = 0;

    // Memory that calls `release` when its last owner is gone.
    template <class Release>
    static std::shared_ptr<const Memory> owning(Memory memory, const Release& release) {
        return {new Memory(memory), [release](const Memory* done) {
                    release();
                    delete done;
                }};
    }

    // For a destructor, before it gives up the context.
    void forget_functions();

private:
    using Cached = std::pair<std::string, std::shared_ptr<const Function>>;

    DeviceInfo info_;
    Table table_;

    std::mutex mutex_;
    std::list<Cached> cached_;  // The latest first.
    std::unordered_map<std::string_view, std::list<Cached>::iterator> by_source_;
    std::size_t cached_bytes_ = 0;
};

// The kernel in the table's language.
std::string source_of(const Kernel& kernel, const Table& table);

}  // namespace lanewise::gpu
