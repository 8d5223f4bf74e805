#include "server/reported_model.h"

#include "core/base/allowance.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/engine/cursor.h"
#include "proto/response.h"

namespace sameseed::server {

absl::StatusOr<std::unique_ptr<ReportedModel>> ReportedModel::Open(
    std::shared_ptr<const Weights> weights, bool adds_up) {
  SAMESEED_ASSIGN_OR_RETURN(std::optional<NameFilter> chosen,
                            NameFilter::Parse(weights->options().only));
  if (weights->arranged() && !chosen->empty()) chosen.reset();  // Globs are of other names.
  SAMESEED_ASSIGN_OR_RETURN(auto unarranged, weights->arranged() ? weights->In(nullptr) : weights);
  SAMESEED_RETURN_IF_ERROR(Allowance::Charge(
      2 * sizeof(Task) * (unarranged->tasks().size() + weights->model().tensors.size())));
  return std::unique_ptr<ReportedModel>(
      new ReportedModel(std::move(weights), std::move(unarranged), std::move(chosen), adds_up));
}

ReportedModel::ReportedModel(std::shared_ptr<const Weights> weights,
                             std::shared_ptr<const Weights> unarranged,
                             std::optional<NameFilter> chosen, bool adds_up)
    : weights_(std::move(weights)),
      unarranged_(std::move(unarranged)),
      adds_up_(adds_up),
      check_(weights_->selection(), std::move(chosen)),
      round_(unarranged_->tasks()) {
  if (adds_up && weights_->arranged())
    round_.insert(round_.end(), weights_->tasks().begin(), weights_->tasks().end());
}

absl::Status ReportedModel::Add(std::vector<Report> reports) {
  reports_ += reports.size();
  for (Report& report : reports) SAMESEED_RETURN_IF_ERROR(check_.Add(std::move(report)));
  return absl::OkStatus();
}

absl::Status ReportedModel::EndReports() {
  has_all_reports_ = true;
  if (!adds_up_ || !whole_) return check_.Close(std::nullopt);
  const auto own = absl::MakeConstSpan(*whole_).last(weights_->tasks().size());
  const auto crc64 = [&](size_t task) { return own[task].crc64; };
  return check_.Close(CrcOfTask(crc64));
}

// No slice needs larger tables than its whole tensor does.
uint64_t ReportedModel::MemoryOfARound() const {
  return SaturatingAdd(4 * sizeof(Task) * std::min<uint64_t>(reports_, kSlicesInARound),
                       Cursor::MemoryNeeded(weights_->tasks()));
}

void ReportedModel::EndRound(absl::Span<const Checksum> checksums) {
  if (whole_) {
    check_.Resolve(checksums);
  } else {
    whole_.emplace(checksums.begin(), checksums.end());
  }
  round_.clear();
}

bool ReportedModel::StartRound() {
  round_ = check_.NextInDoubt(kSlicesInARound);
  return !round_.empty();
}

std::string ReportedModel::Answer() const {
  const auto crc64 = [&](size_t task) { return whole_ ? (*whole_)[task].crc64 : 0; };
  return wire::SerializeCheck(weights_->selection(), check_,
                              Digest(unarranged_->selection(), crc64).value_or(""));
}

}  // namespace sameseed::server
