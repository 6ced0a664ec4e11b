#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lanewise/error.hpp"

// What cl_context, CUstream and the like point to, so that no driver's header is needed.
// NOLINTBEGIN(readability-identifier-naming)
struct _cl_context;
struct _cl_device_id;
struct _cl_command_queue;
struct _cl_mem;
struct CUctx_st;
struct CUstream_st;
// NOLINTEND(readability-identifier-naming)

namespace lanewise::gpu {

/// What runs a device's kernels. New ones are added at the end.
enum class Runtime : std::uint8_t { simulator, opencl, cuda };

/// A device that may be opened, or why it cannot be.
struct DeviceInfo {
    std::string name;  ///< Such as "cuda:0", "opencl:1" or "xe-hpc".
    Runtime runtime = Runtime::simulator;
    std::string model;    ///< As its driver calls it.
    std::string table;    ///< The table of messages and instructions that its kernels are made for.
    std::string refusal;  ///< Why it cannot be used; empty if it can.
};

/// Every CUDA device, every OpenCL device, and then the tables. A driver that is missing or has no
/// device gives one entry, "cuda:0" or "opencl:0", whose refusal says so.
LANEWISE_API std::vector<DeviceInfo> devices();

/// A device in a context. Copies are cheap, and any number of threads may use one at once.
class LANEWISE_API Device {
public:
    class State;  ///< The library's own.

    /// An empty device, to be assigned later. Its other members throw Error.
    Device() = default;

    /// One of devices(). A CUDA device uses its primary context, as the CUDA runtime does. A table
    /// needs no hardware: its plans run in the simulator, on host memory.
    explicit Device(std::string_view name);

    /// The caller's own OpenCL context, which is retained.
    Device(_cl_context* context, _cl_device_id* device);

    /// The caller's own CUDA context, which must outlive all that is made for this device.
    explicit Device(CUctx_st* context);

    /// Whether it is not empty.
    explicit operator bool() const { return state_ != nullptr; }

    /// It lives as long as the device.
    [[nodiscard]] const DeviceInfo& info() const;

    /// Each is null on a device of another runtime.
    [[nodiscard]] _cl_context* opencl_context() const;
    [[nodiscard]] _cl_device_id* opencl_device() const;
    [[nodiscard]] CUctx_st* cuda_context() const;

    /// For the library's own use.
    [[nodiscard]] State& state() const;

private:
    std::shared_ptr<State> state_;
};

/// A place in a device's memory, which stands for a tensor's pointer. It owns nothing.
class Memory {
public:
    /// What bytes() gives if no size was given.
    static constexpr std::size_t unknown_size = std::numeric_limits<std::size_t>::max();

    /// Null, for a tensor that is absent or empty.
    Memory() = default;
    Memory(std::nullptr_t) {}

    /// So many bytes into an OpenCL buffer.
    Memory(_cl_mem* buffer, std::size_t offset = 0) : buffer_(buffer), address_(offset) {}

    /// A CUDA device pointer, or for the simulator a host pointer, with the number of bytes from
    /// there on that may be used. Without that number CUDA is asked, and the host is trusted.
    Memory(const void* pointer, std::size_t bytes = unknown_size)
        : address_(reinterpret_cast<std::uintptr_t>(pointer)), bytes_(bytes) {}

    /// Whether it is not null.
    explicit operator bool() const { return buffer_ != nullptr || address_ != 0; }

    /// The place so many bytes further on.
    [[nodiscard]] Memory operator+(std::size_t bytes) const {
        Memory further = *this;
        further.address_ += bytes;
        if (bytes_ != unknown_size) further.bytes_ -= bytes < bytes_ ? bytes : bytes_;
        return further;
    }

    /// Null for a pointer.
    [[nodiscard]] _cl_mem* buffer() const { return buffer_; }

    /// The offset into the buffer, or the pointer as a number.
    [[nodiscard]] std::uintptr_t address() const { return address_; }

    /// How many may be used from here on.
    [[nodiscard]] std::size_t bytes() const { return bytes_; }

private:
    _cl_mem* buffer_ = nullptr;
    std::uintptr_t address_ = 0;
    std::size_t bytes_ = unknown_size;
};

/// Uninitialised device memory, aligned for every plan, for callers that have none of their own.
/// Copies share it. It must outlive the work that is enqueued on it.
class LANEWISE_API Buffer {
public:
    /// No memory.
    Buffer() = default;

    /// Throws Error::Kind::out_of_memory if the device is full. OpenCL may put that off until the
    /// buffer is first used.
    Buffer(const Device& device, std::size_t bytes);

    /// In bytes.
    [[nodiscard]] std::size_t size() const { return size_; }

    /// Its start; null if the size is 0.
    [[nodiscard]] Memory memory() const { return memory_ ? *memory_ : Memory(); }
    operator Memory() const& { return memory(); }
    operator Memory() const&& = delete;  // It would dangle.

private:
    std::shared_ptr<const Memory> memory_;
    std::size_t size_ = 0;
};

/// An OpenCL command queue or a CUDA stream, which does its work in order. Copies share it, and any
/// number of threads may use one at once. The simulator's does all work before the call returns.
class LANEWISE_API Queue {
public:
    /// An empty queue, to be assigned later. Its other members throw Error.
    Queue() = default;

    /// A new one.
    explicit Queue(const Device& device);

    /// The caller's own, which must outlive this. It must be in order, and belong to the device.
    Queue(const Device& device, _cl_command_queue* queue);

    /// Likewise. Null is CUDA's default stream.
    Queue(const Device& device, CUstream_st* stream);

    /// The one that it was made for.
    [[nodiscard]] const Device& device() const { return device_; }

    /// The cl_command_queue or the CUstream.
    [[nodiscard]] void* handle() const { return handle_.get(); }

    /// Each waits for the work before it, and for the copy.
    void write(Memory to, std::span<const std::byte> from) const;
    void read(std::span<std::byte> to, Memory from) const;

    /// Enqueues a copy between places that do not overlap.
    void copy(Memory to, Memory from, std::size_t bytes) const;

    /// Waits for all that is enqueued. Throws if some of it failed.
    void finish() const;

private:
    Device device_;
    std::shared_ptr<void> handle_;
};

}  // namespace lanewise::gpu
