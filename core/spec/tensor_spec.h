// One tensor, as it was asked for.
#ifndef SAMESEED_CORE_SPEC_TENSOR_SPEC_H_
#define SAMESEED_CORE_SPEC_TENSOR_SPEC_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "core/base/shared_list.h"
#include "core/format/philox.h"
#include "core/format/program.h"
#include "core/index/shape.h"
#include "core/index/view.h"
#include "core/plan/dtype.h"
#include "core/spec/initializer.h"
#include "core/syntax/name_pattern.h"

namespace sameseed {

inline constexpr size_t kMaxParts = 4096;

// Some of a tensor's elements, with an initializer of their own, or further steps, or both.
struct TensorPart {
  View view;
  std::optional<Initializer> init;
  SharedList<format::Program> steps;
};

// Scales a tensor so that its L2 norms along some axes are all `to`.
struct Normalize {
  Axes axes;
  double to = 1;
};

// Its stages come in this order: init, steps, parts, zero_rows, normalize.
struct TensorSpec {
  std::string name;  // Only a label: set sequence.stream = StreamOf(name) for the usual values.
  Shape shape;
  Initializer init;
  SharedList<format::Program> steps;
  SharedList<uint64_t> zero_rows;
  Dtype dtype = Dtype::kF32;
  Scaling scaling = Scaling::kNone;
  format::Sequence sequence;
  SharedList<TensorPart> parts;
  std::shared_ptr<const Normalize> normalize;
};

// Refuses a format that this release does not know.
absl::Status CheckFormat(uint64_t format);

// The stream that a tensor of this name draws from.
uint64_t StreamOf(absl::string_view name);

// A tensor's name as messages show it: nothing for an unnamed one.
std::string Label(absl::string_view name);

// About how many bytes a spec takes as a message or as text: never far too few.
uint64_t SizeBound(const TensorSpec& spec);

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_TENSOR_SPEC_H_
