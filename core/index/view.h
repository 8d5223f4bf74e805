// Some of a tensor's elements, seen as a tensor of their own, as NumPy's views are.
#ifndef SAMESEED_CORE_INDEX_VIEW_H_
#define SAMESEED_CORE_INDEX_VIEW_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/index/index_map.h"
#include "core/index/shape.h"

namespace sameseed {

struct View {
  // All of a tensor, in its own order.
  static View Of(const Shape& shape);

  // Whether it lies within a tensor of this many elements, and takes none of them twice.
  absl::Status Check(uint64_t elements) const;

  // `order` holds each axis once, counted from the start.
  View Permuted(const Axes& order) const;

  // From the tensor's flat indices to the view's own, and back. The view is not empty, and for the
  // way back it passes Check.
  IndexMap FromTensor() const;
  IndexMap ToTensor() const { return FromTensor().Inverse(); }

  // Pairs each of the tensor's indices that it takes with itself.
  IndexMap InPlace() const;

  uint64_t start = 0;  // The flat index of its first element.
  Shape shape;
  Shape strides;  // In elements, one for each axis.
};

// What stands between the brackets of Python's x[...].
class Subscript {
 public:
  // Reads "0:8:2, -1, ...". A lone index drops its axis.
  static absl::StatusOr<Subscript> Parse(absl::string_view text);

  // Unlike Python, it refuses a range that overruns its axis.
  absl::StatusOr<View> Of(const View& whole) const;

 private:
  struct Item {
    std::optional<int64_t> begin;
    std::optional<int64_t> end;
    int64_t step = 1;
    bool lone = false;
  };

  std::vector<Item> items_;
  std::optional<size_t> ellipsis_;  // How many items come before it.
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_INDEX_VIEW_H_
