#include "core/check/survey.h"

#include <algorithm>
#include <bit>
#include <tuple>

namespace sameseed {

void Tally::Add(const Tally& other) {
  if (other.misfits != 0 && (misfits == 0 || other.first_misfit < first_misfit)) {
    first_misfit = other.first_misfit;
    found_there = other.found_there;
    expected_there = other.expected_there;
  }
  count += other.count;
  misfits += other.misfits;
  finite += other.finite;
  sum += other.sum;
  sum_of_squares += other.sum_of_squares;
  for (size_t f = 0; f < kFeatures; ++f) features[f] += other.features[f];
}

void Tally::AddMisfit(uint64_t index, double found, double expected) {
  if (misfits++ != 0 && first_misfit < index) return;
  first_misfit = index;
  found_there = found;
  expected_there = expected;
}

void KeepLeast(size_t most, std::vector<Mark>& marks) {
  std::ranges::sort(marks, {}, [](const Mark& mark) { return std::tie(mark.rank, mark.index); });
  marks.resize(std::min(most, marks.size()));
}

std::vector<std::pair<uint64_t, size_t>> LeastRuns(absl::Span<const double> values, size_t length,
                                                   size_t most) {
  // A polynomial hash, which takes in one value and drops another at each position.
  constexpr uint64_t kBase = 0x9E3779B97F4A7C15;
  const auto code = [&](size_t i) {
    const auto bits = std::bit_cast<uint64_t>(values[i]);
    return bits ^ bits >> 29 ^ bits >> 45;
  };
  uint64_t power = 1;
  for (size_t i = 0; i < length; ++i) power *= kBase;
  std::vector<std::pair<uint64_t, size_t>> heap;
  uint64_t hash = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    hash = (hash + code(i) - (i >= length ? code(i - length) * power : 0)) * kBase;
    if (i + 1 < length || (heap.size() == most && hash >= heap[0].first)) continue;
    if (heap.size() == most) {
      std::ranges::pop_heap(heap);
      heap.pop_back();
    }
    heap.emplace_back(hash, i + 1 - length);
    std::ranges::push_heap(heap);
  }
  return heap;
}

}  // namespace sameseed
