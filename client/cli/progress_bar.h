// Progress on standard error, when that is a terminal.
#ifndef SAMESEED_CLIENT_CLI_PROGRESS_BAR_H_
#define SAMESEED_CLIENT_CLI_PROGRESS_BAR_H_

#include <chrono>
#include <string>

#include "core/engine/generator.h"

namespace sameseed::cli {

// Appears only once the work has taken a moment, and erases itself when destroyed.
class ProgressBar {
 public:
  explicit ProgressBar(const char* verb);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // Valid while the bar is.
  operator Progress();  // NOLINT(google-explicit-constructor): a temporary bar stands for one.

  double seconds() const;

 private:
  void Draw(uint64_t done, uint64_t total);

  const char* verb_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double next_draw_ = 0.1;
  bool drawn_ = false;
};

}  // namespace sameseed::cli

#endif  // SAMESEED_CLIENT_CLI_PROGRESS_BAR_H_
