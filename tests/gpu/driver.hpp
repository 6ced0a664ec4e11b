#pragma once

#include "lanewise/gpu.hpp"
#include "support/trial.hpp"

namespace lanewise::test {

// The devices that LANEWISE_TEST_DEVICES lists, such as "sm_80,opencl:0". By default every table
// and every device with matrix instructions; OpenCL on a CPU compiles too slowly for all tests.
const std::vector<gpu::Device>& test_devices();

// A trial with the way to plan it for a device. Trial::plan is not used.
struct GpuTrial {
    template <class Operator>
    GpuTrial(const Operator& operation, Trial given)
        : plan([operation](const gpu::Device& device, const gpu::PlanOptions& options) {
              return gpu::plan(operation, device, options);
          }),
          trial(std::move(given)) {}

    std::function<gpu::Plan(const gpu::Device&, const gpu::PlanOptions&)> plan;
    Trial trial;
};

// Runs a trial on each of test_devices(), on aligned memory. The results must be right, with no gap
// or neighbour written. On real devices a second run must give the same bits.
void check_on_gpus(const GpuTrial& trial);

// The same for `count` seeds, as scaled by the settings. Some get memory that has only the
// alignment of its elements, and half get a workspace.
void check_random_on_gpus(int count, const std::function<GpuTrial(Random&)>& make_trial);

}  // namespace lanewise::test
