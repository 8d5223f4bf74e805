// What an audit notes of some weights: counts, sums and checksums, which add up over shards.
#ifndef SAMESEED_CORE_CHECK_SURVEY_H_
#define SAMESEED_CORE_CHECK_SURVEY_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "core/check/expectation.h"
#include "core/plan/encoding.h"

namespace sameseed {

// Counts and sums over the elements that one source gives.
struct Tally {
  void Add(const Tally& other);

  // Notes an element that no right tensor has. `index` is its flat index in the whole tensor.
  void AddMisfit(uint64_t index, double found, double expected);

  uint64_t count = 0;
  uint64_t misfits = 0;
  uint64_t first_misfit = 0;
  double found_there = 0;
  double expected_there = 0;  // For a source that is not random.
  // These count the random values that are finite. The sums are of their distances from the
  // expected mean.
  uint64_t finite = 0;
  double sum = 0;
  double sum_of_squares = 0;
  Features features = {};
};

// A run of random values, so long that no other can equal it by chance. Runs are chosen by their
// values alone, so a repeat of some values has the same runs chosen, wherever it lies.
struct Mark {
  uint64_t rank = 0;  // Those of the least ranks are kept.
  uint64_t crc64 = 0;
  uint64_t origin = 0;  // Equal for runs that the manifest makes from the same random numbers.
  uint64_t index = 0;   // Of its first element, in the whole tensor.
};

// Leaves the `most` marks of least rank.
void KeepLeast(size_t most, std::vector<Mark>& marks);

// The positions and ranks of the `most` runs of least rank, among those of this length.
std::vector<std::pair<uint64_t, size_t>> LeastRuns(absl::Span<const double> values, size_t length,
                                                   size_t most);

// What an audit has noted of someone's slice of one tensor.
struct Survey {
  std::string name;
  std::string holder;  // A file, or a rank.
  Region region;
  uint64_t checksum = 0;              // Equal for equal replicas.
  std::map<uint32_t, Tally> tallies;  // By source.
  std::vector<Mark> marks;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_CHECK_SURVEY_H_
