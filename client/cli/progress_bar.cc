#include "client/cli/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "absl/strings/str_format.h"
#include "core/base/text.h"

namespace sameseed::cli {
namespace {

std::string FormatDuration(double seconds) {
  const int64_t whole = std::llround(std::min(seconds, 1e9));
  if (whole < 60) return absl::StrFormat("%d s", whole);
  if (whole < 3600) return absl::StrFormat("%d min %02d s", whole / 60, whole % 60);
  return absl::StrFormat("%d h %02d min", whole / 3600, whole / 60 % 60);
}

int TerminalWidth() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

class Bar {
 public:
  explicit Bar(const char* verb) : verb_(verb) {}
  Bar(const Bar&) = delete;
  Bar& operator=(const Bar&) = delete;
  ~Bar() {
    if (drawn_) std::fputs("\r\033[K", stderr);
  }

  void Draw(uint64_t done, uint64_t total);

 private:
  const char* verb_;
  const Stopwatch clock_;
  double next_draw_ = 0.1;
  bool drawn_ = false;
};

void Bar::Draw(uint64_t done, uint64_t total) {
  const double elapsed = clock_.seconds();
  if (elapsed < next_draw_ || total == 0) return;
  next_draw_ = elapsed + 0.1;
  const auto bytes = static_cast<double>(done);
  const double fraction = std::min(bytes / static_cast<double>(total), 1.0);
  const std::string figures =
      absl::StrFormat(" %3.0f%%  %s of %s  %s/s  %s left", 100 * fraction, FormatBytes(bytes),
                      FormatBytes(static_cast<double>(total)), FormatBytes(bytes / elapsed),
                      done == 0 ? "?" : FormatDuration(elapsed / fraction - elapsed));
  const int columns = TerminalWidth() - 1;
  const int room = std::clamp(columns - 70, 8, 30);
  std::string bar(static_cast<size_t>(fraction * room), '#');
  bar.resize(room, '-');
  const std::string line = absl::StrFormat("%s [%s]%s", verb_, bar, figures);
  std::fprintf(stderr, "\r%s\033[K", line.substr(0, columns).c_str());
  drawn_ = true;
}

}  // namespace

Progress ProgressBar(const char* verb) {
  if (isatty(STDERR_FILENO) == 0) return nullptr;
  return [bar = std::make_shared<Bar>(verb)](uint64_t done, uint64_t total) {
    bar->Draw(done, total);
    return absl::OkStatus();
  };
}

}  // namespace sameseed::cli
