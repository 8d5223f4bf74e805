// Certificates and tokens, read from files that may be replaced while the server runs.
#ifndef SAMESEED_SERVER_SECRETS_H_
#define SAMESEED_SERVER_SECRETS_H_

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/base/mutex.h"

namespace sameseed::server {

struct SecretFiles {
  std::string cert;
  std::string key;
  std::string client_ca;  // If set, clients need a certificate that it signed.
  std::string tokens;     // If set, clients need one of its lines as a bearer token.
};

// In PEM.
struct TlsMaterial {
  bool operator==(const TlsMaterial&) const = default;

  std::string cert;
  std::string key;
  std::string client_ca;
};

// Thread-safe.
class Secrets {
 public:
  static absl::StatusOr<std::unique_ptr<Secrets>> Load(const SecretFiles& files);

  // Takes up what has changed. Files that are missing, half-written or mismatched are logged, and
  // what was last valid stays in force. Called from one thread at a time.
  void Reload();

  // Null without TLS. The pointer changes when the material does.
  std::shared_ptr<const TlsMaterial> tls() const;

  // Judges an "authorization" header, in a time that says nothing about the tokens.
  bool Accepts(absl::string_view authorization) const;

 private:
  explicit Secrets(SecretFiles files) : files_(std::move(files)) {}

  absl::Status ReadTls();
  absl::Status ReadTokens();

  const SecretFiles files_;
  absl::Status last_problem_;
  mutable absl::Mutex mutex_;
  std::shared_ptr<const TlsMaterial> tls_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::array<uint8_t, 32>> token_hashes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_SECRETS_H_
