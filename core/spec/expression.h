// The small Python-like language of initializers and `then` steps.
#ifndef SAMESEED_CORE_SPEC_EXPRESSION_H_
#define SAMESEED_CORE_SPEC_EXPRESSION_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/base/numbers.h"
#include "core/format/program.h"
#include "core/spec/shape.h"

namespace sameseed {

struct Argument {
  enum Kind { kNumber, kWord, kList };

  std::string keyword;  // Lower case; empty if positional.
  Kind kind = kNumber;
  std::vector<Number> numbers;  // One for kNumber; in row-major order for kList.
  Shape nesting;                // The shape of a list.
  std::string word;             // Lower case, without its quotes.
};

struct Call {
  std::string name;  // Lower case, without a trailing underscore.
  std::vector<Argument> arguments;
};

// Reads `name` or `name(arguments)`, working out the arithmetic in the arguments.
absl::StatusOr<Call> ParseCall(absl::string_view text);

// Reads an expression of x.
absl::StatusOr<format::Program> ParseStep(absl::string_view text);

// One spelling for all the ways to write a step. ParseStep reads it back exactly.
std::string FormatStep(const format::Program& program);

std::string FormatNumber(const Number& number);

}  // namespace sameseed

#endif  // SAMESEED_CORE_SPEC_EXPRESSION_H_
