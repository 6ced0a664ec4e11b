// A 3x3 convolution with bias and ReLU: describe it, plan it, pack its weights, run it.

#include <iostream>
#include <lanewise/lanewise.hpp>
#include <vector>

namespace lw = lanewise;

int main() {
    const lw::Convolution convolution{
        .src = lw::Tensor::channels_last(lw::f32, {1, 64, 56, 56}),
        .weights = lw::Tensor::dense(lw::f32, {128, 64, 3, 3}),
        .padding = {1, 1},
        .epilogue = {lw::bias(), lw::relu()},
        .constant_weights = true,
    };
    const lw::Plan plan = lw::plan(convolution);

    const std::vector<float> x(convolution.src.elements(), 1.0f);
    const std::vector<float> w(convolution.weights.elements(), 0.5f);
    const std::vector<float> b(128, 2.0f);
    std::vector<float> y(plan.dst().elements());

    const lw::Packed weights = plan.pack(w.data());  // Optional: plain weights work too.
    plan.run({.src = x.data(), .weights = weights, .dst = y.data(), .operands = {b.data()}});

    // A corner's window holds 2 x 2 pixels of 64 channels: 256 * 0.5 + 2 = 130.
    std::cout << plan.explain() << "\ncorner: " << y.front() << '\n';
}
