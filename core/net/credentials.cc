#include "core/net/credentials.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include <algorithm>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "core/base/document_text.h"
#include "core/base/file.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

using Bio = std::unique_ptr<BIO, int (*)(BIO*)>;
using Certificate = std::unique_ptr<X509, void (*)(X509*)>;

absl::StatusOr<std::string> ReadText(const std::string& path) {
  SAMESEED_ASSIGN_OR_RETURN(const std::string bytes, ReadSmallFile(path));
  return At(Printable(path), DecodeText(bytes));
}

Bio Over(const std::string& pem) {
  return {BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free};
}

// Without this, OpenSSL would prompt on the terminal.
int NoPassphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

Certificate NextCertificate(const Bio& bio) {
  return {PEM_read_bio_X509(bio.get(), nullptr, NoPassphrase, nullptr), X509_free};
}

}  // namespace

absl::StatusOr<std::string> ReadCertificates(const std::string& path) {
  SAMESEED_ASSIGN_OR_RETURN(std::string pem, ReadText(path));
  const absl::Cleanup clear = ERR_clear_error;
  const Bio bio = Over(pem);
  int count = 0;
  while (NextCertificate(bio) != nullptr) ++count;
  if (count > 0 && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE) return pem;
  return BadInput(Printable(path), ": is not a whole certificate in PEM form");
}

absl::StatusOr<Identity> ReadIdentity(const std::string& cert_path, const std::string& key_path) {
  Identity identity;
  SAMESEED_ASSIGN_OR_RETURN(identity.cert, ReadCertificates(cert_path));
  SAMESEED_ASSIGN_OR_RETURN(identity.key, ReadText(key_path));
  const absl::Cleanup clear = ERR_clear_error;
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(
      PEM_read_bio_PrivateKey(Over(identity.key).get(), nullptr, NoPassphrase, nullptr),
      EVP_PKEY_free);
  if (key == nullptr) {
    return BadInput(Printable(key_path), ": is not a private key in PEM form without a passphrase");
  }
  if (X509_check_private_key(NextCertificate(Over(identity.cert)).get(), key.get()) != 1) {
    return BadInput(Printable(key_path), ": is not the key of ", Printable(cert_path));
  }
  return identity;
}

std::string DateProblemOf(const std::string& pem) {
  const absl::Cleanup clear = ERR_clear_error;
  const Certificate certificate = NextCertificate(Over(pem));
  if (certificate == nullptr) return "";
  const ASN1_TIME* from = X509_get0_notBefore(certificate.get());
  const ASN1_TIME* until = X509_get0_notAfter(certificate.get());
  const bool expired = X509_cmp_current_time(until) < 0;
  std::tm date = {};
  if ((!expired && X509_cmp_current_time(from) < 0) ||
      ASN1_TIME_to_tm(expired ? until : from, &date) != 1)
    return "";
  return absl::StrCat(
      expired ? "expired at " : "is not valid until ",
      absl::FormatTime("%Y-%m-%d %H:%M UTC", absl::FromTM(date, absl::UTCTimeZone()),
                       absl::UTCTimeZone()));
}

absl::StatusOr<std::vector<std::string>> ReadTokens(const std::string& path) {
  SAMESEED_ASSIGN_OR_RETURN(const std::string text, ReadText(path));
  std::vector<std::string> tokens;
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
    const absl::string_view token = absl::StripAsciiWhitespace(line);
    if (absl::StartsWith(token, "#")) continue;
    if (token.size() > 4096 || !std::all_of(token.begin(), token.end(), absl::ascii_isprint)) {
      return BadInput(Printable(path), ": a token must be printable ASCII, of at most 4096 bytes");
    }
    tokens.emplace_back(token);
  }
  if (tokens.empty()) return BadInput(Printable(path), ": holds no token");
  return tokens;
}

}  // namespace sameseed
