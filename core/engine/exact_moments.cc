#include "core/engine/exact_moments.h"

#include <openssl/bn.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <new>

#include "core/format/portable.h"

namespace sameseed {
namespace {

using Integer = std::unique_ptr<BIGNUM, void (*)(BIGNUM*)>;

constexpr int kUnitBits = 149;

// OpenSSL's arithmetic fails only for want of memory.
void Must(bool succeeded) {
  if (!succeeded) throw std::bad_alloc();
}

Integer MakeInteger(unsigned __int128 magnitude = 0, int shift = 0, bool negative = false) {
  Integer integer(
      BN_lebin2bn(reinterpret_cast<const uint8_t*>(&magnitude), sizeof(magnitude), nullptr),
      BN_free);
  Must(integer != nullptr && BN_lshift(integer.get(), integer.get(), shift) == 1);
  BN_set_negative(integer.get(), negative ? 1 : 0);
  return integer;
}

Integer MakeSigned(__int128 value, int shift) {
  return MakeInteger(value < 0 ? -value : value, shift, value < 0);
}

void AddTo(const Integer& sum, const Integer& term) {
  Must(BN_add(sum.get(), sum.get(), term.get()) == 1);
}

std::unique_ptr<BN_CTX, void (*)(BN_CTX*)> MakeContext() {
  std::unique_ptr<BN_CTX, void (*)(BN_CTX*)> context(BN_CTX_new(), BN_CTX_free);
  Must(context != nullptr);
  return context;
}

Integer Product(const Integer& a, const Integer& b) {
  Integer product = MakeInteger();
  Must(BN_mul(product.get(), a.get(), b.get(), MakeContext().get()) == 1);
  return product;
}

// numerator / denominator * 2^exponent, correctly rounded.
double Quotient(const Integer& numerator, const Integer& denominator, int exponent) {
  if (BN_is_zero(numerator.get()) == 1) return 0;
  // Scaled so that the quotient has 61 or 62 bits, the last of which stands for any remainder.
  const int shift = 61 + BN_num_bits(denominator.get()) - BN_num_bits(numerator.get());
  const Integer top = Product(numerator, MakeInteger(1, std::max(shift, 0)));
  const Integer bottom = Product(denominator, MakeInteger(1, std::max(-shift, 0)));
  const Integer quotient = MakeInteger();
  const Integer remainder = MakeInteger();
  Must(BN_div(quotient.get(), remainder.get(), top.get(), bottom.get(), MakeContext().get()) == 1);
  const uint64_t bits = BN_get_word(quotient.get()) | (BN_is_zero(remainder.get()) == 1 ? 0 : 1);
  const double magnitude = std::ldexp(static_cast<double>(bits), exponent - shift);
  return BN_is_negative(numerator.get()) == 1 ? -magnitude : magnitude;
}

}  // namespace

ExactMoments::ExactMoments() : sum_(MakeInteger()), squares_(MakeInteger()) {}

void ExactMoments::Add(absl::Span<const float> values) {
  // Significands are summed apart for each sign and exponent. Their squares have 48 bits.
  constexpr size_t kMostAtOnce = 1 << 16;
  struct Bin {
    uint64_t sum;
    uint64_t squares;
  };
  for (size_t first = 0; first < values.size(); first += kMostAtOnce) {
    std::array<Bin, 512> bins = {};
    for (const float value : values.subspan(first, kMostAtOnce)) {
      const auto bits = format::BitCast<uint32_t>(value);
      const uint64_t significand = (bits & 0x7FFFFF) | ((bits & 0x7F800000) != 0 ? 0x800000 : 0);
      bins[bits >> 23].sum += significand;
      bins[bits >> 23].squares += significand * significand;
    }
    for (int bin = 0; bin < 512; ++bin) {
      if (bins[bin].sum == 0) continue;
      const int shift = std::max(bin % 256, 1) - 1;
      AddTo(sum_, MakeInteger(bins[bin].sum, shift, bin >= 256));
      AddTo(squares_, MakeInteger(bins[bin].squares, 2 * shift));
    }
  }
  count_ += values.size();
}

void ExactMoments::Add(absl::Span<const int64_t> values) {
  __int128 sum = 0;
  unsigned __int128 squares = 0;
  for (const __int128 value : values) {
    if (squares >> 127 != 0) AddTo(squares_, MakeInteger(std::exchange(squares, 0), 2 * kUnitBits));
    sum += value;
    squares += value * value;
  }
  AddTo(sum_, MakeSigned(sum, kUnitBits));
  AddTo(squares_, MakeInteger(squares, 2 * kUnitBits));
  count_ += values.size();
}

void ExactMoments::Add(absl::Span<const BlockMoments> blocks) {
  std::map<int, std::pair<__int128, __int128>> by_shift;
  for (const BlockMoments& block : blocks) {
    auto& [sum, squares] = by_shift[static_cast<int>(block.shift)];
    sum += block.sum;
    squares += block.squares;
  }
  for (const auto& [shift, sums] : by_shift) {
    AddTo(sum_, MakeSigned(sums.first, shift));
    AddTo(squares_, MakeSigned(sums.second, 2 * shift));
  }
  count_ += blocks.size() * kMomentsBlock;
}

void ExactMoments::Add(const ExactMoments& other) {
  AddTo(sum_, other.sum_);
  AddTo(squares_, other.squares_);
  count_ += other.count_;
}

double ExactMoments::Mean() const { return Quotient(sum_, MakeInteger(count_), -kUnitBits); }

double ExactMoments::Variance() const {
  const Integer count = MakeInteger(count_);
  const Integer spread = Product(count, squares_);
  Must(BN_sub(spread.get(), spread.get(), Product(sum_, sum_).get()) == 1);
  return Quotient(spread, Product(count, count), -2 * kUnitBits);
}

}  // namespace sameseed
