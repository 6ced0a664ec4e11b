#pragma once

#include <map>

#include "gpu/access/access.hpp"
#include "gpu/simulator/simulator.hpp"
#include "support/array.hpp"
#include "support/numbers.hpp"

namespace lanewise::test {

// Aligned memory for the arguments of a simulated kernel.
class Host {
public:
    void add(Role role, const Tensor& tensor) {
        constexpr Index alignment = 128;
        const Layout::Range reach = tensor.layout.reach();
        const Index below =
            round_up(std::max<Index>(-reach.begin, 0) * bytes_of(tensor.type), alignment);
        Held& held = held_[role];
        held.tensor = tensor;
        held.bytes.assign(below + tensor.bytes() + 2 * alignment, std::byte{0xFF});
        const auto address = reinterpret_cast<std::uintptr_t>(held.bytes.data());
        held.pointer = held.bytes.data() + (0 - address) % alignment + below;
    }

    void add(Role role, const Tensor& tensor, const Array& values) {
        add(role, tensor);
        for (Index i = 0; const Index offset : element_offsets(tensor.layout)) {
            write_element(held_[role].pointer, offset, tensor.type, values[i++]);
        }
    }

    [[nodiscard]] Array read(Role role) const {
        const Held& held = held_.at(role);
        Array array{held.tensor.shape(), {}};
        for (const Index offset : element_offsets(held.tensor.layout)) {
            array.values.push_back(read_element(held.pointer, offset, held.tensor.type));
        }
        return array;
    }

    // A whole tensor of rank 2.
    [[nodiscard]] gpu::View view(gpu::Builder& b, Role role) const {
        const Tensor& tensor = held_.at(role).tensor;
        return {.name = std::string(name_of(role)),
                .buffer = b.argument(role, tensor),
                .layout = tensor.layout,
                .shape = {tensor.size(0), tensor.size(1)},
                .index = {gpu::tile_row(), gpu::tile_column()}};
    }

    [[nodiscard]] gpu::Simulation simulation() const {
        return {
            [this](const gpu::Parameter& parameter) { return held_.at(parameter.role).pointer; }};
    }

private:
    struct Held {
        Tensor tensor;
        std::vector<std::byte> bytes;
        void* pointer = nullptr;
    };

    std::map<Role, Held> held_;
};

inline const gpu::Table& table(std::string_view name) { return *gpu::find_device_table(name); }

}  // namespace lanewise::test
