// Dividing a request into calls: few for many small tensors, many for a huge one.
#ifndef SAMESEED_CLIENT_CPP_PORTIONS_H_
#define SAMESEED_CLIENT_CPP_PORTIONS_H_

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "core/spec/task.h"

namespace sameseed::client {

// What one call asks for. Its tasks are the caller's, or ranges of them.
struct Portion {
  std::vector<Task> tasks;
  std::vector<size_t> origins;  // For each task, the index of the caller's.
};

// Portions are in the tasks' order, and hold about `work` each, or less if a server, a proxy or the
// answer has no room for more. `bins` is 0 unless the calls are for statistics, for which no tensor
// is divided. Nor is one that needs preparing, since each part would pay for the preparation again.
std::vector<Portion> Apportion(absl::Span<const Task> tasks, uint64_t work = kMaxElements,
                               uint32_t bins = 0);

}  // namespace sameseed::client

#endif  // SAMESEED_CLIENT_CPP_PORTIONS_H_
