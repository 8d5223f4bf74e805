#include "core/engine/engine.h"

#include <cstdio>

#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/engine/cursor.h"
#include "core/engine/pipeline.h"
#include "core/engine/statistics.h"

namespace sameseed {
namespace {

constexpr uint64_t kUploadBytes = 16 << 20;

}  // namespace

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
      dispatcher_(*trusted_.kernels, trusted_.gpus, trusted_.thresholds, options_.warn),
      team_(options_.threads) {}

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
  StatisticsSink sink(tasks, bins);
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

absl::StatusOr<std::shared_ptr<GpuBackend>> Engine::GpuAt(int ordinal) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<GpuBackend>& gpu = callers_gpus_[ordinal];
  if (gpu == nullptr) {  // A failure is not kept: the GPU may only have been short of memory.
    SAMESEED_ASSIGN_OR_RETURN(gpu, trusted_.OpenTestedGpu(options_.hardware, ordinal));
  }
  return gpu;
}

absl::Status Engine::CheckDevice(int ordinal) { return GpuAt(ordinal).status(); }

absl::Status Engine::FillDevice(const Task& task, int ordinal, void* out, gpu::Stream stream) {
  SAMESEED_ASSIGN_OR_RETURN(const std::shared_ptr<GpuBackend> gpu, GpuAt(ordinal));
  const bool supported = gpu->Supports(task);
  // The GPU is used from this thread alone: its current device is the one that the caller chose.
  Dispatcher dispatcher(*trusted_.kernels, {gpu}, {}, options_.warn);
  ThreadTeam alone(1);
  const bool amax_on_gpu = task.plan->values_follow_words();
  Cursor cursor({&task, 1}, dispatcher, amax_on_gpu ? alone : team_,
                {.with_bytes = !supported,
                 .max_bytes = kUploadBytes,
                 .skipped_elements = 0,
                 .piece_limit = supported ? 0 : kUploadBytes});
  std::vector<uint8_t> staging;
  while (!cursor.done()) {
    SAMESEED_ASSIGN_OR_RETURN(const Batch batch, cursor.Next());
    for (const Batch::Item& item : batch.items) {
      uint8_t* to = static_cast<uint8_t*>(out) + item.offset();
      if (item.piece.range.size() == 0) continue;
      if (item.piece.zero) {
        const gpu::Error error = gpu->device().Zero(to, item.piece.bytes(), stream);
        if (!error.empty()) return absl::InternalError(absl::StrCat(gpu->name(), ": ", error));
      } else if (supported) {
        SAMESEED_RETURN_IF_ERROR(gpu->FillDevice(item.piece, to, stream));
      } else {
        staging.resize(item.piece.bytes());
        SAMESEED_RETURN_IF_ERROR(dispatcher.cpu().Fill(item.piece, staging.data(), nullptr));
        SAMESEED_RETURN_IF_ERROR(gpu->Upload(to, staging.data(), staging.size(), stream));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace sameseed
