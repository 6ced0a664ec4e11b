#pragma once

#include <limits>
#include <optional>

#include "lanewise/epilogue.hpp"
#include "lanewise/gradient.hpp"
#include "lanewise/plan.hpp"
#include "lanewise/quantization.hpp"

// Each normalisation computes
//
//     dst = (src - mean) / sqrt(variance + epsilon) * weights + bias
//
// and they differ in which elements share a mean and a variance, and which share a weight. The
// variance divides by the number of elements. The result keeps its precision however large the mean
// is beside the deviation.
//
// src is f32, bf16, f16, s8 or u8, and may be exactly dst. By default dst has its type and no gaps,
// with the dimensions nested like those of src; it may be given any type of 8 to 32 bits. The
// weights and the bias are f32, bf16 or f16 and strided, and a run finds them in Arguments::weights
// and Arguments::bias. The quantisation of dst may vary along any dimension.
//
// Their Gradients read Arguments::src, ::dst_gradient and ::weights, and ::mean and ::variance
// unless the statistics are private. src or dst_gradient may be exactly src_gradient.
namespace lanewise {

/// What a normalisation does with Arguments::mean and Arguments::variance, which are dense f32.
enum class Statistics {
    /// It computes its own, and takes neither pointer. Gradients compute them again.
    computed,
    /// It computes and writes them. Gradients read them.
    written,
    /// It reads them. Gradients read them too, and treat them as constants.
    given,
};

/// Over the dimensions from `axis` to the last, whose shape the weights and the bias have. The
/// statistics have the shape of those in front.
struct LayerNormalization {
    Tensor src{};
    Output dst{};
    int axis = -1;  ///< Below zero it counts from the last dimension.
    std::optional<Tensor> weights{};
    std::optional<Tensor> bias{};
    float epsilon = 1e-5F;
    Statistics statistics = Statistics::computed;
    Epilogue epilogue{};  ///< A bias step runs along the last dimension.
    Quantization dst_quantization{};
};

/// A layer normalisation whose mean is 0, with the same fields. Arguments::variance holds the mean
/// of the squares, and there is no Arguments::mean.
struct RmsNormalization {
    Tensor src{};
    Output dst{};
    int axis = -1;
    std::optional<Tensor> weights{};
    std::optional<Tensor> bias{};
    float epsilon = std::numeric_limits<float>::epsilon();
    Statistics statistics = Statistics::computed;
    Epilogue epilogue{};
    Quantization dst_quantization{};
};

/// Over each group of neighbouring channels in each image. The statistics are (N, groups). With one
/// group for each channel it is instance normalisation.
struct GroupNormalization {
    Tensor src{};  ///< (N, C, space...)
    Output dst{};
    std::int64_t groups = 1;          ///< It divides C.
    std::optional<Tensor> weights{};  ///< (C)
    std::optional<Tensor> bias{};     ///< (C)
    float epsilon = 1e-5F;
    Statistics statistics = Statistics::computed;
    Epilogue epilogue{};  ///< A bias step runs along C.
    Quantization dst_quantization{};
};

/// Over each channel of all images. The statistics are (C). It keeps no running averages.
struct BatchNormalization {
    Tensor src{};  ///< (N, C, space...)
    Output dst{};
    std::optional<Tensor> weights{};  ///< (C)
    std::optional<Tensor> bias{};     ///< (C)
    float epsilon = 1e-5F;
    Statistics statistics = Statistics::given;  ///< As in inference. Training writes them.
    Epilogue epilogue{};                        ///< A bias step runs along C.
    Quantization dst_quantization{};
};

/// Each checks the operator, chooses a strategy and fetches or generates its kernels.
LANEWISE_API Plan plan(const LayerNormalization& normalization, const PlanOptions& options = {});
LANEWISE_API Plan plan(const RmsNormalization& normalization, const PlanOptions& options = {});
LANEWISE_API Plan plan(const GroupNormalization& normalization, const PlanOptions& options = {});
LANEWISE_API Plan plan(const BatchNormalization& normalization, const PlanOptions& options = {});
LANEWISE_API Plan plan(const Gradients<LayerNormalization>& gradients,
                       const PlanOptions& options = {});
LANEWISE_API Plan plan(const Gradients<RmsNormalization>& gradients,
                       const PlanOptions& options = {});
LANEWISE_API Plan plan(const Gradients<GroupNormalization>& gradients,
                       const PlanOptions& options = {});
LANEWISE_API Plan plan(const Gradients<BatchNormalization>& gradients,
                       const PlanOptions& options = {});

}  // namespace lanewise
