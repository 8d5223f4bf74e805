// The steps of a job that only a check takes: reading further reports, and further rounds of
// hashing.
#include "core/base/allowance.h"
#include "core/base/arithmetic.h"
#include "core/plan/work.h"
#include "server/job.h"

namespace sameseed::server {
namespace {

// What parsing takes for each byte of a message of usual holdings, with some to spare.
constexpr uint64_t kMemoryForEachByte = 32;

}  // namespace

void Job::GoOnChecking() {
  if (cancelled_) return End(absl::CancelledError());
  ReportedModel& reported = *planned_.question->reported();
  if (!reported.has_all_reports()) return callbacks_.on_hungry();
  if (!reported.StartRound()) return Answer();
  // A stream's millions of slices would push every model out of the cache.
  planned_.hits = 0;
  const absl::Status status = ConsultCache(/*skip=*/request_.method == wire::Method::kStreamCheck);
  if (!status.ok()) return End(status);
  const auto has_key = [](const auto& place) { return place.second.has_value(); };
  context_.cache.Count(planned_.hits, std::ranges::count_if(planned_.places, has_key));
  outcome_.work = SaturatingAdd(outcome_.work, WorkOf(planned_.missing));
  meter_->total += BytesOf(planned_.missing);
  Schedule(planned_.passes.empty() ? &Job::Conclude : &Job::RunPass);
}

void Job::Feed(absl::StatusOr<std::optional<std::string>> message) {
  if (!message.ok()) return End(message.status());
  fed_ = *std::move(message);
  large_ = true;
  Schedule(fed_ ? &Job::TakeReports : &Job::EndReports);
}

bool Job::Resize(uint64_t memory) {
  const Admission::Decision decision = context_.admission.Resize(*ticket_, memory);
  if (decision != Admission::Decision::kRun) Refuse(decision, memory);
  return decision == Admission::Decision::kRun;
}

// `granted_` is what the job keeps. Parsing takes more for a moment.
void Job::TakeReports() try {
  const std::string message = std::exchange(fed_, std::nullopt).value_or("");
  const uint64_t left = context_.admission.most_memory() - granted_;
  absl::Status status;
  uint64_t kept = 0;
  for (uint64_t room = std::min(kMemoryForEachByte * message.size() + 4096, left);;) {
    if (!Resize(SaturatingAdd(granted_, room))) return;
    const Allowance allowance(room, cancelled_);
    absl::StatusOr<std::vector<Report>> reports = wire::ParseMoreReports(message);
    const uint64_t parsed = allowance.spent();
    // Keeping the reports cannot be tried again, and never takes more than parsing them did.
    if (2 * parsed > room && !cancelled_) {
      room = std::max(2 * parsed, std::min(4 * parsed, left));
      continue;
    }
    status =
        reports.ok() ? planned_.question->reported()->Add(*std::move(reports)) : reports.status();
    kept = allowance.spent() - parsed;
    break;
  }
  if (!status.ok()) return End(status);
  if (Resize(granted_ += kept)) GoOnChecking();
} catch (const std::bad_alloc&) {
  if (callbacks_.on_end) End(OutOfMemory());
}

void Job::EndReports() try {
  ReportedModel& reported = *planned_.question->reported();
  if (!Resize(granted_ = SaturatingAdd(granted_, reported.MemoryOfARound()))) return;
  // The reports have paid for the memory that this takes. The allowance bounds its time.
  const uint64_t most = context_.admission.most_memory();
  absl::Status status;
  uint64_t spent = 0;
  {
    const Allowance allowance(most, cancelled_);
    status = reported.EndReports();
    if (status.ok())
      status = CheckWork(SaturatingAdd(work_counted_, reported.WorkInDoubt()), context_.max_work);
    spent = allowance.spent();
  }
  if (spent > most) return Refuse(Admission::Decision::kTooLarge, spent);
  status.ok() ? GoOnChecking() : End(status);
} catch (const std::bad_alloc&) {
  if (callbacks_.on_end) End(OutOfMemory());
}

}  // namespace sameseed::server
