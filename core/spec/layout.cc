#include "core/spec/layout.h"

#include "core/base/file.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "core/document/document.h"
#include "core/syntax/fields.h"

namespace sameseed {
namespace {

using document::Node;

absl::Status CheckVersion(const Node& root) {
  const Node* given = FindField(root, "layout");
  if (given == nullptr)
    return BadInput("a layout is a mapping that has \"layout: ", kLayoutVersion,
                    "\" and \"tensors\"");
  uint64_t version = 0;
  SAMESEED_RETURN_IF_ERROR(At("layout", ReadScalar(*given, ParseUint64, version)));
  if (version == kLayoutVersion) return absl::OkStatus();
  return BadInput("layout: unknown version ", version, "; this release knows ", kLayoutVersion);
}

absl::Status ReadEntry(const Node& node, Layout::Entry& entry) {
  SAMESEED_ASSIGN_OR_RETURN(entry.names, NamePattern::Parse(entry.key));
  const auto read = [&](absl::string_view key, const Node& value) -> absl::Status {
    if (key == "shape") return ReadShape(value, entry.shape.emplace());
    SAMESEED_ASSIGN_OR_RETURN(const absl::string_view text, TextOf(value));
    if (key == "from") entry.expression = std::string(text);
    if (key == "amax_of") entry.amax_of = std::string(text);
    return entry.encoding.Set(key, text).value_or(absl::OkStatus());
  };
  if (node.kind != Node::kMap) return read("from", node);
  SAMESEED_RETURN_IF_ERROR(
      ForEachField(node, {"from", "shape", "dtype", "scaling", "amax_of"}, read));
  return entry.expression.empty() ? BadInput("from: is missing") : absl::OkStatus();
}

}  // namespace

absl::StatusOr<Layout> Layout::Parse(absl::string_view bytes, absl::string_view source) {
  Layout layout = {Printable(source)};
  SAMESEED_ASSIGN_OR_RETURN(const auto document,
                            ParseDocument(bytes, layout.source, "a layout", kMaxLayoutBytes));
  const Node& root = document->root();
  int line = root.line;
  absl::Status status = CheckVersion(root);
  const auto known = [](absl::string_view /*key*/, const Node& /*value*/) {
    return absl::OkStatus();
  };
  if (status.ok()) status = ForEachField(root, {"layout", "tensors"}, known, &line);
  if (!status.ok()) return At(absl::StrCat(layout.source, ":", line), status);
  const Node* tensors = FindField(root, "tensors");
  if (tensors == nullptr || tensors->kind != Node::kMap) {
    return BadInput(layout.source, ":", line,
                    ": tensors: must be given, as a mapping from names to expressions");
  }
  NameCounter names;
  for (size_t i = 0; i < tensors->children.size(); i += 2) {
    Entry& entry = layout.entries.emplace_back();
    entry.key = tensors->children[i]->text;
    entry.line = tensors->children[i]->line;
    SAMESEED_RETURN_IF_ERROR(
        layout.Locate(entry, entry.key, ReadEntry(*tensors->children[i + 1], entry)));
    SAMESEED_RETURN_IF_ERROR(layout.Locate(entry, entry.key, names.Add(entry.names, entry.key)));
  }
  return layout;
}

absl::StatusOr<Layout> Layout::Load(const std::string& path) {
  const std::string real = path == "-" ? "/dev/stdin" : path;
  SAMESEED_ASSIGN_OR_RETURN(const Descriptor file, OpenForReading(real));
  std::string bytes;
  SAMESEED_RETURN_IF_ERROR(ReadMore(file, path, kMaxLayoutBytes + 1, bytes));
  SAMESEED_ASSIGN_OR_RETURN(Layout layout, Parse(bytes, path == "-" ? "<stdin>" : path));
  layout.path = real;
  return layout;
}

absl::Status Layout::Locate(const Entry& entry, absl::string_view name,
                            const absl::Status& error) const {
  return error.ok() ? error : At(absl::StrCat(source, ":", entry.line), At(Label(name), error));
}

}  // namespace sameseed
