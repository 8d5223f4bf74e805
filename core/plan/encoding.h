// How values are stored: in which dtype, in how many bytes, and with what scales beside them.
// Nothing else converts between elements and bytes.
#ifndef SAMESEED_CORE_PLAN_ENCODING_H_
#define SAMESEED_CORE_PLAN_ENCODING_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/format/scaling.h"
#include "core/index/shape.h"
#include "core/plan/dtype.h"

namespace sameseed {

// The bytes that hold this many elements, and the whole elements that this many bytes hold.
uint64_t BytesOf(Dtype dtype, uint64_t elements);
uint64_t ElementsIn(Dtype dtype, uint64_t bytes);

// Some elements of a stored tensor, and all that is needed to checksum their bytes.
struct Region {
  static Region All(Dtype dtype, const Shape& shape) {
    return {dtype, shape, Whole(shape), true, Whole(shape)};
  }
  bool whole() const { return slice == Whole(shape); }
  uint64_t bytes() const { return BytesOf(dtype, Elements(slice)); }

  Dtype dtype = Dtype::kF32;
  Shape shape;  // Of the whole tensor.
  Slice slice;
  // The elements that count in the share. `owned` is less than the slice only for scales, which
  // count where their group's first element is.
  bool carries_share = true;
  Slice owned;
};

// The tensors that an encoding stores. This is sameseed.v1.Part.
enum class Part : uint8_t { kValues, kScales, kGlobalScale };

// Shapes and slices here are those of the values, whichever part is asked about.
struct Encoding {
  bool operator==(const Encoding&) const = default;

  // Whether the dtype and the scaling go together.
  absl::Status CheckPair() const;

  // Whether it can store a tensor of this shape. The other methods expect that it can.
  absl::Status Check(const Shape& shape) const;

  // Refuses a slice that would split a stored element, or a block of mx:blocks.
  absl::Status CheckCut(const Slice& slice) const;

  bool scaled() const { return scaling != Scaling::kNone; }
  bool has_global_scale() const { return !Info(scaling).global_ending.empty(); }

  // 4-bit values are packed along the last axis. This is the dtype of the stored elements, how many
  // values each holds, and the values that a slice of them holds.
  Dtype stored_dtype() const {
    return dtype == Dtype::kF4E2m1fn ? Dtype::kU8 : dtype == Dtype::kI4 ? Dtype::kI32 : dtype;
  }
  uint64_t packing() const { return dtype == Dtype::kF4E2m1fn ? 2 : dtype == Dtype::kI4 ? 8 : 1; }
  Slice Unpacked(Slice stored) const;

  // Whether it stores exact integers or words, rather than f32 values.
  bool exact() const { return Info(dtype).is_integer(); }

  // Whether a value would be stored as inf or NaN.
  bool Overflows(float value) const;

  // The same scaling in another dtype, if that dtype can have it.
  Encoding WithDtype(Dtype other) const;

  // What it stores, in order. The values come first.
  absl::Span<const Part> parts() const;

  std::string NameOf(Part part, absl::string_view name) const;
  Region RegionOf(Part part, const Shape& shape, const Slice& slice, bool carries_share) const;

  // The slice of the values for which RegionOf gives `stored`, which is not empty. It gives more
  // only if `stored` cuts a block of mx:blocks.
  Slice ValuesBehind(Part part, const Shape& shape, const Slice& stored) const;

  // The least slice of whole scaling groups that holds `slice`.
  Slice WholeGroups(const Shape& shape, const Slice& slice) const;

  // Numbers the groups that a slice touches as its scales are stored.
  format::GroupGrid GridOf(const Shape& shape, const Slice& slice) const;

  Dtype dtype = Dtype::kF32;
  Scaling scaling = Scaling::kNone;
};

// The dtypes that go with a scaling, as a message names them.
absl::string_view DtypesFor(Scaling scaling);

// Every name that some scaling would give to the scales, or the global scale, of a tensor that is
// stored in this dtype.
std::vector<std::string> NamesOfScales(absl::string_view name, Dtype stored);

}  // namespace sameseed

#endif  // SAMESEED_CORE_PLAN_ENCODING_H_
