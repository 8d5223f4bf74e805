// Reading the fields of manifests and layouts from a document's nodes.
#ifndef SAMESEED_CORE_SYNTAX_FIELDS_H_
#define SAMESEED_CORE_SYNTAX_FIELDS_H_

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/base/status.h"
#include "core/index/shape.h"

namespace sameseed {

namespace document {
class Document;
struct Node;
}  // namespace document

// Errors begin with `shown`, and then with the line if there is one. `wanted` is such as "a
// layout".
absl::StatusOr<std::shared_ptr<const document::Document>> ParseDocument(absl::string_view bytes,
                                                                        absl::string_view shown,
                                                                        absl::string_view wanted,
                                                                        size_t most_bytes);

// Calls read(key, value) for each field of a mapping, and refuses any that is not among `keys`,
// whose text it is given. Errors begin with the key. `line` is kept at that of the field in hand.
absl::Status ForEachField(
    const document::Node& map, absl::Span<const absl::string_view> keys,
    absl::FunctionRef<absl::Status(absl::string_view, const document::Node&)> read,
    int* line = nullptr);

// Null if the mapping has no such key.
const document::Node* FindField(const document::Node& map, absl::string_view key);

// Parses a scalar into `out`.
template <typename Node, typename Parse, typename Out>
absl::Status ReadScalar(const Node& node, Parse parse, Out& out) {
  SAMESEED_ASSIGN_OR_RETURN(const absl::string_view text, TextOf(node));
  SAMESEED_ASSIGN_OR_RETURN(out, parse(text));
  return absl::OkStatus();
}

// A list of sizes, or text that ParseShape reads.
absl::Status ReadShape(const document::Node& node, Shape& shape);

}  // namespace sameseed

#endif  // SAMESEED_CORE_SYNTAX_FIELDS_H_
