#include "common/device_trial.hpp"

#include <algorithm>

#include "common/fail.hpp"

namespace lanewise::cli {
namespace {

constexpr std::size_t copy_alignment = 256;

// Long enough to hide the wait at its end.
constexpr double batch_seconds = 4e-3;

void lay_out_weights(Convolution& convolution) {
    const Tensor& src = convolution.src;
    if (src.layout != Layout::channels_last(src.shape())) return;
    convolution.weights.layout = Layout::channels_last(convolution.weights.shape());
}

template <class Operator>
void lay_out_weights(Problem& problem) {
    auto* const op = std::any_cast<Operator>(&problem.op);
    if (op == nullptr) return;
    if constexpr (requires { op->forward; }) {
        lay_out_weights(op->forward);
    } else {
        lay_out_weights(*op);
    }
    problem.planner = planner_of(*op);
}

template <class... Operators>
gpu::Plan plan_one_of(const Problem& problem, const gpu::Device& device) {
    gpu::Plan made;
    const auto attempt = [&](const auto* op) {
        if (op != nullptr) made = gpu::plan(*op, device);
    };
    (attempt(problem.as<Operators>()), ...);
    if (!made) fail("'{}' has no GPU kernels", problem.text);
    return made;
}

}  // namespace

Problem for_gpu(Problem problem) {
    lay_out_weights<Convolution>(problem);
    lay_out_weights<SrcGradient<Convolution>>(problem);
    lay_out_weights<WeightsGradient<Convolution>>(problem);
    return problem;
}

gpu::Plan plan_for(const Problem& problem, const gpu::Device& device) {
    return at_place(problem.place, [&] {
        return plan_one_of<Matmul, Convolution, SrcGradient<Convolution>,
                           WeightsGradient<Convolution>, Softmax, SrcGradient<Softmax>, Pooling,
                           SrcGradient<Pooling>, Elementwise, Reorder>(problem, device);
    });
}

DeviceTrial::DeviceTrial(const Problem& problem, gpu::Queue queue)
    : queue_(std::move(queue)),
      plan_(plan_for(problem, queue_.device())),
      host_plan_(problem.plan()),
      tensors_(problem, host_plan_),
      workspace_(queue_.device(), plan_.workspace_size()),
      copied_(queue_.device(),
              static_cast<std::size_t>(bytes_of(plan_.parameters())) + copy_alignment) {
    for (const Parameter& parameter : plan_.parameters()) {
        arguments_.set(parameter.role,
                       buffers_.emplace_back(queue_.device(), parameter.tensor.bytes()));
    }
    arguments_.workspace = workspace_;
    upload();
}

void DeviceTrial::copy() const {
    const std::size_t half = copied_.size() / 2 / copy_alignment * copy_alignment;
    queue_.copy(copied_.memory() + half, copied_, half);
}

void DeviceTrial::upload() const {
    for (const auto& [role, number, tensor, written] : plan_.parameters()) {
        queue_.write(arguments_.get(role, number), tensors_.buffer(role, number).bytes());
    }
}

void DeviceTrial::download() const {
    for (const auto& [role, number, tensor, written] : plan_.parameters()) {
        if (written) queue_.read(tensors_.buffer(role).bytes(), arguments_.get(role));
    }
}

std::vector<double> DeviceTrial::times(const std::vector<Work>& contenders, double seconds) const {
    std::vector<Work> batches;
    std::vector<int> counts;
    for (const Work& work : contenders) {
        const auto batch = [this, &work](int count) {
            for (int i = 0; i < count; ++i) work();
            queue_.finish();
        };
        batch(1);  // A first launch may compile.
        const double start = now();
        batch(1);
        const int count =
            static_cast<int>(std::clamp(batch_seconds / (now() - start), 1.0, 1000.0));
        counts.push_back(count);
        batches.emplace_back([batch, count] { batch(count); });
    }
    std::vector<double> best = best_times(batches, seconds);
    for (std::size_t i = 0; i < best.size(); ++i) best[i] /= counts[i];
    return best;
}

}  // namespace lanewise::cli
