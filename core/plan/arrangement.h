// One tensor made from others by moving elements about, as an expression in a layout says:
//
//   cat(0, q | reshape(8, -1, 64), k | permute(1, 0) | slice(0:4), full(0, 2, 64))
#ifndef SAMESEED_CORE_PLAN_ARRANGEMENT_H_
#define SAMESEED_CORE_PLAN_ARRANGEMENT_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/plan/plan.h"
#include "core/syntax/expression.h"

namespace sameseed {

// Immutable, and so thread-safe.
struct Arrangement {
  struct Operand {
    std::string name;  // As the expression has it, and so perhaps a tie's.
    std::shared_ptr<const Plan> plan;
    std::vector<IndexMap> maps;  // From its indices to those of the arranged tensor.
  };

  // Is asked once for each name.
  using Find = absl::FunctionRef<absl::StatusOr<std::shared_ptr<const Plan>>(const std::string&)>;

  static absl::StatusOr<std::shared_ptr<const Arrangement>> Parse(std::string expression, Find find,
                                                                  Budget& budget);

  std::string expression;
  std::vector<Operand> operands;
  Values values;
  uint64_t pieces = 0;      // What it and its operands take of a budget.
  uint64_t size_bound = 0;  // Of the expression and the operands, as SizeBound counts.
};

// The expression with the arithmetic in its braces worked out, as in layers.{i + 1}.weight.
absl::StatusOr<std::string> WithIndices(absl::string_view expression, Indices indices);

// The name, if an expression is nothing but one. Otherwise empty.
std::optional<std::string> LoneName(absl::string_view expression);

// Null unless the plan is of an arranged tensor.
const Arrangement* ArrangementOf(const Plan& plan);

// Null unless the plan has a global scale that comes from other values than its own.
const Arrangement* AmaxOf(const Plan& plan);

// Each tensor that an arranged plan names, in its expression or for its global scale, once.
std::vector<const Arrangement::Operand*> SourcesOf(const Plan& plan);

}  // namespace sameseed

#endif  // SAMESEED_CORE_PLAN_ARRANGEMENT_H_
