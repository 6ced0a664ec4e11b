#pragma once

#include "lanewise/gradient.hpp"
#include "ops/problem.hpp"

// The checks that pooling, resampling and local response normalisation share.
namespace lanewise::ops {

// Of a tensor (N, C, space...), which must have 1 to 3.
int spatial_rank(const char* name, const Tensor& src);

// Rejects an attribute that has neither one value for each axis, nor one for all, nor none.
void check_count(const char* name, const char* attribute, std::size_t values, int rank);

// Checks an output_size, and gives dst's shape. src must have something to fill it from.
Dims resized_shape(const char* name, const Tensor& src, const Dims& output_size);

// Sets src, dst and the epilogue of a problem that has its name.
void resolve_images(Problem& problem, const Tensor& src, const Output& dst, const Dims& shape,
                    const Epilogue& epilogue);

// Turns a forward problem into its gradient, which goes from dst_gradient to src_gradient.
void reverse_images(Problem& problem, const char* name, const Output& dst_gradient,
                    const Output& src_gradient, const Epilogue& epilogue);

}  // namespace lanewise::ops
