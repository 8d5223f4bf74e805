// From flags to what commands work with: weights, and a context to make them in.
#ifndef SAMESEED_CLIENT_CLI_SESSION_H_
#define SAMESEED_CLIENT_CLI_SESSION_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/cli/commands.h"
#include "core/base/status.h"
#include "core/library/context.h"
#include "core/library/weights.h"

namespace sameseed::cli {

// Parses a flag into `out` if it was given, naming it in any error.
template <typename Parse, typename Out>
absl::Status ReadFlag(const char* name, const Flags::Text& text, Parse parse, Out& out) {
  if (text) {
    SAMESEED_ASSIGN_OR_RETURN(out, At(name, parse(*text)));
  }
  return absl::OkStatus();
}

absl::StatusOr<OpenOptions> OpenOptionsOf(const Flags& flags);
absl::StatusOr<EngineOptions> EngineOptionsOf(const Flags& flags);

// From the manifest, the lock or --init.
absl::StatusOr<std::shared_ptr<const Weights>> WeightsOf(const Flags& flags);

// Whether the model is given as a checkpoint folder, which stands for its lock in its layout.
bool NamesAFolder(const Flags& flags);

// An engine or a client, as the flags ask, with progress and notes on stderr.
class Session {
 public:
  // `work` is the WorkOf what will be asked.
  static absl::StatusOr<Session> Open(const Flags& flags, uint64_t work);

  // Valid while the session is.
  Context context() const;

 private:
  std::shared_ptr<Engine> engine_;  // Null if servers do all the generating.
  std::shared_ptr<Engine> cpu_;
  std::unique_ptr<Generator> client_;
};

// Ctrl-C, SIGTERM and SIGHUP then remove any temporary file before they end the process.
void HandleStopSignals();

}  // namespace sameseed::cli

#endif  // SAMESEED_CLIENT_CLI_SESSION_H_
