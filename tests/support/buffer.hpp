#pragma once

#include <string>
#include <vector>

#include "support/array.hpp"
#include "support/guarded_memory.hpp"

namespace lanewise::test {

// The memory of a tensor: exactly its reach, flush with a guard page, and poison until written.
// At Edge::end it has no more alignment than its size gives it.
class Buffer {
public:
    explicit Buffer(Tensor tensor, Edge edge = Edge::end);

    // An input, which is read-only. Its gaps and its padding stay poisoned.
    Buffer(Tensor tensor, const Array& values, Edge edge = Edge::end);

    [[nodiscard]] const Tensor& tensor() const { return tensor_; }

    // The pointer for a run. That of an empty tensor is null at Edge::start, and a guard page at
    // Edge::end.
    [[nodiscard]] void* data() const;

    [[nodiscard]] std::span<const std::byte> bytes() const { return memory_.bytes(); }

    void poison() { memory_.poison(); }
    void write(const Array& values);
    [[nodiscard]] Array read() const;

    // Whether all of it is still poison.
    [[nodiscard]] bool is_untouched() const;

    // What is wrong with it as a destination: an f32 element that was skipped, padding that is not
    // zero, or a write to a gap or outside. Empty if nothing is.
    [[nodiscard]] std::string destination_fault() const;

    [[nodiscard]] bool slack_is_poisoned() const { return memory_.slack_is_poisoned(); }

private:
    [[nodiscard]] bool is_poisoned(Index offset) const;

    Tensor tensor_;
    Edge edge_;
    std::vector<Index> offsets_;
    GuardedMemory memory_;
};

}  // namespace lanewise::test
