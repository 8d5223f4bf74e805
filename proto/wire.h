// What client and server agree on beyond the messages. sameseed.proto explains each.
#ifndef SAMESEED_PROTO_WIRE_H_
#define SAMESEED_PROTO_WIRE_H_

#include <cstddef>

namespace sameseed::wire {

inline constexpr const char* kRequestCrcKey = "sameseed-request-crc64";
inline constexpr const char* kResponseCrcKey = "sameseed-response-crc64";
inline constexpr const char* kRetryAfterKey = "retry-after-ms";
inline constexpr const char* kProgressKey = "sameseed-progress";
inline constexpr const char* kCacheKey = "cache-control";
inline constexpr const char* kNoCache = "no-cache";

inline constexpr size_t kMaxTensorsInRequest = 100000;

}  // namespace sameseed::wire

#endif  // SAMESEED_PROTO_WIRE_H_
