#include "core/base/process.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <new>
#include <string>

#include "absl/synchronization/mutex.h"

namespace sameseed {

int ExitStatusOf(const absl::Status& status) {
  if (status.ok()) return 0;
  if (absl::IsFailedPrecondition(status)) return kExitMismatch;
  return absl::IsInvalidArgument(status) ? kExitBadInput : kExitFailure;
}

int ExitStatus(const char* program, const absl::Status& status) {
  if (!status.message().empty()) {
    std::fprintf(stderr, "%s: %s\n", program, std::string(status.message()).c_str());
  }
  return ExitStatusOf(status);
}

int RunMain(const char* program, const std::function<int()>& main) {
  // The next file or socket would otherwise take a closed stream's number, and get its text. Each
  // is opened the wrong way round, so that using it still fails.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  if (rlimit files = {}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;  // Each file and connection takes one, and 1024 are few.
    setrlimit(RLIMIT_NOFILE, &files);
  }
  // Debian builds Abseil with this check on, which slows every lock that gRPC takes.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  try {
    return main();
  } catch (const std::bad_alloc&) {
    return ExitStatus(program, absl::ResourceExhaustedError("out of memory"));
  } catch (const std::exception& error) {
    return ExitStatus(program, absl::InternalError(error.what()));
  }
}

}  // namespace sameseed
