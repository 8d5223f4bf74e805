// Preloaded into a program, so that the FAIL_AT'th call that changes a folder kills it, or else
// fails with the errno in FAIL_WITH. With NO_LINKS, the file system has neither hard links nor
// O_TMPFILE.
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdlib>

namespace {

bool Fails() {
  static int calls = 0;
  const char* at = std::getenv("FAIL_AT");
  if (at == nullptr || ++calls != std::atoi(at)) return false;
  const char* error = std::getenv("FAIL_WITH");
  if (error == nullptr) std::raise(SIGKILL);
  errno = std::atoi(error);
  return true;
}

bool NoLinks() {
  if (std::getenv("NO_LINKS") == nullptr) return false;
  errno = EOPNOTSUPP;
  return true;
}

}  // namespace

extern "C" {

int rename(const char* from, const char* to) {
  return Fails() ? -1 : syscall(SYS_renameat, AT_FDCWD, from, AT_FDCWD, to);
}

int unlink(const char* path) noexcept { return Fails() ? -1 : unlinkat(AT_FDCWD, path, 0); }

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) noexcept {
  return NoLinks() || Fails() ? -1 : syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
}

int link(const char* from, const char* to) noexcept {
  return linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const int mode = va_arg(rest, int);
  va_end(rest);
  return (flags & O_TMPFILE) == O_TMPFILE && NoLinks() ? -1 : openat(AT_FDCWD, path, flags, mode);
}
}
