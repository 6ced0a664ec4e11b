#pragma once

#include <lanewise/lanewise.hpp>
#include <span>
#include <vector>

#include "buffers.hpp"
#include "network.hpp"
#include "timing.hpp"

namespace resnet50 {

// A network on Lanewise. All that can be done ahead is done once, when it is made: a pass only runs
// one plan after another.
class Classifier {
public:
    // The network must outlive the classifier.
    Classifier(const Network& network, int threads, const lanewise::PlanOptions& options = {});

    // To be filled with the normalised image, channels last. Passes leave it as it is.
    [[nodiscard]] std::span<float> input() { return buffers_[network_.front().src]; }

    PassTimes run();

    // Of the last pass.
    [[nodiscard]] std::span<const float> logits() const { return buffers_[network_.back().src]; }
    [[nodiscard]] std::span<const float> probabilities() const {
        return buffers_[network_.back().dst];
    }

    [[nodiscard]] const lanewise::Plan& plan(std::size_t layer) const { return steps_[layer].plan; }
    [[nodiscard]] double planning_milliseconds() const { return planning_milliseconds_; }
    [[nodiscard]] double packing_milliseconds() const { return packing_milliseconds_; }

private:
    struct Step {
        const Layer* layer = nullptr;
        lanewise::Plan plan{};
        lanewise::Packed weights{};
    };

    void run(const Step& step);

    const Network& network_;
    lanewise::OpenMpExecutor executor_;
    std::vector<Step> steps_;
    ActivationBuffers buffers_;
    Buffer workspace_;
    double planning_milliseconds_ = 0;
    double packing_milliseconds_ = 0;
};

}  // namespace resnet50
