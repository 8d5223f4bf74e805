// Composing strided maps, against doing it one index at a time.
#include "core/index/index_map.h"

#include <gmock/gmock.h>

#include <map>
#include <random>
#include <set>

namespace sameseed::test {
namespace {

using Pairs = std::multiset<std::pair<uint64_t, uint64_t>>;  // Source and target.

Pairs PairsOf(const std::vector<IndexMap>& maps) {
  Pairs pairs;
  for (const IndexMap& map : maps) {
    EXPECT_TRUE(map.IsNested());
    for (uint64_t i = 0; i < map.size(); ++i) {
      std::pair<uint64_t, uint64_t> pair = {map.source, map.target};
      uint64_t left = i;
      for (const IndexMap::Axis& axis : map.axes) {
        pair.first += left % axis.size * axis.source_stride;
        pair.second += left % axis.size * axis.target_stride;
        left /= axis.size;
      }
      pairs.insert(pair);
    }
  }
  return pairs;
}

// Nested on both sides, in different orders, with gaps; sometimes with an axis that repeats.
IndexMap AnyMap(std::mt19937& random) {
  IndexMap map = {random() % 9, random() % 9, {}};
  for (size_t rank = random() % 4; rank > 0; --rank) map.axes.push_back({1 + random() % 9, 0, 0});
  for (const auto side : {&IndexMap::Axis::source_stride, &IndexMap::Axis::target_stride}) {
    std::shuffle(map.axes.begin(), map.axes.end(), random);
    uint64_t extent = 1;
    for (IndexMap::Axis& axis : map.axes) {
      axis.*side = extent + (random() % 2 == 0 ? 0 : random() % 4);
      extent += (axis.size - 1) * axis.*side;
    }
  }
  if (!map.axes.empty() && random() % 6 == 0) map.axes[0].source_stride = 0;
  map.Simplify();
  return map;
}

TEST(IndexMap, ComposesAsItsPairsDo) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 4000; ++trial) {
    const IndexMap first = AnyMap(random);
    const IndexMap second = AnyMap(random);
    const Pairs onward = PairsOf({second});
    Pairs through;
    Pairs rest;
    for (const auto& [source, middle] : PairsOf({first})) {
      auto next = onward.lower_bound({middle, 0});
      if (next == onward.end() || next->first != middle) rest.insert({source, middle});
      for (; next != onward.end() && next->first == middle; ++next)
        through.insert({source, next->second});
    }
    Composition composed = {.keep_rest = true};
    ASSERT_TRUE(Compose(first, second, composed));
    ASSERT_EQ(PairsOf(composed.through), through) << trial;
    ASSERT_EQ(PairsOf(composed.rest), rest) << trial;
  }
}

TEST(IndexMap, ClipsToAnyRangeInFewPieces) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 1000; ++trial) {
    const IndexMap map = AnyMap(random);
    const uint64_t begin = random() % map.TargetHull().end;
    const Range range = {begin, begin + 1 + random() % map.TargetHull().end};
    Pairs expected = PairsOf({map});
    std::erase_if(expected,
                  [&](auto pair) { return pair.second < range.begin || pair.second >= range.end; });
    const std::vector<IndexMap> pieces = Clip(map, range);
    ASSERT_EQ(PairsOf(pieces), expected);
    ASSERT_LE(pieces.size(), 2 * map.axes.size() + 1);
  }
}

TEST(IndexMap, AVastTransposeIsOneMapAndAnAwkwardOneMeetsTheLimit) {
  const IndexMap transpose = {0, 0, {{1 << 30, 1, 1 << 20}, {1 << 20, 1 << 30, 1}}};
  Composition vast;
  ASSERT_TRUE(Compose(IndexMap::Identity({0, 1ULL << 50}), transpose, vast));
  EXPECT_THAT(vast.through, testing::ElementsAre(transpose));

  const IndexMap awkward = {0, 0, {{4097, 1, 4096}, {4096, 4097, 1}}};
  Composition limited = {.limit = 1000};
  EXPECT_FALSE(Compose(awkward, awkward, limited));
}

}  // namespace
}  // namespace sameseed::test
