#include "core/engine/look_ahead.h"

#include <algorithm>

#include "core/plan/work.h"

namespace sameseed {
namespace {

// A load ends with the batch that reaches either limit, or kGpuPieceWork.
constexpr uint64_t kLoadBytes = 16 << 20;
constexpr size_t kLoadItems = 4096;

}  // namespace

bool LookAhead::Suits(const Batch& batch, const Batch::Item& item) const {
  return item.piece.range.size() > 0 && dispatcher_.PrefersGpu(*item.piece.task, batch.with_bytes);
}

bool LookAhead::Suits(const Batch& batch) const {
  return dispatcher_.has_gpus() &&
         std::any_of(batch.items.begin(), batch.items.end(),
                     [&](const Batch::Item& item) { return Suits(batch, item); });
}

void LookAhead::Load(Batch first, absl::FunctionRef<Batch()> next) {
  if (first.items.empty()) return;
  std::deque<Batch>& load = loads_.emplace_back();
  std::vector<gpu::Order> orders;
  std::vector<Receipt*> receipts;
  uint64_t bytes = 0;
  uint64_t work = 0;
  size_t items = 0;
  for (Batch cut = std::move(first); !cut.items.empty(); cut = next()) {
    Batch& batch = load.emplace_back(std::move(cut));
    for (Batch::Item& item : batch.items) {
      if (!Suits(batch, item)) continue;
      orders.push_back({&item.piece, batch.with_bytes});
      receipts.push_back(&item.receipt);
      work += item.piece.range.size() * ElementCost(*item.piece.task);
    }
    if (batch.with_bytes) bytes += batch.bytes;
    items += batch.items.size();
    if (bytes >= kLoadBytes || items >= kLoadItems || work >= kGpuPieceWork) break;
    if (!dispatcher_.HasRoomToShip()) break;
  }
  Receipt receipt = dispatcher_.Ship(orders, load.front().with_checksums);
  for (Receipt* each : receipts) {
    *each = receipt;
    ++receipt.index;
  }
}

Batch LookAhead::Take() {
  Batch batch = std::move(loads_.front().front());
  loads_.front().pop_front();
  if (loads_.front().empty()) loads_.pop_front();
  return batch;
}

}  // namespace sameseed
