// The commands, and their flags as typed. Only main.cc knows how flags are parsed.
#ifndef SAMESEED_CLIENT_CLI_COMMANDS_H_
#define SAMESEED_CLIENT_CLI_COMMANDS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace sameseed::cli {

struct Flags {
  using Text = std::optional<std::string>;

  // What.
  Text manifest, init, shape, name, stream, offset, zero_rows;
  std::vector<std::string> then;
  Text seed, dtype, scaling, layout, slice, shard;
  std::vector<std::string> only;

  // Where.
  Text device, threads, cpu_target;
  Text server, tls_ca, tls_cert, tls_key, token_file, confirm;
  bool strict_device = false;
  bool tls = false;

  // Of one command or a few.
  Text output, max_file_size, bins, lock;
  std::vector<std::string> files;
  bool json = false;
  bool check = false;
  bool force = false;
  bool trust_lock = false;
  bool write_ties = false;

  std::vector<std::string> command_line;
};

absl::Status Gen(const Flags& flags);
absl::Status Hash(const Flags& flags);
absl::Status Stats(const Flags& flags);
absl::Status Lock(const Flags& flags);
absl::Status Verify(const Flags& flags);
absl::Status Audit(const Flags& flags);
absl::Status Diff(const Flags& flags);
absl::Status Info(const Flags& flags);
absl::Status SelfTest(const Flags& flags);
absl::Status Bench(const Flags& flags);

}  // namespace sameseed::cli

#endif  // SAMESEED_CLIENT_CLI_COMMANDS_H_
