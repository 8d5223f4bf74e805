// The life of one request, from its bytes to its answer. It knows nothing of gRPC.
#ifndef SAMESEED_SERVER_JOB_H_
#define SAMESEED_SERVER_JOB_H_

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/base/mutex.h"
#include "core/engine/statistics.h"
#include "proto/response.h"
#include "server/admission.h"
#include "server/batch_run.h"
#include "server/checksum_cache.h"
#include "server/question.h"

namespace sameseed::server {

// A serialized GenerateResponse, in two parts.
struct Message {
  std::string head;
  std::shared_ptr<uint8_t> data;
  size_t size = 0;
};

struct Outcome {
  absl::Status status;
  bool retry_later = false;
  std::shared_ptr<std::string> response;  // The answer, except of Generate.

  // For the log and the metrics.
  uint64_t outputs = 0;
  uint64_t work = 0;
  std::string first_name;

  bool paged = false;  // Whether the response is to be sent in several messages.

  // Whoever holds the response until it is read holds this too, so that its memory still counts.
  std::shared_ptr<Admission::Ticket> ticket;
};

// How far a job has come. Any thread may read it, even after the job has gone.
struct Meter {
  wire::Headway Read() const { return {done, total, queued}; }

  std::atomic<uint64_t> done = 0;
  std::atomic<uint64_t> total = 0;
  std::atomic<bool> queued = false;
};

// Thread-safe. Its admission lasts as long as it does.
//
// What a request takes is only known once it is planned, and planning takes memory too. So a job
// plans within what it has been granted, which at first is very little. If that is not enough, it
// drops what it has made, asks for more, and starts again.
class Job : public std::enable_shared_from_this<Job> {
 public:
  struct Context {
    Resources resources;
    Admission& admission;
    ChecksumCache& cache;
    uint64_t max_work;
    uint64_t max_message_size = UINT64_MAX;
  };

  struct Request {
    wire::Method method;
    std::string bytes;
    bool use_cache = true;
    bool is_unary = false;
  };

  // None may call back into the job.
  struct Callbacks {
    // Called at most once, first: when the job is running or queued, and so will not be turned
    // away.
    std::function<void()> on_accepted;
    // Called in order. Each must be answered by MessageSent, unless the job is cancelled.
    std::function<void(Message)> on_message;
    std::function<void(const Outcome&)> on_end;  // Called once, last.
    // For StreamCheck. Each call must be answered by Feed.
    std::function<void()> on_hungry = nullptr;
  };

  Job(const Context& context, Request request, Callbacks callbacks);

  void Start();
  void MessageSent();
  // The next message of the request, or nothing if there are no more. An error ends the job.
  void Feed(absl::StatusOr<std::optional<std::string>> message);
  void Cancel();

  std::shared_ptr<const Meter> meter() const { return meter_; }

 private:
  enum class Pass : uint8_t { kHash, kSend, kMoments, kHistograms };

  // All that is dropped while the job waits.
  struct Planned {
    std::unique_ptr<const Question> question;
    std::vector<Checksum> hashed;  // For each of the question's tasks of that name.
    std::vector<Checksum> made;
    // Those to hash that the cache does not have: each one's index and key, and its checksum so
    // far.
    std::vector<Task> missing;
    std::vector<std::pair<size_t, std::optional<ChecksumCache::Key>>> places;
    std::vector<Checksum> found;
    uint64_t hits = 0;
    std::deque<Pass> passes;
  };

  void Plan();
  absl::Status Parse();
  absl::Status ConsultCache(bool skip = false);
  uint64_t MemoryToRun() const;
  // Whether the job may go on now. If not, it has ended or is waiting to plan again.
  bool Ask(uint64_t memory, bool small);
  void Resume();
  // Takes a step that cannot be divided: in a turn, or for a large request on a thread for those.
  void Schedule(void (Job::*step)());
  void RunPass();
  bool Send(const Batch& batch, const std::shared_ptr<uint8_t>& bytes);
  void OnPassEnd(const absl::Status& status);
  void Conclude();
  void Answer();
  void Refuse(Admission::Decision decision, uint64_t memory);

  // In job_reports.cc: the steps of a check after its first round. Resize ends the job if it fails.
  void GoOnChecking();
  void TakeReports();
  void EndReports();
  bool Resize(uint64_t memory);
  void End(const absl::Status& status, bool retry_later = false);

  const Context context_;
  const Request request_;
  const std::shared_ptr<Meter> meter_ = std::make_shared<Meter>();

  // These need no lock: planning, each pass and the ending follow one another, and never overlap.
  Callbacks callbacks_;
  std::shared_ptr<Admission::Ticket> ticket_;
  uint64_t granted_ = 0;
  bool large_ = false;
  Planned planned_;
  std::optional<StatisticsSink> statistics_;
  Outcome outcome_;
  uint64_t work_counted_ = 0;  // Against the limit, which makes no allowance for the cache.
  std::optional<std::string> fed_;

  absl::Mutex mutex_;
  std::atomic<bool> cancelled_ = false;                   // Set under the lock.
  std::shared_ptr<Job> waiting_ ABSL_GUARDED_BY(mutex_);  // Itself, while it waits for admission.
  std::shared_ptr<BatchRun> run_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_JOB_H_
