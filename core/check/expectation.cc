#include "core/check/expectation.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace sameseed {
namespace {

constexpr double kClip = 4;       // In standard deviations.
constexpr double kFarthest = 10;  // No generator's normal goes as far, in standard deviations.

// The greatest distance between two values of a feature.
double SpanOf(size_t feature) {
  return feature == 0 ? 2 * kClip : feature == 1 ? kClip * kClip : 1;
}

// By Bernstein's inequality, a mean strays further with a probability below exp(-surprise).
double Margin(double variance, double span, uint64_t count, double surprise) {
  const double each = (surprise + std::log(2.0)) / static_cast<double>(count);
  const double linear = span * each / 3;
  return linear + std::sqrt(linear * linear + 2 * variance * each);
}

// How far a framework that draws in this precision may be from a value of the distribution.
// PyTorch's uniform_ takes only as many random bits as the dtype has, and so is biased downwards.
double ErrorOf(const format::Distribution& d, double value, Precision precision) {
  if (d.kind == format::Distribution::kUniform)
    return 2 * precision.StepAt(std::max(std::abs(d.low), std::abs(d.high)));
  return precision.StepAt(std::max(std::abs(value), 2 * std::abs(double{d.shift})));
}

}  // namespace

Precision Precision::Of(Dtype a, Dtype b) {
  Precision precision = {0x1p-23, 0x1p-149};
  for (const Dtype dtype : {a, b}) {
    const format::NarrowFloat* narrow = Info(dtype).narrow;
    if (narrow == nullptr) continue;
    const double epsilon = std::ldexp(1.0, -static_cast<int>(narrow->mantissa_bits));
    precision.epsilon = std::max(precision.epsilon, epsilon);
    precision.least =
        std::max(precision.least, std::ldexp(epsilon, 1 - static_cast<int>(narrow->bias)));
  }
  return precision;
}

double Precision::StepAt(double value) const { return std::max(epsilon * std::abs(value), least); }

Expectation Expectation::OfDistribution(const Source& source, Precision precision) {
  const format::Distribution& d = *source.distribution();
  const auto through_steps = [&](double value) {
    const double error = source.gives_words() ? 1 : ErrorOf(d, value, precision);
    Point point = {value, value - error, value + error};
    for (const format::Program& step : source.steps) {
      const double middle = format::Evaluate(step, point.value);
      const double a = format::Evaluate(step, point.low);
      const double b = format::Evaluate(step, point.high);
      // Rounding may take an end out of the step's domain, and fmin passes over a NaN.
      const double low = std::fmin(middle, std::fmin(a, b));
      const double high = std::fmax(middle, std::fmax(a, b));
      point = {middle, low - 2 * precision.StepAt(low), high + 2 * precision.StepAt(high)};
    }
    return point;
  };
  std::vector<Point> points;
  for (uint64_t i = 0; i < kPoints; ++i) {
    const auto word = static_cast<uint32_t>(((2 * i + 1) << 31) / kPoints);
    const Point point =
        through_steps(source.gives_words() ? static_cast<double>(word)
                                           : double{ValueOf(format::kQuantileTable, d, word)});
    if (std::isfinite(point.value)) points.push_back(point);
  }
  Expectation expectation(std::move(points), precision);
  if (source.values_follow_words() && !source.gives_words()) {
    const bool is_normal = d.kind == format::Distribution::kNormal;
    double low = is_normal ? -INFINITY : d.low;
    double high = is_normal ? INFINITY : d.high;
    if (d.kind != format::Distribution::kUniform) {
      // A window that lies far out in a tail has its values close to its inner end.
      const double centre = std::clamp(double{d.shift}, low, high);
      low = std::max(low, centre - kFarthest * d.scale);
      high = std::min(high, centre + kFarthest * d.scale);
    }
    expectation.least_ = through_steps(low).low;
    expectation.most_ = through_steps(high).high;
  }
  return expectation;
}

Expectation Expectation::OfSample(absl::Span<const double> values, Precision precision) {
  std::vector<Point> points;
  for (const double value : values) {
    const double error = 2 * precision.StepAt(value);
    points.push_back({value, value - error, value + error});
  }
  Expectation expectation(std::move(points), precision);
  expectation.sample_size_ = values.size();
  // A sample says too little of how likely one value is, unless it is large.
  if (values.size() < kPoints / 8) expectation.entropy_ = 0;
  return expectation;
}

Expectation::Expectation(std::vector<Point> points, Precision precision) {
  if (points.empty()) points.push_back({0, 0, 0});
  std::ranges::sort(points, {}, &Point::value);
  const auto count = static_cast<double>(points.size());
  for (const Point& point : points) mean_ += point.value / count;
  for (const Point& point : points) std_ += (point.value - mean_) * (point.value - mean_) / count;
  std_ = std::sqrt(std_);
  inverse_std_ = 1 / std::max(std_, precision.StepAt(mean_));
  for (size_t tail = 0; tail < kTails.size(); ++tail) {
    const auto index = static_cast<size_t>(kTails[tail] * count);
    lower_cuts_[tail] = points[index].value;
    upper_cuts_[tail] = points[points.size() - 1 - index].value;
  }
  ptrdiff_t most_alike = 2;
  for (const Point& point : points) {
    most_alike =
        std::max(most_alike, std::ranges::upper_bound(points, point.high, {}, &Point::value) -
                                 std::ranges::lower_bound(points, point.low, {}, &Point::value));
  }
  entropy_ = std::clamp(std::log2(count / static_cast<double>(most_alike)), 0.0,
                        -std::log2(precision.epsilon));
  Bound(points, precision);
}

void Expectation::Bound(const std::vector<Point>& points, Precision precision) {
  const auto count = static_cast<double>(points.size());
  Features squares = {};
  for (const Point& point : points) {
    const Features middle = FeaturesOf(point.value);
    const Features a = FeaturesOf(point.low);
    const Features b = FeaturesOf(point.high);
    const Features inner = FeaturesOf(std::clamp(mean_, point.low, point.high));
    for (size_t f = 0; f < kFeatures; ++f) {
      const auto [low, high] = std::minmax({middle[f], a[f], b[f], inner[f]});
      bounds_[f].low += low / count;
      bounds_[f].middle += middle[f] / count;
      bounds_[f].high += high / count;
      squares[f] += std::max(low * low, high * high) / count;
    }
  }
  for (size_t f = 0; f < kFeatures; ++f) {
    Bounds& bounds = bounds_[f];
    // The points are few, and a generator that works in a narrow dtype has coarse probabilities.
    const double slack = 2 * SpanOf(f) / kPoints + (f < 2 ? 0 : precision.epsilon);
    bounds.low -= slack;
    bounds.high += slack;
    const double nearest_zero = std::clamp(0.0, bounds.low, bounds.high);
    bounds.variance = squares[f] + slack - nearest_zero * nearest_zero;
  }
}

double Expectation::Standardized(double value) const {
  return std::clamp((value - mean_) * inverse_std_, -kClip, kClip);
}

Features Expectation::FeaturesOf(double value) const {
  Features features = {};
  Add({&value, 1}, features);
  return features;
}

void Expectation::Add(absl::Span<const double> values, Features& sums) const {
  for (const double value : values) {
    const double z = Standardized(value);
    sums[0] += z;
    sums[1] += z * z;
  }
  for (size_t tail = 0; tail < kTails.size(); ++tail) {
    const double lower = lower_cuts_[tail];
    const double upper = upper_cuts_[tail];
    uint64_t below = 0;
    uint64_t above = 0;
    for (const double value : values) {
      below += static_cast<uint64_t>(value < lower);
      above += static_cast<uint64_t>(value > upper);
    }
    sums[2 + 3 * tail] += static_cast<double>(below);
    sums[3 + 3 * tail] += static_cast<double>(above);
    sums[4 + 3 * tail] += static_cast<double>(below + above);
  }
}

bool Expectation::Fits(size_t feature, double found, uint64_t count, double surprise) const {
  const Bounds& bounds = bounds_[feature];
  const double span = SpanOf(feature);
  // A sample strays too, and its variance is only an estimate.
  const double margin = sample_size_ == 0
                            ? Margin(bounds.variance, span, count, surprise)
                            : Margin(2 * bounds.variance, span, count, surprise) +
                                  Margin(2 * bounds.variance, span, sample_size_, surprise);
  return found >= bounds.low - margin && found <= bounds.high + margin;
}

}  // namespace sameseed
