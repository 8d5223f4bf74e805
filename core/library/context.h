// core/library, core/check and core/write are everything that a user can ask of a model. The CLI,
// Python and C only translate arguments and results, so that a rule has one home and they cannot
// disagree.
#ifndef SAMESEED_CORE_LIBRARY_CONTEXT_H_
#define SAMESEED_CORE_LIBRARY_CONTEXT_H_

#include <functional>

#include "absl/strings/string_view.h"
#include "core/engine/engine.h"

namespace sameseed {

// Where a request's work is done, and whom it keeps informed.
struct Context {
  Generator& generator;
  Engine& cpu;  // In this process: for reading files, and for a caller's GPU memory.

  // Is asked for the Progress of each phase, such as "hashing". That is destroyed when the phase
  // ends.
  std::function<Progress(const char* phase)> progress = [](const char*) { return nullptr; };

  // Is told what is worth knowing, but is no error.
  std::function<void(absl::string_view)> note = [](absl::string_view) {};

  // Is called when nothing is left but to put files in place. An error leaves the old ones.
  std::function<absl::Status()> before_commit = [] { return absl::OkStatus(); };

  // How this front end's user asks for files to be replaced whatever they hold.
  absl::string_view force_option = "--force";
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_LIBRARY_CONTEXT_H_
