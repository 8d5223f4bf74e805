// TLS credentials that ask Secrets for the current certificate at each new connection. gRPC's own
// file watcher takes up whatever it finds, a half-finished rotation included. Included by
// server.cc alone.
#ifndef SAMESEED_SERVER_RELOADING_CREDENTIALS_H_
#define SAMESEED_SERVER_RELOADING_CREDENTIALS_H_

#include <grpc/grpc_security.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/version_info.h>

#include <memory>
#include <string>

#include "core/base/mutex.h"
#include "server/secrets.h"

namespace sameseed::server {

// These credentials must outlive the server.
class ReloadingCredentials final : public grpc::ServerCredentials {
 public:
#if GRPC_CPP_VERSION_MAJOR > 1 || GRPC_CPP_VERSION_MINOR >= 63
  // The base class would otherwise own the credentials that AddPortToServer makes.
  explicit ReloadingCredentials(const Secrets& secrets)
      : ServerCredentials(nullptr), secrets_(secrets) {}
#else
  explicit ReloadingCredentials(const Secrets& secrets) : secrets_(secrets) {}
#endif

  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*unused*/) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    const grpc_ssl_client_certificate_request_type client_certificates =
        secrets_.tls()->client_ca.empty()
            ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
            : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
    grpc_server_credentials* credentials = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(client_certificates, Fetch,
                                                                        this));
    const int port = grpc_server_add_http2_port(server, address.c_str(), credentials);
    grpc_server_credentials_release(credentials);
    return port;
  }

  static grpc_ssl_certificate_config_reload_status Fetch(
      void* owner, grpc_ssl_server_certificate_config** config) {
    auto& self = *static_cast<ReloadingCredentials*>(owner);
    const MutexLock lock(self.mutex_);
    const std::shared_ptr<const TlsMaterial> tls = self.secrets_.tls();
    if (std::exchange(self.in_use_, tls) == tls)
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    const grpc_ssl_pem_key_cert_pair pair = {tls->key.c_str(), tls->cert.c_str()};
    // gRPC insists on roots even when it asks clients for no certificate.
    const std::string& roots = tls->client_ca.empty() ? tls->cert : tls->client_ca;
    *config = grpc_ssl_server_certificate_config_create(roots.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  const Secrets& secrets_;
  absl::Mutex mutex_;
  std::shared_ptr<const TlsMaterial> in_use_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_RELOADING_CREDENTIALS_H_
