// Sums of values and of their squares, kept as integers with no rounding at all. They are the same
// whatever the order of the additions, and lose nothing to cancellation.
#ifndef SAMESEED_CORE_ENGINE_EXACT_MOMENTS_H_
#define SAMESEED_CORE_ENGINE_EXACT_MOMENTS_H_

#include <cstdint>
#include <memory>

#include "absl/types/span.h"
#include "core/backend/cpu/kernels.h"

struct bignum_st;

namespace sameseed {

class ExactMoments {
 public:
  ExactMoments();

  // The values must be finite.
  void Add(absl::Span<const float> values);
  void Add(absl::Span<const int64_t> values);
  void Add(const ExactMoments& other);

  // Each block must be exact.
  void Add(absl::Span<const BlockMoments> blocks);

  // The exact mean, and the exact population variance, each rounded once. Need at least one value.
  double Mean() const;
  double Variance() const;

 private:
  using Integer = std::unique_ptr<bignum_st, void (*)(bignum_st*)>;

  uint64_t count_ = 0;
  Integer sum_;      // In units of 2^-149, the least f32.
  Integer squares_;  // In units of 2^-298.
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_EXACT_MOMENTS_H_
