// Shapes, and the parts of them that a caller can ask for.
#ifndef SAMESEED_CORE_INDEX_SHAPE_H_
#define SAMESEED_CORE_INDEX_SHAPE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace sameseed {

inline constexpr size_t kMaxRank = 16;
inline constexpr uint64_t kMaxElements = uint64_t{1} << 60;

// [begin, end).
struct Range {
  uint64_t size() const { return end - begin; }
  auto operator<=>(const Range&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm.

  uint64_t begin = 0;
  uint64_t end = 0;
};

using Shape = absl::InlinedVector<uint64_t, 4>;

// One range for each axis.
using Slice = absl::InlinedVector<Range, 2>;

// Negative axes count from the end.
using Axes = std::vector<int64_t>;

// Checks the limits on rank and size. Everything else here expects shapes that pass.
absl::Status CheckShape(const Shape& shape);
absl::Status CheckSlice(const Slice& slice, const Shape& shape);

// The same axes, counted from the start. Each must be one of `rank`, and come once.
absl::StatusOr<Axes> ResolveAxes(const Axes& axes, size_t rank);

uint64_t Elements(const Shape& shape);
uint64_t Elements(const Slice& slice);
Slice Whole(const Shape& shape);
Shape LocalShape(const Slice& slice);
Slice Intersect(const Slice& a, const Slice& b);

// The row-major `index` as one coordinate for each axis.
Shape Coordinates(const Shape& shape, uint64_t index);

// The items of a comma-separated list, which may be in brackets and may end in a comma. Any after
// the first kMaxRank + 1 stay together.
std::vector<absl::string_view> ListItems(absl::string_view text);

// Reads 4096,4096 or 4096x4096, bare or in brackets. "", "[]" and "()" are a scalar's shape.
absl::StatusOr<Shape> ParseShape(absl::string_view text);

std::string FormatShape(const Shape& shape);  // [2, 3]
std::string FormatSlice(const Slice& slice);  // 0:2,0:3

// A slice as typed, before it meets a shape. Omitted axes and ends are whole.
class SlicePattern {
 public:
  // Reads "0:128,:". A lone index i means i:i+1.
  static absl::StatusOr<SlicePattern> Parse(absl::string_view text);
  absl::StatusOr<Slice> Of(const Shape& shape) const;

 private:
  struct Axis {
    Range range;
    bool open_ended = false;
  };
  absl::InlinedVector<Axis, 2> axes_;
};

// One of `world` parts of an axis, split as PyTorch's DTensor splits it.
struct Shard {
  // Reads RANK/WORLD or RANK/WORLD@DIM.
  static absl::StatusOr<Shard> Parse(absl::string_view text);

  absl::Status Check() const;

  // A shape without the axis is given whole.
  Slice Of(const Shape& shape) const;

  // False where every rank gets the same part and this is not rank 0.
  bool CarriesShare(const Shape& shape) const;

  uint64_t rank = 0;
  uint64_t world = 1;
  uint64_t axis = 0;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_INDEX_SHAPE_H_
