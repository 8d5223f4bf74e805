// format/program.h and format/elementary.h over vectors. Included once for each instruction set,
// and so without a guard.
#include <hwy/highway.h>

#include <algorithm>
#include <cstring>

#include "core/backend/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace sameseed::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr double InverseFactorial(int n) {
  double factorial = 1;
  for (; n > 1; --n) factorial *= n;
  return 1 / factorial;
}

class StepRunner {
 public:
  // As CpuKernels::steps.
  static uint32_t Run(absl::Span<const format::Program> steps, const uint32_t* values, size_t count,
                      uint32_t* out) {
    const hn::Rebind<float, D> floats;
    const hn::Rebind<uint32_t, D> words;
    Batch x;
    Batch stack[format::kMaxProgramLength / 2 + 1];
    V zeros = All(0);  // NaN, once any step's result has been infinite or NaN.
    auto most = hn::Zero(words);
    for (size_t first = 0; first < count; first += kBatch) {
      uint32_t padded[kBatch];
      const uint32_t* from = values + first;
      if (count - first < kBatch) {
        std::fill(std::copy(from, values + count, padded), std::end(padded), *from);
        from = padded;
      }
      for (size_t i = 0; i < kVectors; ++i)
        x[i] = hn::PromoteTo(D(), hn::BitCast(floats, hn::LoadU(words, from + i * kLanes)));
      for (const format::Program& step : steps) {
        Evaluate(step, x, stack);
        HWY_UNROLL(4)
        for (size_t i = 0; i < kVectors; ++i) {
          x[i] = stack[0][i];
          zeros = hn::Or(zeros, hn::Sub(x[i], x[i]));
        }
      }
      for (size_t i = 0; i < kVectors; ++i) {
        const auto result = hn::BitCast(words, hn::DemoteTo(floats, x[i]));
        most = hn::Max(most, hn::And(result, hn::Set(words, ~format::kSignBit)));
        hn::StoreU(result, words, out + first + i * kLanes);
      }
    }
    return hn::AllTrue(D(), hn::Eq(zeros, All(0))) ? hn::GetLane(hn::MaxOfLanes(words, most))
                                                   : kFailedSteps;
  }

 private:
  using Op = format::Op;
  using D = hn::ScalableTag<double>;
  using V = hn::Vec<D>;
  using Integers = hn::ScalableTag<uint64_t>;
  static constexpr size_t kLanes = hn::MaxLanes(D());
  static constexpr size_t kBatch = 64;
  static constexpr size_t kVectors = kBatch / kLanes;
  // Each term of a series is added to this many vectors before the next, to hide its latency.
  static constexpr size_t kWays = 4;
  using Batch = V[kVectors];

  static HWY_INLINE V All(double value) { return hn::Set(D(), value); }

  // Leaves the result in stack[0].
  static void Evaluate(const format::Program& program, const Batch& x, Batch* stack) {
    size_t depth = 0;
    for (const format::Instruction& instruction : program) {
      if (instruction.op == Op::kConstant || instruction.op == Op::kX) {
        for (size_t i = 0; i < kVectors; ++i)
          stack[depth][i] = instruction.op == Op::kX ? x[i] : All(instruction.constant);
        ++depth;
      } else if (IsBinary(instruction.op)) {
        --depth;
        Apply(instruction.op, stack[depth - 1], stack[depth]);
      } else {
        Apply(instruction.op, stack[depth - 1], stack[depth - 1]);
      }
    }
  }

  static void Apply(Op op, Batch& a, const Batch& b) {
    switch (op) {
      case Op::kNegate:
        return Each<Op::kNegate>(a, b);
      case Op::kSqrt:
        return Each<Op::kSqrt>(a, b);
      case Op::kRound:
        return Each<Op::kRound>(a, b);
      case Op::kAdd:
        return Each<Op::kAdd>(a, b);
      case Op::kSubtract:
        return Each<Op::kSubtract>(a, b);
      case Op::kMultiply:
        return Each<Op::kMultiply>(a, b);
      case Op::kDivide:
        return Each<Op::kDivide>(a, b);
      case Op::kMin:
        return Each<Op::kMin>(a, b);
      case Op::kMax:
        return Each<Op::kMax>(a, b);
      case Op::kExp:
        return Exponentials<false>(a);
      case Op::kExpm1:
        return Exponentials<true>(a);
      case Op::kLog:
        return Logarithms(a);
      case Op::kConstant:
      case Op::kX:
        break;
    }
  }

  template <Op kOp>
  static HWY_INLINE V Simple(V a, V b) {
    if constexpr (kOp == Op::kNegate) return hn::Neg(a);
    if constexpr (kOp == Op::kSqrt) return hn::Sqrt(a);
    if constexpr (kOp == Op::kRound)
      return hn::PromoteTo(D(), hn::DemoteTo(hn::Rebind<float, D>(), a));
    if constexpr (kOp == Op::kAdd) return hn::Add(a, b);
    if constexpr (kOp == Op::kSubtract) return hn::Sub(a, b);
    if constexpr (kOp == Op::kMultiply) return hn::Mul(a, b);
    if constexpr (kOp == Op::kDivide) return hn::Div(a, b);
    return hn::IfThenElse(hn::Or(kOp == Op::kMin ? hn::Lt(b, a) : hn::Gt(b, a), hn::IsNaN(b)), b,
                          a);
  }

  template <Op kOp>
  static void Each(Batch& a, const Batch& b) {
    HWY_UNROLL(4)
    for (size_t i = 0; i < kVectors; ++i) a[i] = Simple<kOp>(a[i], b[i]);
  }

  // For a whole k from -1022 to 1023.
  static HWY_INLINE V PowerOfTwo(V k) {
    return hn::BitCast(D(),
                       hn::ShiftLeft<52>(hn::BitCast(Integers(), hn::Add(k, All(0x1p52 + 1023)))));
  }

  // Whether any lane is NaN, or further than `limit` from 0.
  static HWY_INLINE bool AnyBeyond(const Batch& batch, double limit) {
    auto within = hn::Le(hn::Abs(batch[0]), All(limit));
    HWY_UNROLL(4)
    for (size_t i = 1; i < kVectors; ++i)
      within = hn::And(within, hn::Le(hn::Abs(batch[i]), All(limit)));
    return !hn::AllTrue(D(), within);
  }

  template <bool kLessOne>
  static void Exponentials(Batch& batch) {
    using namespace format::elementary_internal;
    constexpr double kSeries[] = {InverseFactorial(14), InverseFactorial(13), InverseFactorial(12),
                                  InverseFactorial(11), InverseFactorial(10), InverseFactorial(9),
                                  InverseFactorial(8),  InverseFactorial(7),  InverseFactorial(6),
                                  InverseFactorial(5),  InverseFactorial(4),  InverseFactorial(3),
                                  InverseFactorial(2)};
    const bool extreme = AnyBeyond(batch, kLessOne ? 40 : 700);
    for (V* x = batch; x < batch + kVectors; x += kWays) {
      V k[kWays];
      V r[kWays];
      V series[kWays];
      HWY_UNROLL(4)
      for (size_t i = 0; i < kWays; ++i) {
        k[i] = hn::Sub(hn::Add(hn::Div(x[i], All(kLn2)), All(0x1.8p52)), All(0x1.8p52));
        r[i] = hn::NegMulAdd(k[i], All(kLn2Rest), hn::NegMulAdd(k[i], All(kLn2), x[i]));
        series[i] = All(kSeries[0]);
      }
      HWY_UNROLL(12)
      for (size_t term = 1; term < std::size(kSeries); ++term) {
        HWY_UNROLL(4)
        for (size_t i = 0; i < kWays; ++i)
          series[i] = hn::MulAdd(series[i], r[i], All(kSeries[term]));
      }
      HWY_UNROLL(4)
      for (size_t i = 0; i < kWays; ++i) {
        const V excess = hn::MulAdd(hn::Mul(r[i], r[i]), series[i], r[i]);
        const V power = PowerOfTwo(k[i]);
        // Within the limit, multiplying by a power of two is exact, in one step as in two.
        V result = kLessOne ? hn::MulAdd(power, excess, hn::Sub(power, All(1)))
                            : hn::Mul(hn::Add(All(1), excess), power);
        if (HWY_UNLIKELY(extreme)) {
          const V far = AnyExponential(x[i], k[i], excess);
          result = kLessOne ? hn::IfThenElse(hn::Le(hn::Abs(x[i]), All(40)), result,
                                             hn::Sub(far, All(1)))
                            : far;
        }
        x[i] = kLessOne ? hn::IfThenElse(hn::Eq(x[i], All(0)), x[i], result) : result;
      }
    }
  }

  static HWY_INLINE V AnyExponential(V x, V k, V excess) {
    const V half = hn::Trunc(hn::Mul(k, All(0.5)));
    const V power =
        hn::Mul(hn::Mul(hn::Add(All(1), excess), PowerOfTwo(half)), PowerOfTwo(hn::Sub(k, half)));
    return hn::IfThenElse(hn::Gt(x, All(710)), All(format::kInfinity),
                          hn::IfThenZeroElse(hn::Lt(x, All(-746)), power));
  }

  static void Logarithms(Batch& batch) {
    using namespace format::elementary_internal;
    constexpr auto kRootHalf = 0x3FE6A09E667F3BCDU;
    for (V* x = batch; x < batch + kVectors; x += kWays) {
      V k[kWays];
      V f[kWays];
      V s[kWays];
      V series[kWays];
      HWY_UNROLL(4)
      for (size_t i = 0; i < kWays; ++i) {
        const auto tiny = hn::Lt(x[i], All(0x1p-1000));
        const auto bits =
            hn::BitCast(Integers(), hn::IfThenElse(tiny, hn::Mul(x[i], All(0x1p100)), x[i]));
        // The exponent, plus 1024, that leaves a significand from sqrt(1/2) up to sqrt(2).
        const auto exponent =
            hn::ShiftRight<52>(hn::Add(bits, hn::Set(Integers(), (uint64_t{1} << 62) - kRootHalf)));
        const V m = hn::BitCast(D(), hn::Sub(hn::Add(bits, hn::Set(Integers(), uint64_t{1} << 62)),
                                             hn::ShiftLeft<52>(exponent)));
        k[i] = hn::Sub(hn::Or(hn::BitCast(D(), exponent), All(0x1p52)),
                       hn::IfThenElse(tiny, All(0x1p52 + 1124), All(0x1p52 + 1024)));
        f[i] = hn::Sub(m, All(1));
        s[i] = hn::Div(f[i], hn::Add(m, All(1)));
        series[i] = All(2.0 / 23);
      }
      HWY_UNROLL(10)
      for (int n = 21; n >= 3; n -= 2) {
        HWY_UNROLL(4)
        for (size_t i = 0; i < kWays; ++i)
          series[i] = hn::MulAdd(series[i], hn::Mul(s[i], s[i]), All(2.0 / n));
      }
      HWY_UNROLL(4)
      for (size_t i = 0; i < kWays; ++i) {
        const V of_m =
            hn::NegMulAdd(s[i], hn::NegMulAdd(hn::Mul(s[i], s[i]), series[i], f[i]), f[i]);
        const V finite = hn::MulAdd(k[i], All(kLn2), hn::MulAdd(k[i], All(kLn2Rest), of_m));
        const V positive = hn::IfThenElse(hn::Eq(x[i], All(format::kInfinity)), x[i], finite);
        x[i] = hn::IfThenElse(
            hn::Gt(x[i], All(0)), positive,
            hn::IfThenElse(hn::Eq(x[i], All(0)), All(-format::kInfinity), All(format::kNaN)));
      }
    }
  }
};

}  // namespace sameseed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
