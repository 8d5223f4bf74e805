#include <algorithm>
#include <array>
#include <cstring>

#include "core/backend/cpu/kernels.h"

namespace sameseed {
namespace {

using format::BitCast;

void StoreBlock(const format::Block& block, uint32_t* out) {
  std::copy(std::begin(block.word), std::end(block.word), out);
}

void Words(const format::Sequence& sequence, uint64_t first_block, size_t blocks, uint32_t* out,
           uintptr_t /*destination*/) {
  for (size_t i = 0; i < blocks; ++i)
    StoreBlock(PhiloxBlock(sequence, first_block + i), out + 4 * i);
}

void ScatteredWords(const format::Sequence& sequence, const uint64_t* numbers, size_t blocks,
                    uint32_t* out) {
  for (size_t i = 0; i < blocks; ++i) StoreBlock(PhiloxBlock(sequence, numbers[i]), out + 4 * i);
}

void TransposedWords(const format::Sequence& sequence, uint64_t first_block, uint64_t step,
                     size_t blocks, uint32_t* out, size_t pitch) {
  for (size_t i = 0; i < blocks; ++i) {
    const format::Block block = PhiloxBlock(sequence, first_block + i * step);
    for (size_t k = 0; k < 4; ++k) out[k * pitch + i] = block.word[k];
  }
}

void Values(const format::Distribution& distribution, const uint32_t* words, size_t count,
            void* out) {
  for (size_t i = 0; i < count; ++i) {
    const float value = ValueOf(format::kQuantileTable, distribution, words[i]);
    std::memcpy(static_cast<uint8_t*>(out) + 4 * i, &value, 4);
  }
}

void Bf16Values(const format::Distribution& distribution, const uint32_t* words, size_t count,
                void* out) {
  for (size_t i = 0; i < count; ++i) {
    const uint16_t code =
        RoundTo(format::kBf16, ValueOf(format::kQuantileTable, distribution, words[i]));
    std::memcpy(static_cast<uint8_t*>(out) + 2 * i, &code, 2);
  }
}

void Round(const format::NarrowFloat& type, const uint32_t* values, size_t count, void* out) {
  auto* bytes = static_cast<uint8_t*>(out);
  for (size_t i = 0; i < count; ++i) {
    const uint32_t code = RoundTo(type, BitCast<float>(values[i]));
    if (type.width == 4 && i % 2 == 1) {
      bytes[-1] |= code << 4;
      continue;
    }
    *bytes++ = static_cast<uint8_t>(code);
    if (type.width == 16) *bytes++ = static_cast<uint8_t>(code >> 8);
  }
}

void Scale(bool divides, uint32_t* values, size_t count, const float* factors, size_t width) {
  for (size_t i = 0; i < count; ++i) {
    values[i] =
        BitCast<uint32_t>(format::Scaled(divides, BitCast<float>(values[i]), factors[i / width]));
  }
}

void ScalesOf(format::ScaleRule rule, const format::NarrowFloat& type, float global,
              GroupScales& groups) {
  for (size_t i = 0; i < kScalesAtOnce; ++i) {
    const format::GroupScale scale = ScaleOf(rule, type, BitCast<float>(groups.amax[i]), global);
    groups.stored[i] = scale.stored;
    groups.factors[i] = scale.factor;
  }
}

WordExtremes Extremes(const uint32_t* words, size_t count) {
  const auto [least, most] = std::minmax_element(words, words + count);
  return {*least, *most};
}

void RunExtremes(const uint32_t* words, size_t runs, size_t width, uint32_t* least,
                 uint32_t* most) {
  for (size_t i = 0; i < runs; ++i) {
    const WordExtremes found = Extremes(words + i * width, width);
    least[i] = found.least;
    most[i] = found.most;
  }
}

uint32_t Steps(absl::Span<const format::Program> steps, const uint32_t* values, size_t count,
               uint32_t* out) {
  uint32_t most = 0;
  for (size_t i = 0; i < count; ++i) {
    double x = BitCast<float>(values[i]);
    for (const format::Program& step : steps) {
      x = format::Evaluate(step, x);
      if (!std::isfinite(x)) return kFailedSteps;
    }
    out[i] = BitCast<uint32_t>(static_cast<float>(x));
    most = std::max(most, out[i] & ~format::kSignBit);
  }
  return most;
}

void Reflect(float* panel, size_t rows, size_t width, const float* last, const float* next,
             Reflection& reflection) {
  for (size_t i = 0; i < rows; ++i, panel += width) {
    for (size_t c = 0; c < width; ++c) {
      if (last != nullptr) panel[c] = format::Fma(reflection.weights[c], last[i], panel[c]);
      if (next != nullptr) reflection.sums[c] = format::Fma(next[i], panel[c], reflection.sums[c]);
    }
  }
}

BlockMoments Moments(const float* values) {
  const auto [least, most] = std::minmax_element(values, values + kMomentsBlock);
  return {*least, *most};
}

void Bins(const float* values, Binning binning, int32_t* out) {
  for (size_t i = 0; i < kMomentsBlock; ++i) out[i] = binning.Of(values[i]);
}

}  // namespace

const CpuKernels& ScalarKernels() {
  static constexpr CpuKernels kKernels = {
      "scalar", Words,    ScatteredWords, TransposedWords, Values,  Bf16Values, Round, Scale,
      ScalesOf, Extremes, RunExtremes,    Steps,           Reflect, Moments,    Bins};
  return kKernels;
}

}  // namespace sameseed
