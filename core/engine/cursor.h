// Walks through tasks and deals them out as batches. The engine's pipeline and the server's calls
// both run on this.
#ifndef SAMESEED_CORE_ENGINE_CURSOR_H_
#define SAMESEED_CORE_ENGINE_CURSOR_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "core/engine/look_ahead.h"
#include "core/engine/parallel.h"
#include "core/engine/scale_window.h"
#include "core/engine/tables.h"

namespace sameseed {

// Not thread-safe. The tasks, the dispatcher and the team must outlive it and its batches.
class Cursor {
 public:
  struct Options {
    bool with_bytes = true;
    bool with_checksums = true;
    uint64_t max_bytes = 1 << 20;  // Of a batch that has bytes; a power of two.
    // This many elements of the first task go in batches without bytes, to resume a stream.
    uint64_t skipped_elements = 0;
  };

  Cursor(absl::Span<const Task> tasks, Dispatcher& dispatcher, ThreadTeam& team, Options options);

  // The most memory that preparing any of the tasks takes.
  static uint64_t MemoryNeeded(absl::Span<const Task> tasks);

  bool done() const { return all_cut() && ahead_.empty(); }

  // Takes a bounded time. The batch has no items if the time went on what has to come before the
  // next piece: tables or scales to work out.
  absl::StatusOr<Batch> Next();

 private:
  bool all_cut() const { return task_ == tasks_.size(); }

  // As many pieces as make a batch, but none from past one that needs Prepare.
  Batch CutBatch();

  // The next piece. Empty if something that it needs is not done, for which there is Prepare.
  std::optional<Piece> Cut(bool with_bytes);
  absl::Status Prepare();
  void MoveOn(uint64_t position);

  const absl::Span<const Task> tasks_;
  Dispatcher& dispatcher_;
  ThreadTeam& team_;
  const Options options_;
  size_t task_ = 0;
  uint64_t position_;
  Tables tables_;
  LookAhead ahead_;
  std::optional<ScaleWindow> window_;
  absl::flat_hash_map<const void*, uint32_t> whole_amaxes_;  // By AmaxKeyOf.
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_CURSOR_H_
