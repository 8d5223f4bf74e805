#include "core/engine/known_answers.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/document/document.h"
#include "core/spec/spec_reader.h"

namespace sameseed {
namespace {

using Fields = std::vector<absl::string_view>;

absl::Status ReadFields(absl::string_view json, SpecBuilder& spec) {
  SAMESEED_ASSIGN_OR_RETURN(const auto document, document::Document::Parse(std::string(json)));
  SpecReader reader;
  return ForEachField(document.root(), {"norm", "parts", "normalize"},
                      [&](absl::string_view field, const document::Node& value) {
                        return reader.Read(field, value, spec);
                      });
}

absl::StatusOr<Plan> PlanOf(const Fields& fields) {
  SpecBuilder spec;
  size_t next = 0;
  for (const char* field : {"seed", "stream", "offset", "dtype", "scaling", "shape"}) {
    SAMESEED_RETURN_IF_ERROR(spec.Set(field, {fields[next++]}));
  }
  const Fields rows = absl::StrSplit(fields[7], absl::ByAnyChar("[,]"), absl::SkipEmpty());
  SAMESEED_RETURN_IF_ERROR(spec.Set("zero_rows", rows));
  Fields steps;
  for (absl::string_view stage : absl::StrSplit(fields[8], ';')) {
    if (absl::StartsWith(absl::StripLeadingAsciiWhitespace(stage), "{")) {
      SAMESEED_RETURN_IF_ERROR(ReadFields(stage, spec));
    } else if (!spec.init) {
      SAMESEED_RETURN_IF_ERROR(spec.Set("init", {stage}));
    } else {
      steps.push_back(stage);
    }
  }
  SAMESEED_RETURN_IF_ERROR(spec.Set("then", steps));
  return spec.Build("");
}

absl::StatusOr<KnownAnswer> ParseLine(absl::string_view line) {
  const std::pair<absl::string_view, absl::string_view> halves = absl::StrSplit(line, " -> ");
  const Fields fields = absl::StrSplit(halves.first, absl::MaxSplits(' ', 8));
  if (fields.size() != 9) return BadInput("a field is missing");
  SAMESEED_ASSIGN_OR_RETURN(const Plan plan, PlanOf(fields));
  SAMESEED_ASSIGN_OR_RETURN(const SlicePattern pattern, SlicePattern::Parse(fields[6]));
  SAMESEED_ASSIGN_OR_RETURN(const Slice slice, pattern.Of(plan.shape()));
  SAMESEED_RETURN_IF_ERROR(CheckSlice(slice, plan));
  KnownAnswer answer = {std::string(halves.first), {}, {}};
  AppendTasks(std::make_shared<Plan>(plan), slice, true, answer.tasks);
  const Fields sums = absl::StrSplit(halves.second, ' ', absl::SkipEmpty());
  for (size_t i = 0; i + 1 < sums.size(); i += 2) {
    Checksum& checksum = answer.checksums.emplace_back();
    if (!absl::SimpleHexAtoi(sums[i], &checksum.crc64) ||
        !absl::SimpleHexAtoi(sums[i + 1], &checksum.share)) {
      return BadInput("a checksum is not hexadecimal");
    }
  }
  return answer;
}

}  // namespace

absl::string_view KnownAnswersText() {
  return
#include "known_answers.inc"
      ;
}

absl::StatusOr<std::vector<KnownAnswer>> ParseKnownAnswers(absl::string_view text) {
  std::vector<KnownAnswer> answers;
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    if (line[0] == '#') continue;
    absl::StatusOr<KnownAnswer> answer = ParseLine(line);
    if (!answer.ok()) return At(Excerpt(line), answer.status());
    answers.push_back(*std::move(answer));
  }
  return answers;
}

}  // namespace sameseed
