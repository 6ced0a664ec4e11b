#pragma once

#include <cstddef>
#include <span>

namespace lanewise::test {

// Tens of gigabytes of zeros, of which only the pages in use cost memory.
class VastMemory {
public:
    explicit VastMemory(std::size_t size);
    VastMemory(const VastMemory&) = delete;
    VastMemory& operator=(const VastMemory&) = delete;
    ~VastMemory();

    [[nodiscard]] float* floats() const { return reinterpret_cast<float*>(bytes_.data()); }

    // Lays all but the first and the last `period` bytes, or a little more, over the same `period`
    // bytes of memory, so that the whole can be written.
    void fold();

    static constexpr std::size_t period = std::size_t{1} << 21U;

private:
    std::span<std::byte> bytes_;
};

}  // namespace lanewise::test
