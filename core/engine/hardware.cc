#include "core/engine/hardware.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/numbers.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/engine/selftest.h"

namespace sameseed {
namespace {

// Estimates behind kAuto. A core makes about 2^31 elements a second, and a handful of cores make
// bytes faster than PCIe can carry them from a GPU.
constexpr uint64_t kWorkInOneSecond = uint64_t{1} << 31;
constexpr uint64_t kLeastGpuTask = 1 << 22;
constexpr int kThreadsThatOutrunPcie = 4;

absl::Status Passes(const SelfTestResult& result) {
  if (result.status.ok()) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat(result.backend, " FAILED its self-test: ", result.status.message()));
}

absl::Status FindCpu(const EngineOptions& options, TrustedBackends& trusted) {
  std::vector<const CpuKernels*> candidates = options.hardware.cpu_targets;
  if (!options.cpu_target.empty()) {
    SAMESEED_ASSIGN_OR_RETURN(const CpuKernels* chosen, KernelsFor(options.cpu_target));
    candidates = {chosen};
  }
  absl::Status status = absl::UnavailableError("there is no CPU target");
  for (const CpuKernels* kernels : candidates) {
    const SelfTestResult result = SelfTest(*kernels, nullptr, SelfTestDepth::kQuick);
    status = Passes(result);
    if (status.ok()) {
      trusted.kernels = kernels;
      break;
    }
    trusted.rejected.push_back({result.backend, false, std::string(status.message())});
    options.warn(absl::StrCat(status.message(), "; it is set aside"));
  }
  return status;
}

absl::Status FindGpus(const EngineOptions& options, TrustedBackends& trusted) {
  int count = 0;
  std::string why = options.hardware.count_gpus(&count);
  if (!why.empty()) trusted.rejected.push_back({"cuda", false, why});
  if (why.empty() && options.gpu >= count) {
    why = absl::StrCat("there is no cuda:", *options.gpu, "; the last GPU is cuda:", count - 1);
  }
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    if (options.gpu.value_or(ordinal) != ordinal) continue;
    const auto gpu = trusted.OpenTestedGpu(options.hardware, ordinal);
    if (gpu.ok()) {
      trusted.gpus.push_back(*gpu);
      continue;
    }
    why = std::string(gpu.status().message());
    trusted.rejected.push_back({absl::StrCat("cuda:", ordinal), false, why});
    options.warn(why + "; it is set aside");
  }
  if (options.device == DeviceChoice::kAuto || !trusted.gpus.empty()) return absl::OkStatus();
  return absl::UnavailableError("cannot use CUDA: " + why);
}

}  // namespace

absl::Status ChooseDevice(absl::string_view text, EngineOptions& options) {
  const std::vector<std::string> fields =
      absl::StrSplit(absl::AsciiStrToLower(text), absl::MaxSplits(':', 1));
  options.gpu.reset();
  if (fields[0] == "cuda" || fields[0] == "gpu") {
    options.device = DeviceChoice::kCuda;
    if (fields.size() == 1) return absl::OkStatus();
    if (!absl::SimpleAtoi(fields[1], &options.gpu.emplace()) || *options.gpu < 0) {
      return BadInput(Excerpt(text), " does not end in a GPU's number, as cuda:0 does");
    }
  } else if (fields.size() == 1 && (fields[0] == "auto" || fields[0] == "cpu")) {
    options.device = fields[0] == "auto" ? DeviceChoice::kAuto : DeviceChoice::kCpu;
  } else {
    return BadInput(UnknownName("device", text, {"auto", "cpu", "cuda"}));
  }
  return absl::OkStatus();
}

absl::StatusOr<int> ParseThreads(absl::string_view text) {
  SAMESEED_ASSIGN_OR_RETURN(const uint64_t threads, ParseUint64(text));
  if (threads >= 1 && threads <= kMaxThreads) return static_cast<int>(threads);
  return BadInput(threads, " is outside the limits of 1 to ", kMaxThreads);
}

absl::StatusOr<std::shared_ptr<GpuBackend>> Hardware::OpenGpu(int ordinal) const {
  std::unique_ptr<gpu::Device> device;
  int count = 0;
  gpu::Error error = count_gpus(&count);  // Which knows best why there is none.
  if (error.empty()) error = open_gpu(ordinal, &device);
  if (!error.empty()) {
    return absl::UnavailableError(absl::StrCat("cannot open GPU ", ordinal, ": ", error));
  }
  return GpuBackend::Create(std::move(device));
}

absl::StatusOr<std::shared_ptr<GpuBackend>> TrustedBackends::OpenTestedGpu(const Hardware& hardware,
                                                                           int ordinal) const {
  SAMESEED_ASSIGN_OR_RETURN(std::shared_ptr<GpuBackend> gpu, hardware.OpenGpu(ordinal));
  const SelfTestResult result = SelfTest(*kernels, gpu, SelfTestDepth::kQuick);
  if (absl::IsDataLoss(result.status)) return absl::DataLossError(Passes(result).message());
  SAMESEED_RETURN_IF_ERROR(Passes(result));
  return gpu;
}

absl::StatusOr<TrustedBackends> TrustedBackends::Find(const EngineOptions& options) {
  TrustedBackends trusted;
  bool wants_gpus = options.device == DeviceChoice::kCuda;
  if (options.strict_device && !wants_gpus) return BadInput("--strict-device needs --device cuda");
  if (wants_gpus) {
    trusted.fallback = options.strict_device ? CpuFallback::kRefuse : CpuFallback::kWarn;
  }
  SAMESEED_RETURN_IF_ERROR(FindCpu(options, trusted));
  if (options.device == DeviceChoice::kAuto) {
    wants_gpus = options.expected_work / options.threads > kWorkInOneSecond;
    trusted.thresholds = {kLeastGpuTask,
                          options.threads < kThreadsThatOutrunPcie ? kLeastGpuTask : UINT64_MAX};
  }
  if (wants_gpus) SAMESEED_RETURN_IF_ERROR(FindGpus(options, trusted));
  return trusted;
}

}  // namespace sameseed
