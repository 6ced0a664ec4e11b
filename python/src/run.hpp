#pragma once

#include <optional>
#include <vector>

#include "array.hpp"

namespace lanewise::python {

/// Gathers the arrays of one run of a plan, and keeps them borrowed until it is over.
class Run {
public:
    /// For up to `capacity` arrays.
    explicit Run(std::size_t capacity) : arrays_(capacity) {}

    /// The result lives as long as the run.
    const Array& borrow(nb::handle object, ArrayName name, bool written) {
        return arrays_[count_++].emplace(object, name, written);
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
        const nb::gil_scoped_release released;
        plan.run(arguments_);
    }

private:
    std::vector<std::optional<Array>> arrays_;
    std::size_t count_ = 0;
    std::vector<const void*> sources_;
    Arguments arguments_;
};

}  // namespace lanewise::python
