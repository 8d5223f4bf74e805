// What a request means: which tasks must be hashed, streamed or measured, and how the answer is
// made from the results. It does none of that work itself.
#ifndef SAMESEED_SERVER_QUESTION_H_
#define SAMESEED_SERVER_QUESTION_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/engine/generator.h"
#include "core/library/weights.h"
#include "proto/request.h"
#include "server/reported_model.h"

namespace sameseed::server {

// Only its ReportedModel ever changes.
class Question {
 public:
  // Opens no file, and charges any Allowance.
  static absl::StatusOr<std::unique_ptr<const Question>> Parse(wire::Method method,
                                                               absl::string_view bytes);

  // All that the request names, as its response numbers them.
  absl::Span<const Task> outputs() const {
    return weights_ != nullptr ? weights_->tasks() : request_.tasks;
  }

  // The tasks whose checksums the answer needs, and those whose bytes are to be sent or measured.
  absl::Span<const Task> hashed() const;
  absl::Span<const Task> made() const;

  const wire::Request& request() const { return request_; }

  // Null unless the request is a check, whose `hashed` tasks are those of its current round.
  ReportedModel* reported() const { return reported_.get(); }

  // A Mismatch if the model is a lock that has other checksums. Each span is of the tasks of its
  // name.
  absl::Status CompareWithLock(absl::Span<const Checksum> hashed,
                               absl::Span<const Checksum> made) const;

  // The serialized answer, which for Generate is empty.
  absl::StatusOr<std::string> Answer(absl::Span<const Checksum> hashed,
                                     absl::Span<const Statistics> measured) const;

 private:
  Question(wire::Method method, wire::Request request)
      : method_(method), request_(std::move(request)) {}

  bool is_check() const {
    return method_ == wire::Method::kCheck || method_ == wire::Method::kStreamCheck;
  }
  absl::Status OpenModel();
  absl::Status CheckResumption() const;
  absl::Status ChooseHashed();

  const wire::Method method_;
  wire::Request request_;
  std::shared_ptr<const Weights> weights_;
  std::unique_ptr<ReportedModel> reported_;
  std::vector<Task> hashed_;
  bool hashed_is_outputs_ = false;
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_QUESTION_H_
