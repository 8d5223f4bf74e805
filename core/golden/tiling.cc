#include "core/golden/tiling.h"

#include <algorithm>

#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

bool ComesBefore(const HeldPart& a, const HeldPart& b) {
  return std::lexicographical_compare(
      a.slice.begin(), a.slice.end(), b.slice.begin(), b.slice.end(),
      [](Range x, Range y) { return std::pair(x.begin, x.end) < std::pair(y.begin, y.end); });
}

// The parts are sorted and distinct.
std::string FindOverlap(const std::vector<HeldPart>& parts) {
  if (parts.size() < 2) return "";
  size_t axis = 0;  // The first on which they differ, and so the one that they are sorted by.
  while (parts.front().slice[axis] == parts.back().slice[axis]) ++axis;
  for (auto a = parts.begin(); a != parts.end(); ++a) {
    for (auto b = a + 1; b != parts.end() && b->slice[axis].begin < a->slice[axis].end; ++b) {
      if (Elements(Intersect(a->slice, b->slice)) == 0) continue;
      return absl::StrCat("the parts in ", a->holder, " [", FormatSlice(a->slice), "] and ",
                          b->holder, " [", FormatSlice(b->slice), "] overlap");
    }
  }
  return "";
}

// Given parts that hold the same elements, names one that is not with the majority.
std::string FindDissent(absl::Span<const HeldPart> replicas) {
  const auto votes = [&](const HeldPart& part) {
    return std::count_if(replicas.begin(), replicas.end(),
                         [&](const HeldPart& other) { return other.share == part.share; });
  };
  if (static_cast<size_t>(votes(replicas[0])) == replicas.size()) return "";
  const auto* odd = std::min_element(replicas.begin(), replicas.end(),
                                     [&](auto& a, auto& b) { return votes(a) < votes(b); });
  const auto* other = std::find_if(replicas.begin(), replicas.end(),
                                   [&](const HeldPart& part) { return part.share != odd->share; });
  return absl::StrCat("the replica in ", odd->holder, " differs from that in ", other->holder);
}

// Ranks that cut through a scaling group each store its scale, though only one owns it.
absl::StatusOr<std::string> CompareCopies(const StoredTensor& tensor) {
  constexpr uint64_t kWindow = 1 << 20;
  const Region& first = tensor.parts[0].region;
  for (uint64_t begin = 0; begin < Elements(first.shape); begin += kWindow) {
    const Range window = {begin, std::min(begin + kWindow, Elements(first.shape))};
    std::vector<uint8_t> merged(window.size() * Info(first.dtype).size);
    SAMESEED_RETURN_IF_ERROR(tensor.Read(window, merged.data()));
    for (const StoredTensor::Part& part : tensor.parts) {
      std::vector<uint8_t> copy = merged;
      SAMESEED_RETURN_IF_ERROR(part.Overlay(window, copy.data()));
      if (copy == merged) continue;
      return absl::StrCat(Printable(part.file->path),
                          " and another file differ where both hold it");
    }
  }
  return "";
}

}  // namespace

Assembly Assemble(const Shape& shape, std::vector<HeldPart> parts) {
  std::erase_if(parts, [](const HeldPart& part) { return Elements(part.slice) == 0; });
  std::stable_sort(parts.begin(), parts.end(), ComesBefore);
  std::vector<HeldPart> distinct;
  for (size_t first = 0, end = 0; first < parts.size(); first = end) {
    while (end < parts.size() && parts[end].slice == parts[first].slice) ++end;
    const std::string dissent = FindDissent(absl::MakeSpan(parts).subspan(first, end - first));
    if (!dissent.empty()) return {0, dissent};
    distinct.push_back(parts[first]);
  }
  if (const std::string overlap = FindOverlap(distinct); !overlap.empty()) return {0, overlap};
  uint64_t crc64 = 0;
  uint64_t held = 0;
  for (const HeldPart& part : distinct) {
    crc64 ^= part.share;
    held += Elements(part.slice);
  }
  if (held == Elements(shape)) return {crc64, ""};
  return {0, absl::StrCat("a shard is missing: the parts cover ", held, " of its ",
                          Count(Elements(shape), "element"))};
}

absl::StatusOr<Assembly> Assemble(const StoredTensor& tensor,
                                  absl::Span<const Checksum> checksums) {
  const StoredTensor::Part& first = tensor.parts[0];
  std::vector<HeldPart> held;
  bool has_copies = false;
  for (size_t i = 0; i < tensor.parts.size(); ++i) {
    const StoredTensor::Part& part = tensor.parts[i];
    if (part.region.dtype != first.region.dtype || part.region.shape != first.region.shape ||
        part.foreign_type != first.foreign_type) {
      return Assembly{0,
                      absl::StrCat(Printable(first.file->path), " and ", Printable(part.file->path),
                                   " disagree on its dtype or shape")};
    }
    has_copies |= part.region.owned != part.region.slice;
    held.push_back({Printable(part.file->path), part.region.owned, checksums[i].share});
  }
  Assembly assembly = Assemble(first.region.shape, std::move(held));
  if (assembly.problem.empty() && has_copies) {
    SAMESEED_ASSIGN_OR_RETURN(assembly.problem, CompareCopies(tensor));
  }
  return assembly;
}

}  // namespace sameseed
