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

// Adds a runtime's GPUs, and returns why if none of them can be used.
absl::Status FindGpus(const EngineOptions& options, gpu::Api api, TrustedBackends& trusted) {
  const absl::StatusOr<int> count = options.hardware.CountGpus(api);
  if (!count.ok()) {
    trusted.rejected.push_back(
        {std::string(Name(api)), false, std::string(count.status().message())});
    return count.status();
  }
  if (options.gpu)
    SAMESEED_RETURN_IF_ERROR(options.hardware.RuntimeOf({*options.gpu, api}).status());
  absl::Status problem;
  bool any = false;
  for (int ordinal = 0; ordinal < *count; ++ordinal) {
    if (options.gpu.value_or(ordinal) != ordinal) continue;
    trusted.gpus.push_back(trusted.NewGpu(options.hardware, {ordinal, api}));
    const absl::Status status = trusted.gpus.back()->Open().status();
    any |= status.ok();
    problem.Update(status);
    if (!status.ok()) options.warn(absl::StrCat(status.message(), "; it is not in use"));
  }
  return any ? absl::OkStatus() : problem;
}

}  // namespace

absl::Status ChooseDevice(absl::string_view text, EngineOptions& options) {
  const std::vector<std::string> fields =
      absl::StrSplit(absl::AsciiStrToLower(text), absl::MaxSplits(':', 1));
  options.gpu.reset();
  if (fields[0] == "cuda" || fields[0] == "gpu" || fields[0] == "hip" || fields[0] == "rocm") {
    const auto has = [&](gpu::Api api) { return options.hardware.CountGpus(api).value_or(0) > 0; };
    const bool amd =
        fields[0] == "gpu" ? !has(gpu::Api::kCuda) && has(gpu::Api::kHip) : fields[0] != "cuda";
    options.device = amd ? DeviceChoice::kHip : DeviceChoice::kCuda;
    if (fields.size() == 1) return absl::OkStatus();
    if (!absl::SimpleAtoi(fields[1], &options.gpu.emplace()) || *options.gpu < 0) {
      return BadInput(Excerpt(text), " does not end in a GPU's number, as cuda:0 does");
    }
  } else if (fields.size() == 1 && (fields[0] == "auto" || fields[0] == "cpu")) {
    options.device = fields[0] == "auto" ? DeviceChoice::kAuto : DeviceChoice::kCpu;
  } else {
    return BadInput(UnknownName("device", text, {"auto", "cpu", "cuda", "hip"}));
  }
  return absl::OkStatus();
}

absl::StatusOr<int> ParseThreads(absl::string_view text) {
  SAMESEED_ASSIGN_OR_RETURN(const uint64_t threads, ParseUint64(text));
  if (threads >= 1 && threads <= kMaxThreads) return static_cast<int>(threads);
  return BadInput(threads, " is outside the limits of 1 to ", kMaxThreads);
}

absl::StatusOr<int> Hardware::CountGpus(gpu::Api api) const {
  SAMESEED_ASSIGN_OR_RETURN(gpu::Runtime* const runtime, load_runtime(api));
  int count = 0;
  const gpu::Error error = runtime->CountDevices(&count);
  if (!error.empty()) return absl::UnavailableError(error);
  return count;
}

absl::StatusOr<gpu::Runtime*> Hardware::RuntimeOf(gpu::Id id) const {
  const absl::StatusOr<int> count = CountGpus(id.api);
  if (!count.ok()) return At("cannot open " + id.name(), count.status());
  if (id.ordinal >= 0 && id.ordinal < *count) return load_runtime(id.api);
  return absl::UnavailableError(absl::StrCat("there is no ", id.name(), "; the last GPU is ",
                                             gpu::Id(*count - 1, id.api).name()));
}

absl::StatusOr<std::shared_ptr<GpuBackend>> Hardware::OpenGpu(gpu::Id id) const {
  SAMESEED_ASSIGN_OR_RETURN(gpu::Runtime* const runtime, RuntimeOf(id));
  std::unique_ptr<gpu::Device> device;
  const gpu::Error error = runtime->OpenDevice(id.ordinal, &device);
  if (!error.empty()) {
    return absl::UnavailableError(absl::StrCat("cannot open ", id.name(), ": ", error));
  }
  return GpuBackend::Create(std::move(device));
}

std::shared_ptr<Gpu> TrustedBackends::NewGpu(const Hardware& hardware, gpu::Id id) const {
  return std::make_shared<Gpu>(
      id, [hardware, id, cpu = kernels]() -> absl::StatusOr<std::shared_ptr<GpuBackend>> {
        SAMESEED_ASSIGN_OR_RETURN(std::shared_ptr<GpuBackend> gpu, hardware.OpenGpu(id));
        const SelfTestResult result = SelfTest(*cpu, gpu.get(), SelfTestDepth::kQuick);
        if (result.status.ok()) return gpu;
        const bool lasting = absl::IsDataLoss(result.status) || gpu->IsBroken();
        return lasting ? absl::DataLossError(Passes(result).message()) : result.status;
      });
}

absl::StatusOr<TrustedBackends> TrustedBackends::Find(const EngineOptions& options) {
  if (options.strict_device && !options.asks_for_gpu()) {
    return BadInput("--strict-device needs --device cuda or --device hip");
  }
  TrustedBackends trusted;
  SAMESEED_RETURN_IF_ERROR(FindCpu(options, trusted));
  if (options.asks_for_gpu()) {
    trusted.fallback = options.strict_device ? CpuFallback::kRefuse : CpuFallback::kWarn;
    const bool cuda = options.device == DeviceChoice::kCuda;
    SAMESEED_RETURN_IF_ERROR(
        At(cuda ? "cannot use CUDA" : "cannot use HIP",
           FindGpus(options, cuda ? gpu::Api::kCuda : gpu::Api::kHip, trusted)));
  } else if (options.device == DeviceChoice::kAuto &&
             options.expected_work / options.threads > kWorkInOneSecond) {
    trusted.thresholds = {kLeastGpuTask,
                          options.threads < kThreadsThatOutrunPcie ? kLeastGpuTask : UINT64_MAX};
    for (const gpu::Api api : gpu::kApis) FindGpus(options, api, trusted).IgnoreError();
  }
  return trusted;
}

}  // namespace sameseed
