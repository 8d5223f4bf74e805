// Reading certificates, keys and tokens, with errors that name the file and never show a secret.
#ifndef SAMESEED_CORE_NET_CREDENTIALS_H_
#define SAMESEED_CORE_NET_CREDENTIALS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace sameseed {

// In PEM.
struct Identity {
  std::string cert;
  std::string key;
};

// A PEM file of one or more certificates.
absl::StatusOr<std::string> ReadCertificates(const std::string& path);

// Checks that the key is the certificate's.
absl::StatusOr<Identity> ReadIdentity(const std::string& cert_path, const std::string& key_path);

// Says when the first certificate in some PEM text expired, or that it is not valid yet. Empty if
// it is valid now.
std::string DateProblemOf(const std::string& pem);

// One token a line, and at least one. Blank lines are passed over.
absl::StatusOr<std::vector<std::string>> ReadTokens(const std::string& path);

}  // namespace sameseed

#endif  // SAMESEED_CORE_NET_CREDENTIALS_H_
