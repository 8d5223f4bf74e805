#include "server/log.h"

#include <unistd.h>

#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "core/base/mutex.h"
#include "core/base/text.h"

namespace sameseed::server {
namespace {

constexpr size_t kMostPendingBytes = 4 << 20;

struct Writer {
  Writer() { std::thread(&Writer::Run, this).detach(); }

  [[noreturn]] void Run() {
    MutexLock lock(mutex);
    while (true) {
      while (pending.empty()) lock.Wait(changed);
      const std::string lines = std::exchange(pending, "");
      writing = true;
      lock.Unlock();
      for (size_t done = 0; done < lines.size();) {
        const ssize_t wrote = write(STDERR_FILENO, &lines[done], lines.size() - done);
        if (wrote < 0 && errno != EINTR) break;
        done += std::max<ssize_t>(wrote, 0);
      }
      lock.Relock();
      writing = false;
      changed.SignalAll();
    }
  }

  absl::Mutex mutex;
  absl::CondVar changed;
  std::string pending ABSL_GUARDED_BY(mutex);
  bool writing ABSL_GUARDED_BY(mutex) = false;
  uint64_t dropped ABSL_GUARDED_BY(mutex) = 0;
};

// Never destroyed, since its thread may be stuck in a write at exit.
Writer& TheWriter() {
  static Writer& writer = *new Writer;
  return writer;
}

}  // namespace

LogLine::LogLine(absl::string_view level, absl::string_view event)
    : json_(
          absl::FormatTime(R"({"time":"%Y-%m-%dT%H:%M:%E3SZ")", absl::Now(), absl::UTCTimeZone())) {
  Text("level", level).Text("event", event);
}

LogLine& LogLine::Text(absl::string_view key, absl::string_view value) {
  absl::StrAppend(&json_, ",\"", key, "\":", Quote(value));
  return *this;
}

LogLine& LogLine::Number(absl::string_view key, double value) {
  absl::StrAppend(&json_, ",\"", key, "\":", FormatReal(value));
  return *this;
}

void LogLine::Write() {
  Writer& writer = TheWriter();
  const MutexLock lock(writer.mutex);
  if (writer.pending.size() > kMostPendingBytes) {
    ++writer.dropped;
    return;
  }
  absl::StrAppend(&writer.pending, json_, "}\n");
  writer.changed.SignalAll();
}

void LogLine::Flush() {
  Writer& writer = TheWriter();
  MutexLock lock(writer.mutex);
  const absl::Time deadline = absl::Now() + absl::Seconds(1);
  while ((!writer.pending.empty() || writer.writing) && lock.Wait(writer.changed, deadline)) {
  }
}

uint64_t LogLine::dropped() {
  Writer& writer = TheWriter();
  const MutexLock lock(writer.mutex);
  return writer.dropped;
}

}  // namespace sameseed::server
