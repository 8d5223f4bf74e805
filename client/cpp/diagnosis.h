// Why a connection failed, where the cause is TLS. gRPC says little, and says it differently in
// each release, so this shakes hands once more itself and looks.
#ifndef SAMESEED_CLIENT_CPP_DIAGNOSIS_H_
#define SAMESEED_CLIENT_CPP_DIAGNOSIS_H_

#include <string>

#include "client/cpp/failover.h"
#include "core/net/credentials.h"

namespace sameseed::client {

struct Security {
  bool tls = false;
  std::string roots;  // In PEM. Empty for the system's.
  Identity identity;
  std::string token;
};

// A probe's status, with the cause as its message if one is found. It sends no request and no
// token, and may take a few seconds.
absl::Status Diagnose(const absl::Status& status, const Endpoint& endpoint,
                      const Security& security);

}  // namespace sameseed::client

#endif  // SAMESEED_CLIENT_CPP_DIAGNOSIS_H_
