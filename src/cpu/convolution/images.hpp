#pragma once

#include <vector>

#include "cpu/kernels/epilogue.hpp"
#include "ops/convolution.hpp"

namespace lanewise::cpu {

inline Index image_bytes(const ops::Problem& problem) {
    return problem.src.elements() * bytes_of(problem.src.type) +
           problem.dst.elements() * bytes_of(problem.dst.type);
}

// The strides of a convolution's src, and of the tensors behind its epilogue's views. The channels
// of src may be blocked by group.
struct Images {
    explicit Images(const ops::ConvolutionProblem& problem)
        : src(ops::image_strides(problem.src.layout, problem.src.type)) {
        const auto channels = problem.src.layout.pieces(1);
        src_group = channels.size() == 2 ? channels.front().stride * bytes_of(problem.src.type)
                                         : problem.group_inputs * src.channel;
        for (const Tensor* tensor : epilogue_tensors(problem)) {
            views.push_back(ops::image_strides(tensor->layout, tensor->type));
        }
    }

    ops::ImageStrides src;
    Index src_group = 0;
    std::vector<ops::ImageStrides> views;
};

}  // namespace lanewise::cpu
