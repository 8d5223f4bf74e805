#include "client/cli/session.h"

#include <csignal>
#include <cstdio>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "client/cpp/client.h"
#include "core/base/numbers.h"
#include "core/base/text.h"
#include "core/golden/inventory.h"
#include "core/io/output_file.h"
#include "core/spec/expression.h"

namespace sameseed::cli {
namespace {

constexpr std::array<int, 3> kStopSignals = {SIGINT, SIGTERM, SIGHUP};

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

absl::StatusOr<Settings> OverridesOf(const Flags& flags) {
  Settings settings;
  SAMESEED_RETURN_IF_ERROR(ReadFlag("--seed", flags.seed, ParseUint64, settings.seed));
  SAMESEED_RETURN_IF_ERROR(ReadFlag("--dtype", flags.dtype, ParseDtype, settings.dtype));
  SAMESEED_RETURN_IF_ERROR(ReadFlag("--scaling", flags.scaling, ParseScaling, settings.scaling));
  return settings;
}

absl::StatusOr<Choice> ChoiceOf(const Flags& flags) {
  if (flags.slice && flags.shard) return BadInput("give either --slice or --shard, not both");
  Choice choice;
  SAMESEED_ASSIGN_OR_RETURN(choice.only, At("--only", NameFilter::Parse(flags.only)));
  SAMESEED_RETURN_IF_ERROR(ReadFlag("--slice", flags.slice, SlicePattern::Parse, choice.slice));
  SAMESEED_RETURN_IF_ERROR(ReadFlag("--shard", flags.shard, Shard::Parse, choice.shard));
  choice.write_ties = flags.write_ties;
  return choice;
}

absl::StatusOr<std::unique_ptr<Subject>> Subject::Load(const Flags& flags) {
  const int given = (flags.manifest ? 1 : 0) + (flags.lock ? 1 : 0) + (flags.init ? 1 : 0);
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
  SAMESEED_ASSIGN_OR_RETURN(const Settings settings, OverridesOf(flags));
  SAMESEED_ASSIGN_OR_RETURN(const Choice choice, ChoiceOf(flags));
  SAMESEED_ASSIGN_OR_RETURN(const Manifest manifest,
                            flags.init
                                ? ManifestOfOne(flags, settings)
                                : Manifest::Load(flags.lock.value_or(flags.manifest.value_or(""))));
  if (flags.lock && !manifest.is_lock) {
    return BadInput(manifest.source, ": is a manifest, not a lock; give it with --manifest");
  }
  SAMESEED_ASSIGN_OR_RETURN(auto subject, Of(manifest, flags.init ? Settings() : settings, choice));
  SAMESEED_RETURN_IF_ERROR(choice.only.CheckEachMatches(subject->model.Names()));
  return subject;
}

absl::StatusOr<std::unique_ptr<Subject>> Subject::Of(const Manifest& manifest,
                                                     const Settings& overrides,
                                                     const Choice& choice) {
  auto subject = std::make_unique<Subject>();
  subject->from_lock = manifest.is_lock;
  subject->lock_problem = CheckLockDigest(manifest);
  SAMESEED_ASSIGN_OR_RETURN(subject->model, Model::From(manifest, overrides));
  SAMESEED_ASSIGN_OR_RETURN(subject->selection,
                            At(manifest.source, Selection::Of(subject->model, choice)));
  return subject;
}

absl::StatusOr<EngineOptions> EngineOptionsOf(const Flags& flags) {
  EngineOptions options;
  SAMESEED_RETURN_IF_ERROR(At("--device", ChooseDevice(flags.device.value_or("auto"), options)));
  options.strict_device = flags.strict_device;
  SAMESEED_RETURN_IF_ERROR(ReadFlag("--threads", flags.threads, ParseThreads, options.threads));
  options.cpu_target = flags.cpu_target.value_or("");
  return options;
}

absl::Status CheckNotOverwriting(const Flags& flags, const std::string& output) {
  std::error_code ignored;
  if (!flags.manifest || !std::filesystem::equivalent(*flags.manifest, output, ignored)) {
    return absl::OkStatus();
  }
  return BadInput("-o ", Printable(output), " would overwrite the manifest");
}

absl::StatusOr<Source> Source::Open(const Flags& flags, uint64_t work) {
  SAMESEED_ASSIGN_OR_RETURN(EngineOptions local, EngineOptionsOf(flags));
  SAMESEED_ASSIGN_OR_RETURN(ClientOptions remote, ClientOptionsOf(flags));
  local.expected_work = work;
  Source source;
  if (remote.addresses.empty() || (flags.confirm && !remote.confirm_on_second_replica)) {
    SAMESEED_ASSIGN_OR_RETURN(source.engine_, Engine::Create(local));
  } else if (flags.strict_device) {
    return BadInput("--strict-device cannot bind a server; give it to sameseed-server instead");
  } else if (flags.device || flags.cpu_target) {
    std::fputs("sameseed: note: --device and --cpu-target have no effect on a server\n", stderr);
  }
  if (remote.addresses.empty()) return source;
  SilenceGrpcLog();
  remote.confirm_with = source.engine_.get();
  SAMESEED_ASSIGN_OR_RETURN(source.client_, Client::Create(remote));
  return source;
}

void HandleStopSignals() {
  for (const int stop : kStopSignals) {
    const auto before = std::signal(stop, [](int received) {
      OutputFile::RemoveTemporaries();
      std::signal(received, SIG_DFL);
      std::raise(received);
    });
    if (stop == SIGHUP && before == SIG_IGN) std::signal(stop, SIG_IGN);  // Under nohup.
  }
}

void FinishRegardless() {
  for (const int stop : kStopSignals) std::signal(stop, SIG_IGN);
}

}  // namespace sameseed::cli
