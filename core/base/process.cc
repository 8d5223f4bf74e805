#include "core/base/process.h"

#include <sys/resource.h>

#include <csignal>
#include <cstdio>
#include <new>
#include <string>

namespace sameseed {

int ExitStatus(const char* program, const absl::Status& status) {
  if (status.ok()) return 0;
  if (!status.message().empty()) {
    std::fprintf(stderr, "%s: %s\n", program, std::string(status.message()).c_str());
  }
  if (absl::IsFailedPrecondition(status)) return kExitMismatch;
  return absl::IsInvalidArgument(status) ? kExitBadInput : kExitFailure;
}

int RunMain(const char* program, const std::function<int()>& main) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  if (rlimit files = {}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  try {
    return main();
  } catch (const std::bad_alloc&) {
    return ExitStatus(program, absl::ResourceExhaustedError("out of memory"));
  } catch (const std::exception& error) {
    return ExitStatus(program, absl::InternalError(error.what()));
  }
}

}  // namespace sameseed
