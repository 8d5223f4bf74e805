#include "core/spec/manifest.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "core/base/file.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/document/document.h"
#include "core/spec/spec_reader.h"

namespace sameseed {
namespace {

using document::Node;

constexpr size_t kPreambleBytes = 4096;

// The last three belong to locks.
constexpr std::array<absl::string_view, 18> kEntryKeys = {
    "shape",     "init",        "dtype",    "seed",  "scaling",     "offset",
    "stream",    "stream_name", "then",     "parts", "zero_rows",   "norm",
    "normalize", "same_as",     "computed", "crc64", "scale_crc64", "global_scale_crc64"};

size_t SizeLimit(absl::string_view bytes) {
  const absl::string_view start = bytes.substr(0, kPreambleBytes);
  const bool lock = absl::StartsWith(start, "lock:") || absl::StrContains(start, "\nlock:");
  return lock ? kMaxLockBytes : kMaxManifestBytes;
}

absl::StatusOr<std::string> ParseHex(absl::string_view text, size_t digits) {
  if (text.size() != digits || !std::all_of(text.begin(), text.end(), absl::ascii_isxdigit)) {
    return BadInput(Excerpt(text), " is not ", digits, " hexadecimal digits");
  }
  return absl::AsciiStrToLower(text);
}

absl::StatusOr<uint64_t> ParseCrc(absl::string_view text) {
  SAMESEED_ASSIGN_OR_RETURN(const std::string digits, ParseHex(text, 16));
  return std::stoull(digits, nullptr, 16);
}

class Reader {
 public:
  Reader(absl::string_view source, std::shared_ptr<const document::Document> document)
      : document_(std::move(document)) {
    manifest_.source = std::string(source);
  }

  absl::StatusOr<Manifest> ReadAll() {
    const Node& root = document_->root();
    if (root.kind != Node::kMap) {
      return AtLine(root, BadInput(root.kind == Node::kNull ? "the file is empty; " : "",
                                   "a manifest is a mapping with a \"tensors\" key"));
    }
    if (FindField(root, "layout") != nullptr) {
      return BadInput(manifest_.source, ": is a layout, not a manifest; give it with --layout");
    }
    // Versions come first: a later format may have keys that this release does not know.
    const Node* tensors = nullptr;
    for (const bool versions : {true, false}) {
      for (size_t i = 0; i < root.children.size(); i += 2) {
        const Node& key = *root.children[i];
        const Node& value = *root.children[i + 1];
        if (versions != (key.text == "format" || key.text == "lock")) continue;
        if (key.text == "tensors") {
          tensors = &value;
        } else {
          SAMESEED_RETURN_IF_ERROR(AtLine(key, ReadTopLevel(key.text, value)));
        }
      }
    }
    if (tensors == nullptr || tensors->kind != Node::kMap) {
      return AtLine(tensors == nullptr ? root : *tensors,
                    BadInput("tensors: must be given, as a mapping from names to tensors"));
    }
    if (manifest_.is_lock && manifest_.digest.empty()) {
      return AtLine(root, BadInput("digest: is missing from the lock"));
    }
    manifest_.entries.reserve(tensors->children.size() / 2);
    for (size_t i = 0; i < tensors->children.size(); i += 2) {
      ManifestEntry& entry = manifest_.entries.emplace_back();
      entry.key = tensors->children[i]->text;
      entry.line = tensors->children[i]->line;
      SAMESEED_RETURN_IF_ERROR(
          manifest_.Locate(entry, ReadEntry(*tensors->children[i + 1], entry)));
    }
    return std::move(manifest_);
  }

 private:
  absl::Status AtLine(const Node& node, const absl::Status& error) const {
    return error.ok() ? error : At(absl::StrCat(manifest_.source, ":", node.line), error);
  }

  absl::Status ReadTopLevel(const std::string& key, const Node& value) {
    if (key == "format" || key == "lock") {
      uint64_t version = 0;
      SAMESEED_RETURN_IF_ERROR(At(key, ReadScalar(value, ParseUint64, version)));
      if (key == "format") {
        manifest_.format = static_cast<uint32_t>(version);
        return At(key, CheckFormat(version));
      }
      manifest_.is_lock = true;
      if (version == kLockVersion) manifest_.seal = "";
      if (version == 1 || version == kLockVersion) return absl::OkStatus();
      return BadInput("lock: unknown version ", version, "; this release knows 1 and 2");
    }
    if ((key == "digest" || key == "seal") && manifest_.is_lock) {
      const auto parse = [](absl::string_view text) { return ParseHex(text, 64); };
      return At(key, ReadScalar(value, parse,
                                key == "seal" ? manifest_.seal.emplace() : manifest_.digest));
    }
    if (key == "seed" || key == "dtype" || key == "scaling") {
      SAMESEED_ASSIGN_OR_RETURN(const absl::string_view text, At(key, TextOf(value)));
      return At(key, *manifest_.defaults.Set(key, text));
    }
    const std::vector<absl::string_view> known = {"format", "seed", "dtype", "scaling", "tensors"};
    const bool holds_anchors = value.kind == Node::kMap && DidYouMean(key, known).empty();
    return BadInput(UnknownName("key", key, known),
                    holds_anchors ? " (an anchor goes on the first tensor to use it)" : "");
  }

  absl::StatusOr<NamePattern> ParseName(absl::string_view text) const {
    if (!manifest_.is_lock) return NamePattern::Parse(text);
    SAMESEED_RETURN_IF_ERROR(CheckName(text));
    return NamePattern::Exactly(text);
  }

  absl::Status ReadEntry(const Node& node, ManifestEntry& entry) {
    SAMESEED_ASSIGN_OR_RETURN(entry.names, ParseName(entry.key));
    if (node.kind != Node::kMap) {
      return BadInput("needs \"shape\" and \"init\", or \"same_as\", indented under it");
    }
    if (const Node* flag = FindField(node, "computed")) {
      bool computed = false;
      if (!absl::SimpleAtob(flag->text, &computed))
        return BadInput("computed: must be true or false");
      if (computed) return ReadComputed(node, entry);
    }
    entry.field_lines.reserve(node.children.size() / 2);
    specs_.indices = {entry.names.NumbersOf(0)};
    int line = entry.line;
    const auto read = [&](absl::string_view key, const Node& value) {
      entry.field_lines.emplace_back(key, line);
      return ReadField(key, value, entry);
    };
    const size_t keys = kEntryKeys.size() - (manifest_.is_lock ? 0 : 3);
    if (absl::Status status = ForEachField(node, {kEntryKeys.data(), keys}, read, &line);
        !status.ok()) {
      entry.line = line;
      return status;
    }
    if (specs_.indices.used) entry.varying = {document_, &node};
    return CheckFields(entry);
  }

  static absl::Status ReadComputed(const Node& node, ManifestEntry& entry) {
    entry.computed_dtype = Info(Dtype::kF32).name;
    const auto read = [&](absl::string_view key, const Node& value) {
      if (key == "shape") return ReadShape(value, entry.spec.shape.emplace());
      if (key == "dtype") return ReadScalar(value, ParseBufferDtype, entry.computed_dtype);
      return key == "computed" ? absl::OkStatus()
                               : BadInput("a computed buffer has only a shape and a dtype");
    };
    SAMESEED_RETURN_IF_ERROR(ForEachField(node, kEntryKeys, read));
    return entry.spec.shape ? absl::OkStatus() : BadInput("shape: is missing");
  }

  absl::Status ReadField(absl::string_view key, const Node& value, ManifestEntry& entry) {
    const auto name = [this](absl::string_view text) { return ParseName(text); };
    if (key == "computed") return absl::OkStatus();
    if (key == "stream_name") return ReadScalar(value, name, entry.stream_name);
    if (key == "same_as") return ReadScalar(value, name, entry.same_as);
    if (key == "crc64") return ReadScalar(value, ParseCrc, entry.crc64);
    if (key == "scale_crc64") return ReadScalar(value, ParseCrc, entry.scale_crc64);
    if (key == "global_scale_crc64") return ReadScalar(value, ParseCrc, entry.global_scale_crc64);
    SAMESEED_RETURN_IF_ERROR(specs_.Read(key, value, entry.spec));
    if (const Node* of = FindField(value, "of"); of != nullptr && of->kind != Node::kMap) {
      SAMESEED_ASSIGN_OR_RETURN(NamePattern pattern, At("of", ParseName(of->text)));
      entry.norm_of = std::make_shared<NamePattern>(std::move(pattern));
    }
    return absl::OkStatus();
  }

  absl::Status CheckFields(const ManifestEntry& entry) const {
    const auto check_pairs = [&](absl::string_view field, const auto& paired) {
      if (!paired || paired->size() == 1 || paired->size() == entry.names.size())
        return absl::OkStatus();
      return BadInput(field, ": expands to ", paired->size(), " names, but the tensor's name to ",
                      entry.names.size());
    };
    SAMESEED_RETURN_IF_ERROR(check_pairs("same_as", entry.same_as));
    SAMESEED_RETURN_IF_ERROR(check_pairs("stream_name", entry.stream_name));
    SAMESEED_RETURN_IF_ERROR(check_pairs("norm: of", entry.norm_of));
    if (entry.same_as) {
      if (entry.field_lines.size() == 1) return absl::OkStatus();
      return BadInput("same_as: a tie takes everything from its target; remove its other keys");
    }
    if (!entry.spec.shape) return BadInput("shape: is missing");
    if (!entry.spec.init) return BadInput("init: is missing");
    if (manifest_.is_lock && !entry.crc64) return BadInput("crc64: is missing from the lock");
    if (entry.spec.stream && entry.stream_name) {
      return BadInput("stream_name: give either stream or stream_name, not both");
    }
    const SpecBuilder& spec = entry.spec;
    if (entry.norm_of != nullptr &&
        (spec.settings.seed || spec.stream || entry.stream_name || spec.offset != 0)) {
      return BadInput("norm: the seed, stream and offset are those of the tensor that it names");
    }
    return absl::OkStatus();
  }

  Manifest manifest_;
  const std::shared_ptr<const document::Document> document_;
  SpecReader specs_;
};

}  // namespace

absl::StatusOr<SpecBuilder> ManifestEntry::SpecOf(uint64_t index, Budget& budget) const {
  if (varying == nullptr) return spec;
  SAMESEED_RETURN_IF_ERROR(budget.Spend((std::max<uint64_t>(varying->weight, 1024) - 1024) / 16));
  SpecReader reader;
  reader.indices = {names.NumbersOf(index)};
  SpecBuilder own;
  SAMESEED_RETURN_IF_ERROR(
      ForEachField(*varying, kEntryKeys, [&](absl::string_view key, const Node& value) {
        return key == "stream_name" || key == "computed" ? absl::OkStatus()
                                                         : reader.Read(key, value, own);
      }));
  return own;
}

absl::StatusOr<Manifest> Manifest::Parse(absl::string_view bytes, absl::string_view source) {
  const std::string shown = Printable(source);
  SAMESEED_ASSIGN_OR_RETURN(auto document,
                            ParseDocument(bytes, shown, "a manifest or a lock", SizeLimit(bytes)));
  return Reader(shown, std::move(document)).ReadAll();
}

absl::StatusOr<Manifest> Manifest::Load(const std::string& path) {
  SAMESEED_ASSIGN_OR_RETURN(const Descriptor file,
                            OpenForReading(path == "-" ? "/dev/stdin" : path));
  std::string bytes;
  SAMESEED_RETURN_IF_ERROR(ReadMore(file, path, kPreambleBytes, bytes));
  SAMESEED_RETURN_IF_ERROR(ReadMore(file, path, SizeLimit(bytes) + 1, bytes));
  SAMESEED_ASSIGN_OR_RETURN(Manifest manifest, Parse(bytes, path == "-" ? "<stdin>" : path));
  manifest.path = path == "-" ? "/dev/stdin" : path;
  return manifest;
}

absl::Status Manifest::Locate(const ManifestEntry& entry, const absl::Status& error) const {
  if (error.ok()) return error;
  int line = entry.line;
  for (const auto& [field, field_line] : entry.field_lines) {
    if (absl::StartsWith(error.message(), absl::StrCat(field, ":"))) line = field_line;
  }
  return At(source.empty() ? "" : absl::StrCat(source, ":", line), At(Label(entry.key), error));
}

}  // namespace sameseed
