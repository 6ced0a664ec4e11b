#pragma once

#include <vector>

#include "cpu/kernels/epilogue.hpp"
#include "ops/convolution.hpp"

namespace lanewise::cpu {

// The strides of a convolution's src, and of the tensors behind its epilogue's views.
struct Images {
    explicit Images(const ops::ConvolutionProblem& problem)
        : src(ops::image_strides(problem.src.layout, problem.src.type)) {
        for (const Tensor* tensor : epilogue_tensors(problem)) {
            views.push_back(ops::image_strides(tensor->layout, tensor->type));
        }
    }

    ops::ImageStrides src;
    std::vector<ops::ImageStrides> views;
};

}  // namespace lanewise::cpu
