// From flags to what commands work with: a model, a choice of its tensors, and a generator.
#ifndef SAMESEED_CLIENT_CLI_SESSION_H_
#define SAMESEED_CLIENT_CLI_SESSION_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/commands.h"
#include "core/base/status.h"
#include "core/engine/engine.h"
#include "core/spec/selection.h"

namespace sameseed::cli {

// Parses a flag into `out` if it was given, naming it in any error.
template <typename Parse, typename Out>
absl::Status ReadFlag(const char* name, const Flags::Text& text, Parse parse, Out& out) {
  if (text) {
    SAMESEED_ASSIGN_OR_RETURN(out, At(name, parse(*text)));
  }
  return absl::OkStatus();
}

// The tensors that a command is about.
struct Subject {
  // From the manifest or from --init.
  static absl::StatusOr<std::unique_ptr<Subject>> Load(const Flags& flags);

  // `overrides` replace the manifest's defaults.
  static absl::StatusOr<std::unique_ptr<Subject>> Of(const Manifest& manifest,
                                                     const Settings& overrides,
                                                     const Choice& choice);

  Model model;
  Selection selection;
  bool from_lock = false;
  std::string lock_problem;  // Why the lock contradicts itself, if it does.
};

absl::StatusOr<Settings> OverridesOf(const Flags& flags);
absl::StatusOr<Choice> ChoiceOf(const Flags& flags);
absl::StatusOr<EngineOptions> EngineOptionsOf(const Flags& flags);

// Refuses an output that is the manifest itself.
absl::Status CheckNotOverwriting(const Flags& flags, const std::string& output);

// An engine or a client, as the flags ask.
class Source {
 public:
  // `work` is the WorkOf what will be asked.
  static absl::StatusOr<Source> Open(const Flags& flags, uint64_t work);

  Generator& operator*() const { return client_ != nullptr ? *client_ : *engine_; }
  Generator* operator->() const { return &**this; }

 private:
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Generator> client_;
};

// Ctrl-C, SIGTERM and SIGHUP then remove any temporary file before they end the process.
void HandleStopSignals();

// From here on those signals are ignored, so that files are swapped in all together.
void FinishRegardless();

}  // namespace sameseed::cli

#endif  // SAMESEED_CLIENT_CLI_SESSION_H_
