// The life of one request, from its bytes to its answer. It knows nothing of gRPC.
#ifndef SAMESEED_SERVER_JOB_H_
#define SAMESEED_SERVER_JOB_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/base/mutex.h"
#include "core/engine/statistics.h"
#include "proto/request.h"
#include "server/admission.h"
#include "server/batch_run.h"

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
  std::shared_ptr<std::string> response;  // Of a unary method.

  // For the log and the metrics.
  uint64_t outputs = 0;
  uint64_t work = 0;
  std::string first_name;

  // Whoever holds the response until it is read holds this too, so that its memory still counts.
  std::shared_ptr<Admission::Ticket> ticket;
};

// Thread-safe. Its admission lasts as long as it does.
class Job : public std::enable_shared_from_this<Job> {
 public:
  struct Context {
    Resources resources;
    Admission& admission;
    uint64_t max_work;
  };

  // Neither may call back into the job.
  struct Listener {
    // Called in order. Each must be answered by MessageSent, unless the job is cancelled.
    std::function<void(Message)> on_message;
    std::function<void(const Outcome&)> on_end;  // Called once, last.
  };

  Job(const Context& context, wire::Method method, std::string request, Listener listener);

  void Start();
  void MessageSent();
  void Cancel();

 private:
  void Admit();
  void Resume();
  absl::Status Parse();
  uint64_t MemoryNeeded() const;
  void RunPass();
  bool OnBatch(const Batch& batch, const std::shared_ptr<uint8_t>& bytes);
  void OnPassEnd(const absl::Status& status);
  void Answer(std::string response);
  void End(const absl::Status& status, bool retry_later = false);

  const Context context_;
  const wire::Method method_;
  const std::string bytes_;

  // These need no lock: parsing, each pass and the ending follow one another, and never overlap.
  Listener listener_;
  std::shared_ptr<Admission::Ticket> ticket_;
  wire::Request request_;
  std::vector<Checksum> checksums_;
  std::optional<StatisticsSink> statistics_;
  Outcome outcome_;
  int passes_ = 0;

  absl::Mutex mutex_;
  bool cancelled_ ABSL_GUARDED_BY(mutex_) = false;
  std::shared_ptr<Job> waiting_ ABSL_GUARDED_BY(mutex_);  // Itself, while it waits for admission.
  std::shared_ptr<BatchRun> run_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_JOB_H_
