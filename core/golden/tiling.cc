#include "core/golden/tiling.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

bool ComesBefore(const HeldSlice& a, const HeldSlice& b) { return a.slice < b.slice; }

// The slices are sorted and distinct.
std::string FindOverlap(const std::vector<HeldSlice>& slices) {
  if (slices.size() < 2) return "";
  size_t axis = 0;  // The first on which they differ, and so the one that they are sorted by.
  while (slices.front().slice[axis] == slices.back().slice[axis]) ++axis;
  for (auto a = slices.begin(); a != slices.end(); ++a) {
    for (auto b = a + 1; b != slices.end() && b->slice[axis].begin < a->slice[axis].end; ++b) {
      if (Elements(Intersect(a->slice, b->slice)) == 0) continue;
      return absl::StrCat("the parts in ", a->holder, " [", FormatSlice(a->slice), "] and ",
                          b->holder, " [", FormatSlice(b->slice), "] overlap");
    }
  }
  return "";
}

// Given slices that hold the same elements, names one that is not with the majority.
std::string FindDissent(absl::Span<const HeldSlice> replicas) {
  absl::flat_hash_map<uint64_t, size_t> counts;
  for (const HeldSlice& held : replicas) ++counts[held.share];
  if (counts.size() == 1) return "";
  const auto votes = [&](const HeldSlice& held) { return counts.at(held.share); };
  const auto* odd = std::min_element(replicas.begin(), replicas.end(),
                                     [&](auto& a, auto& b) { return votes(a) < votes(b); });
  const auto* other = std::find_if(replicas.begin(), replicas.end(),
                                   [&](const HeldSlice& held) { return held.share != odd->share; });
  return absl::StrCat("the replica in ", odd->holder, " differs from that in ", other->holder);
}

// Ranks that cut through a scaling group each store its scale, though only one owns it.
absl::StatusOr<std::string> CompareCopies(const StoredTensor& tensor) {
  constexpr uint64_t kWindow = 1 << 20;
  const Region& first = tensor.slices[0].region;
  for (uint64_t begin = 0; begin < Elements(first.shape); begin += kWindow) {
    const Range window = {begin, std::min(begin + kWindow, Elements(first.shape))};
    std::vector<uint8_t> merged(BytesOf(first.dtype, window.size()));
    SAMESEED_RETURN_IF_ERROR(tensor.Read(window, merged.data()));
    for (const StoredTensor::FileSlice& slice : tensor.slices) {
      std::vector<uint8_t> copy = merged;
      SAMESEED_RETURN_IF_ERROR(slice.Overlay(window, copy.data()));
      if (copy == merged) continue;
      return absl::StrCat(Printable(slice.file->path),
                          " and another file differ where both hold it");
    }
  }
  return "";
}

}  // namespace

Assembly Assemble(const Shape& shape, std::vector<HeldSlice> slices) {
  std::erase_if(slices, [](const HeldSlice& held) { return Elements(held.slice) == 0; });
  std::stable_sort(slices.begin(), slices.end(), ComesBefore);
  std::vector<HeldSlice> distinct;
  for (size_t first = 0, end = 0; first < slices.size(); first = end) {
    while (end < slices.size() && slices[end].slice == slices[first].slice) ++end;
    const std::string dissent = FindDissent(absl::MakeSpan(slices).subspan(first, end - first));
    if (!dissent.empty()) return {0, dissent};
    distinct.push_back(slices[first]);
  }
  if (const std::string overlap = FindOverlap(distinct); !overlap.empty()) return {0, overlap};
  uint64_t crc64 = 0;
  uint64_t covered = 0;
  for (const HeldSlice& held : distinct) {
    crc64 ^= held.share;
    covered += Elements(held.slice);
  }
  if (covered == Elements(shape)) return {crc64, ""};
  return {0, absl::StrCat("a shard is missing: the parts cover ", covered, " of its ",
                          Count(Elements(shape), "element"))};
}

absl::StatusOr<Assembly> Assemble(const StoredTensor& tensor,
                                  absl::Span<const Checksum> checksums) {
  const StoredTensor::FileSlice& first = tensor.slices[0];
  std::vector<HeldSlice> held;
  bool has_copies = false;
  for (size_t i = 0; i < tensor.slices.size(); ++i) {
    const StoredTensor::FileSlice& slice = tensor.slices[i];
    if (slice.region.dtype != first.region.dtype || slice.region.shape != first.region.shape ||
        slice.foreign_type != first.foreign_type) {
      return Assembly{
          0, absl::StrCat(Printable(first.file->path), " and ", Printable(slice.file->path),
                          " disagree on its dtype or shape")};
    }
    has_copies |= slice.region.owned != slice.region.slice;
    held.push_back({Printable(slice.file->path), slice.region.owned, checksums[i].share});
  }
  Assembly assembly = Assemble(first.region.shape, std::move(held));
  if (assembly.problem.empty() && has_copies) {
    SAMESEED_ASSIGN_OR_RETURN(assembly.problem, CompareCopies(tensor));
  }
  return assembly;
}

}  // namespace sameseed
