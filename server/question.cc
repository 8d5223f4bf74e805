#include "server/question.h"

#include "core/base/allowance.h"
#include "core/base/status.h"
#include "core/library/generate.h"
#include "core/spec/digest.h"
#include "core/spec/lock.h"
#include "proto/response.h"

namespace sameseed::server {

using wire::Method;

absl::StatusOr<std::unique_ptr<const Question>> Question::Parse(Method method,
                                                                absl::string_view bytes) {
  SAMESEED_ASSIGN_OR_RETURN(wire::Request request, wire::ParseRequest(method, bytes));
  std::unique_ptr<Question> question(new Question(method, std::move(request)));
  if (question->request_.model) SAMESEED_RETURN_IF_ERROR(question->OpenModel());
  SAMESEED_RETURN_IF_ERROR(question->CheckResumption());
  SAMESEED_RETURN_IF_ERROR(question->ChooseHashed());
  return question;
}

absl::Status Question::OpenModel() {
  const wire::ModelRequest model = *std::exchange(request_.model, std::nullopt);
  if (is_check() && model.shard) {
    return BadInput("model: shard: each holding says its own slice; leave the shard out");
  }
  OpenOptions options = {model.overrides, model.only, std::nullopt, model.shard};
  options.write_ties = model.write_ties && method_ != Method::kLock && !is_check();
  SAMESEED_RETURN_IF_ERROR(Allowance::Charge(2 * (model.manifest.size() + model.layout.size())));
  if (!model.layout.empty()) {
    SAMESEED_ASSIGN_OR_RETURN(Layout layout, Layout::Parse(model.layout, "layout"));
    options.layout = std::make_shared<Layout>(std::move(layout));
  }
  SAMESEED_ASSIGN_OR_RETURN(const Manifest manifest, Manifest::Parse(model.manifest, "manifest"));
  SAMESEED_ASSIGN_OR_RETURN(weights_, Weights::Open(manifest, options));
  if (method_ != Method::kLock) return absl::OkStatus();
  SAMESEED_RETURN_IF_ERROR(weights_->CheckLockable());
  return CheckLockSize(weights_->model(), weights_->selection());
}

absl::Status Question::CheckResumption() const {
  if (request_.resume_output > outputs().size()) {
    return BadInput("resume_output: ", request_.resume_output, " is past the ", outputs().size(),
                    " outputs");
  }
  const uint64_t most = made().empty() ? 0 : made()[0].bytes();
  if (request_.resume_offset <= most) return absl::OkStatus();
  return BadInput("resume_offset: ", request_.resume_offset, " is past the first output's ", most,
                  " bytes");
}

absl::Span<const Task> Question::hashed() const {
  if (reported_ != nullptr) return reported_->round();
  return hashed_is_outputs_ ? outputs() : hashed_;
}

absl::Span<const Task> Question::made() const {
  if (method_ != Method::kGenerate && method_ != Method::kStats) return {};
  return outputs().subspan(request_.resume_output);
}

absl::Status Question::ChooseHashed() {
  const auto add = [&](absl::Span<const Task> tasks) {
    SAMESEED_RETURN_IF_ERROR(Allowance::Charge(2 * sizeof(Task) * tasks.size()));
    hashed_.insert(hashed_.end(), tasks.begin(), tasks.end());
    return absl::OkStatus();
  };
  if (method_ == Method::kListTensors) return absl::OkStatus();
  if (is_check()) {
    const bool streams = method_ == Method::kStreamCheck;
    SAMESEED_ASSIGN_OR_RETURN(reported_, ReportedModel::Open(weights_, /*adds_up=*/streams));
    SAMESEED_RETURN_IF_ERROR(reported_->Add(std::exchange(request_.reports, {})));
    return streams ? absl::OkStatus() : reported_->EndReports();
  }
  const bool wants_checksums = method_ == Method::kChecksum || method_ == Method::kLock;
  std::vector<Task> proofs;
  if (weights_ != nullptr && method_ != Method::kLock) {
    const absl::Span<const Task> tasks = wants_checksums ? outputs() : made();
    proofs = TasksToProve(*weights_, tasks, [&](size_t) { return method_ != Method::kStats; });
  }
  hashed_is_outputs_ = wants_checksums && proofs.empty();
  if (wants_checksums && !hashed_is_outputs_) SAMESEED_RETURN_IF_ERROR(add(outputs()));
  return add(proofs);
}

absl::Status Question::CompareWithLock(absl::Span<const Checksum> hashed,
                                       absl::Span<const Checksum> made) const {
  if (weights_ == nullptr) return absl::OkStatus();
  LockComparison lock(*weights_);
  for (size_t i = 0; i < hashed.size(); ++i) lock.Add(this->hashed()[i], hashed[i].crc64);
  for (size_t i = 0; i < made.size(); ++i) lock.Add(this->made()[i], made[i].crc64);
  return lock.Result();
}

absl::StatusOr<std::string> Question::Answer(absl::Span<const Checksum> hashed,
                                             absl::Span<const Statistics> measured) const {
  if (reported_ != nullptr) return reported_->Answer();
  const auto crc64 = [&](size_t i) { return hashed[i].crc64; };
  switch (method_) {
    case Method::kChecksum:
      return wire::SerializeChecksums(outputs(), hashed.first(outputs().size()),
                                      weights_ != nullptr ? &weights_->selection() : nullptr);
    case Method::kStats:
      return wire::SerializeStatistics(outputs(), measured);
    case Method::kListTensors:
      return wire::SerializeListing(weights_->selection(), request_.page);
    case Method::kLock:
      return wire::SerializeLock(FormatLock(weights_->model(), weights_->selection(), crc64),
                                 Digest(weights_->selection(), crc64).value_or(""), request_.paged);
    default:
      return "";
  }
}

}  // namespace sameseed::server
