// A back end turns pieces of tasks into bytes and checksums.
#ifndef SAMESEED_CORE_BACKEND_BACKEND_H_
#define SAMESEED_CORE_BACKEND_BACKEND_H_

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/backend/checksum.h"
#include "core/spec/task.h"

namespace sameseed {

// What the scales of consecutive groups are worked out from. GridOf numbers the groups.
struct Scales {
  uint64_t first_group = 0;
  std::vector<uint32_t> amax;  // As in an AmaxTable.
  float global = 1;
};

// The f32 values of a source whose elements have to be worked out together. Thread-safe.
class Table {
 public:
  virtual ~Table() = default;
  virtual void Read(Range indices, float* out) const = 0;
};

// Consecutive values of a slice that have been made beforehand, in the PlainDtype.
struct GatheredValues {
  Range range;
  std::unique_ptr<uint8_t[]> bytes;
};

// Consecutive elements of a task's region. How a task is cut into pieces never changes a bit.
struct Piece {
  // The longest piece from the start of `range` that crosses no multiple of `limit`.
  static Piece First(const Task& task, Range range, uint64_t limit) {
    return {&task, {range.begin, std::min(range.end, (range.begin / limit + 1) * limit)}};
  }

  uint64_t bytes() const { return task->BytesOf(range.size()); }

  // The patches that the piece covers. The piece must be of values, and not of scales.
  std::vector<Patch> patches() const {
    return task->values().PatchesIn(task->slice, task->Unpacked(range));
  }

  const Task* task = nullptr;
  Range range;
  std::shared_ptr<const Scales> scales;
  // By the position of their source, for those of its sources that need one.
  std::map<uint32_t, std::shared_ptr<const Table>> tables;
  // If this is set, it holds all of the piece's values, and there are no tables.
  std::shared_ptr<const GatheredValues> gathered;
};

// The greatest magnitudes found so far in consecutive groups, as the bits of f32 values. A maximum
// does not depend on order, so any number of threads may raise them. One that has all of a group
// may simply write its entry.
struct AmaxTable {
  void Raise(uint64_t group, uint32_t magnitude) const {
    uint32_t* slot = &bits[group - first_group];
    uint32_t seen = __atomic_load_n(slot, __ATOMIC_RELAXED);
    while (seen < magnitude && !__atomic_compare_exchange_n(slot, &seen, magnitude, true,
                                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
  }

  uint64_t first_group = 0;
  absl::Span<uint32_t> bits;
};

// Every method is thread-safe. INVALID_ARGUMENT blames the request, and any other error the device.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string name() const = 0;

  // Writes a piece's bytes to host memory at `out`, and its checksum to `checksum`. Either may be
  // null.
  virtual absl::Status Fill(const Piece& piece, uint8_t* out, Checksum* checksum) = 0;

  // Raises `table` by the unscaled values of a piece.
  virtual absl::Status FindAmax(const Piece& piece, const AmaxTable& table) = 0;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_BACKEND_BACKEND_H_
