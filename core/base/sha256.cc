#include "core/base/sha256.h"

// The EVP interface loads configuration and providers, which costs milliseconds at start-up and
// can fail inside a host process that brought its own OpenSSL. These calls do neither.
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

namespace sameseed {

std::array<uint8_t, 32> Sha256(absl::string_view bytes) {
  std::array<uint8_t, 32> hash = {};
  SHA256_CTX context;
  SHA256_Init(&context);
  SHA256_Update(&context, bytes.data(), bytes.size());
  SHA256_Final(hash.data(), &context);
  return hash;
}

}  // namespace sameseed
