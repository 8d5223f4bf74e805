// What both programs do at their start and their end.
#ifndef SAMESEED_CORE_BASE_PROCESS_H_
#define SAMESEED_CORE_BASE_PROCESS_H_

#include <functional>

#include "core/base/status.h"

namespace sameseed {

inline constexpr int kExitMismatch = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitFailure = 3;  // Of a server, of access or of I/O.

int ExitStatusOf(const absl::Status& status);

// Prints an error to stderr, and returns the exit status for it.
int ExitStatus(const char* program, const absl::Status& status);

// Plugs any closed standard stream, turns a closed pipe and a file-size limit into errors rather
// than signals, allows as many open files as the system will, and runs `main`, reporting any
// exception that escapes it.
int RunMain(const char* program, const std::function<int()>& main);

}  // namespace sameseed

#endif  // SAMESEED_CORE_BASE_PROCESS_H_
