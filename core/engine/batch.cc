#include "core/engine/batch.h"

#include <cstdlib>

#include "core/base/arithmetic.h"
#include "core/base/status.h"

namespace sameseed {

absl::Status Batch::Compute(Dispatcher& dispatcher, uint8_t* buffer, Sink* sink) {
  for (Item& item : items) {
    if (item.piece.range.size() == 0) continue;
    uint8_t* out = sink != nullptr ? sink->Address(item.task) + item.offset() : buffer;
    SAMESEED_RETURN_IF_ERROR(dispatcher.Fill(item.piece, std::exchange(item.receipt, {}), out,
                                             with_checksums ? &item.checksum : nullptr));
    if (buffer != nullptr) buffer += item.piece.bytes();
    // A batch may now wait long for a slow reader, and should not keep these alive.
    item.piece.tables.clear();
    item.piece.scales = nullptr;
    item.piece.gathered = nullptr;
  }
  return absl::OkStatus();
}

absl::Status Batch::WriteTo(Sink& sink, const uint8_t* buffer) const {
  for (const Item& item : items) {
    const size_t size = item.piece.bytes();
    if (size > 0) SAMESEED_RETURN_IF_ERROR(sink.Write(item.task, item.offset(), {buffer, size}));
    buffer += size;
  }
  return absl::OkStatus();
}

void Batch::AddTo(absl::Span<Checksum> checksums) const {
  for (const Item& item : items) {
    checksums[item.task].Add(item.checksum,
                             item.piece.task->bytes() - item.offset() - item.piece.bytes());
  }
}

std::shared_ptr<uint8_t> AllocateBuffer(size_t size) {
  return {static_cast<uint8_t*>(std::aligned_alloc(64, CeilDivide(size + 1, 64) * 64)), std::free};
}

}  // namespace sameseed
