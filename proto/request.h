// Tasks to and from serialized requests.
#ifndef SAMESEED_PROTO_REQUEST_H_
#define SAMESEED_PROTO_REQUEST_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/spec/task.h"

namespace sameseed::wire {

enum class Method : uint8_t { kGenerate, kChecksum, kStats, kGetCapabilities };

absl::string_view Name(Method method);

struct Request {
  std::vector<Task> tasks;  // One for each output.
  uint64_t resume_offset = 0;
  uint32_t bins = 0;
};

// Validates and plans everything. `method` is not kGetCapabilities.
absl::StatusOr<Request> ParseRequest(Method method, absl::string_view bytes);

// `resume_offset` is for kGenerate and `bins` for kStats.
std::string SerializeRequest(Method method, absl::Span<const Task> tasks, uint64_t resume_offset,
                             uint32_t bins);

}  // namespace sameseed::wire

#endif  // SAMESEED_PROTO_REQUEST_H_
