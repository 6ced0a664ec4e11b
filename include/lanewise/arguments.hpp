#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <span>

#include "lanewise/epilogue.hpp"
#include "lanewise/executor.hpp"
#include "lanewise/packed.hpp"

namespace lanewise {

/// The weights of a run: a pointer to plain ones, laid out as the operator says, or a Packed.
/// It refers to them and copies nothing.
class Weights {
public:
    Weights() = default;
    Weights(const void* plain) : plain_(plain) {}
    Weights(const Packed& packed) : packed_(&packed) {}
    Weights(const Packed&&) = delete;  // It would dangle.

    [[nodiscard]] const void* plain() const { return plain_; }
    [[nodiscard]] const Packed* packed() const { return packed_; }

private:
    const void* plain_ = nullptr;
    const Packed* packed_ = nullptr;
};

/// The pointers of an epilogue's tensors, in the order of its steps. It never allocates, and throws
/// Error past max_epilogue_steps.
class LANEWISE_API Operands {
public:
    Operands() = default;
    Operands(std::initializer_list<const void*> pointers);
    Operands(std::span<const void* const> pointers);

    void push_back(const void* pointer);

    [[nodiscard]] std::span<const void* const> pointers() const { return {data_.data(), size_}; }

private:
    std::array<const void*, max_epilogue_steps> data_{};
    std::size_t size_ = 0;
};

/// The memory and the threads of one run. A pointer needs only its element's alignment, and may be
/// null if its tensor is empty.
///
/// An epilogue's operand may be exactly dst, and so may src where its operator says so. Any other
/// overlap with dst is an error, which is reported where it is certain.
struct Arguments {
    const void* src = nullptr;
    Weights weights{};
    void* dst = nullptr;

    /// For SrcGradient and WeightsGradient, which write these in place of dst. Each ignores those
    /// of src, weights and these that only the other uses.
    const void* dst_gradient = nullptr;
    void* src_gradient = nullptr;
    void* weights_gradient = nullptr;
    void* bias_gradient = nullptr;

    Operands operands{};

    /// Null means an OpenMpExecutor.
    Executor* executor = nullptr;

    /// Scratch memory of any alignment, at least Plan::workspace_size() bytes. With it the run
    /// allocates nothing, unless it is interpreted. Without it the run reuses a buffer that belongs
    /// to the calling thread.
    std::span<std::byte> workspace{};
};

}  // namespace lanewise
