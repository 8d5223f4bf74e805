// Starts GPUs on batches before anyone asks for them. A batch is too small to be worth a wait, so
// many go in one shipment, and the next shipment's kernels run while this one is copied.
#ifndef SAMESEED_CORE_ENGINE_LOOK_AHEAD_H_
#define SAMESEED_CORE_ENGINE_LOOK_AHEAD_H_

#include <deque>

#include "absl/functional/function_ref.h"
#include "core/engine/batch.h"

namespace sameseed {

// Not thread-safe.
class LookAhead {
 public:
  explicit LookAhead(Dispatcher& dispatcher) : dispatcher_(dispatcher) {}

  bool empty() const { return loads_.empty(); }

  // Whether a GPU would make any of this batch.
  bool Suits(const Batch& batch) const;

  // Whether the last load has been begun, and there is memory for another.
  bool wants_load() const { return loads_.size() == 1 && dispatcher_.HasRoomToShip(); }

  // Ships `first` with the batches that follow it. A batch without items ends the load early.
  void Load(Batch first, absl::FunctionRef<Batch()> next);

  // The batches leave in the order that they came.
  Batch Take();

 private:
  bool Suits(const Batch& batch, const Batch::Item& item) const;

  Dispatcher& dispatcher_;
  std::deque<std::deque<Batch>> loads_;  // None is empty.
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_LOOK_AHEAD_H_
