// Globs with ranges, against expanding them and asking fnmatch.
#include "core/syntax/name_filter.h"

#include <fnmatch.h>
#include <gmock/gmock.h>

#include <random>

#include "tests/support/requests.h"

namespace sameseed::test {
namespace {

std::string AnyText(std::mt19937& random, const std::vector<const char*>& pieces) {
  std::string text;
  for (size_t count = 1 + random() % 5; count > 0; --count)
    text += pieces[random() % pieces.size()];
  return text;
}

TEST(NameFilter, MatchesWhatSomeExpansionMatches) {
  std::mt19937 random(1);
  int matches = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const std::string glob = AnyText(
        random, {"a", ".", "1", "*", "*", "?", "{0..2}", "{9..11}", "[", "]", "[!", "[0-1]"});
    const NamePattern pattern = Must(NamePattern::Parse(glob));
    const NameFilter filter = Must(NameFilter::Parse({"other", glob}));
    for (int i = 0; i < 20; ++i) {
      const std::string name = AnyText(random, {"a", ".", "0", "1", "2", "9", "10", "[", "]"});
      bool expected = name == glob;
      for (uint64_t k = 0; k < pattern.size(); ++k) {
        expected |=
            pattern[k] == name || fnmatch(pattern[k].c_str(), name.c_str(), FNM_NOESCAPE) == 0;
      }
      ASSERT_EQ(filter.Matches(name), expected) << glob << " " << name;
      matches += expected ? 1 : 0;
    }
  }
  EXPECT_GT(matches, 2000);
}

TEST(NameFilter, NamesTheFirstGlobThatMatchesNothing) {
  const NameFilter filter = Must(NameFilter::Parse({"a.*", "a.{0..999999}", "b.wieght", "c"}));
  EXPECT_EQ(filter.CheckEachMatches({"a.7", "b.weight"}).message(),
            "--only: no tensor matches \"b.wieght\"; did you mean \"b.weight\"?");
}

}  // namespace
}  // namespace sameseed::test
