// The state of a Check or a StreamCheck: the model, the reports so far, and what must be hashed
// next.
#ifndef SAMESEED_SERVER_REPORTED_MODEL_H_
#define SAMESEED_SERVER_REPORTED_MODEL_H_

#include <memory>
#include <string>
#include <vector>

#include "core/check/reports.h"
#include "core/library/weights.h"

namespace sameseed::server {

// The first round hashes whole tensors. Then, once the reports have ended, further rounds hash the
// slices that are in doubt, a few thousand at a time. Not thread-safe. It charges any Allowance.
class ReportedModel {
 public:
  // Unless it `adds_up` the shares, every slice is in doubt.
  static absl::StatusOr<std::unique_ptr<ReportedModel>> Open(std::shared_ptr<const Weights> weights,
                                                             bool adds_up);

  absl::Status Add(std::vector<Report> reports);

  // To add the shares up, it needs the results of the first round.
  absl::Status EndReports();
  bool has_all_reports() const { return has_all_reports_; }

  // What the rounds after the first take, once the reports have ended.
  uint64_t WorkInDoubt() const { return check_.WorkInDoubt(kSlicesInARound); }
  uint64_t MemoryOfARound() const;

  // The tasks of this round. Empty once all are done.
  absl::Span<const Task> round() const { return round_; }
  void EndRound(absl::Span<const Checksum> checksums);

  // Starts a round after the first, and returns whether there is one.
  bool StartRound();

  std::string Answer() const;

 private:
  static constexpr size_t kSlicesInARound = 4096;

  ReportedModel(std::shared_ptr<const Weights> weights, std::shared_ptr<const Weights> unarranged,
                std::optional<NameFilter> chosen, bool adds_up);

  const std::shared_ptr<const Weights> weights_;
  const std::shared_ptr<const Weights> unarranged_;  // The digest ignores any layout.
  const bool adds_up_;
  ReportCheck check_;
  std::vector<Task> round_;
  std::optional<std::vector<Checksum>> whole_;  // The results of the first round.
  uint64_t reports_ = 0;
  bool has_all_reports_ = false;
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_REPORTED_MODEL_H_
