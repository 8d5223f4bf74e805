// Whether the slices that a client says its ranks hold are, between them, a model.
#ifndef SAMESEED_CORE_CHECK_REPORTS_H_
#define SAMESEED_CORE_CHECK_REPORTS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "core/backend/checksum.h"
#include "core/check/tiling.h"
#include "core/spec/digest.h"

namespace sameseed {

// What one rank says that it has of one stored tensor.
struct Report {
  uint64_t rank = 0;
  std::string name;
  std::optional<Dtype> dtype;
  Shape shape;  // Of the whole tensor. Empty if it was not said.
  Slice slice;  // Axes that are left out at the end are whole.
  std::optional<uint64_t> crc64;
  std::optional<uint64_t> share;
};

struct Fault {
  std::string name;
  std::optional<uint64_t> rank;  // Empty for elements that no rank holds.
  std::string problem;
};

// Call Add for each report, then Close, and then NextInDoubt and Resolve in turn until nothing is
// in doubt. A tensor in doubt has each of its distinct slices compared with the model's own, so a
// fault names its rank even where replicas agree with one another. Not thread-safe.
class ReportCheck {
 public:
  static constexpr size_t kMostFaultsKept = 1000;

  // `selection` is of whole tensors, and must outlive the check. Reports of other names are faults
  // if `chosen` matches them, and never if there is no such filter.
  ReportCheck(const Selection& selection, std::optional<NameFilter> chosen);

  // This and Close charge any Allowance.
  absl::Status Add(Report report);

  // Given the checksums of the selection's tasks, it doubts only the tensors whose shares do not
  // add up to them. Without those, it doubts every tensor.
  absl::Status Close(std::optional<CrcOfTask> crc64);

  // The work of hashing all the slices that are in doubt, this many at a time.
  uint64_t WorkInDoubt(size_t at_once) const;

  // Up to `most` slices whose checksums Resolve needs next. Empty once there are no more.
  std::vector<Task> NextInDoubt(size_t most) const;
  void Resolve(absl::Span<const Checksum> expected);

  // The first faults, wrong values before the others, and how many there are in all.
  std::vector<Fault> faults() const;
  uint64_t fault_count() const { return fault_count_; }

 private:
  // A report that has the form of its tensor, in less memory.
  struct Kept {
    Holding holding;
    uint64_t crc64;
    uint32_t row;
    bool has_crc64;
    bool has_share;
  };

  // A place among the reports of all tensors.
  struct Position {
    size_t task = 0;
    size_t report = 0;
  };

  void AddFault(Fault fault, std::vector<Fault>& list);
  absl::Status ClearThoseThatAddUp(CrcOfTask crc64, std::vector<bool>& doubted) const;
  std::optional<std::vector<Holding>> SharesOf(size_t task) const;
  bool ShareCounts(const Kept& kept) const;

  // Moves past the replicas of the next slice, and returns them. Empty at the end.
  absl::Span<const Kept> NextReplicas(Position& position) const;
  std::vector<Task> NextTasks(Position& position, size_t most) const;

  const Selection& selection_;
  const std::optional<NameFilter> chosen_;
  const std::vector<Selection::Row> rows_;
  absl::flat_hash_map<absl::string_view, uint32_t> row_of_name_;
  absl::flat_hash_map<absl::string_view, const Shape*> computed_;
  std::vector<std::vector<Kept>> kept_;  // By task. After Close, only those in doubt, sorted.
  Position resolved_;
  std::vector<Fault> wrong_values_;
  std::vector<Fault> other_faults_;
  uint64_t fault_count_ = 0;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_CHECK_REPORTS_H_
