#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <utility>

#include "lanewise/export.hpp"

namespace lanewise {

/// Names the arrangement of packed weights, with their shape and type. Plans whose formats compare
/// equal can run on the same Packed.
class WeightsFormat {
public:
    /// No format: that of an operator without weights.
    WeightsFormat() = default;

    /// For people to read. The text may change between versions.
    [[nodiscard]] const std::string& to_string() const { return name_; }

    /// Whether there is a format.
    explicit operator bool() const { return !name_.empty(); }
    bool operator==(const WeightsFormat&) const = default;

private:
    friend class Plan;
    explicit WeightsFormat(std::string name) : name_(std::move(name)) {}

    std::string name_;
};

/// Weights in the arrangement that a plan's kernels read; made by Plan::pack. They are immutable,
/// copies share them, and they may outlive the plan. They live in memory only: the arrangement
/// depends on the version and the CPU, and is no file format.
class Packed {
public:
    /// No weights, to be assigned later.
    Packed() = default;

    /// What PlanOptions::weights_format takes, so that another plan can read these weights.
    [[nodiscard]] const WeightsFormat& format() const { return format_; }

    /// The memory that they take.
    [[nodiscard]] std::size_t bytes() const { return bytes_; }

private:
    friend class Plan;

    WeightsFormat format_;
    std::shared_ptr<const std::byte> data_;
    std::size_t bytes_ = 0;
};

}  // namespace lanewise
