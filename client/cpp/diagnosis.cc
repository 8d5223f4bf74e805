#include "client/cpp/diagnosis.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <pthread.h>

#include <csignal>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/base/file.h"
#include "core/base/text.h"

namespace sameseed::client {
namespace {

template <typename T, auto kFree>
using Owned = std::unique_ptr<T, decltype([](T* owned) { kFree(owned); })>;
using Bio = Owned<BIO, BIO_free>;

// What one of OpenSSL's functions prints.
template <typename Print>
std::string Printed(Print print) {
  const Bio bio(BIO_new(BIO_s_mem()));
  print(bio.get());
  char* text = nullptr;
  const auto size = static_cast<size_t>(BIO_get_mem_data(bio.get(), &text));
  return size == 0 ? "" : std::string(text, size);
}

struct Handshake {
  std::string certificate;   // The server's, in PEM.
  std::string date_problem;  // Of any certificate in its chain.
  std::string names;
  std::string issuer;
  bool wrong_name = false;
  bool untrusted = false;
  bool asked_for_certificate = false;
  bool answered_in_plaintext = false;
  bool refused_us = false;
};

int NoteProblem(int ok, X509_STORE_CTX* store) {
  const auto* ssl =
      static_cast<SSL*>(X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx()));
  Handshake& seen = *static_cast<Handshake*>(SSL_get_app_data(ssl));
  X509* certificate = X509_STORE_CTX_get_current_cert(store);
  const std::string pem = Printed([&](BIO* out) { PEM_write_bio_X509(out, certificate); });
  const bool own = X509_STORE_CTX_get_error_depth(store) == 0;
  const int error = X509_STORE_CTX_get_error(store);
  if (own) {
    seen.certificate = pem;
    seen.issuer = Printed([&](BIO* out) {
      X509_NAME_print_ex(out, X509_get_issuer_name(certificate), 0, XN_FLAG_RFC2253);
    });
    X509_EXTENSION* names =
        X509_get_ext(certificate, X509_get_ext_by_NID(certificate, NID_subject_alt_name, -1));
    seen.names = Printed([&](BIO* out) {
      names != nullptr
          ? X509V3_EXT_print(out, names, 0, 0)
          : X509_NAME_print_ex(out, X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253);
    });
  }
  if (ok == 1) return 1;
  if (error == X509_V_ERR_CERT_HAS_EXPIRED || error == X509_V_ERR_CERT_NOT_YET_VALID) {
    seen.date_problem =
        (own ? "its certificate " : "its authority's certificate ") + DateProblemOf(pem);
  } else if (error == X509_V_ERR_HOSTNAME_MISMATCH || error == X509_V_ERR_IP_ADDRESS_MISMATCH) {
    seen.wrong_name = true;
  } else {
    seen.untrusted = true;
  }
  return 1;  // Go on, to find every problem.
}

void Configure(SSL_CTX* context, const Security& security) {
  const auto each_certificate = [](const std::string& pem, const auto& use) {
    const Bio bio(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
    for (bool first = true;; first = false) {
      const Owned<X509, X509_free> certificate(
          PEM_read_bio_X509(bio.get(), nullptr, nullptr, nullptr));
      if (certificate == nullptr) return;
      use(certificate.get(), first);
    }
  };
  if (security.roots.empty()) SSL_CTX_set_default_verify_paths(context);
  each_certificate(security.roots, [&](X509* root, bool) {
    X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root);
  });
  each_certificate(security.identity.cert, [&](X509* ours, bool first) {
    first ? SSL_CTX_use_certificate(context, ours) : SSL_CTX_add1_chain_cert(context, ours);
  });
  if (!security.identity.key.empty()) {
    const Bio bio(BIO_new_mem_buf(security.identity.key.data(),
                                  static_cast<int>(security.identity.key.size())));
    char no_passphrase = '\0';
    const Owned<EVP_PKEY, EVP_PKEY_free> key(
        PEM_read_bio_PrivateKey(bio.get(), nullptr, nullptr, &no_passphrase));
    SSL_CTX_use_PrivateKey(context, key.get());
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NoteProblem);
  SSL_CTX_set_alpn_protos(context, reinterpret_cast<const unsigned char*>("\2h2"), 3);
  ERR_clear_error();
}

Handshake ShakeHands(const Endpoint& endpoint, const Security& security) {
  Handshake seen;
  const absl::StatusOr<SocketAddress> address = SocketAddress::Of(endpoint.address);
  if (!address.ok()) return seen;
  const Descriptor connection = OwnSocket(socket(address->storage.ss_family, SOCK_STREAM, 0), true);
  const timeval limit = {1, 0};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    setsockopt(connection.get(), SOL_SOCKET, option, &limit, sizeof(limit));
  if (connect(connection.get(), address->get(), address->size) != 0) return seen;

  // OpenSSL writes without MSG_NOSIGNAL, and the process may not be ours.
  sigset_t pipe;
  sigset_t before;
  sigemptyset(&pipe);
  sigaddset(&pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe, &before);
  const absl::Cleanup restore = [&] {
    sigset_t pending;
    sigpending(&pending);
    if (int taken = 0; sigismember(&pending, SIGPIPE) == 1) sigwait(&pipe, &taken);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    ERR_clear_error();
  };

  const Owned<SSL_CTX, SSL_CTX_free> context(SSL_CTX_new(TLS_client_method()));
  if (context == nullptr) return seen;
  Configure(context.get(), security);
  const Owned<SSL, SSL_free> ssl(SSL_new(context.get()));
  SSL_set_app_data(ssl.get(), &seen);
  SSL_set_fd(ssl.get(), connection.get());
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl.get()), endpoint.host.c_str()) != 1) {
    SSL_set1_host(ssl.get(), endpoint.host.c_str());
    SSL_set_tlsext_host_name(ssl.get(), endpoint.host.c_str());
  }
  SSL_set_cert_cb(
      ssl.get(),
      [](SSL*, void* asked) { return static_cast<int>(*static_cast<bool*>(asked) = true); },
      &seen.asked_for_certificate);
  ERR_clear_error();
  int result = SSL_connect(ssl.get());
  const int reason = ERR_GET_REASON(ERR_peek_error());
  seen.answered_in_plaintext = result != 1 && (reason == SSL_R_WRONG_VERSION_NUMBER ||
                                               reason == SSL_R_PACKET_LENGTH_TOO_LONG);
  // In TLS 1.3 a server judges the client's certificate after the handshake seems done.
  char byte = 0;
  if (result == 1 && seen.asked_for_certificate) result = SSL_read(ssl.get(), &byte, 1);
  seen.refused_us = result != 1 && SSL_get_error(ssl.get(), result) != SSL_ERROR_WANT_READ;
  return seen;
}

std::string CauseOf(const Handshake& seen, absl::string_view message, const Endpoint& endpoint,
                    const Security& security) {
  if (!security.tls)
    return seen.certificate.empty()
               ? ""
               : "it uses TLS; add --tls-ca with its authority's certificate, or --tls";
  if (seen.answered_in_plaintext) return "it does not use TLS; leave out --tls-ca and --tls";
  if (!seen.date_problem.empty()) return seen.date_problem;
  // gRPC may find the system's authorities where OpenSSL does not, so it must have objected too.
  const std::string words = absl::AsciiStrToLower(message);
  if (seen.untrusted && (!security.roots.empty() || absl::StrContains(words, "handshake") ||
                         absl::StrContains(words, "verify"))) {
    return absl::StrCat("its certificate is from an unknown authority, ", Excerpt(seen.issuer),
                        "; give that authority's certificate as --tls-ca");
  }
  if (seen.wrong_name) {
    return absl::StrCat("its certificate is not for the host name ", endpoint.host, ", but for ",
                        Printable(seen.names.substr(0, 300)));
  }
  if (!seen.asked_for_certificate || !seen.refused_us) return "";
  if (security.identity.cert.empty())
    return "it requires a client certificate; add --tls-cert and --tls-key";
  const std::string dates = DateProblemOf(security.identity.cert);
  return dates.empty() ? "it does not trust the authority of the client certificate"
                       : "the client certificate " + dates;
}

}  // namespace

absl::Status Diagnose(const absl::Status& status, const Endpoint& endpoint,
                      const Security& security) {
  const absl::string_view message = status.message();
  if (!absl::IsUnavailable(status) || message == kNoAnswer ||
      absl::StrContains(message, "Connection refused"))
    return status;
  const std::string cause = CauseOf(ShakeHands(endpoint, security), message, endpoint, security);
  return cause.empty() ? status : absl::UnavailableError(cause);
}

}  // namespace sameseed::client
