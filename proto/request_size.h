// Sizing up a serialized request before it is parsed, which takes far more memory for each message
// than the two bytes that an empty one takes.
#ifndef SAMESEED_PROTO_REQUEST_SIZE_H_
#define SAMESEED_PROTO_REQUEST_SIZE_H_

#include <google/protobuf/descriptor.h>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace sameseed::wire {

// Refuses more messages than a request may have, and charges any Allowance for parsing the rest.
// Returns whether it knows every field. What is malformed is left for the parser to refuse.
absl::StatusOr<bool> SizeUpRequest(const google::protobuf::Descriptor& type,
                                   absl::string_view bytes);

}  // namespace sameseed::wire

#endif  // SAMESEED_PROTO_REQUEST_SIZE_H_
