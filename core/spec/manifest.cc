#include "core/spec/manifest.h"

#include <algorithm>
#include <array>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "core/base/document_text.h"
#include "core/base/file.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/document/document.h"

namespace sameseed {
namespace {

using document::Node;

constexpr size_t kPreambleBytes = 4096;

// The last two belong to locks.
constexpr std::array<absl::string_view, 13> kEntryKeys = {
    "shape",       "init", "dtype",     "seed",    "scaling", "offset",     "stream",
    "stream_name", "then", "zero_rows", "same_as", "crc64",   "scale_crc64"};

size_t SizeLimit(absl::string_view bytes) {
  const absl::string_view start = bytes.substr(0, kPreambleBytes);
  const bool lock = absl::StartsWith(start, "lock:") || absl::StrContains(start, "\nlock:");
  return lock ? kMaxLockBytes : kMaxManifestBytes;
}

// Parses a scalar into `out`.
template <typename Parse, typename Out>
absl::Status Read(const Node& node, Parse parse, Out& out) {
  SAMESEED_ASSIGN_OR_RETURN(const absl::string_view text, TextOf(node));
  SAMESEED_ASSIGN_OR_RETURN(out, parse(text));
  return absl::OkStatus();
}

absl::Status ReadSizes(const Node& list, Shape& shape) {
  for (const Node* size : list.children) {
    SAMESEED_RETURN_IF_ERROR(Read(*size, ParseUint64, shape.emplace_back()));
  }
  return CheckShape(shape);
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
  explicit Reader(absl::string_view source) { manifest_.source = std::string(source); }

  absl::StatusOr<Manifest> ReadAll(const Node& root) {
    if (root.kind != Node::kMap) {
      return AtLine(root, BadInput(root.kind == Node::kNull ? "the file is empty; " : "",
                                   "a manifest is a mapping with a \"tensors\" key"));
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
      SAMESEED_RETURN_IF_ERROR(At(key, Read(value, ParseUint64, version)));
      if (key == "format") {
        manifest_.format = static_cast<uint32_t>(version);
        return At(key, CheckFormat(version));
      }
      manifest_.is_lock = true;
      if (version == kLockVersion) return absl::OkStatus();
      return BadInput("lock: unknown version ", version, "; this release knows ", kLockVersion);
    }
    if (key == "digest" && manifest_.is_lock) {
      const auto parse = [](absl::string_view text) { return ParseHex(text, 64); };
      return At(key, Read(value, parse, manifest_.digest));
    }
    if (key == "seed" || key == "dtype" || key == "scaling") {
      SAMESEED_ASSIGN_OR_RETURN(const absl::string_view text, At(key, TextOf(value)));
      return At(key, *manifest_.defaults.Set(key, text));
    }
    return BadInput(
        UnknownName("key", key, {"format", "seed", "dtype", "scaling", "tensors"}),
        value.kind == Node::kMap ? " (an anchor goes on the first tensor to use it)" : "");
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
    const auto* const keys_end = kEntryKeys.end() - (manifest_.is_lock ? 0 : 2);
    entry.field_lines.reserve(node.children.size() / 2);
    for (size_t i = 0; i < node.children.size(); i += 2) {
      const Node& key = *node.children[i];
      const auto* const known = std::find(kEntryKeys.begin(), keys_end, key.text);
      if (known == keys_end) {
        entry.line = key.line;
        return BadInput(UnknownName("key", key.text, {kEntryKeys.begin(), keys_end}));
      }
      entry.field_lines.emplace_back(*known, key.line);
      const absl::Status status = ReadField(*known, *node.children[i + 1], entry);
      if (!status.ok()) return At(*known, WithCommaAdvice(status, node, i));
    }
    return CheckFields(entry);
  }

  // Inside { } or [ ], YAML splits normal(mean=0, std=1) at its comma.
  static absl::Status WithCommaAdvice(const absl::Status& error, const Node& map, size_t key) {
    const auto unbalanced = [](const Node* item) {
      return item->plain && std::count(item->text.begin(), item->text.end(), '(') >
                                std::count(item->text.begin(), item->text.end(), ')');
    };
    const std::vector<const Node*>& items = map.children[key + 1]->children;
    if (items.size() > 1 && std::any_of(items.begin(), items.end() - 1, unbalanced)) {
      return BadInput("inside [ ], a value with a comma needs quotes round it");
    }
    const std::string& text = map.children[key + 1]->text;
    const bool split = key + 2 < map.children.size() && map.children[key + 3]->text.empty() &&
                       map.children[key + 3]->kind == Node::kNull && absl::StrContains(text, '(');
    return split ? BadInput("inside { }, a value with a comma needs quotes round it") : error;
  }

  absl::Status ReadSpecField(absl::string_view key, const Node& value, SpecBuilder& spec) {
    if (key == "shape" && value.kind == Node::kList) return ReadSizes(value, spec.shape.emplace());
    if (SpecBuilder::TakesList(key)) {
      SAMESEED_ASSIGN_OR_RETURN(const std::vector<absl::string_view> texts, TextsOf(value));
      return spec.Set(key, texts);
    }
    SAMESEED_ASSIGN_OR_RETURN(const absl::string_view text, TextOf(value));
    if (key != "init") return spec.Set(key, {text});
    // A model has many tensors but few initializers, so each is parsed once.
    const auto [known, fresh] = initializers_.try_emplace(text, &spec);
    if (fresh) return spec.Set(key, {text});
    spec.init = known->second->init;
    return absl::OkStatus();
  }

  absl::Status ReadField(absl::string_view key, const Node& value, ManifestEntry& entry) {
    const auto name = [this](absl::string_view text) { return ParseName(text); };
    if (key == "stream_name") return Read(value, name, entry.stream_name);
    if (key == "same_as") return Read(value, name, entry.same_as);
    if (key == "crc64") return Read(value, ParseCrc, entry.crc64);
    if (key == "scale_crc64") return Read(value, ParseCrc, entry.scale_crc64);
    return ReadSpecField(key, value, entry.spec);
  }

  absl::Status CheckFields(const ManifestEntry& entry) const {
    const std::optional<NamePattern>& paired = entry.same_as ? entry.same_as : entry.stream_name;
    if (paired && paired->size() != 1 && paired->size() != entry.names.size()) {
      return BadInput(entry.same_as ? "same_as" : "stream_name", ": expands to ", paired->size(),
                      " names, but the tensor's name to ", entry.names.size());
    }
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
    return absl::OkStatus();
  }

  Manifest manifest_;
  // These point into the document, and into entries that have had their room reserved.
  absl::flat_hash_map<absl::string_view, const SpecBuilder*> initializers_;
};

}  // namespace

absl::StatusOr<Manifest> Manifest::Parse(absl::string_view bytes, absl::string_view source) {
  const std::string shown = Printable(source);
  if (const std::string what = DescribeImpostor(bytes); !what.empty()) {
    return BadInput(shown, ": ", what);
  }
  const bool safetensors =
      bytes.size() > 8 && bytes.substr(5, 4) == absl::string_view("\0\0\0{", 4);
  if (safetensors || absl::StartsWith(bytes, "\x93NUMPY")) {
    return BadInput(shown, ": holds weights, but a manifest or a lock is needed here");
  }
  if (const size_t limit = SizeLimit(bytes); bytes.size() > limit) {
    return BadInput(shown, ": is over the limit of ", limit >> 20, " MiB");
  }
  SAMESEED_ASSIGN_OR_RETURN(const std::string text, At(shown, DecodeText(bytes)));
  const absl::StatusOr<document::Document> parsed = document::Document::Parse(text);
  if (!parsed.ok()) return BadInput(shown, ":", parsed.status().message());
  return Reader(shown).ReadAll(parsed->root());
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
