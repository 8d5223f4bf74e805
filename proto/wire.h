// What client and server agree on beyond the messages. sameseed.proto explains each.
#ifndef SAMESEED_PROTO_WIRE_H_
#define SAMESEED_PROTO_WIRE_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace sameseed::wire {

// What is asked. Checksum and Stats are each asked by a unary call or by its streaming form.
enum class Method : uint8_t {
  kGenerate,
  kChecksum,
  kStats,
  kGetCapabilities,
  kListTensors,
  kLock,
  kCheck,
  kStreamCheck
};

// The call that sameseed's clients make, for one of the first four methods.
constexpr const char* RpcOf(Method method) {
  constexpr std::array kNames = {"Generate", "StreamChecksum", "StreamStats", "GetCapabilities"};
  return kNames.at(static_cast<size_t>(method));
}

inline constexpr const char* kRequestCrcKey = "sameseed-request-crc64";
inline constexpr const char* kResponseCrcKey = "sameseed-response-crc64";
inline constexpr const char* kRetryAfterKey = "retry-after-ms";
inline constexpr const char* kProgressKey = "sameseed-progress";
inline constexpr const char* kCacheKey = "cache-control";
inline constexpr const char* kNoCache = "no-cache";

inline constexpr size_t kMaxTensorsInRequest = 100000;

}  // namespace sameseed::wire

#endif  // SAMESEED_PROTO_WIRE_H_
