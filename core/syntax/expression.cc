#include "core/syntax/expression.h"

#include <array>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "core/base/float_environment.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

using format::Op;
using format::Program;

constexpr int kMaxNesting = 32;

struct Spelling {
  Op op;
  absl::string_view text;
  int precedence;  // 0 for a function.
};

constexpr int kSum = 1;
constexpr int kProduct = 2;
constexpr int kAtom = 3;

constexpr std::array<Spelling, 10> kSpellings = {{
    {Op::kAdd, "+", kSum},
    {Op::kSubtract, "-", kSum},
    {Op::kMultiply, "*", kProduct},
    {Op::kDivide, "/", kProduct},
    {Op::kSqrt, "sqrt", 0},
    {Op::kExp, "exp", 0},
    {Op::kExpm1, "expm1", 0},
    {Op::kLog, "log", 0},
    {Op::kMin, "min", 0},
    {Op::kMax, "max", 0},
}};

// A number, unless it depends on x and so has code.
struct Term {
  Program Code() const { return code.empty() ? Program{{Op::kConstant, number.real}} : code; }

  Number number;
  Program code;
};

// Integers stay exact, as in Python, while they fit in 96 bits.
Number Fold(Op op, const Number& a, const Number& b) {
  if (a.integer && op == Op::kNegate) return Number::Integer(-*a.integer);
  if (a.integer && b.integer) {
    const __int128 i = *a.integer;
    const __int128 j = *b.integer;
    __int128 exact = op == Op::kAdd ? i + j : i - j;
    if (op == Op::kMin || op == Op::kMax) return (i < j) == (op == Op::kMin) ? a : b;
    const bool have = op == Op::kAdd || op == Op::kSubtract ||
                      (op == Op::kMultiply && !__builtin_mul_overflow(i, j, &exact));
    if (have && (exact >> 96 == 0 || exact >> 96 == -1)) return Number::Integer(exact);
  }
  return Number::Real(format::Apply(op, a.real, b.real));
}

absl::StatusOr<Term> Combine(Op op, const Term& a, const Term& b = {}) {
  if (a.code.empty() && b.code.empty()) {
    const Number number = Fold(op, a.number, b.number);
    if (std::isnan(number.real)) return BadInput("the arithmetic gives NaN");
    return Term{number, {}};
  }
  Program code = a.Code();
  if (format::IsBinary(op)) {
    const Program right = b.Code();
    code.insert(code.end(), right.begin(), right.end());
  }
  code.push_back({op});
  if (code.size() > format::kMaxProgramLength) {
    return BadInput("the step is over the limit of ", format::kMaxProgramLength,
                    " operations and operands");
  }
  return Term{{}, std::move(code)};
}

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.'; }

class Parser {
 public:
  Parser(absl::string_view text, bool allow_x, Indices* indices)
      : rest_(text), allow_x_(allow_x), indices_(indices) {}

  absl::StatusOr<Call> WholeCall() {
    Call call;
    const std::string written = Name();
    absl::string_view name = written;
    if (name.empty()) return Expected("an initializer, such as normal(std=0.02),");
    for (const char* module : {"torch.", "nn.", "init."}) absl::ConsumePrefix(&name, module);
    absl::ConsumeSuffix(&name, "_");
    call.name = std::string(name);
    if (Take("(")) {
      while (!Take(")")) {
        if (call.arguments.size() == 16) return BadInput("there are too many arguments");
        SAMESEED_ASSIGN_OR_RETURN(call.arguments.emplace_back(), OneArgument());
        if (!Take(",") && !Sees(")")) return Expected("\",\" or \")\"");
      }
    }
    SAMESEED_RETURN_IF_ERROR(End());
    return call;
  }

  absl::StatusOr<Term> WholeExpression() {
    SAMESEED_ASSIGN_OR_RETURN(Term term, Expression(0));
    SAMESEED_RETURN_IF_ERROR(End());
    return term;
  }

 private:
  bool Sees(absl::string_view token) {
    do {
      rest_ = absl::StripLeadingAsciiWhitespace(rest_);
    } while (absl::ConsumePrefix(&rest_, "\u00a0"));
    return absl::StartsWith(rest_, token);
  }

  bool Take(absl::string_view token) { return Sees(token) && absl::ConsumePrefix(&rest_, token); }

  absl::Status Expected(absl::string_view what) {
    if (Sees("**") || Sees("^")) return BadInput("there is no power operator; use sqrt or exp");
    return BadInput("expected ", what, rest_.empty() ? " at the end" : " at " + Excerpt(rest_));
  }

  absl::Status End() { return Sees("") && rest_.empty() ? absl::OkStatus() : Expected("the end"); }

  absl::string_view TakeFirst(size_t length) {
    const absl::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  // Empty, taking nothing, if no name comes next.
  std::string Name() {
    size_t length = 0;
    if (Sees("") && !rest_.empty() && absl::ascii_isalpha(rest_[0])) {
      while (length < rest_.size() && IsNameCharacter(rest_[length])) ++length;
    }
    return absl::AsciiStrToLower(TakeFirst(length));
  }

  absl::StatusOr<Argument> OneArgument() {
    Argument argument;
    Parser ahead = *this;
    if (std::string keyword = ahead.Name(); !keyword.empty() && ahead.Take("=")) {
      argument.keyword = std::move(keyword);
      *this = ahead;
    }
    SAMESEED_RETURN_IF_ERROR(At(argument.keyword, Value(argument)));
    return argument;
  }

  absl::Status Value(Argument& argument) {
    if (Sees("\"") || Sees("'")) {
      const size_t close = rest_.find(rest_[0], 1);
      if (close == absl::string_view::npos) return Expected("a closing quote");
      argument.kind = Argument::kWord;
      argument.word = absl::AsciiStrToLower(TakeFirst(close + 1).substr(1, close - 1));
      return absl::OkStatus();
    }
    Parser ahead = *this;
    const absl::StatusOr<Term> term = ahead.Expression(0);
    if (term.ok()) {
      *this = ahead;
      argument.numbers = {term->number};
      return absl::OkStatus();
    }
    if (Sees("[") || Sees("(")) {
      argument.kind = Argument::kList;
      SAMESEED_ASSIGN_OR_RETURN(argument.nesting, List(argument.numbers, 0));
      return absl::OkStatus();
    }
    argument.kind = Argument::kWord;
    argument.word = Name();
    return !argument.word.empty() && (Sees(",") || Sees(")")) ? absl::OkStatus() : term.status();
  }

  // Appends a list's numbers and returns its shape.
  absl::StatusOr<Shape> List(std::vector<Number>& numbers, size_t depth) {
    if (depth == kMaxRank) return BadInput("lists are over the limit of 16 dimensions");
    const absl::string_view close = TakeFirst(1) == "[" ? "]" : ")";
    Shape inner;
    uint64_t length = 0;
    for (; !Take(close); ++length) {
      Shape item;
      if (Sees("[")) {
        SAMESEED_ASSIGN_OR_RETURN(item, List(numbers, depth + 1));
      } else {
        SAMESEED_ASSIGN_OR_RETURN(const Term term, Expression(0));
        numbers.push_back(term.number);
      }
      if (length > 0 && item != inner) return BadInput("the rows of the list differ in length");
      inner = item;
      if (!Take(",") && !Sees(close)) return Expected(absl::StrCat("\",\" or \"", close, "\""));
    }
    inner.insert(inner.begin(), length);
    return inner;
  }

  absl::StatusOr<Term> Expression(int depth, int precedence = kSum) {
    if (precedence == kAtom) return Signed(depth);
    SAMESEED_ASSIGN_OR_RETURN(Term left, Expression(depth, precedence + 1));
    while (const std::optional<Op> op = TakeOperator(precedence)) {
      SAMESEED_ASSIGN_OR_RETURN(const Term right, Expression(depth, precedence + 1));
      SAMESEED_ASSIGN_OR_RETURN(left, Combine(*op, left, right));
    }
    return left;
  }

  std::optional<Op> TakeOperator(int precedence) {
    if (Sees("**")) return std::nullopt;
    for (const Spelling& spelling : kSpellings) {
      if (spelling.precedence == precedence && Take(spelling.text)) return spelling.op;
    }
    return std::nullopt;
  }

  absl::StatusOr<Term> Signed(int depth) {
    bool negative = false;
    while (Sees("-") || Sees("+")) negative ^= TakeFirst(1) == "-";
    SAMESEED_ASSIGN_OR_RETURN(Term term, Atom(depth));
    return negative ? Combine(Op::kNegate, term) : term;
  }

  absl::StatusOr<Term> Atom(int depth) {
    if (depth > kMaxNesting) return BadInput("brackets are over the limit of 32 deep");
    if (Take("(")) {
      SAMESEED_ASSIGN_OR_RETURN(Term term, Expression(depth + 1));
      if (!Take(")")) return Expected("\")\"");
      return term;
    }
    if (!rest_.empty() && (absl::ascii_isdigit(rest_[0]) || rest_[0] == '.')) return Literal();
    const std::string written = Name();
    absl::string_view name = written;
    for (const char* module : {"math.", "np."}) absl::ConsumePrefix(&name, module);
    if (name.empty()) return Expected("a number");
    if (name == "x" && allow_x_) return Term{{}, {{Op::kX}}};
    if (name == "i" || name == "j" || name == "k") return Index(name);
    if (name == "pi") return Term{Number::Real(format::kPi), {}};
    if (name == "inf") return Term{Number::Real(format::kInfinity), {}};
    if (name == "true" || name == "false") return Term{Number::Integer(name == "true" ? 1 : 0), {}};
    std::vector<absl::string_view> known = {"pi", "inf"};
    if (allow_x_) known.emplace_back("x");
    for (const Spelling& spelling : kSpellings) {
      if (name == spelling.text) return Function(spelling, depth + 1);
      if (spelling.precedence == 0) known.push_back(spelling.text);
    }
    return BadInput(UnknownName("name", name, known));
  }

  absl::StatusOr<Term> Index(absl::string_view name) {
    const size_t range = name[0] - 'i';
    const size_t ranges = indices_ == nullptr ? 0 : indices_->numbers.size();
    if (range >= ranges) {
      return BadInput(name, " is the number from range ", range + 1,
                      " of the tensor's name, which has ", Count(ranges, "range"));
    }
    indices_->used = true;
    return Term{Number::Integer(indices_->numbers[range]), {}};
  }

  absl::StatusOr<Term> Literal() {
    const bool hex = absl::StartsWithIgnoreCase(rest_, "0x");
    size_t length = 1;
    for (; length < rest_.size(); ++length) {
      const bool exponent_sign = !hex && absl::ascii_tolower(rest_[length - 1]) == 'e' &&
                                 (rest_[length] == '-' || rest_[length] == '+');
      if (!IsNameCharacter(rest_[length]) && !exponent_sign) break;
    }
    SAMESEED_ASSIGN_OR_RETURN(const Number number, ParseNumber(TakeFirst(length)));
    return Term{number, {}};
  }

  absl::StatusOr<Term> Function(const Spelling& function, int depth) {
    if (!Take("(")) return Expected(absl::StrCat("\"(\" after ", function.text));
    SAMESEED_ASSIGN_OR_RETURN(const Term first, Expression(depth));
    Term second;
    if (format::IsBinary(function.op)) {
      if (!Take(",")) return Expected(absl::StrCat("a second argument of ", function.text));
      SAMESEED_ASSIGN_OR_RETURN(second, Expression(depth));
    }
    if (!Take(")")) return Expected(absl::StrCat("\")\" to close ", function.text));
    return Combine(function.op, first, second);
  }

  absl::string_view rest_;
  bool allow_x_;
  Indices* indices_;
};

struct Printed {
  std::string AtLeast(int wanted) const {
    if (precedence >= (negated ? kAtom : wanted)) return (negated ? "-" : "") + text;
    return (negated ? "-(" : "(") + text + ")";
  }

  std::string text;
  int precedence = kAtom;
  bool negated = false;  // Kept apart from the text, so that two minus signs leave no trace.
};

Printed PrintOperation(Op op, const Printed& a, const Printed& b) {
  for (const auto& [candidate, text, precedence] : kSpellings) {
    if (candidate != op) continue;
    if (precedence == 0) {
      return {absl::StrCat(text, "(", a.AtLeast(kSum), format::IsBinary(op) ? ", " : "",
                           b.AtLeast(kSum), ")")};
    }
    return {absl::StrCat(a.AtLeast(precedence), " ", text, " ", b.AtLeast(precedence + 1)),
            precedence};
  }
  return {a.text, a.precedence, a.negated != (op == Op::kNegate)};
}

}  // namespace

absl::StatusOr<Call> ParseCall(absl::string_view text, Indices* indices) {
  return InDefaultFloatEnvironment(
      [&] { return Parser(text, /*allow_x=*/false, indices).WholeCall(); });
}

absl::StatusOr<Program> ParseStep(absl::string_view text, Indices* indices) {
  SAMESEED_ASSIGN_OR_RETURN(const Term term, InDefaultFloatEnvironment([&] {
                              return Parser(text, /*allow_x=*/true, indices).WholeExpression();
                            }));
  return term.Code();
}

absl::StatusOr<Number> ParseArithmetic(absl::string_view text, Indices* indices) {
  SAMESEED_ASSIGN_OR_RETURN(const Term term, InDefaultFloatEnvironment([&] {
                              return Parser(text, /*allow_x=*/false, indices).WholeExpression();
                            }));
  return term.number;
}

absl::StatusOr<int64_t> ParseInteger(absl::string_view text, Indices* indices) {
  SAMESEED_ASSIGN_OR_RETURN(const Number number, ParseArithmetic(text, indices));
  const std::optional<__int128> whole = number.Whole();
  if (whole && *whole > INT64_MIN && *whole <= INT64_MAX) return static_cast<int64_t>(*whole);
  return BadInput(Excerpt(absl::StripAsciiWhitespace(text)), " is not a whole number under 2^63");
}

std::string FormatStep(const Program& program) {
  std::vector<Printed> stack;
  for (const auto& [op, constant] : program) {
    if (op == Op::kConstant || op == Op::kX) {
      stack.push_back({op == Op::kX ? "x" : FormatReal(constant)});
      continue;
    }
    Printed second;
    if (format::IsBinary(op)) {
      second = std::move(stack.back());
      stack.pop_back();
    }
    stack.back() = PrintOperation(op, stack.back(), second);
  }
  return stack.back().AtLeast(kSum);
}

std::string FormatNumber(const Number& number) {
  const bool exact = number.integer && *number.integer >= INT64_MIN && *number.integer <= INT64_MAX;
  return exact ? absl::StrCat(static_cast<int64_t>(*number.integer)) : FormatReal(number.real);
}

}  // namespace sameseed
