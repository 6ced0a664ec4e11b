#pragma once

#include <optional>

#include "lanewise/plan.hpp"

namespace lanewise {

/// softmax(scale query key^T + mask) value, as PyTorch's scaled_dot_product_attention. A run takes
/// Arguments::query, key, value, mask and dst. No whole matrix of scores is ever held.
///
/// Each tensor is f32, bf16 or f16, in any layout: keys and values may be views of a cache, and
/// heads may be interleaved. The arithmetic is f32. D and E are at most 2^24.
///
/// Leading dimensions broadcast by NumPy's rule, and may be absent. The last of them counts heads.
/// Where key and value have G heads and query H, each H / G neighbouring heads of query share one.
///
/// A key is hidden from a query by `causal`, or by a mask that is 0 or -inf. Then nothing in that
/// key or its value reaches the query's result, not even a NaN. A query that sees no key gets
/// zeros.
struct Attention {
    /// Which keys j query i sees.
    enum class Causal : std::uint8_t {
        none,          ///< All.
        top_left,      ///< j <= i, which is PyTorch's is_causal.
        bottom_right,  ///< j <= i + S - L: the queries are the last L of S tokens, as in decoding.
    };

    Tensor query{};  ///< (batch..., H, L, D)
    Tensor key{};    ///< (batch..., G, S, D)
    Tensor value{};  ///< (batch..., G, S, E)
    Output dst{};    ///< (batch..., H, L, E), by default row-major and of query's type.

    /// It broadcasts to (batch..., H, L, S). One of u8 is boolean: a query sees the keys where it
    /// is not 0. One of f32, bf16 or f16 is added to the scaled scores.
    std::optional<Tensor> mask{};

    Causal causal = Causal::none;  ///< It may be combined with a mask.
    std::optional<float> scale{};  ///< Finite; 1 / sqrt(D) by default.
};

/// Checks the operator, chooses a strategy and fetches or generates its kernels. No kernel depends
/// on S, so a decoder can plan anew for each token.
LANEWISE_API Plan plan(const Attention& attention, const PlanOptions& options = {});

}  // namespace lanewise
