#include "core/check/verdict.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

std::string Shortened(const std::string& text) { return text.size() > 200 ? Excerpt(text) : text; }

std::string DifferenceText(const Difference& difference) {
  std::string text = absl::StrCat(Name(difference.kind), ": ", Printable(difference.name), "\n");
  for (const auto& [field, expected, actual] : difference.fields) {
    absl::StrAppend(&text, "    ", field, ": ", Shortened(expected), " -> ", Shortened(actual),
                    "\n");
  }
  if (const std::optional<ElementChanges>& changes = difference.elements) {
    absl::StrAppend(&text, "    ", changes->count, " of ", Count(changes->total, "element"),
                    changes->count == 1 ? " differs" : " differ", "; the first is element ",
                    changes->first, " at ", FormatShape(changes->coordinates), ": ",
                    changes->expected, " -> ", changes->actual, "\n");
  }
  if (!difference.cause.empty()) absl::StrAppend(&text, "    ", difference.cause, "\n");
  return text;
}

}  // namespace

absl::string_view Name(Difference::Kind kind) {
  constexpr std::array<absl::string_view, 3> kNames = {"changed", "missing", "extra"};
  return kNames[kind];
}

std::string Verdict::ToString() const {
  std::string text;
  if (!unchecked.empty())
    text = absl::StrCat("unchecked, as the model computes them: ", SomeOf(unchecked), "\n");
  if (ok()) {
    return absl::StrCat(text, "ok: ", actual, is_audit ? " fits " : " matches ", expected, ": ",
                        Count(comparison.matching, "tensor"), digest ? ", digest " + *digest : "",
                        "\n");
  }
  std::array<uint64_t, 3> counts = {};
  for (const std::string& problem : problems) text += problem + "\n";
  for (const Difference& difference : comparison.differences) {
    text += DifferenceText(difference);
    ++counts[difference.kind];
  }
  return absl::StrCat(text, "mismatch: from ", expected, " to ", actual, ": ", counts[0],
                      " changed, ", counts[1], " missing, ", counts[2], " extra, ",
                      comparison.matching, is_audit ? " that fit\n" : " the same\n");
}

}  // namespace sameseed
