#pragma once

#include "files.hpp"
#include "parameters.hpp"

namespace resnet50 {

// The f32 tensors of a safetensors file, read on demand. A foreign or cut-off file throws FileError
// at once; a tensor that is missing, or of another type or shape, does when it is asked for.
Parameters open_safetensors(const Path& path);

}  // namespace resnet50
