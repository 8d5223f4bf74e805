// Prints core/format/known_answers.txt with the reference's answer after each request that has
// none.
#include <iostream>

#include "absl/strings/str_split.h"
#include "core/base/text.h"
#include "core/engine/known_answers.h"
#include "tests/support/reference.h"

int main() {
  using namespace sameseed;
  absl::string_view text = KnownAnswersText();
  text.remove_suffix(1);
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const auto answers = ParseKnownAnswers(line);
    if (!answers.ok()) {
      std::cerr << answers.status() << "\n";
      return 1;
    }
    std::cout << line;
    if (!answers->empty() && answers->front().checksums.empty()) {
      std::cout << " ->";
      for (const Task& task : answers->front().tasks) {
        const Checksum checksum = reference::ChecksumOf(task.region, reference::BytesOf(task));
        std::cout << " " << FormatCrc(checksum.crc64) << " " << FormatCrc(checksum.share);
      }
    }
    std::cout << "\n";
  }
}
