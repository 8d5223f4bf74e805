// A TensorSpec is what was asked for. A Plan is a spec that has been checked and has had its
// constants resolved; nothing after it validates anything.
#ifndef SAMESEED_CORE_SPEC_PLAN_H_
#define SAMESEED_CORE_SPEC_PLAN_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/format/distribution.h"
#include "core/format/philox.h"
#include "core/format/program.h"
#include "core/spec/dtype.h"
#include "core/spec/initializer.h"
#include "core/spec/shape.h"

namespace sameseed {

inline constexpr size_t kMaxNameBytes = 4096;

// An immutable list that is cheap to copy, since one manifest entry may name a million tensors.
template <typename T>
class SharedList {
 public:
  SharedList() = default;
  explicit SharedList(std::vector<T> items)
      : items_(items.empty() ? nullptr : std::make_shared<std::vector<T>>(std::move(items))) {}

  bool empty() const { return items_ == nullptr; }
  size_t size() const { return empty() ? 0 : items_->size(); }
  const T* begin() const { return empty() ? nullptr : items_->data(); }
  const T* end() const { return begin() + size(); }

 private:
  std::shared_ptr<const std::vector<T>> items_;
};

struct TensorSpec {
  std::string name;  // Only a label: set sequence.stream = StreamOf(name) for the usual values.
  Shape shape;
  Initializer init;
  SharedList<format::Program> steps;
  SharedList<uint64_t> zero_rows;
  Dtype dtype = Dtype::kF32;
  Scaling scaling = Scaling::kNone;
  format::Sequence sequence;
};

// Made by MakePlan, which also sorts zero_rows. Copies may be given another name and sequence.
struct Plan : TensorSpec {
  // Whether the seed, stream and offset make any difference.
  bool draws_words() const { return random || std::holds_alternative<init::Orthogonal>(init); }

  // Whether each value is ValueOf its own word, and so rises with it.
  bool values_follow_words() const { return random && steps.empty(); }

  // Whether its values take arithmetic, and are not just copies of numbers that the spec gives.
  bool computes() const { return draws_words() || !steps.empty(); }

  template <typename T>
  bool Is() const {
    return std::holds_alternative<T>(init);
  }

  bool random = false;  // Whether each element is ValueOf(distribution, its word).
  format::Distribution distribution;
};

// Errors begin with the name of the field at fault, as a manifest spells it.
absl::StatusOr<Plan> MakePlan(TensorSpec spec);

absl::Status CheckName(absl::string_view name);
absl::Status CheckFormat(uint64_t format);

// The stream that a tensor of this name draws from.
uint64_t StreamOf(absl::string_view name);

// Whether a value would become inf or NaN in a floating-point dtype.
bool Overflows(Dtype dtype, float value);

// A tensor's name as messages show it: nothing for an unnamed one.
std::string Label(absl::string_view name);

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_PLAN_H_
