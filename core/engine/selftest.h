// Runs the known answers through a back end, so that a faulty processor, driver or compiler is
// caught before it makes anyone's weights.
#ifndef SAMESEED_CORE_ENGINE_SELFTEST_H_
#define SAMESEED_CORE_ENGINE_SELFTEST_H_

#include <memory>
#include <string>

#include "absl/status/status.h"
#include "core/backend/cpu/kernels.h"
#include "core/backend/gpu/gpu_backend.h"

namespace sameseed {

enum class SelfTestDepth : uint8_t {
  kQuick,  // Reaches every kernel: by the small answers on a CPU, and by agreement on a GPU.
  kFull,
};

struct SelfTestResult {
  std::string backend;
  size_t answers = 0;  // How many passed.
  double seconds = 0;
  absl::Status status;
};

// Tests `gpu`, which must also agree with `kernels` on each of its own kernels; or, if it is null,
// tests `kernels`.
SelfTestResult SelfTest(const CpuKernels& kernels, GpuBackend* gpu, SelfTestDepth depth);

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_SELFTEST_H_
