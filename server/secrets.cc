#include "server/secrets.h"

#include <openssl/crypto.h>

#include "absl/strings/match.h"
#include "core/base/sha256.h"
#include "core/base/status.h"
#include "core/net/credentials.h"
#include "server/log.h"

namespace sameseed::server {

absl::StatusOr<std::unique_ptr<Secrets>> Secrets::Load(const SecretFiles& files) {
  if (files.cert.empty() != files.key.empty())
    return BadInput("--tls-cert and --tls-key go together");
  if (files.cert.empty() && !files.client_ca.empty()) {
    return BadInput("--tls-client-ca needs --tls-cert and --tls-key");
  }
  std::unique_ptr<Secrets> secrets(new Secrets(files));
  SAMESEED_RETURN_IF_ERROR(secrets->ReadTls());
  SAMESEED_RETURN_IF_ERROR(secrets->ReadTokens());
  return secrets;
}

absl::Status Secrets::ReadTls() {
  if (files_.cert.empty()) return absl::OkStatus();
  SAMESEED_ASSIGN_OR_RETURN(Identity identity, ReadIdentity(files_.cert, files_.key));
  TlsMaterial material = {std::move(identity.cert), std::move(identity.key), ""};
  if (!files_.client_ca.empty()) {
    SAMESEED_ASSIGN_OR_RETURN(material.client_ca, ReadCertificates(files_.client_ca));
  }
  const MutexLock lock(mutex_);
  if (tls_ != nullptr && *tls_ == material) return absl::OkStatus();
  if (tls_ != nullptr) LogLine("info", "certificates_reloaded").Write();
  if (const std::string problem = DateProblemOf(material.cert); !problem.empty()) {
    LogLine("warning", "certificate_not_valid")
        .Text("message", files_.cert + " " + problem)
        .Write();
  }
  tls_ = std::make_shared<TlsMaterial>(std::move(material));
  return absl::OkStatus();
}

absl::Status Secrets::ReadTokens() {
  if (files_.tokens.empty()) return absl::OkStatus();
  SAMESEED_ASSIGN_OR_RETURN(const std::vector<std::string> tokens,
                            sameseed::ReadTokens(files_.tokens));
  const MutexLock lock(mutex_);
  token_hashes_.clear();
  for (const std::string& token : tokens) token_hashes_.push_back(Sha256(token));
  return absl::OkStatus();
}

void Secrets::Reload() {
  absl::Status problem = ReadTls();
  problem.Update(ReadTokens());
  if (!problem.ok() && problem != last_problem_) {
    LogLine("warning", "reload_failed").Text("message", problem.message()).Write();
  }
  last_problem_ = problem;
}

std::shared_ptr<const TlsMaterial> Secrets::tls() const {
  const MutexLock lock(mutex_);
  return tls_;
}

bool Secrets::Accepts(absl::string_view authorization) const {
  if (files_.tokens.empty()) return true;
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) return false;
  // Hashing first makes every comparison the same length.
  const std::array<uint8_t, 32> offered = Sha256(authorization.substr(kScheme.size()));
  const MutexLock lock(mutex_);
  bool accepted = false;
  for (const std::array<uint8_t, 32>& hash : token_hashes_) {
    accepted |= CRYPTO_memcmp(hash.data(), offered.data(), hash.size()) == 0;
  }
  return accepted;
}

}  // namespace sameseed::server
