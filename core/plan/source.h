// A source is a function from a flat index to an f32, a word or an exact integer. It has no dtype.
#ifndef SAMESEED_CORE_PLAN_SOURCE_H_
#define SAMESEED_CORE_PLAN_SOURCE_H_

#include <memory>
#include <variant>

#include "absl/status/statusor.h"
#include "core/base/shared_list.h"
#include "core/format/distribution.h"
#include "core/format/philox.h"
#include "core/format/program.h"
#include "core/index/index_map.h"
#include "core/index/shape.h"
#include "core/spec/initializer.h"

namespace sameseed {

class Values;

struct Source {
  // The norm of each row of the input.
  struct RowNorms {};

  // The input, with each row scaled to the norm `to`.
  struct NormalizedRows {
    double to;
    // The input's patches as the tensor had them, which is the quickest order to read them in, and
    // the map from that tensor's indices to the input's.
    std::shared_ptr<const Values> tensor;
    std::shared_ptr<const IndexMap> to_input;
  };

  // A distribution gives each element the ValueOf its own word.
  using Rule = std::variant<format::Distribution, init::Constant, init::Literal, init::Eye,
                            init::Dirac, init::Orthogonal, RowNorms, NormalizedRows>;

  // The rule for an initializer that has been resolved. Fails if f32 cannot express it. Call it in
  // the default floating-point environment.
  static absl::StatusOr<Rule> RuleOf(const Initializer& resolved);

  template <typename T>
  bool Is() const {
    return std::holds_alternative<T>(rule);
  }

  // Null unless its rule is a distribution.
  const format::Distribution* distribution() const {
    return std::get_if<format::Distribution>(&rule);
  }

  bool gives_words() const {
    return distribution() != nullptr && distribution()->kind == format::Distribution::kBits;
  }

  bool has_steps() const { return !steps.empty(); }

  // Whether the seed, stream and offset make any difference.
  bool draws_words() const;

  // Whether each value is ValueOf its own word, and so rises with it.
  bool values_follow_words() const { return distribution() != nullptr && steps.empty(); }

  // Whether its values take arithmetic, and are not just copies of numbers that the spec gives.
  bool computes() const { return distribution() != nullptr || needs_table() || has_steps(); }

  // Whether its elements depend on each other, so that a table must be worked out before any is
  // read.
  bool needs_table() const { return input != nullptr; }

  // What one element takes, in sixteenths of the work of a plain normal one. A table is extra.
  uint64_t Cost() const;

  Shape shape;
  Rule rule;
  SharedList<format::Program> steps;  // Applied to what the rule gives.
  format::Sequence sequence;
  // The matrix of f32 values that a table is worked out from: for orthogonal, its normal values.
  std::shared_ptr<const Values> input;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_PLAN_SOURCE_H_
