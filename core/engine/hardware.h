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

enum class DeviceChoice : uint8_t { kAuto, kCpu, kCuda, kHip };

inline constexpr int kMaxThreads = 1024;
absl::StatusOr<int> ParseThreads(absl::string_view text);

// What a machine has. The defaults look at this one.
struct Hardware {
  std::vector<const CpuKernels*> cpu_targets = AvailableKernels();  // Best first.
  std::function<absl::StatusOr<gpu::Runtime*>(gpu::Api)> load_runtime = gpu::LoadRuntime;

  // UNAVAILABLE, saying why, if there are none.
  absl::StatusOr<int> CountGpus(gpu::Api api) const;

  // The runtime that has this GPU. UNAVAILABLE, saying why, if there is no such GPU.
  absl::StatusOr<gpu::Runtime*> RuntimeOf(gpu::Id id) const;

  // Not yet self-tested.
  absl::StatusOr<std::shared_ptr<GpuBackend>> OpenGpu(gpu::Id id) const;
};

struct EngineOptions {
  bool asks_for_gpu() const { return device >= DeviceChoice::kCuda; }

  DeviceChoice device = DeviceChoice::kAuto;
  int threads = 0;         // 0 for as many as the process may keep busy.
  std::string cpu_target;  // Empty for the best.
  // The WorkOf all that will be asked. Starting a GPU takes about a second, so kAuto only does so
  // for work that would take the CPU longer.
  uint64_t expected_work = UINT64_MAX;
  // Told of any back end that is set aside and, if a GPU is asked for, of work that goes to the
  // CPU. If empty, that goes to stderr.
  Warn warn;
  Hardware hardware;
  // These two apply if a GPU is asked for.
  std::optional<int> gpu;      // The only one to use. By default they all take turns.
  bool strict_device = false;  // Whether to fail rather than compute on the CPU.
};

// Sets options.device and options.gpu from "auto", "cpu", "cuda", "hip", "cuda:N" or "hip:N".
absl::Status ChooseDevice(absl::string_view text, EngineOptions& options);

// The back ends that an engine may use. None is used before it has passed its self-test.
struct TrustedBackends {
  // UNAVAILABLE if the options ask for something that is missing or faulty.
  static absl::StatusOr<TrustedBackends> Find(const EngineOptions& options);

  // A GPU that will be tested against `kernels` when it is opened.
  std::shared_ptr<Gpu> NewGpu(const Hardware& hardware, gpu::Id id) const;

  const CpuKernels* kernels = nullptr;
  std::vector<std::shared_ptr<Gpu>> gpus;
  Dispatcher::Thresholds thresholds;
  CpuFallback fallback = CpuFallback::kSilent;
  std::vector<BackendReport> rejected;  // CPU targets that failed, and runtimes without a GPU.
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_HARDWARE_H_
