// Generation in this process.
#ifndef SAMESEED_CORE_ENGINE_ENGINE_H_
#define SAMESEED_CORE_ENGINE_ENGINE_H_

#include <map>
#include <memory>

#include "core/base/mutex.h"
#include "core/engine/dispatcher.h"
#include "core/engine/generator.h"
#include "core/engine/hardware.h"
#include "core/engine/parallel.h"

namespace sameseed {

// This release's version number.
absl::string_view Version();

class Engine final : public Generator {
 public:
  // Self-tests the back ends that it will use.
  static absl::StatusOr<std::unique_ptr<Engine>> Create(EngineOptions options = {});

  absl::StatusOr<std::vector<Checksum>> Generate(absl::Span<const Task> tasks, Sink* sink,
                                                 const Progress& progress) override;
  absl::StatusOr<std::vector<Statistics>> Measure(absl::Span<const Task> tasks, uint32_t bins,
                                                  const Progress& progress) override;
  absl::StatusOr<std::vector<Capabilities>> Describe() override;

  Capabilities capabilities() const;

  // Saves the cost of the checksums.
  absl::Status Fill(absl::Span<const Task> tasks, Sink& sink, const Progress& progress) override;

  // Writes each task's bytes at its address in the memory of a GPU, in the order of the caller's
  // stream. It takes a few launches in all, and waits for the stream only if there are steps. What
  // the GPU cannot generate is made on the CPU and copied. Memory that is not on that GPU is
  // refused, and so is a stream that is being captured into a graph. After any other error the
  // memory's contents are undefined.
  absl::Status FillDevice(absl::Span<const Task> tasks, absl::Span<void* const> addresses,
                          gpu::Id id, gpu::Stream stream);
  absl::Status FillDevice(const Task& task, gpu::Id id, void* out, gpu::Stream stream) {
    return FillDevice({&task, 1}, {&out, 1}, id, stream);
  }

  // The checksums of the bytes that are at those addresses, worked out on that GPU. It waits for
  // the stream.
  absl::StatusOr<std::vector<Checksum>> HashDevice(absl::Span<const Task> tasks,
                                                   absl::Span<void* const> addresses, gpu::Id id,
                                                   gpu::Stream stream);

  // Whether those can use that GPU: it opens, and passes its self-test.
  absl::Status CheckDevice(gpu::Id id);

  // For schedulers other than this one: see cursor.h.
  Dispatcher& dispatcher() { return dispatcher_; }
  ThreadTeam& team() { return team_; }

 private:
  Engine(EngineOptions options, TrustedBackends trusted);

  absl::StatusOr<GpuBackend*> OpenGpu(gpu::Id id);

  // Checks what a caller has handed over, and then opens the GPU.
  absl::StatusOr<GpuBackend*> OpenGpuFor(absl::Span<const Task> tasks,
                                         absl::Span<void* const> addresses, gpu::Id id,
                                         gpu::Stream stream);

  const EngineOptions options_;
  const TrustedBackends trusted_;
  Dispatcher dispatcher_;
  ThreadTeam team_;
  absl::Mutex mutex_;
  std::map<gpu::Id, std::shared_ptr<Gpu>> gpus_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_ENGINE_H_
