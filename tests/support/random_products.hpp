#pragma once

#include "support/products.hpp"

// The shapes and layouts of random convolutions and matmuls.
namespace lanewise::test {

// Random attributes alone would hardly ever suit the specialised strategies.
enum class Family { general, pointwise, three_by_three };

struct FilterAxis {
    Index taps = 1;
    Index stride = 1;
    Index dilation = 1;
    Index padding = 0;
    Index padding_end = 0;

    [[nodiscard]] Index span() const { return (taps - 1) * dilation + 1; }
};

FilterAxis random_axis(Random& random, Family family, Index rank, bool odd_padding);

// Spells an attribute in any of the ways that mean it.
Dims attribute(Random& random, const std::vector<FilterAxis>& axes, Index FilterAxis::* field);

// Everything but the layouts and the epilogue. With `narrow`, a group has few output channels.
Convolution random_shapes(Random& random, const Budget& budget, bool narrow = false);

// One whose dst has the shape of a random convolution's src.
TransposedConvolution random_transposed_shapes(Random& random, const Budget& budget);

Layout random_image_layout(Random& random, const Dims& shape, bool input);

// The shapes of src and weights.
std::pair<Dims, Dims> random_matrix_shapes(Random& random, const Budget& budget);

// Row-major and transposed matrices are what most callers have.
Layout random_matrix_layout(Random& random, const Dims& shape, bool input);

}  // namespace lanewise::test
