#pragma once

#include <vector>

#include "cpu/gemm/integers.hpp"
#include "cpu/kernels/epilogue.hpp"
#include "ops/convolution.hpp"

namespace lanewise::cpu {

inline Index image_bytes(const ops::Problem& problem) {
    return problem.src.elements() * bytes_of(problem.src.type) +
           problem.dst.elements() * bytes_of(problem.dst.type);
}

// Whether the box of an image's bytes that lies around the windows of some outputs has none over
// 127.
inline bool reads_seven_bits(const SevenBitTest& test, const std::byte* image, Index channels,
                             const ops::ImageStrides& strides, const ops::Window& window,
                             std::array<Interval, 3> box) {
    for (int i = 0; i < 3; ++i) {
        const ops::WindowAxis& axis = window.axes[i];
        box[i] = intersect(
            {axis.input_at(box[i].begin, 0), axis.input_at(box[i].end - 1, axis.taps - 1) + 1},
            {0, axis.input});
    }
    const auto& [zs, ys, xs] = box;
    for (Index z = zs.begin; z < zs.end && !xs.empty(); ++z) {
        for (Index y = ys.begin; y < ys.end; ++y) {
            const std::byte* line =
                image + (z * strides.space[0] + y * strides.space[1] + xs.begin * strides.space[2]);
            if (!test(line, channels, xs.size(), strides.space[2])) return false;
        }
    }
    return true;
}

// The strides of a convolution's src, and of the tensors behind its epilogue's views. Where
// channels lie in blocks, `src_group` and a view's `channel` lead only from block to block.
struct Images {
    explicit Images(const ops::ConvolutionProblem& problem)
        : src(ops::image_strides(problem.src.layout, problem.src.type)),
          src_group(problem.group_inputs * mean_channel_stride(problem.src, src)) {
        for (const Tensor* tensor : epilogue_tensors(problem)) {
            views.push_back(ops::image_strides(tensor->layout, tensor->type));
            views.back().channel = mean_channel_stride(*tensor, views.back());
        }
    }

    static bool is_blocked(const Tensor& image) { return image.layout.pieces(1).size() == 2; }

    static Index mean_channel_stride(const Tensor& image, const ops::ImageStrides& strides) {
        if (!is_blocked(image)) return strides.channel;
        const auto pieces = image.layout.pieces(1);
        return pieces.front().stride / pieces.back().extent * bytes_of(image.type);
    }

    ops::ImageStrides src;
    Index src_group;
    std::vector<ops::ImageStrides> views;
};

}  // namespace lanewise::cpu
