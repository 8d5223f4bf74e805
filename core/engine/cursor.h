// Walks through tasks and deals them out as batches of about one chunk's work: part of a large
// tensor, or many small ones. The engine's pipeline and the server's calls both run on this.
#ifndef SAMESEED_CORE_ENGINE_CURSOR_H_
#define SAMESEED_CORE_ENGINE_CURSOR_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "core/engine/dispatcher.h"
#include "core/engine/parallel.h"
#include "core/engine/scale_window.h"
#include "core/engine/tables.h"

namespace sameseed {

struct Batch {
  struct Item {
    uint64_t offset() const {
      return piece.task->BytesOf(piece.range.begin - piece.task->range.begin);
    }
    bool last() const { return piece.range.end == piece.task->range.end; }

    size_t task = 0;
    Piece piece;
    Checksum checksum;
  };

  // Fills the items, side by side at `buffer` or else at their addresses in `sink`. Both are null
  // for checksums alone. Different batches may be computed at once.
  absl::Status Compute(Dispatcher& dispatcher, uint8_t* buffer, Sink* sink, bool with_checksums);

  // Once computed, gives the bytes in `buffer` to a sink.
  absl::Status WriteTo(Sink& sink, const uint8_t* buffer) const;

  // Once computed, adds each item's checksum to its task's.
  void AddTo(absl::Span<Checksum> checksums) const;

  std::vector<Item> items;  // Every task has at least one, even if it is empty.
  uint64_t bytes = 0;
  bool with_bytes = false;
};

// Not thread-safe. The tasks, the dispatcher and the team must outlive it and its batches.
class Cursor {
 public:
  struct Options {
    bool with_bytes = true;
    uint64_t max_bytes = 1 << 20;  // Of a batch that has bytes; a power of two.
    // This many elements of the first task go in batches without bytes, to resume a stream.
    uint64_t skipped_elements = 0;
    uint64_t piece_limit = 0;  // In place of the dispatcher's, if not 0.
  };

  Cursor(absl::Span<const Task> tasks, Dispatcher& dispatcher, ThreadTeam& team, Options options);

  // The most memory that preparing any of the tasks takes.
  static uint64_t MemoryNeeded(absl::Span<const Task> tasks);

  bool done() const { return task_ == tasks_.size(); }

  // Takes a bounded time. The batch has no items if the time went on what has to come before the
  // next piece: tables or scales to work out.
  absl::StatusOr<Batch> Next();

 private:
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
  std::optional<ScaleWindow> window_;
  absl::flat_hash_map<const void*, uint32_t> whole_amaxes_;  // By AmaxKeyOf.
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_CURSOR_H_
