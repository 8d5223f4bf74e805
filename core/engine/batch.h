// About one chunk's work: part of a large tensor, or many small ones.
#ifndef SAMESEED_CORE_ENGINE_BATCH_H_
#define SAMESEED_CORE_ENGINE_BATCH_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "core/engine/dispatcher.h"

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
    Receipt receipt;  // Set if a GPU has already started on the piece.
  };

  // Fills the items, side by side at `buffer` or else at their addresses in `sink`. Both are null
  // for checksums alone. Different batches may be computed at once.
  absl::Status Compute(Dispatcher& dispatcher, uint8_t* buffer, Sink* sink);

  // Once computed, gives the bytes in `buffer` to a sink.
  absl::Status WriteTo(Sink& sink, const uint8_t* buffer) const;

  // Once computed, adds each item's checksum to its task's.
  void AddTo(absl::Span<Checksum> checksums) const;

  std::vector<Item> items;  // Every task has at least one, even if it is empty.
  uint64_t bytes = 0;
  bool with_bytes = false;
  bool with_checksums = true;
};

// Memory for batches to be made in, aligned to a cache line. Null if there is none to be had.
std::shared_ptr<uint8_t> AllocateBuffer(size_t size);

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_BATCH_H_
