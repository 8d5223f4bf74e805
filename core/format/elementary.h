// exp, expm1, log and the normal CDF in f64. libm's differ between versions and processors; these
// are a fixed series of correctly rounded operations, and part of format 1.
#ifndef SAMESEED_CORE_FORMAT_ELEMENTARY_H_
#define SAMESEED_CORE_FORMAT_ELEMENTARY_H_

#include <limits>

#include "core/format/portable.h"

namespace sameseed::format {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kPi = 0x1.921fb54442d18p+1;

namespace elementary_internal {

inline constexpr double kLn2 = 0x1.62e42fefa39efp-1;
inline constexpr double kLn2Rest = 0x1.abc9e3b39803fp-56;  // ln 2 - kLn2.

SAMESEED_PORTABLE double PowerOfTwo(int k) {
  return BitCast<double>(static_cast<uint64_t>(k + 1023) << 52);
}

// exp(x) = 2^k * (1 + excess).
struct Reduced {
  int k;
  double excess;
};

SAMESEED_PORTABLE Reduced Reduce(double x) {
  const double k = (x / kLn2 + 0x1.8p52) - 0x1.8p52;  // Rounds to an integer.
  const double r = std::fma(-k, kLn2Rest, std::fma(-k, kLn2, x));
  double factorial = 87178291200.0;  // 14!
  double series = 1 / factorial;
  for (int n = 14; n > 2; --n) {
    factorial /= n;
    series = std::fma(series, r, 1 / factorial);
  }
  return {static_cast<int>(k), std::fma(r * r, series, r)};
}

}  // namespace elementary_internal

// Exp, Expm1 and Log are within 2 units in the last place.
SAMESEED_PORTABLE double Exp(double x) {
  using elementary_internal::PowerOfTwo;
  if (std::isnan(x)) return x;
  if (x > 710) return kInfinity;
  if (x < -746) return 0;
  const auto [k, excess] = elementary_internal::Reduce(x);
  return (1 + excess) * PowerOfTwo(k / 2) * PowerOfTwo(k - k / 2);
}

SAMESEED_PORTABLE double Expm1(double x) {
  if (x == 0) return x;
  if (!(x >= -40 && x <= 40)) return Exp(x) - 1;
  const auto [k, excess] = elementary_internal::Reduce(x);
  const double power = elementary_internal::PowerOfTwo(k);
  return std::fma(power, excess, power - 1);
}

SAMESEED_PORTABLE double Log(double x) {
  if (x == 0) return -kInfinity;
  if (!(x > 0)) return kNaN;
  if (x == kInfinity) return x;
  int exponent = 0;
  double m = std::frexp(x, &exponent);  // Exact: it only takes the bits apart.
  if (m < 0x1.6a09e667f3bcdp-1) {
    m *= 2;
    --exponent;
  }
  // log(m) = 2 atanh(s) = f - s * (f - 2 s^2 / 3 - 2 s^4 / 5 - ...).
  const double f = m - 1;
  const double s = f / (m + 1);
  const double square = s * s;
  double series = 2.0 / 23;
  for (int n = 21; n >= 3; n -= 2) series = std::fma(series, square, 2.0 / n);
  const double log_m = std::fma(-s, std::fma(-square, series, f), f);
  const double k = exponent;
  return std::fma(k, elementary_internal::kLn2, std::fma(k, elementary_internal::kLn2Rest, log_m));
}

// P(Z < x), with a relative error under 1e-13 for x >= -15.
inline double NormalCdf(double x) {
  if (x > 0) return 1 - NormalCdf(-x);
  if (x < -15) return 0;  // Far below the least f32.
  const double t = -x;
  const double square = t * t;
  const double density = Exp(-0.5 * square) * 0x1.9884533d43651p-2;  // 1 / sqrt(2 pi).
  if (t < 2) {
    double series = 1;
    for (int n = 61; n >= 3; n -= 2) series = std::fma(series, square / n, 1.0);
    return 0.5 - density * (t * series);
  }
  double fraction = t;
  for (int n = 100; n >= 1; --n) fraction = t + n / fraction;
  return density / fraction;
}

}  // namespace sameseed::format

#endif  // SAMESEED_CORE_FORMAT_ELEMENTARY_H_
