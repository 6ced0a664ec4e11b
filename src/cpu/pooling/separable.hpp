#pragma once

#include "cpu/pooling/pass.hpp"

namespace lanewise::cpu::pooling {

// Pools a band of rows along depth and height into scratch memory, and from there along the width,
// so that a window costs the sum of its sides and not their product. Vectors lie along channels.
class SeparableBands {
public:
    // The most that one band may have.
    struct Size {
        Index planes;
        Index rows;
        Index channels;
    };

    SeparableBands(const Geometry& all, Index channels, const Planner& planner);

    [[nodiscard]] const Size& size() const { return size_; }
    [[nodiscard]] Index scratch_bytes() const { return size_.planes * down_.geometry().planes.dst; }

    // For one plane.
    [[nodiscard]] double cycles() const { return down_.cycles() + side_.cycles(); }

    void fetch_kernels(Planner& planner);

    // Like Pass, for whole rows.
    void operator()(const std::byte* src, std::byte* dst, std::byte* scratch,
                    Pass::Part part) const;

private:
    Size size_;
    Pass down_;
    Pass side_;
};

}  // namespace lanewise::cpu::pooling
