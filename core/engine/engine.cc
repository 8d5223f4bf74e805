#include "core/engine/engine.h"

#include <cstdio>

#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/engine/device_memory.h"
#include "core/engine/pipeline.h"
#include "core/engine/statistics.h"

namespace sameseed {

absl::string_view Version() { return SAMESEED_VERSION; }

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(EngineOptions options) {
  if (options.threads == 0) options.threads = std::min(DefaultThreads(), kMaxThreads);
  SAMESEED_RETURN_IF_ERROR(At("threads", ParseThreads(absl::StrCat(options.threads)).status()));
  if (!options.warn) {
    options.warn = [](const std::string& message) {
      std::fprintf(stderr, "sameseed: WARNING: %s\n", message.c_str());
    };
  }
  SAMESEED_ASSIGN_OR_RETURN(TrustedBackends trusted, TrustedBackends::Find(options));
  return std::unique_ptr<Engine>(new Engine(std::move(options), std::move(trusted)));
}

Engine::Engine(EngineOptions options, TrustedBackends trusted)
    : options_(std::move(options)),
      trusted_(std::move(trusted)),
      dispatcher_(*trusted_.kernels, trusted_.gpus, trusted_.thresholds, options_.warn,
                  trusted_.fallback),
      team_(options_.threads) {
  for (const std::shared_ptr<Gpu>& gpu : trusted_.gpus) gpus_.emplace(gpu->id(), gpu);
}

absl::StatusOr<std::vector<Checksum>> Engine::Generate(absl::Span<const Task> tasks, Sink* sink,
                                                       const Progress& progress) {
  std::vector<Checksum> checksums(tasks.size());
  SAMESEED_RETURN_IF_ERROR(
      RunPipeline(tasks, dispatcher_, team_, sink, absl::MakeSpan(checksums), progress));
  return checksums;
}

absl::Status Engine::Fill(absl::Span<const Task> tasks, Sink& sink, const Progress& progress) {
  return RunPipeline(tasks, dispatcher_, team_, &sink, {}, progress);
}

absl::StatusOr<std::vector<Statistics>> Engine::Measure(absl::Span<const Task> tasks, uint32_t bins,
                                                        const Progress& progress) {
  SAMESEED_RETURN_IF_ERROR(CheckBins(bins));
  StatisticsSink sink(tasks, bins, dispatcher_.cpu().kernels());
  for (const uint64_t pass : {0, 1}) {
    SAMESEED_RETURN_IF_ERROR(Fill(tasks, sink, [&](uint64_t done, uint64_t total) {
      return progress ? progress(pass * CeilDivide(total, 2) + done / 2, total) : absl::OkStatus();
    }));
    sink.StartHistograms();
  }
  return sink.Take();
}

absl::StatusOr<std::vector<Capabilities>> Engine::Describe() {
  return std::vector<Capabilities>{capabilities()};
}

Capabilities Engine::capabilities() const {
  Capabilities self;
  self.version = std::string(Version());
  self.formats = {format::kVersion};
  for (const DtypeInfo& info : AllDtypes()) self.dtypes.emplace_back(info.name);
  for (const absl::string_view name : InitializerNames()) self.initializers.emplace_back(name);
  self.backends = dispatcher_.Reports();
  self.backends.insert(self.backends.end(), trusted_.rejected.begin(), trusted_.rejected.end());
  self.threads = team_.size();
  return self;
}

absl::StatusOr<GpuBackend*> Engine::OpenGpu(gpu::Id id) {
  MutexLock lock(mutex_);
  std::shared_ptr<Gpu>& gpu = gpus_[id];
  if (gpu == nullptr) gpu = trusted_.NewGpu(options_.hardware, id);
  lock.Unlock();
  return gpu->Open();
}

absl::StatusOr<GpuBackend*> Engine::OpenGpuFor(absl::Span<const Task> tasks,
                                               absl::Span<void* const> addresses, gpu::Id id,
                                               gpu::Stream stream) {
  SAMESEED_ASSIGN_OR_RETURN(gpu::Runtime* const runtime, options_.hardware.RuntimeOf(id));
  // Opening allocates memory, which would ruin a capture, so the checks come first.
  SAMESEED_RETURN_IF_ERROR(CheckCallersMemory(tasks, addresses, *runtime, id, stream));
  return OpenGpu(id);
}

absl::Status Engine::CheckDevice(gpu::Id id) { return OpenGpu(id).status(); }

absl::Status Engine::FillDevice(absl::Span<const Task> tasks, absl::Span<void* const> addresses,
                                gpu::Id id, gpu::Stream stream) {
  SAMESEED_ASSIGN_OR_RETURN(GpuBackend* const gpu, OpenGpuFor(tasks, addresses, id, stream));
  for (const Task& task : tasks) SAMESEED_RETURN_IF_ERROR(dispatcher_.AllowOnCpu(task));
  Dispatcher cpu(*trusted_.kernels, {}, {}, options_.warn);
  gpu::Queue queue = gpu->QueueOn(stream);
  return FillDeviceMemory(tasks, addresses, queue, cpu, team_);
}

absl::StatusOr<std::vector<Checksum>> Engine::HashDevice(absl::Span<const Task> tasks,
                                                         absl::Span<void* const> addresses,
                                                         gpu::Id id, gpu::Stream stream) {
  SAMESEED_ASSIGN_OR_RETURN(GpuBackend* const gpu, OpenGpuFor(tasks, addresses, id, stream));
  gpu::Queue queue = gpu->QueueOn(stream);
  return HashDeviceMemory(tasks, addresses, queue);
}

}  // namespace sameseed
