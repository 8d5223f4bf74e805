// Tasks as serialized requests: the one writer for both clients, and for the keys of a server's
// cache. It must write everything that can change a bit.
//
// It does without the protobuf library, so that the Python extension can have it too. Protobuf's
// C++ symbols have no version in their names, and would clash with a framework's own copy.
#ifndef SAMESEED_PROTO_REQUEST_WRITER_H_
#define SAMESEED_PROTO_REQUEST_WRITER_H_

#include <cstdint>
#include <string>

#include "absl/types/span.h"
#include "core/spec/task.h"
#include "proto/wire.h"

namespace sameseed::wire {

// For kGenerate, kChecksum or kStats. `resume_offset` is for the first, and `bins` for the last.
std::string SerializeRequest(Method method, absl::Span<const Task> tasks, uint64_t resume_offset,
                             uint32_t bins);

// A plan's TensorSpec, but for its dtype.
std::string SerializeWithoutDtype(const Plan& plan);

}  // namespace sameseed::wire

#endif  // SAMESEED_PROTO_REQUEST_WRITER_H_
