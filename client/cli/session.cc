#include "client/cli/session.h"

#include <csignal>
#include <cstdio>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/cli/progress_bar.h"
#include "client/cpp/client.h"
#include "core/base/text.h"
#include "core/check/folders_model.h"
#include "core/io/temporary_name.h"

namespace sameseed::cli {
namespace {

constexpr std::array<int, 3> kStopSignals = {SIGINT, SIGTERM, SIGHUP};

void Note(absl::string_view text) {
  std::fputs(absl::StrCat("sameseed: note: ", text, "\n").c_str(), stderr);
}

// A manifest of one tensor, whose settings are its own rather than defaults.
absl::StatusOr<Manifest> ManifestOfOne(const Flags& flags, const Settings& settings) {
  if (!flags.shape) return BadInput("--init needs --shape, such as --shape 4096,4096");
  Manifest manifest;
  manifest.defaults.seed = settings.seed;
  ManifestEntry& entry = manifest.entries.emplace_back();
  entry.key = flags.name.value_or("");
  SAMESEED_RETURN_IF_ERROR(At("--name", CheckName(entry.key)));
  entry.names = NamePattern::Exactly(entry.key);
  entry.spec.settings = settings;
  for (const auto& [field, text] : {std::pair("init", flags.init),
                                    {"shape", flags.shape},
                                    {"stream", flags.stream},
                                    {"offset", flags.offset}}) {
    if (text)
      SAMESEED_RETURN_IF_ERROR(At(absl::StrCat("--", field), entry.spec.Set(field, {*text})));
  }
  const std::string all_rows = flags.zero_rows.value_or("");
  const std::vector<absl::string_view> rows =
      absl::StrSplit(all_rows, absl::ByAnyChar(",[] "), absl::SkipEmpty());
  const std::vector<absl::string_view> steps(flags.then.begin(), flags.then.end());
  SAMESEED_RETURN_IF_ERROR(At("--zero-rows", entry.spec.Set("zero_rows", rows)));
  SAMESEED_RETURN_IF_ERROR(At("--then", entry.spec.Set("then", steps)));
  return manifest;
}

absl::StatusOr<ClientOptions> ClientOptionsOf(const Flags& flags) {
  ClientOptions options;
  options.addresses =
      absl::StrSplit(flags.server.value_or(""), absl::ByAnyChar(", "), absl::SkipEmpty());
  options.tls = flags.tls;
  options.tls_ca = flags.tls_ca.value_or("");
  options.tls_cert = flags.tls_cert.value_or("");
  options.tls_key = flags.tls_key.value_or("");
  options.token_file = flags.token_file.value_or("");
  const std::string confirm = absl::AsciiStrToLower(flags.confirm.value_or("local"));
  if (confirm != "local" && confirm != "replica") {
    return BadInput("--confirm: ", UnknownName("place", confirm, {"local", "replica"}));
  }
  if (flags.confirm && options.addresses.empty()) return BadInput("--confirm needs --server");
  options.confirm_on_second_replica = confirm == "replica";
  return options;
}

}  // namespace

absl::StatusOr<OpenOptions> OpenOptionsOf(const Flags& flags) {
  std::vector<std::pair<const char*, Flags::Text>> given = {
      {"seed", flags.seed},     {"dtype", flags.dtype}, {"scaling", flags.scaling},
      {"layout", flags.layout}, {"slice", flags.slice}, {"shard", flags.shard}};
  for (const std::string& glob : flags.only) given.emplace_back("only", glob);
  OpenOptions options = {.write_ties = flags.write_ties, .trust_lock = flags.trust_lock};
  for (const auto& [name, text] : given) {
    if (text) SAMESEED_RETURN_IF_ERROR(At(absl::StrCat("--", name), options.Set(name, *text)));
  }
  return options;
}

absl::StatusOr<std::shared_ptr<const Weights>> WeightsOf(const Flags& flags) {
  const int given = (flags.manifest ? 1 : 0) + (flags.lock ? 1 : 0) + (flags.init ? 1 : 0);
  if (flags.init && flags.manifest && flags.files.empty()) {
    return BadInput("--init does not go with a manifest, which ", Excerpt(*flags.manifest),
                    " was taken for; if it is part of a flag's value, put quotes round that");
  }
  if (given != 1) {
    return BadInput(given == 0 ? "give " : "give only one of ",
                    flags.files.empty() ? "a manifest" : "--lock, --manifest",
                    " or --init with --shape and --seed");
  }
  if (!flags.init && (flags.shape || flags.name || flags.stream || flags.offset ||
                      flags.zero_rows || !flags.then.empty())) {
    return BadInput("--shape, --name, --stream, --offset, --then and --zero-rows go with --init; ",
                    "to pick from a manifest, use --only");
  }
  SAMESEED_ASSIGN_OR_RETURN(OpenOptions options, OpenOptionsOf(flags));
  if (NamesAFolder(flags)) return OpenFolder(*flags.manifest, std::move(options));
  SAMESEED_ASSIGN_OR_RETURN(const Manifest manifest,
                            flags.init
                                ? ManifestOfOne(flags, std::exchange(options.overrides, {}))
                                : Manifest::Load(flags.lock.value_or(flags.manifest.value_or(""))));
  if (flags.lock && !manifest.is_lock) {
    return BadInput(manifest.source, ": is a manifest, not a lock; give it with --manifest");
  }
  // Freeing a large model takes a while, and the program ends soon after, so it is never freed.
  static auto& kept = *new std::vector<std::shared_ptr<const Weights>>;
  SAMESEED_ASSIGN_OR_RETURN(auto weights, Weights::Open(manifest, options));
  return kept.emplace_back(std::move(weights));
}

bool NamesAFolder(const Flags& flags) {
  std::error_code ignored;
  return flags.manifest && std::filesystem::is_directory(*flags.manifest, ignored);
}

absl::StatusOr<EngineOptions> EngineOptionsOf(const Flags& flags) {
  EngineOptions options;
  SAMESEED_RETURN_IF_ERROR(At("--device", ChooseDevice(flags.device.value_or("auto"), options)));
  options.strict_device = flags.strict_device;
  SAMESEED_RETURN_IF_ERROR(ReadFlag("--threads", flags.threads, ParseThreads, options.threads));
  options.cpu_target = flags.cpu_target.value_or("");
  return options;
}

absl::StatusOr<Session> Session::Open(const Flags& flags, uint64_t work) {
  SAMESEED_ASSIGN_OR_RETURN(EngineOptions local, EngineOptionsOf(flags));
  SAMESEED_ASSIGN_OR_RETURN(ClientOptions remote, ClientOptionsOf(flags));
  local.expected_work = work;
  Session session;
  if (remote.addresses.empty() || (flags.confirm && !remote.confirm_on_second_replica)) {
    SAMESEED_ASSIGN_OR_RETURN(session.engine_, Engine::Create(local));
    if (!session.engine_->dispatcher().has_gpus()) session.cpu_ = session.engine_;
  } else if (flags.strict_device) {
    return BadInput("--strict-device cannot bind a server; give it to sameseed-server instead");
  } else if (flags.device || flags.cpu_target) {
    Note("--device and --cpu-target have no effect on a server");
  }
  if (session.cpu_ == nullptr) {
    SAMESEED_ASSIGN_OR_RETURN(session.cpu_, Engine::Create({DeviceChoice::kCpu, local.threads}));
  }
  if (remote.addresses.empty()) return session;
  SilenceGrpcLog();
  remote.confirm_with = session.engine_.get();
  SAMESEED_ASSIGN_OR_RETURN(session.client_, Client::Create(remote));
  return session;
}

Context Session::context() const {
  const auto finish_regardless = [] {
    for (const int stop : kStopSignals) std::signal(stop, SIG_IGN);
    return absl::OkStatus();
  };
  return {client_ != nullptr ? *client_ : *engine_, *cpu_, ProgressBar, Note, finish_regardless};
}

void HandleStopSignals() {
  for (const int stop : kStopSignals) {
    const auto before = std::signal(stop, [](int received) {
      TemporaryName::RemoveAll();
      std::signal(received, SIG_DFL);
      std::raise(received);
    });
    if (stop == SIGHUP && before == SIG_IGN) std::signal(stop, SIG_IGN);  // Under nohup.
  }
}

}  // namespace sameseed::cli
