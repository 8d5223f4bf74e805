#include "core/spec/lock.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/allowance.h"
#include "core/base/arithmetic.h"
#include "core/base/sha256.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/document/document.h"
#include "core/syntax/expression.h"

namespace sameseed {
namespace {

// Quoted, so that no reader takes it for a double or drops a leading zero.
std::string QuotedNumber(uint64_t number) { return absl::StrCat("\"", number, "\""); }

std::string Line(absl::string_view name, absl::string_view fields) {
  const std::string key = Quote(name);
  return key.size() > document::kLongestPlainKey
             ? absl::StrCat("  ? ", key, "\n  : {", fields, "}\n")
             : absl::StrCat("  ", key, ": {", fields, "}\n");
}

using Fields = std::vector<std::pair<absl::string_view, std::string>>;

// Without those that are empty.
std::string Joined(const Fields& fields) {
  std::string text;
  for (const auto& [key, value] : fields) {
    if (!value.empty()) absl::StrAppend(&text, text.empty() ? "" : ", ", key, ": ", value);
  }
  return text;
}

// Empty if there are no items.
template <typename Items, typename Format>
std::string ListOf(const Items& items, Format format) {
  return items.empty() ? "" : "[" + absl::StrJoin(items.begin(), items.end(), ", ", format) + "]";
}

std::string StepsText(const SharedList<format::Program>& steps) {
  return ListOf(steps, [](std::string* out, const format::Program& step) {
    *out += Quote(FormatStep(step));
  });
}

std::string AxesText(const Axes& axes) { return "[" + absl::StrJoin(axes, ", ") + "]"; }

void AppendPart(std::string* out, const TensorPart& part) {
  const Fields fields = {
      {"start", QuotedNumber(part.view.start)},
      {"shape", FormatShape(part.view.shape)},
      {"strides", FormatShape(part.view.strides)},
      {"init", part.init ? Quote(FormatResolved(*part.init)) : ""},
      {"then", StepsText(part.steps)},
  };
  absl::StrAppend(out, "{", Joined(fields), "}");
}

void AppendStages(const TensorSpec& spec, Fields& fields) {
  std::string norm_text;
  if (const auto* norm = std::get_if<init::Norm>(&spec.init)) {
    Fields of = {{"shape", FormatShape(norm->of->shape)}};
    AppendStages(*norm->of, of);
    norm_text = absl::StrCat("{axes: ", AxesText(norm->axes), ", of: {", Joined(of), "}}");
  }
  fields.emplace_back("init", norm_text.empty() ? Quote(FormatResolved(spec.init)) : "");
  fields.emplace_back("norm", std::move(norm_text));
  fields.emplace_back("then", StepsText(spec.steps));
  fields.emplace_back("parts", ListOf(spec.parts, AppendPart));
  fields.emplace_back("zero_rows", ListOf(spec.zero_rows, absl::AlphaNumFormatter()));
  fields.emplace_back("normalize",
                      spec.normalize == nullptr
                          ? ""
                          : absl::StrCat("{axes: ", AxesText(spec.normalize->axes),
                                         ", to: ", FormatReal(spec.normalize->to), "}"));
}

// The entries that have no checksum: ties and computed buffers.
Fields UnhashedEntries(const Selection& selection) {
  Fields entries;
  for (const auto& [name, target] : selection.ties)
    entries.emplace_back(name, "same_as: " + Quote(target));
  for (const Model::Computed* buffer : selection.computed) {
    entries.emplace_back(buffer->name,
                         absl::StrCat("shape: ", FormatShape(buffer->shape),
                                      ", dtype: ", buffer->dtype, ", computed: true"));
  }
  return entries;
}

// At least as many as the nodes that lie within a field's value.
uint64_t NodesWithin(absl::string_view value) {
  uint64_t nodes = 0;
  bool quoted = false;
  for (const char c : value) {
    quoted ^= c == '"';
    if (!quoted && absl::StrContains(",:[{", c)) ++nodes;
  }
  return nodes;
}

// All of a lock but its comment and its seal: the lines before the seal, and those after it.
// Released locks are checked against this text, so no spelling in it may ever change.
std::pair<std::string, std::string> SealedText(const Model& model, const Selection& selection,
                                               CrcOfTask crc64) {
  Fields entries;
  for (size_t i = 0; i < selection.tasks.size(); ++i) {
    const Task& task = selection.tasks[i];
    if (task.part != Part::kValues) {
      absl::StrAppend(&entries.back().second, task.part == Part::kScales ? ", " : ", global_",
                      "scale_crc64: \"", FormatCrc(crc64(i)), "\"");
      continue;
    }
    std::string fields = Joined(LockFields(*task.plan, task.name, model.seed));
    absl::StrAppend(&fields, ", crc64: \"", FormatCrc(crc64(i)), "\"");
    entries.emplace_back(task.name, std::move(fields));
  }
  std::ranges::move(UnhashedEntries(selection), std::back_inserter(entries));
  // Names come nearly in order, where merging beats quicksort.
  std::stable_sort(entries.begin(), entries.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });

  std::string head = absl::StrCat("lock: ", kLockVersion, "\nformat: ", model.format, "\n");
  if (model.seed) absl::StrAppend(&head, "seed: ", QuotedNumber(*model.seed), "\n");
  absl::StrAppend(&head, "digest: \"", Digest(selection, crc64).value_or(""), "\"\n");
  std::string tensors = entries.empty() ? "tensors: {}\n" : "tensors:\n";
  for (const auto& [name, fields] : entries) tensors += Line(name, fields);
  return {std::move(head), std::move(tensors)};
}

std::string SealOf(absl::string_view text) {
  const std::array<uint8_t, 32> hash = Sha256(text);
  return absl::BytesToHexString({reinterpret_cast<const char*>(hash.data()), hash.size()});
}

}  // namespace

Fields LockFields(const Plan& plan, absl::string_view name, std::optional<uint64_t> default_seed) {
  const TensorSpec& spec = plan.spec();
  const format::Sequence& sequence = spec.sequence;
  const bool draws = plan.values().Any(&Source::draws_words);
  const bool own_stream = draws && sequence.stream != StreamOf(name);
  // A tensor that draws no words needs a seed only to be read back, and only if the lock has none.
  const bool own_seed = default_seed ? draws && sequence.seed != *default_seed : true;
  Fields fields;
  fields.reserve(12);
  fields.emplace_back("shape", FormatShape(spec.shape));
  fields.emplace_back("dtype", Info(spec.dtype).name);
  fields.emplace_back("scaling", spec.scaling == Scaling::kNone ? "" : Quote(Name(spec.scaling)));
  AppendStages(spec, fields);
  fields.emplace_back("seed", own_seed ? QuotedNumber(draws ? sequence.seed : 0) : "");
  fields.emplace_back("stream", own_stream ? Quote("0x" + FormatCrc(sequence.stream)) : "");
  fields.emplace_back("offset", draws && sequence.offset != 0 ? QuotedNumber(sequence.offset) : "");
  return fields;
}

absl::Status CheckLockSize(const Model& model, const Selection& selection) {
  constexpr uint64_t kPreamble = 256;
  constexpr uint64_t kChecksums = 60;
  constexpr uint64_t kGlobalChecksum = 40;
  uint64_t nodes = 16 + 4 * selection.ties.size() + (8 + kMaxRank) * selection.computed.size();
  uint64_t bytes = kPreamble;
  for (const auto& [name, fields] : UnhashedEntries(selection)) bytes += Line(name, fields).size();
  // Most models are well within both limits, and need no closer look. The bound allows 16 bytes or
  // more for each node.
  uint64_t bound = bytes + 16 * nodes;
  for (const Task& task : selection.tasks) {
    const TensorSpec& spec = task.plan->spec();
    bound = SaturatingAdd(bound, 400 + 6 * spec.name.size() + SizeBound(spec));
  }
  if (bound <= std::min(kMaxLockBytes, 16 * document::kMaxNodes)) return absl::OkStatus();
  // The tensors of one manifest entry share a literal, which is long to spell.
  const void* last_literal = nullptr;
  Fields fields;
  for (const Task& task : selection.tasks) {
    if (task.part != Part::kValues) continue;
    const TensorSpec& spec = task.plan->spec();
    const auto* literal = std::get_if<init::Literal>(&spec.init);
    if (literal == nullptr || literal->values.get() != last_literal)
      fields = LockFields(*task.plan, task.name, model.seed);
    last_literal = literal != nullptr ? literal->values.get() : nullptr;
    bytes += Line(task.name, "").size() + kChecksums +
             (task.encoding().has_global_scale() ? kGlobalChecksum : 0);
    nodes += 2 + 2 * task.encoding().parts().size();
    for (const auto& [key, value] : fields) {
      if (value.empty()) continue;
      bytes += key.size() + value.size() + 4;
      nodes += 2 + (key == "init" ? 0 : NodesWithin(value));
    }
    if (bytes <= kMaxLockBytes && nodes <= document::kMaxNodes) continue;
    return BadInput("the lock would be over the limit of ",
                    bytes > kMaxLockBytes ? "512 MiB" : "24 Mi values",
                    ", since it spells out every tensor; lock fewer at a time, with --only");
  }
  return absl::OkStatus();
}

std::string FormatLock(const Model& model, const Selection& selection, CrcOfTask crc64) {
  const auto [head, tensors] = SealedText(model, selection, crc64);
  return absl::StrCat("# Written by `sameseed lock`. To change it, change the manifest and lock ",
                      "again.\n", head, "seal: \"", SealOf(head + tensors), "\"\n", tensors);
}

absl::Status CheckSealAndDigest(const Manifest& lock, const Model& model) {
  SAMESEED_ASSIGN_OR_RETURN(const Selection all, Selection::Of(model, {}));
  const auto recorded = [&](size_t task) { return all.Recorded(task).value_or(0); };
  const auto edited = [&](absl::string_view evidence) {
    return Mismatch(absl::StrCat(lock.source, ": ", evidence, ", so the lock was edited or badly ",
                                 "merged; lock the manifest again"));
  };
  if (Digest(all, recorded) != lock.digest)
    return edited("the digest is not that of the lock's own entries");
  if (!lock.seal) return absl::OkStatus();
  for (const Task& task : all.tasks)
    SAMESEED_RETURN_IF_ERROR(Allowance::Charge(task.plan->size_bound()));
  SAMESEED_RETURN_IF_ERROR(CheckLockSize(model, all));
  const auto [head, tensors] = SealedText(model, all, recorded);
  return SealOf(head + tensors) == *lock.seal ? absl::OkStatus() : edited("the seal is broken");
}

}  // namespace sameseed
