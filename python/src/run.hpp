#pragma once

#include <array>
#include <memory_resource>
#include <optional>
#include <vector>

#include "array.hpp"

namespace lanewise::python {

/// Gathers the arrays of one run of a plan, and keeps them borrowed until it is over.
class Run {
public:
    /// Each place may hold an array.
    explicit Run(std::size_t places) : arrays_(places, &memory_) {}

    /// Fills a place, or replaces what it held.
    const Array& borrow(std::size_t place, nb::handle object, ArrayName name, bool written) {
        return arrays_[place].emplace(object, name, written);
    }

    const Array& operator[](std::size_t place) const { return *arrays_[place]; }

    /// A Tensor or None for each place.
    [[nodiscard]] nb::list tensors() const {
        nb::list list;
        for (const std::optional<Array>& array : arrays_)
            list.append(array ? nb::cast(array->tensor()) : nb::none());
        return list;
    }

    /// Lists get their members in order.
    void give(Role role, void* data) {
        if (role == Role::sources) return sources_.push_back(data);
        arguments_.set(role, data);
    }

    void give(const Packed& weights) { arguments_.weights = weights; }

    /// Checks an array that the caller has given for a result against all the others.
    void prepare_to_overwrite(const Array& result) const {
        for (const std::optional<Array>& other : arrays_) {
            if (other && &*other != &result) result.refuse_overlap(*other);
        }
        result.announce_writing();
    }

    /// Runs without the GIL.
    void execute(const Plan& plan) {
        OpenMpExecutor executor = current_executor();
        arguments_.executor = &executor;
        arguments_.sources = sources_;
        const WithoutGil released;
        plan.run(arguments_);
    }

private:
    std::array<std::byte, 6 * sizeof(std::optional<Array>)> room_;  // Spares most calls the heap.
    std::pmr::monotonic_buffer_resource memory_{room_.data(), room_.size()};
    std::pmr::vector<std::optional<Array>> arrays_;
    std::vector<const void*> sources_;
    Arguments arguments_;
};

}  // namespace lanewise::python
