// Takes the place of device.cu in a build without the CUDA Toolkit.
#include "core/backend/gpu/device.h"

namespace sameseed::gpu {

Error CountDevices(int* count) {
  *count = 0;
  return "this build has no CUDA back end; build with the CUDA Toolkit and SAMESEED_CUDA=ON";
}

Error OpenDevice(int /*ordinal*/, std::unique_ptr<Device>* /*device*/) {
  int count = 0;
  return CountDevices(&count);
}

}  // namespace sameseed::gpu
