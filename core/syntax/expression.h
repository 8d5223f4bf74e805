// The small Python-like language of initializers and `then` steps.
#ifndef SAMESEED_CORE_SYNTAX_EXPRESSION_H_
#define SAMESEED_CORE_SYNTAX_EXPRESSION_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/base/numbers.h"
#include "core/format/program.h"
#include "core/index/shape.h"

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

// What i, j and k stand for: the numbers that a tensor's name takes from its first three ranges.
struct Indices {
  Shape numbers;
  bool used = false;  // Set once an expression has read any.
};

// Reads `name` or `name(arguments)`, working out the arithmetic in the arguments.
absl::StatusOr<Call> ParseCall(absl::string_view text, Indices* indices = nullptr);

// Reads an expression of x.
absl::StatusOr<format::Program> ParseStep(absl::string_view text, Indices* indices = nullptr);

// Reads an expression that has no x. For ParseInteger, it must come to a whole number.
absl::StatusOr<Number> ParseArithmetic(absl::string_view text, Indices* indices = nullptr);
absl::StatusOr<int64_t> ParseInteger(absl::string_view text, Indices* indices = nullptr);

// One spelling for all the ways to write a step. ParseStep reads it back exactly.
std::string FormatStep(const format::Program& program);

std::string FormatNumber(const Number& number);

}  // namespace sameseed

#endif  // SAMESEED_CORE_SYNTAX_EXPRESSION_H_
