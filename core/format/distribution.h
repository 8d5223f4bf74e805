// From one word to one f32 value. This is the scalar reference, and what the GPU runs.
//
// Every distribution is monotonic: a greater word never gives a smaller value. So the extremes of
// any set of elements are the values of its extreme words, which is how overflow is ruled out
// before any work starts and how a scaling group's amax is found without its values.
#ifndef SAMESEED_CORE_FORMAT_DISTRIBUTION_H_
#define SAMESEED_CORE_FORMAT_DISTRIBUTION_H_

#include "core/format/portable.h"
#include "core/format/quantile.h"

namespace sameseed::format {

struct Distribution {
  enum Kind : uint32_t { kBits, kUniform, kNormal, kTruncatedNormal };

  Kind kind = kBits;
  float scale = 0;  // The width, or the std.
  float shift = 0;  // The lower bound, or the mean.
  float low = 0;    // Uniform and truncated values are clamped to [low, high].
  float high = 0;
  float below = 0;  // The normal probability below, inside and above a truncation window.
  float mass = 0;
  float above = 0;
};

// min(u, 1 - u) for u = (word + 0.5) / 2^32.
SAMESEED_PORTABLE float NearerTail(uint32_t word) {
  const uint32_t folded = (word & kSignBit) != 0 ? ~word : word;
  return Fma(static_cast<float>(static_cast<int32_t>(folded)), 0x1p-32F, 0x1p-33F);
}

template <typename Table>
SAMESEED_PORTABLE float StandardNormal(const Table& table, uint32_t word) {
  const float z = TailQuantile(table, NearerTail(word));
  return BitCast<float>(BitCast<uint32_t>(z) ^ (~word & kSignBit));  // -z in the lower half.
}

template <typename Table>
SAMESEED_PORTABLE float StandardTruncated(const Table& table, const Distribution& d,
                                          uint32_t word) {
  const float nearer = NearerTail(word);
  const float farther = 1.0F - nearer;
  const bool upper = (word & kSignBit) != 0;
  const float left = Fma(upper ? farther : nearer, d.mass, d.below);
  const float right = Fma(upper ? nearer : farther, d.mass, d.above);
  const float p = left < right ? left : right;
  const float z = TailQuantile(table, p < 0.5F ? p : 0.5F);
  return left < right ? -z : z;
}

// For kBits the result carries the word's bits, and must not be used as a number.
template <typename Table>
SAMESEED_PORTABLE float ValueOf(const Table& table, const Distribution& d, uint32_t word) {
  switch (d.kind) {
    case Distribution::kUniform: {
      const float unit = static_cast<float>(static_cast<int32_t>(word >> 8)) * 0x1p-24F;
      return Clamp(Fma(unit, d.scale, d.shift), d.low, d.high);
    }
    case Distribution::kNormal:
      return Fma(StandardNormal(table, word), d.scale, d.shift);
    case Distribution::kTruncatedNormal:
      return Clamp(Fma(StandardTruncated(table, d, word), d.scale, d.shift), d.low, d.high);
    case Distribution::kBits:
      break;
  }
  return BitCast<float>(word);
}

}  // namespace sameseed::format

#endif  // SAMESEED_CORE_FORMAT_DISTRIBUTION_H_
