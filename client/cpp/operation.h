// One request of a client's, carried out as calls on several replicas at once.
#ifndef SAMESEED_CLIENT_CPP_OPERATION_H_
#define SAMESEED_CLIENT_CPP_OPERATION_H_

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "client/cpp/portions.h"
#include "client/cpp/replicas.h"

namespace sameseed::client {

class Operation {
 public:
  // One thing to get from some replica, in as many attempts as it takes.
  struct Fetch {
    wire::Method method;
    std::function<std::string()> request;  // Asked again for each attempt.
    std::function<absl::StatusOr<bool>(absl::string_view)> receive;
    std::function<uint64_t()> headway;  // If this has grown, a failed attempt was not in vain.
    std::optional<size_t> excluded;     // A replica that must not be the one.
    bool compute_afresh = false;
    // For a method with one answer: the bytes that it stands for, counted as the server makes them.
    uint64_t bytes = 0;
  };

  // `work` is that of the whole request, which is held to each server's limit.
  Operation(Replicas& replicas, std::chrono::milliseconds patience, uint64_t work,
            uint64_t total_bytes, const Progress& progress);

  // Calls `handle` for each portion from up to `threads` threads, or in order from one. The first
  // error cancels the rest. Progress is reported from this thread, even while nothing arrives. Call
  // it once.
  absl::Status ForEach(const std::vector<Portion>& portions, size_t threads,
                       const std::function<absl::Status(const Portion&)>& handle);

  // The rest are for `handle`. They may be called from its threads.
  absl::StatusOr<Replicas::Answerer> Run(const Fetch& fetch);
  void CountDone(uint64_t bytes) { done_ += bytes; }
  bool cancelled() const { return cancelled_; }

 private:
  void FailIf(const absl::Status& error) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Replicas& replicas_;
  const std::chrono::milliseconds patience_;
  const uint64_t work_;
  const uint64_t total_bytes_;
  const Progress& progress_;
  std::atomic<uint64_t> done_ = 0;
  std::atomic<bool> cancelled_ = false;

  absl::Mutex mutex_;
  absl::CondVar ended_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  size_t next_portion_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t running_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace sameseed::client

#endif  // SAMESEED_CLIENT_CPP_OPERATION_H_
