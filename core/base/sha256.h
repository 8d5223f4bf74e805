// SHA-256, for stream numbers and digests.
#ifndef SAMESEED_CORE_BASE_SHA256_H_
#define SAMESEED_CORE_BASE_SHA256_H_

#include <array>
#include <cstdint>

#include "absl/strings/string_view.h"

namespace sameseed {

std::array<uint8_t, 32> Sha256(absl::string_view bytes);

}  // namespace sameseed

#endif  // SAMESEED_CORE_BASE_SHA256_H_
