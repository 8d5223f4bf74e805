// The one interface behind which local and remote generation stand.
#ifndef SAMESEED_CORE_ENGINE_GENERATOR_H_
#define SAMESEED_CORE_ENGINE_GENERATOR_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/backend/checksum.h"
#include "core/spec/task.h"

namespace sameseed {

// Where the bytes go. They are only known to be right once Generate has returned OK.
class Sink {
 public:
  virtual ~Sink() = default;

  // If true, Write is called in order and one call at a time. Otherwise it is called from many
  // threads at once, in any order.
  virtual bool ordered() const { return false; }

  // `offset` counts from the start of the task's range. Elements are never split.
  virtual absl::Status Write(size_t task, uint64_t offset, absl::Span<const uint8_t> bytes) = 0;

  // A sink that is plain memory returns each task's address, and may then be filled in place with
  // no call of Write.
  virtual uint8_t* Address(size_t /*task*/) { return nullptr; }
};

// Told how many bytes are done out of how many, one call at a time, from any thread. Returning an
// error stops the work with that error.
using Progress = std::function<absl::Status(uint64_t done, uint64_t total)>;

inline constexpr uint32_t kDefaultBins = 32;
inline constexpr uint32_t kMaxBins = 4096;

// Statistics of the stored values. With no elements, everything is zero.
struct Statistics {
  bool operator==(const Statistics&) const = default;

  uint64_t count = 0;
  double min = 0;
  double max = 0;
  double amax = 0;
  double mean = 0;
  double std = 0;                   // Of the population.
  std::vector<uint64_t> histogram;  // Equal bins from min to max.
};

struct BackendReport {
  std::string name;
  bool in_use = false;
  std::string problem;  // Why it was set aside, if it was.
};

struct Capabilities {
  std::string address;  // Empty in process.
  std::string problem;  // Why a server could not be asked, in which case the rest is empty.
  std::string version;
  std::vector<uint32_t> formats;
  std::vector<std::string> dtypes;
  std::vector<std::string> initializers;
  std::vector<BackendReport> backends;
  uint32_t threads = 0;
  uint64_t max_work = 0;  // Of one request; 0 for no limit.
};

// Every method is thread-safe, and returns one result for each task.
class Generator {
 public:
  virtual ~Generator() = default;

  // With a null sink, only the checksums are made.
  virtual absl::StatusOr<std::vector<Checksum>> Generate(absl::Span<const Task> tasks, Sink* sink,
                                                         const Progress& progress) = 0;

  // Generate, for a caller that has no use for the checksums.
  virtual absl::Status Fill(absl::Span<const Task> tasks, Sink& sink, const Progress& progress) {
    return Generate(tasks, &sink, progress).status();
  }

  virtual absl::StatusOr<std::vector<Statistics>> Measure(absl::Span<const Task> tasks,
                                                          uint32_t bins,
                                                          const Progress& progress) = 0;

  // One entry for each machine that would do the work.
  virtual absl::StatusOr<std::vector<Capabilities>> Describe() = 0;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_GENERATOR_H_
