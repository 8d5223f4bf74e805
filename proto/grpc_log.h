// What gRPC and protobuf would print to stderr. Both calls are for a program's main function: in
// current releases the two libraries log through Abseil, whose settings are the whole process's.
#ifndef SAMESEED_PROTO_GRPC_LOG_H_
#define SAMESEED_PROTO_GRPC_LOG_H_

#include "absl/strings/string_view.h"

namespace sameseed::wire {

// Gives gRPC's errors to `handler`, from any thread, and drops protobuf's, which only repeat that a
// message could not be parsed. Call it at most once.
void RouteGrpcLog(void (*handler)(absl::string_view message));

void SilenceGrpcLog();

}  // namespace sameseed::wire

#endif  // SAMESEED_PROTO_GRPC_LOG_H_
