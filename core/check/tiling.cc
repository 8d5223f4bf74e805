#include "core/check/tiling.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "core/base/allowance.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

using NameOf = absl::FunctionRef<std::string(uint64_t)>;

// Whether distinct slices hold each element exactly once. A slice is a signed sum of the regions
// that reach from its corners to the tensor's far end, and such a sum is unique. So the slices tile
// the tensor just when all of their corners cancel, but for one at its first element.
absl::StatusOr<bool> Tile(const Shape& shape, absl::Span<const Holding> distinct) {
  absl::flat_hash_map<uint64_t, int64_t> signs = {{0, -1}};  // By flat index.
  std::vector<std::pair<uint64_t, int>> corners;
  for (const Holding& holding : distinct) {
    corners.assign(1, {0, 1});
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Range range = holding.slice[axis];
      for (size_t i = 0, count = corners.size(); i < count; ++i) {
        const auto [index, sign] = corners[i];
        if (range.end < shape[axis]) corners.emplace_back(index * shape[axis] + range.end, -sign);
        corners[i].first = index * shape[axis] + range.begin;
      }
    }
    // A few corners are paid for with the holding itself.
    if (corners.size() > 8) SAMESEED_RETURN_IF_ERROR(Allowance::Charge(32 * corners.size()));
    for (const auto& [index, sign] : corners) {
      if ((signs[index] += sign) == 0) signs.erase(index);
    }
  }
  return signs.empty();
}

// Names two of the slices that overlap, if that takes only a few looks at each. They are sorted and
// distinct.
std::string FindOverlap(absl::Span<const Holding> distinct, NameOf name_of) {
  constexpr ptrdiff_t kMostLooks = 64;
  for (const auto* a = distinct.begin(); a != distinct.end(); ++a) {
    for (const auto* b = a + 1; b != distinct.end() && b - a <= kMostLooks; ++b) {
      if (Elements(Intersect(a->slice, b->slice)) == 0) continue;
      return absl::StrCat("the parts in ", name_of(a->holder), " [", FormatSlice(a->slice),
                          "] and ", name_of(b->holder), " [", FormatSlice(b->slice), "] overlap");
    }
  }
  return "";
}

// Given holdings of one slice, names one that is not with the majority.
std::string FindDissent(absl::Span<const Holding> replicas, NameOf name_of) {
  const auto agrees = [&](const Holding& held) { return held.share == replicas[0].share; };
  if (std::ranges::all_of(replicas, agrees)) return "";
  absl::flat_hash_map<uint64_t, size_t> counts;
  for (const Holding& held : replicas) ++counts[held.share];
  const auto* odd =
      std::ranges::min_element(replicas, {}, [&](const Holding& h) { return counts.at(h.share); });
  const auto* other =
      std::ranges::find_if(replicas, [&](const Holding& h) { return h.share != odd->share; });
  return absl::StrCat("the replica in ", name_of(odd->holder), " differs from that in ",
                      name_of(other->holder));
}

}  // namespace

absl::StatusOr<Assembly> Assemble(const Shape& shape, std::vector<Holding> holdings,
                                  NameOf name_of_holder) {
  if (Elements(shape) == 0) return Assembly();
  if (holdings.size() == 1 && Elements(holdings[0].slice) == Elements(shape))
    return Assembly{holdings[0].share, ""};
  std::erase_if(holdings, [](const Holding& held) { return Elements(held.slice) == 0; });
  const auto before = [](const Holding& a, const Holding& b) { return a.slice < b.slice; };
  if (!std::ranges::is_sorted(holdings, before)) std::ranges::stable_sort(holdings, before);
  std::vector<Holding> distinct;
  uint64_t crc64 = 0;
  uint64_t covered = 0;
  for (size_t first = 0, end = 0; first < holdings.size(); first = end) {
    while (end < holdings.size() && holdings[end].slice == holdings[first].slice) ++end;
    std::string dissent =
        FindDissent(absl::MakeSpan(holdings).subspan(first, end - first), name_of_holder);
    if (!dissent.empty()) return Assembly{0, std::move(dissent)};
    crc64 ^= holdings[first].share;
    covered = std::min(covered + Elements(holdings[first].slice), Elements(shape));
    distinct.push_back(std::move(holdings[first]));
  }
  SAMESEED_ASSIGN_OR_RETURN(const bool tiled, Tile(shape, distinct));
  if (tiled) return Assembly{crc64, ""};
  if (std::string overlap = FindOverlap(distinct, name_of_holder); !overlap.empty())
    return Assembly{0, std::move(overlap)};
  if (covered == Elements(shape)) return Assembly{0, "some of the parts overlap"};
  return Assembly{0, absl::StrCat("a shard is missing: the parts cover ", covered, " of its ",
                                  Count(Elements(shape), "element"))};
}

absl::StatusOr<std::optional<Slice>> FindGap(const Shape& shape, absl::Span<const Slice> slices) {
  std::vector<Slice> gaps;
  if (Elements(shape) > 0) gaps.push_back(Whole(shape));
  for (const Slice& slice : slices) {
    SAMESEED_RETURN_IF_ERROR(Allowance::Charge(gaps.size() * sizeof(Range) * shape.size()));
    std::vector<Slice> left;
    for (Slice& gap : gaps) {
      // The slices come in order, so no later one reaches back to this gap either.
      if (!gap.empty() && gap[0].end <= slice[0].begin) return gap;
      const Slice common = Intersect(gap, slice);
      if (Elements(common) == 0) {
        left.push_back(std::move(gap));
        continue;
      }
      for (size_t axis = 0; axis < gap.size(); ++axis) {
        for (const Range side :
             {Range{gap[axis].begin, common[axis].begin}, Range{common[axis].end, gap[axis].end}}) {
          if (side.size() > 0) left.emplace_back(gap)[axis] = side;
        }
        gap[axis] = common[axis];
      }
    }
    gaps = std::move(left);
  }
  return gaps.empty() ? std::nullopt : std::optional(gaps[0]);
}

}  // namespace sameseed
