#pragma once

// The whole C API, in C99. c/core.h has the rules that all of it follows.

#include "lanewise/c/core.h"
#include "lanewise/c/epilogue.h"
#include "lanewise/c/gpu.h"
#include "lanewise/c/microkernel.h"
#include "lanewise/c/operators.h"
#include "lanewise/c/plan.h"
#include "lanewise/c/tensor.h"
