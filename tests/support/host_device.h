// A gpu::Runtime that runs the kernels' bodies on the host, one thread after another. It needs no
// GPU compiler, takes any launch shape, and can be given faults. tests/gpu emulates the rest.
#ifndef SAMESEED_TESTS_SUPPORT_HOST_DEVICE_H_
#define SAMESEED_TESTS_SUPPORT_HOST_DEVICE_H_

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "core/backend/gpu/device.h"
#include "core/engine/hardware.h"

namespace sameseed::test {

struct HostGpu {
  gpu::LaunchShape shape = {3, 8};
  std::atomic<int> launches = 0;
  // This launch scribbles on its output, and ruins the context.
  std::atomic<int> fail_from_launch = INT32_MAX;
  std::atomic<bool> out_of_memory = false;
  // This one flips a bit of what it stores or, if it stores nothing, of what it sums.
  std::optional<size_t> faulty_kernel;
};

// Options for an engine that has these GPUs, and gives them all that they can do.
EngineOptions WithHostGpus(const std::vector<std::shared_ptr<HostGpu>>& gpus, int threads = 2);

}  // namespace sameseed::test

#endif  // SAMESEED_TESTS_SUPPORT_HOST_DEVICE_H_
