#pragma once

#include "common/timing.hpp"
#include "common/trial.hpp"
#include "lanewise/gpu.hpp"

namespace lanewise::cli {

// The problem as a GPU gets it. Nothing is packed there, so the weights of a convolution of
// channels-last images are channels last too, as frameworks keep them.
Problem for_gpu(Problem problem);

// Throws if its operator has no GPU kernels.
gpu::Plan plan_for(const Problem& problem, const gpu::Device& device);

// A problem that is ready to be timed on a GPU: planned, with its tensors filled and copied there.
class DeviceTrial {
public:
    DeviceTrial(const Problem& problem, gpu::Queue queue);

    [[nodiscard]] const gpu::Plan& plan() const { return plan_; }
    [[nodiscard]] const Plan& host_plan() const { return host_plan_; }
    [[nodiscard]] const Tensors& tensors() const { return tensors_; }
    [[nodiscard]] const gpu::Arguments& arguments() const { return arguments_; }

    // These two only enqueue. The copy moves as many bytes as the problem's tensors have, half of
    // them in and half out.
    void run() const { plan_.run(queue_, arguments_); }
    void copy() const;

    // Between tensors() and the device.
    void upload() const;
    void download() const;

    // As best_times, for work that is enqueued many times and waited for once.
    [[nodiscard]] std::vector<double> times(const std::vector<Work>& contenders,
                                            double seconds) const;

private:
    gpu::Queue queue_;
    gpu::Plan plan_;
    Plan host_plan_;
    Tensors tensors_;
    std::vector<gpu::Buffer> buffers_;
    gpu::Buffer workspace_;
    gpu::Buffer copied_;
    gpu::Arguments arguments_;
};

}  // namespace lanewise::cli
