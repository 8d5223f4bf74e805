// Reading serialized requests.
#ifndef SAMESEED_PROTO_REQUEST_H_
#define SAMESEED_PROTO_REQUEST_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/check/reports.h"
#include "core/spec/spec_builder.h"
#include "core/spec/task.h"
#include "proto/wire.h"

namespace sameseed::wire {

// A model as it was sent: not yet read.
struct ModelRequest {
  std::string manifest;
  std::string layout;
  Settings overrides;
  std::vector<std::string> only;
  std::optional<Shard> shard;
  bool write_ties = false;
};

// Some of a listing's items: its tensors, then its ties, then its computed buffers.
struct Page {
  uint64_t first = 0;
  uint64_t most = 0;  // 0 for all that there are.
};

struct Request {
  std::vector<Task> tasks;  // One for each output, unless there is a model.
  std::optional<ModelRequest> model;
  std::vector<Report> reports;
  uint32_t resume_output = 0;
  uint64_t resume_offset = 0;
  uint32_t bins = 0;
  bool paged = false;
  Page page;
};

// Validates and plans the tensors, charging any Allowance. `method` is not kGetCapabilities.
absl::StatusOr<Request> ParseRequest(Method method, absl::string_view bytes);

// A message of StreamCheck after the first.
absl::StatusOr<std::vector<Report>> ParseMoreReports(absl::string_view bytes);

}  // namespace sameseed::wire

#endif  // SAMESEED_PROTO_REQUEST_H_
