#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "cpu/team.hpp"
#include "lanewise/arguments.hpp"

namespace lanewise::cpu {

// The memory of a run, checked. Each pointer is at its tensor's element (0, 0, ...): the layout's
// offset has been added.
struct Buffers {
    const std::byte* src = nullptr;
    const std::byte* weights = nullptr;
    bool weights_packed = false;
    std::byte* dst = nullptr;
    std::span<const std::byte* const> operands{};
    std::span<const void* const> sources{};  // As the caller gave them: without their offsets.
    std::byte* const* by_role = nullptr;

    // One of the problem's extras, or null if it has no such. Only those that are marked as written
    // may be.
    [[nodiscard]] std::byte* operator[](Role role) const {
        return by_role == nullptr ? nullptr : by_role[static_cast<int>(role)];
    }

    // The tensors of an epilogue: dst, then each operand.
    [[nodiscard]] const std::byte* view(int number) const {
        return number == 0 ? dst : operands[number - 1];
    }
};

// Rearranges an operator's weights for its kernels.
class Packer {
public:
    Packer() = default;
    Packer(const Packer&) = delete;
    Packer& operator=(const Packer&) = delete;
    virtual ~Packer() = default;

    [[nodiscard]] virtual Index packed_bytes() const = 0;

    [[nodiscard]] virtual Workspace workspace() const { return {}; }

    virtual void pack(const std::byte* plain, std::byte* packed, const Team& team) const = 0;
};

// A strategy fitted to one problem: blocking, loops and threads around its kernels. It is
// immutable, is never made for an empty problem, and allocates nothing when it runs.
class Routine {
public:
    Routine() = default;
    Routine(const Routine&) = delete;
    Routine& operator=(const Routine&) = delete;
    virtual ~Routine() = default;

    virtual void run(const Buffers& buffers, const Team& team) const = 0;

    // The tiles and blocks, in one line.
    [[nodiscard]] virtual std::string describe() const = 0;

    [[nodiscard]] virtual Workspace workspace() const { return {}; }

    // Null for an operator without weights.
    [[nodiscard]] virtual const Packer* packer() const { return nullptr; }

    // If not, plain weights are packed into the workspace before `run`.
    [[nodiscard]] virtual bool reads_plain_weights() const { return false; }
};

}  // namespace lanewise::cpu
