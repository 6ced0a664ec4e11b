#pragma once

#include "gpu/runtime/device_state.hpp"

// The devices of each runtime. `open` takes a device's place in `list`, and both throw if the
// driver is missing or has no device.
namespace lanewise::gpu {

using StatePointer = std::shared_ptr<Device::State>;

namespace cuda {
std::vector<DeviceInfo> list();
StatePointer open(int number);
StatePointer adopt(CUctx_st* context);
}  // namespace cuda

namespace opencl {
std::vector<DeviceInfo> list();
StatePointer open(int number);
StatePointer adopt(_cl_context* context, _cl_device_id* device);
}  // namespace opencl

namespace simulated {
std::vector<DeviceInfo> list();
StatePointer open(int number);
}  // namespace simulated

}  // namespace lanewise::gpu
