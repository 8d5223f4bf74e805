// Shorthand for making and passing on absl::Status errors.
#ifndef SAMESEED_CORE_BASE_STATUS_H_
#define SAMESEED_CORE_BASE_STATUS_H_

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define SAMESEED_RETURN_IF_ERROR(expression)                                   \
  do {                                                                         \
    if (absl::Status returned = (expression); !returned.ok()) return returned; \
  } while (false)

#define SAMESEED_JOIN_INNER(a, b) a##b
#define SAMESEED_JOIN(a, b) SAMESEED_JOIN_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): the target may be a declaration.
#define SAMESEED_ASSIGN_OR_RETURN(target, expression)                                           \
  auto SAMESEED_JOIN(result_, __LINE__) = (expression);                                         \
  if (!SAMESEED_JOIN(result_, __LINE__).ok()) return SAMESEED_JOIN(result_, __LINE__).status(); \
  target = *std::move(SAMESEED_JOIN(result_, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

namespace sameseed {

template <typename... Parts>
absl::Status BadInput(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Weights or checksums that are not the expected ones.
inline absl::Status Mismatch(absl::string_view message) {
  return absl::FailedPreconditionError(message);
}

// Puts "place: " before an error's message.
inline absl::Status At(absl::string_view place, const absl::Status& status) {
  if (status.ok() || place.empty()) return status;
  return {status.code(), absl::StrCat(place, ": ", status.message())};
}

template <typename T>
absl::StatusOr<T> At(absl::string_view place, absl::StatusOr<T> result) {
  if (result.ok()) return result;
  return At(place, result.status());
}

}  // namespace sameseed

#endif  // SAMESEED_CORE_BASE_STATUS_H_
