#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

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

    /// At most one of the two is not null.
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

/// A pointer to a tensor that one plan writes and another reads. A plan that writes it refuses a
/// pointer to const.
class Pointer {
public:
    Pointer() = default;
    Pointer(std::nullptr_t) {}
    Pointer(void* data) : data_(data) {}
    Pointer(const void* data) : data_(data), is_const_(true) {}

    [[nodiscard]] const void* get() const { return data_; }
    [[nodiscard]] bool is_const() const { return is_const_; }

private:
    const void* data_ = nullptr;
    bool is_const_ = false;
};

/// Names the members of Arguments that point to tensors. New ones are added at the end.
// clang-format off
enum class Role : std::uint8_t {
    src, sources, other, query, key, value, mask, weights, bias, dst, forward_dst, dst_gradient,
    src_gradient, weights_gradient, bias_gradient, mean, variance, indices, src_scales,
    src_zero_points, weights_scales, weights_zero_points, dst_scales, dst_zero_points, operands,
};
// clang-format on

/// The member's name, such as "dst_gradient". It lives as long as the library.
LANEWISE_API std::string_view name_of(Role role);

/// The memory and the threads of one run. Each operator says which pointers it takes, and so does
/// Plan::parameters(). A pointer needs only its element's alignment, and may be null if its tensor
/// is empty.
///
/// A plan ignores a pointer that it does not take, so that one Arguments can serve an operator and
/// its gradients. But it refuses one that was meant to change its result, such as a mask or scales.
///
/// An epilogue's operand may be exactly dst, and so may an input where its operator says so. Any
/// other overlap with a result is an error, which is reported where it is certain.
struct LANEWISE_API Arguments {
    const void* src = nullptr;
    std::span<const void* const> sources{};  ///< For operators with a list of inputs.
    const void* other = nullptr;             ///< Of Select.

    /// Of Attention. Select has a mask too.
    const void* query = nullptr;
    const void* key = nullptr;
    const void* value = nullptr;
    const void* mask = nullptr;

    Weights weights{};
    const void* bias = nullptr;  ///< Of a normalisation. That of an epilogue is among `operands`.
    void* dst = nullptr;

    /// Gradients read the first two, and write the others in place of dst.
    const void* forward_dst = nullptr;
    const void* dst_gradient = nullptr;
    void* src_gradient = nullptr;
    void* weights_gradient = nullptr;
    void* bias_gradient = nullptr;

    /// What a forward run leaves for its gradient: see Statistics and Pooling::Indices.
    Pointer mean{};
    Pointer variance{};
    Pointer indices{};

    /// The values of each Quantization.
    const void* src_scales = nullptr;
    const void* src_zero_points = nullptr;
    const void* weights_scales = nullptr;
    const void* weights_zero_points = nullptr;
    const void* dst_scales = nullptr;
    const void* dst_zero_points = nullptr;

    /// One for each step of the epilogue that takes a pointer, and no more.
    Operands operands{};

    /// Null means an OpenMpExecutor. It is used only until the run returns.
    Executor* executor = nullptr;

    /// Scratch memory of any alignment, at least Plan::workspace_size() bytes. With it the run
    /// allocates nothing. Without it the run reuses a buffer that belongs to the calling thread.
    /// Runs at the same time must not share one. It carries nothing from one run to the next.
    std::span<std::byte> workspace{};

    /// The member of that name, for programs that go by Plan::parameters(). `set` appends to
    /// `operands`. It throws for `sources`, and for a pointer to const where results are written.
    void set(Role role, Pointer pointer);

    /// `number` is a place in a list. Null past its end, and for packed weights.
    [[nodiscard]] Pointer get(Role role, std::size_t number = 0) const;
};

}  // namespace lanewise
