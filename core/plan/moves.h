// A tensor known only by where its elements come from, and the operations that move them about.
#ifndef SAMESEED_CORE_PLAN_MOVES_H_
#define SAMESEED_CORE_PLAN_MOVES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "core/index/view.h"
#include "core/plan/cutting.h"

namespace sameseed {

// Each operation means what PyTorch's of that name does. After an error, the tensor is of no use.
struct MovedTensor {
  // All of one input, which its patches then name as their source.
  static MovedTensor Of(uint32_t input, const Shape& shape);

  static absl::StatusOr<MovedTensor> Cat(int64_t axis, const std::vector<MovedTensor>& items,
                                         Budget& budget);
  static absl::StatusOr<MovedTensor> Stack(int64_t axis, std::vector<MovedTensor> items,
                                           Budget& budget);

  // One size may be -1, to be inferred.
  absl::Status Reshape(const std::vector<int64_t>& sizes);

  absl::Status Permute(const Axes& order, Budget& budget);
  absl::Status Take(const Subscript& subscript, Budget& budget);

  // Repeats along axes of size 1, and along new leading ones. A size of -1 keeps its axis as it is.
  absl::Status Expand(const std::vector<int64_t>& sizes, Budget& budget);

  Shape shape;
  std::vector<Patch> patches;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_PLAN_MOVES_H_
