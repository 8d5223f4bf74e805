// Reads core/format/known_answers.txt, which is compiled into the library.
#ifndef SAMESEED_CORE_ENGINE_KNOWN_ANSWERS_H_
#define SAMESEED_CORE_ENGINE_KNOWN_ANSWERS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/backend/checksum.h"
#include "core/spec/task.h"

namespace sameseed {

struct KnownAnswer {
  std::string line;
  std::vector<Task> tasks;
  std::vector<Checksum> checksums;  // One for each task; none if the line has no "->" yet.
};

absl::string_view KnownAnswersText();

absl::StatusOr<std::vector<KnownAnswer>> ParseKnownAnswers(absl::string_view text);

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_KNOWN_ANSWERS_H_
