#pragma once

#include <vector>

#include "lanewise/gradient.hpp"
#include "lanewise/plan.hpp"

/// The operators here compute in f32, on any types of 8 to 32 bits. Their inputs and the operands
/// of their epilogues broadcast against each other by NumPy's rule, and any of them may be exactly
/// dst. By default dst has the first input's type and no gaps, and its dimensions are nested like
/// those of the first input that has its shape. A bias runs along dimension 1, or along a vector.
namespace lanewise {

/// An epilogue with nothing in front: any chain of unary and binary operations.
///
/// SrcGradient<Elementwise> differentiates an epilogue of one step without an operand. A run reads
/// Arguments::dst_gradient and Arguments::src, either of which may be exactly the result.
/// docs/numerics.md has each derivative with its error.
struct Elementwise {
    Tensor src{};
    Output dst{};
    Epilogue epilogue{};

    /// Makes the gradient read Arguments::forward_dst in place of src, so that the forward run may
    /// overwrite src. For relu, clip, tanh, sigmoid, exp and sqrt, and for leaky_relu and elu with
    /// a parameter of 0 or more.
    bool gradient_from_dst = false;
};

/// src where Arguments::mask is not zero, else Arguments::other. If those two have dst's type and
/// there is no epilogue, they keep their bits.
struct Select {
    Tensor mask{};  ///< Booleans are u8. It does not count as the first input.
    Tensor src{};
    Tensor other{};
    Output dst{};
    Epilogue epilogue{};
};

/// The sum of Arguments::sources, each times its scale. They are added in order, and each addition
/// rounds once.
struct Sum {
    std::vector<Tensor> sources{};  ///< One or more.
    std::vector<float> scales{};    ///< Finite, and one for each source; all 1 by default.
    Output dst{};
    Epilogue epilogue{};
};

/// x if x > 0, else its slope times x. The slopes are Arguments::weights, and cannot be dst.
///
/// A run of Gradients<Prelu> reads src, weights and dst_gradient. There is no bias.
struct Prelu {
    Tensor src{};
    Tensor weights{};  ///< They broadcast to src: (C, 1, 1) gives each channel of an image its own.
    Output dst{};
};

/// Each checks the operator, chooses a strategy and fetches or generates its kernels.
LANEWISE_API Plan plan(const Elementwise& elementwise, const PlanOptions& options = {});
LANEWISE_API Plan plan(const SrcGradient<Elementwise>& gradient, const PlanOptions& options = {});
LANEWISE_API Plan plan(const Select& select, const PlanOptions& options = {});
LANEWISE_API Plan plan(const Sum& sum, const PlanOptions& options = {});
LANEWISE_API Plan plan(const Prelu& prelu, const PlanOptions& options = {});
LANEWISE_API Plan plan(const Gradients<Prelu>& gradients, const PlanOptions& options = {});

}  // namespace lanewise
