// Arithmetic expressions in f64, as used in arguments and in `then` steps.
#ifndef SAMESEED_CORE_FORMAT_PROGRAM_H_
#define SAMESEED_CORE_FORMAT_PROGRAM_H_

#include <vector>

#include "core/format/elementary.h"

namespace sameseed::format {

enum class Op : uint8_t {
  kConstant,
  kX,
  kNegate,
  kSqrt,
  kExp,
  kExpm1,
  kLog,
  kRound,  // To f32. It has no spelling: it comes between one stage's steps and the next's.
  kAdd,    // This and all after it take two operands.
  kSubtract,
  kMultiply,
  kDivide,
  kMin,
  kMax,
};

SAMESEED_PORTABLE bool IsBinary(Op op) { return op >= Op::kAdd; }

// `b` is ignored by operations with one operand.
SAMESEED_PORTABLE double Apply(Op op, double a, double b) {
  switch (op) {
    case Op::kNegate:
      return -a;
    case Op::kSqrt:
      return std::sqrt(a);
    case Op::kExp:
      return Exp(a);
    case Op::kExpm1:
      return Expm1(a);
    case Op::kLog:
      return Log(a);
    case Op::kRound:
      return static_cast<float>(a);
    case Op::kAdd:
      return a + b;
    case Op::kSubtract:
      return a - b;
    case Op::kMultiply:
      return a * b;
    case Op::kDivide:
      return a / b;
    case Op::kMin:
      return b < a || std::isnan(b) ? b : a;
    case Op::kMax:
      return b > a || std::isnan(b) ? b : a;
    case Op::kConstant:
    case Op::kX:
      break;
  }
  return a;
}

struct Instruction {
  Op op = Op::kConstant;
  double constant = 0;
};

// An expression of x, in postfix order.
using Program = std::vector<Instruction>;
inline constexpr size_t kMaxProgramLength = 128;
inline constexpr size_t kMaxSteps = 32;

SAMESEED_PORTABLE double Evaluate(const Instruction* program, size_t length, double x) {
  double stack[kMaxProgramLength];
  stack[0] = x;
  size_t depth = 0;
  for (size_t i = 0; i < length; ++i) {
    const auto [op, constant] = program[i];
    if (op == Op::kConstant || op == Op::kX) {
      stack[depth++] = op == Op::kX ? x : constant;
    } else {
      const double b = IsBinary(op) ? stack[--depth] : 0;
      stack[depth - 1] = Apply(op, stack[depth - 1], b);
    }
  }
  return stack[0];
}

inline double Evaluate(const Program& program, double x) {
  return Evaluate(program.data(), program.size(), x);
}

}  // namespace sameseed::format

#endif  // SAMESEED_CORE_FORMAT_PROGRAM_H_
