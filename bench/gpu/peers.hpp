#pragma once

#include "common/device_trial.hpp"

namespace lanewise::bench {

// What enqueues a problem's work on the memory of a trial, through another library.
struct GpuPeer {
    const char* name = "";
    cli::Work run{};
};

// cuBLAS for a matmul of two matrices, and cuDNN's fastest algorithm for a forward convolution.
// Neither may have an epilogue. Throws for any other problem.
GpuPeer peer_of(const cli::Problem& problem, const cli::DeviceTrial& trial,
                const gpu::Queue& queue);

}  // namespace lanewise::bench
