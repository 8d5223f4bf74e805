// Progress on standard error, when that is a terminal.
#ifndef SAMESEED_CLIENT_CLI_PROGRESS_BAR_H_
#define SAMESEED_CLIENT_CLI_PROGRESS_BAR_H_

#include <chrono>

#include "core/engine/generator.h"

namespace sameseed::cli {

// The bar appears only once the work has taken a moment, and is erased when the result is
// destroyed.
Progress ProgressBar(const char* verb);

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace sameseed::cli

#endif  // SAMESEED_CLIENT_CLI_PROGRESS_BAR_H_
