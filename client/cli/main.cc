// sameseed: flags and help.

#include <CLI/CLI.hpp>

#include "absl/strings/match.h"
#include "client/cli/commands.h"
#include "client/cli/session.h"
#include "core/base/platform.h"
#include "core/base/process.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/engine/engine.h"

namespace sameseed::cli {
namespace {

// Adds flags to one command, under a heading.
class Group {
 public:
  Group(CLI::App& command, const char* heading) : command_(command), heading_(heading) {}

  CLI::Option* Text(const char* name, const char* type, Flags::Text& out, const char* help) const {
    const auto set = [&out](const std::string& text) { out = text; };
    return command_.add_option_function<std::string>(name, set, help)
        ->type_name(type)
        ->take_last()
        ->group(heading_);
  }

  void List(const char* name, const char* type, std::vector<std::string>& out,
            const char* help) const {
    // One value each time, so that a manifest may follow, and brackets mean nothing to CLI11.
    command_.add_option(name, out, help)->type_name(type)->allow_extra_args(false)->group(heading_);
  }

  void Switch(const char* name, bool& out, const char* help) const {
    command_.add_flag(name, out, help)->group(heading_);
  }

 private:
  CLI::App& command_;
  const char* heading_;
};

void AddOnly(CLI::App& command, Flags& f) {
  Group(command, "What")
      .List("--only", "GLOB", f.only, "Only the tensors whose names match; may be repeated");
}

void AddDefaults(CLI::App& command, Flags& f) {
  AddOnly(command, f);
  const Group group(command, "What");
  group.Text("--seed", "N", f.seed, "From 0 to 2^64 - 1; replaces a manifest's default");
  group.Text("--dtype", "TYPE", f.dtype, "f32 (default), bf16, f16, f64, f8_e4m3fn...; likewise");
  group.Text("--scaling", "KIND", f.scaling,
             "For 8 and 4 bits, such as dynamic:block, mx or nvfp4");
}

void AddTrust(CLI::App& command, Flags& f) {
  Group(command, "Options")
      .Switch("--trust-lock", f.trust_lock, "Do not hash whole tensors to prove an unsealed lock");
}

void AddLayout(CLI::App& command, Flags& f) {
  Group(command, "What")
      .Text("--layout", "FILE", f.layout, "Arrange the tensors as another framework does");
}

void AddOneTensor(CLI::App& command, Flags& f) {
  const Group group(command, "One tensor, in place of a manifest");
  group.Text("--init", "EXPR", f.init,
             "Such as 'normal(std=0.02)'. truncated_normal cuts at 2 std;\n"
             "trunc_normal, like PyTorch's, cuts at -2 and 2 whatever the std");
  group.Text("--shape", "SIZES", f.shape, "Such as 4096,4096");
  group.Text("--name", "NAME", f.name, "Tensors of different names are independent");
  group.Text("--stream", "N", f.stream, "In place of the number that the name gives");
  group.Text("--offset", "N", f.offset, "Words of the stream to pass over");
  group.List("--then", "STEP", f.then, "An expression of x, applied after --init; may be repeated");
  group.Text("--zero-rows", "ROWS", f.zero_rows, "Rows to set to zero, such as 0,1");
}

void AddWhat(CLI::App& command, Flags& f, bool parts) {
  Group(command, "Positionals")
      .Text("manifest", "FILE", f.manifest,
            "A manifest or a lock; - for stdin. Or a checkpoint folder");
  AddDefaults(command, f);
  if (parts) {
    AddLayout(command, f);
    const Group group(command, "What");
    group.Text("--slice", "RANGES", f.slice, "Part of each tensor, such as 0:128,:");
    group.Text("--shard", "RANK/WORLD[@DIM]", f.shard, "One rank's part, as DTensor splits it");
  }
  AddOneTensor(command, f);
}

void AddThreads(const Group& group, Flags& f) {
  group.Text("--threads", "N", f.threads, "Default: the processors, or the container's quota");
}

void AddLocal(CLI::App& command, Flags& f) {
  const Group group(command, "In this process (the default)");
  group.Text("--device", "NAME", f.device,
             "auto (default), cpu, cuda, hip, or one GPU such as cuda:0");
  group.Switch("--strict-device", f.strict_device,
               "With a GPU, fail rather than compute on the CPU");
  AddThreads(group, f);
  group.Text("--cpu-target", "NAME", f.cpu_target,
             "scalar, avx2, avx512 or neon; default: the best");
}

void AddWhere(CLI::App& command, Flags& f) {
  AddLocal(command, f);
  const Group group(command, "On servers");
  group.Text("--server", "ADDR[,ADDR...]", f.server, "Replicas, as HOST:PORT")
      ->envname("SAMESEED_SERVER");
  group.Switch("--tls", f.tls, "Use TLS, and trust the system's authorities");
  group.Text("--tls-ca", "FILE", f.tls_ca, "Use TLS, and trust these")->envname("SAMESEED_TLS_CA");
  group.Text("--tls-cert", "FILE", f.tls_cert, "A client certificate")
      ->envname("SAMESEED_CLIENT_CERT");
  group.Text("--tls-key", "FILE", f.tls_key, "Its private key")->envname("SAMESEED_CLIENT_KEY");
  group.Text("--token-file", "FILE", f.token_file, "A bearer token")
      ->envname("SAMESEED_TOKEN_FILE");
  group.Text("--confirm", "WHERE", f.confirm, "Have each checksum confirmed: local or replica");
}

class Program {
 public:
  Program() {
    app_.set_version_flag("--version", absl::StrCat("sameseed ", Version()));
    app_.require_subcommand(0, 1);
    app_.footer(
        "Examples:\n"
        "  sameseed gen --init 'normal(std=0.02)' --shape 4,4 --seed 42\n"
        "  sameseed gen examples/gpt2.yaml -o gpt2.safetensors\n"
        "  sameseed lock examples/gpt2.yaml -o gpt2.lock\n"
        "  sameseed verify gpt2.safetensors --lock gpt2.lock\n\n"
        "Each command has its own --help.\n"
        "Exit status: 0 success, 1 mismatch, 2 bad input, 3 server, access or I/O failure.");
    AddGenerating();
    AddComparing();
    AddWhere(Command("info", Info, "Show the back ends and limits, here or on servers",
                     "sameseed info\n  sameseed info --server localhost:50051"),
             f_);
    Command("selftest", SelfTest, "Run the known answers through every back end",
            "sameseed selftest");
    AddLocal(Command("bench", Bench, "Measure this machine's speed", "sameseed bench --threads 1"),
             f_);
  }

  int Run(int argc, char** argv) {
    f_.command_line.assign(argv + 1, argv + argc);
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      if (error.get_exit_code() == 0) return app_.exit(error);
      return ExitStatus("sameseed", Explain(error));
    }
    for (const auto& [command, run] : commands_) {
      if (command->parsed()) return ExitStatus("sameseed", run(f_));
    }
    std::fputs(app_.help().c_str(), stderr);
    return kExitBadInput;
  }

 private:
  using Handler = absl::Status (*)(const Flags&);

  CLI::App& Command(const char* name, Handler run, const char* summary, const char* examples) {
    CLI::App& command = *app_.add_subcommand(name, summary);
    command.footer(absl::StrCat("Examples:\n  ", examples));
    command.add_flag("--json", f_.json, "Print JSON");
    commands_.emplace_back(&command, run);
    return command;
  }

  void AddGenerating() {
    CLI::App& gen =
        Command("gen", Gen, "Write weights to a file, or preview them",
                "sameseed gen examples/gpt2.yaml -o gpt2.safetensors\n"
                "  sameseed gen examples/llama3-8b.yaml --shard 0/8 -o rank0.safetensors\n"
                "  sameseed gen examples/gpt2.yaml --max-file-size 200MB -o gpt2/\n"
                "  sameseed gen --init kaiming_normal --shape 64,3,7,7 --seed 1 -o w.npy");
    const Group output(gen, "Options");
    output.Text("-o,--output", "FILE", f_.output,
                ".safetensors, .npy or else raw bytes; - for stdout");
    output.Text("--max-file-size", "SIZE", f_.max_file_size,
                "Write a Hugging Face folder, such as 5GB");
    output.Switch("--write-ties", f_.write_ties, "Store tied tensors under every name");
    output.Switch("--force", f_.force, "In a folder, replace even weights that are not ours");
    CLI::App& hash = Command("hash", Hash, "Print checksums, moving no weights",
                             "sameseed hash examples/llama3-8b.yaml\n"
                             "  sameseed hash examples/gpt2.yaml --shard 1/4 --json");
    CLI::App& stats = Command("stats", Stats, "Print statistics and a histogram",
                              "sameseed stats examples/resnet50.yaml --only 'layer1.*conv*'\n"
                              "  sameseed stats --init he_normal --shape 1024,1024 --seed 1");
    Group(stats, "Options").Text("--bins", "N", f_.bins, "Bins of the histogram (default 32)");
    for (CLI::App* command : {&gen, &hash, &stats}) {
      AddWhat(*command, f_, true);
      AddTrust(*command, f_);
      AddWhere(*command, f_);
    }
  }

  void AddComparing() {
    CLI::App& lock =
        Command("lock", Lock, "Record a model's specs and checksums, or check a record",
                "sameseed lock model.yaml -o model.lock\n"
                "  sameseed lock model.yaml -o model.lock --check");
    Group(lock, "Options")
        .Text("-o,--output", "LOCK", f_.output, "Default: stdout, or MANIFEST.lock to check");
    Group(lock, "Options")
        .Switch("--check", f_.check, "Write nothing; exit 1 if the lock is out of date");
    AddWhat(lock, f_, false);

    CLI::App& verify = Command("verify", Verify, "Check the bytes in weight files",
                               "sameseed verify model.safetensors --lock model.lock\n"
                               "  sameseed verify rank*.safetensors --manifest model.yaml\n"
                               "  sameseed verify w.npy --init normal --shape 8,8 --seed 1");
    verify.add_option("files", f_.files, "safetensors or npy files, or folders of them")
        ->type_name("FILE")
        ->required();
    Group(verify, "What")
        .Text("--lock", "LOCK", f_.lock,
              "Compare with a lock; by default, a folder's sameseed.lock");
    Group(verify, "What")
        .Text("--manifest", "FILE", f_.manifest, "Compare with a manifest's weights");
    AddDefaults(verify, f_);
    AddLayout(verify, f_);
    Group(verify, "What")
        .Text("--shard", "RANK/WORLD[@DIM]", f_.shard, "The files hold only this rank's part");
    AddOneTensor(verify, f_);

    CLI::App& audit =
        Command("audit", Audit, "Ask whether weights from any generator fit a manifest",
                "sameseed audit step0.safetensors --manifest model.yaml");
    audit.add_option("files", f_.files, "safetensors or npy files, or folders of them")
        ->type_name("FILE")
        ->required();
    Group(audit, "What").Text("--manifest,--lock", "FILE", f_.manifest, "A manifest or a lock");
    AddOnly(audit, f_);
    AddLayout(audit, f_);
    AddThreads(Group(audit, "Options"), f_);

    CLI::App& diff = Command("diff", Diff, "Compare two manifests, locks or weight files",
                             "sameseed diff old.lock model.yaml\n"
                             "  sameseed diff a.safetensors b.safetensors");
    diff.add_option("files", f_.files, "The two to compare")
        ->type_name("FILE")
        ->expected(2)
        ->required();
    AddDefaults(diff, f_);
    AddLayout(diff, f_);
    for (CLI::App* command : {&verify, &diff}) AddTrust(*command, f_);
    for (CLI::App* command : {&lock, &verify, &diff}) AddWhere(*command, f_);
  }

  absl::Status Explain(const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app_.get_subcommands();
    const std::vector<std::string> extras = app_.remaining(true);
    const std::string help = absl::StrCat(
        " (see sameseed ", chosen.empty() ? "" : chosen[0]->get_name() + " ", "--help)");
    if (extras.empty()) return BadInput(Printable(error.what()), help);
    std::vector<std::string> names;
    if (chosen.empty()) {
      for (const auto& [command, run] : commands_) names.push_back(command->get_name());
    } else {
      for (const CLI::Option* option : chosen[0]->get_options())
        names.push_back(option->get_name());
    }
    const bool flag = absl::StartsWith(extras[0], "-");
    if (!flag && !chosen.empty()) {
      return BadInput("unexpected argument ", Excerpt(extras[0]),
                      "; put its flag before it, or quotes round a value that holds blanks or *",
                      help);
    }
    const std::string typed = extras[0].substr(0, extras[0].find('='));
    return BadInput("unknown ", flag ? "flag " : "command ", Excerpt(typed),
                    DidYouMean(typed, {names.begin(), names.end()}), help);
  }

  CLI::App app_{"Neural-network initial weights with the same bits everywhere.", "sameseed"};
  Flags f_;
  std::vector<std::pair<CLI::App*, Handler>> commands_;
};

}  // namespace
}  // namespace sameseed::cli

int main(int argc, char** argv) {
  return sameseed::RunMain("sameseed", [&] {
    // Or gRPC's read buffers go back to the system, and are faulted in again, for every message.
    sameseed::platform::ReleaseFreedBlocksFrom(4 << 20);
    sameseed::platform::KeepFreedMemory(32 << 20);
    sameseed::cli::HandleStopSignals();
    return sameseed::cli::Program().Run(argc, argv);
  });
}
