#pragma once

#include "lanewise/epilogue.hpp"
#include "lanewise/tensor.hpp"

namespace lanewise {

/// The gradient with respect to an operator's src ("backward data"). A run reads
/// Arguments::dst_gradient and what else the operator names, and writes Arguments::src_gradient,
/// which Plan::dst() describes.
template <class Operator>
struct SrcGradient {
    /// Its epilogue is not differentiated: dst_gradient is that of the sums in front of it.
    Operator forward{};

    Output dst_gradient{};  ///< Like the forward dst by default.

    /// By default of the forward src's type and without gaps. It is channels last if that src is.
    Output src_gradient{};

    /// Applied to the result. To accumulate a gradient, add the destination.
    Epilogue epilogue{};
};

/// The gradient with respect to an operator's weights ("backward weights"), and to its bias. A run
/// reads Arguments::src and Arguments::dst_gradient, and overwrites Arguments::weights_gradient,
/// which Plan::dst() describes.
template <class Operator>
struct WeightsGradient {
    /// Its epilogue is not differentiated: dst_gradient is that of the sums in front of it.
    Operator forward{};

    Output dst_gradient{};  ///< Like the forward dst by default.

    /// By default of the weights' type and without gaps, its dimensions nested like theirs.
    Output weights_gradient{};

    /// Whether to write Arguments::bias_gradient too: a dense f32 vector with the sum of
    /// dst_gradient for each of its channels.
    bool bias_gradient = false;
};

/// The gradients of an operator whose src and weights share their passes over memory. A run writes
/// Arguments::src_gradient, which Plan::dst() describes, and overwrites the others that are asked
/// for. The operator says what it reads.
template <class Operator>
struct Gradients {
    /// Its epilogue is not differentiated: dst_gradient is that of the values in front of it.
    Operator forward{};

    Output dst_gradient{};  ///< Like the forward dst by default.
    Output src_gradient{};  ///< By default without gaps, its dimensions nested like those of src.

    /// Whether to write the arguments of these names: dense f32, shaped like the weights.
    bool weights_gradient = false;
    bool bias_gradient = false;
};

}  // namespace lanewise
