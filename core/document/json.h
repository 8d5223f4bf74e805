// JSON, read with nlohmann/json.
#ifndef SAMESEED_CORE_DOCUMENT_JSON_H_
#define SAMESEED_CORE_DOCUMENT_JSON_H_

#include <optional>
#include <string>

#include "core/document/document.h"

namespace sameseed::document {

// Empty if the text is not strictly JSON.
std::optional<absl::StatusOr<Document>> ParseJson(const std::string& text);

// JSON that has gained a comment or a last comma is YAML, which would refuse or change some of its
// strings. This quotes each again in a way that YAML reads as JSON does. Lines keep their numbers.
std::string WithStringsRequoted(absl::string_view text);

}  // namespace sameseed::document

#endif  // SAMESEED_CORE_DOCUMENT_JSON_H_
