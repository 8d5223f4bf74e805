#include "client/cli/report.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/io/output_file.h"

namespace sameseed::cli {
namespace {

// In characters, which is near enough to columns.
size_t Width(const std::string& text) {
  return std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xC0) != 0x80; });
}

std::string DifferenceJson(const Difference& difference) {
  Json json;
  json.Text("name", difference.name).Text("kind", Name(difference.kind));
  Json fields;
  for (const auto& [field, expected, actual] : difference.fields) {
    fields.Raw(field, Json().Text("expected", expected).Text("actual", actual).Close());
  }
  json.Raw("fields", fields.Close());
  if (const std::optional<ElementChanges>& changes = difference.elements) {
    json.Raw("elements", Json()
                             .Integer("differing", changes->count)
                             .Integer("total", changes->total)
                             .Integer("first", changes->first)
                             .Raw("at", FormatShape(changes->coordinates))
                             .Text("expected", changes->expected)
                             .Text("actual", changes->actual)
                             .Close());
  }
  if (!difference.cause.empty()) json.Text("cause", difference.cause);
  return json.Close();
}

}  // namespace

absl::Status Print(absl::string_view text) { return WriteFile("-", text); }

void Announce(absl::string_view text) { Print(text).IgnoreError(); }

Json& Json::Raw(absl::string_view key, absl::string_view json) {
  absl::StrAppend(&text_, text_.size() > 1 ? ", \"" : "\"", key, "\": ", json);
  return *this;
}

Json& Json::Text(absl::string_view key, absl::string_view text) { return Raw(key, Quote(text)); }

Json& Json::TextOrNull(absl::string_view key, const std::optional<std::string>& text) {
  return text ? Text(key, *text) : Raw(key, "null");
}

Json& Json::Integer(absl::string_view key, uint64_t number) {
  return Raw(key, absl::StrCat(number));
}

Json& Json::Real(absl::string_view key, std::optional<double> number) {
  return Raw(key, number ? FormatReal(*number) : "null");
}

Json& Json::List(absl::string_view key, const std::vector<std::string>& items) {
  return Raw(key, items.empty() ? "[]" : "[\n  " + absl::StrJoin(items, ",\n  ") + "\n]");
}

Json& Json::Tensor(const Task& task, bool sliced) {
  const Region& region = task.region;
  Text("name", task.name)
      .Text("dtype", Info(region.dtype).name)
      .Raw("shape", FormatShape(region.shape));
  if (!sliced) return *this;
  const auto pair = [](std::string* out, Range range) {
    *out += FormatShape({range.begin, range.end});
  };
  return Raw("slice", "[" + absl::StrJoin(region.slice, ", ", pair) + "]")
      .Raw("local_shape", FormatShape(LocalShape(region.slice)));
}

std::string FormatTable(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const std::vector<std::string>& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], std::min<size_t>(Width(row[i]), 80));
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      text += row[i];
      if (i + 1 < row.size()) text.append(widths[i] + 2 - std::min(widths[i], Width(row[i])), ' ');
    }
    text += '\n';
  }
  return text;
}

std::string FormatExtent(const Region& region) {
  return FormatShape(region.shape) + (region.whole() ? "" : "[" + FormatSlice(region.slice) + "]");
}

std::string FormatChecksums(const Selection& selection, const Checksums& made, bool json) {
  const auto& [checksums, digest] = made;
  std::vector<std::string> items;
  std::vector<std::vector<std::string>> rows;
  if (selection.sliced) rows.push_back({"crc64", "share", "dtype", "shape", "name"});
  for (size_t i = 0; i < checksums.size(); ++i) {
    const Task& task = selection.tasks[i];
    const std::string crc64 = FormatCrc(checksums[i].crc64);
    const std::string share = FormatCrc(checksums[i].share);
    if (json) {
      items.push_back(
          Json().Tensor(task, selection.sliced).Text("crc64", crc64).Text("share", share).Close());
      continue;
    }
    rows.push_back({crc64, std::string(Info(task.region.dtype).name), FormatExtent(task.region),
                    Printable(task.name)});
    if (selection.sliced) rows.back().insert(rows.back().begin() + 1, share);
  }
  if (json) return Json().TextOrNull("digest", digest).List("tensors", items).Close() + "\n";
  return FormatTable(rows) + (digest ? "digest " + *digest + "\n" : "");
}

absl::Status Report(const Verdict& verdict, bool json, const std::string& fix) {
  const bool advise = !verdict.ok() && !fix.empty();
  std::string text;
  if (json) {
    std::vector<std::string> differences;
    std::ranges::transform(verdict.comparison.differences, std::back_inserter(differences),
                           DifferenceJson);
    std::vector<std::string> problems;
    std::ranges::transform(verdict.problems, std::back_inserter(problems), Quote);
    Json object;
    object.Boolean("ok", verdict.ok())
        .TextOrNull("digest", verdict.digest)
        .Integer("matching", verdict.comparison.matching);
    object.List("differences", differences).List("problems", problems);
    std::vector<std::string> unchecked;
    std::ranges::transform(verdict.unchecked, std::back_inserter(unchecked), Quote);
    if (!unchecked.empty()) object.List("unchecked", unchecked);
    if (advise) object.Text("fix", fix);
    text = object.Close() + "\n";
  } else {
    text = verdict.ToString() + (advise ? "If that is intended, run: " + fix + "\n" : "");
  }
  SAMESEED_RETURN_IF_ERROR(Print(text));
  return verdict.ok() ? absl::OkStatus() : Mismatch("");
}

}  // namespace sameseed::cli
