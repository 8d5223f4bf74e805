// YAML, read with libyaml.
#ifndef SAMESEED_CORE_DOCUMENT_YAML_H_
#define SAMESEED_CORE_DOCUMENT_YAML_H_

#include <string>

#include "core/document/document.h"

namespace sameseed::document {

absl::StatusOr<Document> ParseYaml(const std::string& text);

}  // namespace sameseed::document

#endif  // SAMESEED_CORE_DOCUMENT_YAML_H_
