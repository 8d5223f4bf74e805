// From a file's bytes to clean UTF-8 text, whichever editor saved it.
#ifndef SAMESEED_CORE_BASE_DOCUMENT_TEXT_H_
#define SAMESEED_CORE_BASE_DOCUMENT_TEXT_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace sameseed {

// Decodes UTF-16, and drops byte-order marks, carriage returns and blanks at the ends of lines.
// Line numbers are kept.
absl::StatusOr<std::string> DecodeText(absl::string_view bytes);

// If the first bytes are those of a file that is often mistaken for weights or a manifest, says
// what it is and what to do: "is a Git LFS pointer...". Otherwise empty.
std::string DescribeImpostor(absl::string_view first_bytes);

}  // namespace sameseed

#endif  // SAMESEED_CORE_BASE_DOCUMENT_TEXT_H_
