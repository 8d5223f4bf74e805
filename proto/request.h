// Tasks to and from serialized requests.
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

namespace sameseed::wire {

// What is asked, whether by a unary call or by its streaming form.
enum class Method : uint8_t {
  kGenerate,
  kChecksum,
  kStats,
  kGetCapabilities,
  kListTensors,
  kLock,
  kCheck
};

absl::string_view Name(Method method);

// A model as it was sent: not yet read.
struct ModelRequest {
  std::string manifest;
  std::string layout;
  Settings overrides;
  std::vector<std::string> only;
  std::optional<Shard> shard;
  bool write_ties = false;
};

struct Request {
  std::vector<Task> tasks;  // One for each output, unless there is a model.
  std::optional<ModelRequest> model;
  std::vector<Report> reports;
  uint32_t resume_output = 0;
  uint64_t resume_offset = 0;
  uint32_t bins = 0;
};

// Validates and plans the tensors, charging any Allowance. `method` is not kGetCapabilities.
absl::StatusOr<Request> ParseRequest(Method method, absl::string_view bytes);

// `resume_offset` is for kGenerate and `bins` for kStats.
std::string SerializeRequest(Method method, absl::Span<const Task> tasks, uint64_t resume_offset,
                             uint32_t bins);

}  // namespace sameseed::wire

#endif  // SAMESEED_PROTO_REQUEST_H_
