// One JSON object a line, on standard error.
#ifndef SAMESEED_SERVER_LOG_H_
#define SAMESEED_SERVER_LOG_H_

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

namespace sameseed::server {

// Lines are written by a thread of their own, and dropped if they pile up, so a log that nobody
// reads cannot stop the service.
class LogLine {
 public:
  LogLine(absl::string_view level, absl::string_view event);

  LogLine& Text(absl::string_view key, absl::string_view value);
  LogLine& Number(absl::string_view key, double value);
  void Write();

  // Waits up to a second for the lines written so far.
  static void Flush();
  static uint64_t dropped();

 private:
  std::string json_;
};

}  // namespace sameseed::server

#endif  // SAMESEED_SERVER_LOG_H_
