#pragma once

// The whole C++ API for the CPU. That for GPUs is lanewise/gpu.hpp.

#include "lanewise/attention.hpp"
#include "lanewise/concat.hpp"
#include "lanewise/convolution.hpp"
#include "lanewise/elementwise.hpp"
#include "lanewise/local_response_norm.hpp"
#include "lanewise/machine.hpp"
#include "lanewise/matmul.hpp"
#include "lanewise/microkernel.hpp"
#include "lanewise/normalization.hpp"
#include "lanewise/pooling.hpp"
#include "lanewise/reduction.hpp"
#include "lanewise/reorder.hpp"
#include "lanewise/resampling.hpp"
#include "lanewise/shuffle.hpp"
#include "lanewise/softmax.hpp"
