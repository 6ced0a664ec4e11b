#pragma once

#include <array>
#include <oneapi/dnnl/dnnl.hpp>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "resnet50/buffers.hpp"
#include "resnet50/network.hpp"
#include "resnet50/timing.hpp"

namespace resnet50 {

// The network on oneDNN, with every advantage that the example has on Lanewise: fused post-ops, the
// residual summed in place, weights reordered beforehand, the same few buffers, and huge pages.
class OneDnnNetwork {
public:
    using Tag = dnnl::memory::format_tag;

    // `activations` is the layout between layers; with `any`, oneDNN chooses it layer by layer. The
    // input comes channels last, and is reordered here, outside the passes. The primitives are made
    // for as many threads as OpenMP has now. The network must outlive this.
    OneDnnNetwork(const Network& network, std::span<const float> input, Tag activations);

    PassTimes run();

    [[nodiscard]] std::span<const float> logits() const { return buffers_[network_.back().src]; }
    [[nodiscard]] std::span<const float> probabilities() const {
        return buffers_[network_.back().dst];
    }

    // oneDNN's name for the code that runs a layer.
    [[nodiscard]] const std::string& implementation(std::size_t layer) const {
        return steps_[layer].implementation;
    }

private:
    struct Call {
        dnnl::primitive primitive;
        std::unordered_map<int, dnnl::memory> arguments;
    };

    // A layer's primitive, after a reorder if it wants its source in another layout.
    struct Step {
        std::string implementation;
        std::vector<Call> calls;
    };

    [[nodiscard]] dnnl::primitive_desc describe(const Layer& layer, Tag activations) const;
    void append(const Layer& layer, const dnnl::primitive_desc& descriptor);
    void share_scratchpad(std::size_t bytes);

    [[nodiscard]] dnnl::memory view(const dnnl::memory::desc& layout, const void* data) const;
    dnnl::memory allocate(const dnnl::memory::desc& layout);
    dnnl::memory reordered(dnnl::memory from, const dnnl::memory::desc& layout);

    const Network& network_;
    dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
    dnnl::stream stream_{engine_};
    ActivationBuffers buffers_;
    std::array<dnnl::memory, buffer_count> contents_;  // Of each buffer, after the steps so far.
    std::vector<Buffer> allocations_;
    std::vector<Step> steps_;
};

}  // namespace resnet50
