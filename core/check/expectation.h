// What an audit expects of the values of one random source, whichever generator draws them.
//
// Each test is the mean of a bounded function of an element, here called a feature. Bernstein's
// inequality then limits how far a right tensor can stray, for any distribution and any size.
#ifndef SAMESEED_CORE_CHECK_EXPECTATION_H_
#define SAMESEED_CORE_CHECK_EXPECTATION_H_

#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include "absl/types/span.h"
#include "core/plan/dtype.h"
#include "core/plan/source.h"

namespace sameseed {

// How far a dtype's rounding can move a value.
struct Precision {
  // The precision is that of the coarser dtype, and never finer than f32.
  static Precision Of(Dtype a, Dtype b);

  double StepAt(double value) const;

  double epsilon = 0;
  double least = 0;  // The smallest positive value.
};

// The share of the values that lies beyond each cut, at either end.
inline constexpr std::array<double, 4> kTails = {0.005, 0.07, 0.25, 0.45};

// In order: the standardized value and its square, both clipped; and for each of kTails, whether
// the value is below the lower cut, above the upper one, and either.
inline constexpr size_t kFeatures = 2 + 3 * kTails.size();
using Features = std::array<double, kFeatures>;

// Immutable, and so thread-safe. Make it in the default floating-point environment.
class Expectation {
 public:
  // How many values stand for a distribution.
  static constexpr size_t kPoints = 8192;

  // The source's rule must be a distribution.
  static Expectation OfDistribution(const Source& source, Precision precision);

  // For a source whose elements depend on each other. `values` are some of sameseed's own.
  static Expectation OfSample(absl::Span<const double> values, Precision precision);

  double mean() const { return mean_; }
  double std() const { return std_; }

  // No right value lies outside these.
  double least() const { return least_; }
  double most() const { return most_; }

  // The cuts of kTails[tail].
  double lower_cut(size_t tail) const { return lower_cuts_[tail]; }
  double upper_cut(size_t tail) const { return upper_cuts_[tail]; }

  // No right element has any one value with a greater probability than 2 to the minus this.
  double entropy() const { return entropy_; }

  // Adds the features of finite values to `sums`.
  void Add(absl::Span<const double> values, Features& sums) const;

  double ExpectedOf(size_t feature) const { return bounds_[feature].middle; }

  // Whether a feature's mean over `count` elements fits. A right one fails with a probability
  // below exp(-surprise).
  bool Fits(size_t feature, double found, uint64_t count, double surprise) const;

 private:
  // A value, and the range that a framework's rounding may move it within.
  struct Point {
    double value;
    double low;
    double high;
  };

  // Of a feature's mean, and its variance, under any such rounding.
  struct Bounds {
    double low = 0;
    double middle = 0;
    double high = 0;
    double variance = 0;
  };

  Expectation(std::vector<Point> points, Precision precision);

  double Standardized(double value) const;
  Features FeaturesOf(double value) const;
  void Bound(const std::vector<Point>& points, Precision precision);

  double mean_ = 0;
  double std_ = 0;
  double inverse_std_ = 0;
  double least_ = -std::numeric_limits<double>::infinity();
  double most_ = std::numeric_limits<double>::infinity();
  double entropy_ = 0;
  uint64_t sample_size_ = 0;  // 0 if the points are quantiles, and not a sample.
  std::array<double, kTails.size()> lower_cuts_ = {};
  std::array<double, kTails.size()> upper_cuts_ = {};
  std::array<Bounds, kFeatures> bounds_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_CHECK_EXPECTATION_H_
