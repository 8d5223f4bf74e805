#include "core/io/lock.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/text.h"
#include "core/spec/expression.h"

namespace sameseed {
namespace {

// Quoted, so that no reader takes it for a double or drops a leading zero.
std::string QuotedNumber(uint64_t number) { return absl::StrCat("\"", number, "\""); }

std::string Line(absl::string_view name, absl::string_view fields) {
  const std::string key = Quote(name);
  // YAML allows a key of more than 1024 characters only after a question mark.
  return key.size() > 1000 ? absl::StrCat("  ? ", key, "\n  : {", fields, "}\n")
                           : absl::StrCat("  ", key, ": {", fields, "}\n");
}

}  // namespace

std::vector<std::pair<absl::string_view, std::string>> LockFields(
    const Plan& plan, absl::string_view name, std::optional<uint64_t> default_seed) {
  const auto list = [](const auto& items, auto format) {
    return items.empty() ? "" : "[" + absl::StrJoin(items.begin(), items.end(), ", ", format) + "]";
  };
  const auto step = [](std::string* out, const format::Program& p) {
    *out += Quote(FormatStep(p));
  };
  const TensorSpec& spec = plan.spec();
  const format::Sequence& sequence = spec.sequence;
  const bool draws = plan.values().Any(&Source::draws_words);
  const bool own_stream = draws && sequence.stream != StreamOf(name);
  // A tensor that draws no words needs a seed only to be read back, and only if the lock has none.
  const bool own_seed = default_seed ? draws && sequence.seed != *default_seed : true;
  return {
      {"shape", FormatShape(spec.shape)},
      {"dtype", std::string(Info(spec.dtype).name)},
      {"scaling", spec.scaling == Scaling::kNone ? "" : Quote(Name(spec.scaling))},
      {"init", Quote(FormatResolved(spec.init))},
      {"then", list(spec.steps, step)},
      {"zero_rows", list(spec.zero_rows, absl::AlphaNumFormatter())},
      {"seed", own_seed ? QuotedNumber(draws ? sequence.seed : 0) : ""},
      {"stream", own_stream ? Quote("0x" + FormatCrc(sequence.stream)) : ""},
      {"offset", draws && sequence.offset != 0 ? QuotedNumber(sequence.offset) : ""},
  };
}

std::string FormatLock(std::optional<uint64_t> seed, const Selection& selection,
                       absl::Span<const uint64_t> crcs, absl::string_view digest) {
  std::vector<std::pair<absl::string_view, std::string>> entries;
  for (size_t i = 0; i < selection.tasks.size(); ++i) {
    const Task& task = selection.tasks[i];
    if (task.part == Part::kScales) {
      absl::StrAppend(&entries.back().second, ", scale_crc64: \"", FormatCrc(crcs[i]), "\"");
      continue;
    }
    std::string fields;
    for (const auto& [key, value] : LockFields(*task.plan, task.name, seed)) {
      if (!value.empty()) absl::StrAppend(&fields, key, ": ", value, ", ");
    }
    absl::StrAppend(&fields, "crc64: \"", FormatCrc(crcs[i]), "\"");
    entries.emplace_back(task.name, std::move(fields));
  }
  for (const auto& [name, target] : selection.ties) {
    entries.emplace_back(name, "same_as: " + Quote(target));
  }
  // Names come nearly in order, where merging beats quicksort.
  std::stable_sort(entries.begin(), entries.end(),
                   [](const auto& a, const auto& b) { return a.first < b.first; });

  std::string text =
      absl::StrCat("# Written by `sameseed lock`. To change it, change the manifest ",
                   "and lock again.\nlock: ", kLockVersion, "\nformat: ", format::kVersion, "\n");
  if (seed) absl::StrAppend(&text, "seed: ", QuotedNumber(*seed), "\n");
  absl::StrAppend(&text, "digest: \"", digest, "\"\ntensors:", entries.empty() ? " {}" : "", "\n");
  for (const auto& [name, fields] : entries) text += Line(name, fields);
  return text;
}

}  // namespace sameseed
