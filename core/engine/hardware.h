// Finding the processors and GPUs that can be trusted with the work.
#ifndef SAMESEED_CORE_ENGINE_HARDWARE_H_
#define SAMESEED_CORE_ENGINE_HARDWARE_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/engine/dispatcher.h"

namespace sameseed {

enum class DeviceChoice : uint8_t { kAuto, kCpu, kCuda };

inline constexpr int kMaxThreads = 1024;
absl::StatusOr<int> ParseThreads(absl::string_view text);

// What a machine has. The defaults look at this one.
struct Hardware {
  std::vector<const CpuKernels*> cpu_targets = AvailableKernels();  // Best first.
  std::function<gpu::Error(int* count)> count_gpus = gpu::CountDevices;
  std::function<gpu::Error(int ordinal, std::unique_ptr<gpu::Device>*)> open_gpu = gpu::OpenDevice;

  // Not yet self-tested.
  absl::StatusOr<std::shared_ptr<GpuBackend>> OpenGpu(int ordinal) const;
};

struct EngineOptions {
  DeviceChoice device = DeviceChoice::kAuto;
  int threads = 0;         // 0 for as many as the process may keep busy.
  std::string cpu_target;  // Empty for the best.
  // The WorkOf all that will be asked. Starting a GPU takes about a second, so kAuto only does so
  // for work that would take the CPU longer.
  uint64_t expected_work = UINT64_MAX;
  // Told of any back end that is set aside and, under kCuda, of work that goes to the CPU. If
  // empty, that goes to stderr.
  Warn warn;
  Hardware hardware;
  std::optional<int> gpu;      // Under kCuda, the only one to use. By default they all take turns.
  bool strict_device = false;  // Under kCuda, whether to fail rather than compute on the CPU.
};

// Sets options.device and options.gpu from "auto", "cpu", "cuda" or "cuda:N".
absl::Status ChooseDevice(absl::string_view text, EngineOptions& options);

// The back ends that passed their self-tests, and reports of those that did not.
struct TrustedBackends {
  // UNAVAILABLE if the options ask for something that is missing or faulty.
  static absl::StatusOr<TrustedBackends> Find(const EngineOptions& options);

  // DATA_LOSS if the GPU works, but gives wrong bits.
  absl::StatusOr<std::shared_ptr<GpuBackend>> OpenTestedGpu(const Hardware& hardware,
                                                            int ordinal) const;

  const CpuKernels* kernels = nullptr;
  std::vector<std::shared_ptr<GpuBackend>> gpus;
  Dispatcher::Thresholds thresholds;
  CpuFallback fallback = CpuFallback::kSilent;
  std::vector<BackendReport> rejected;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_HARDWARE_H_
