#include "core/library/write.h"

#include <filesystem>

#include "core/base/status.h"
#include "core/base/text.h"
#include "core/engine/digest.h"
#include "core/io/lock.h"
#include "core/io/weight_writer.h"

namespace sameseed {
namespace {

class FileSink final : public Sink {
 public:
  explicit FileSink(const WeightWriter& writer) : writer_(writer) {}

  bool ordered() const override { return writer_.sequential(); }
  absl::Status Write(size_t task, uint64_t offset, absl::Span<const uint8_t> bytes) override {
    return writer_.Write(task, offset, bytes);
  }

 private:
  const WeightWriter& writer_;
};

absl::Status CheckNotAnInput(const Weights& weights, const std::string& output) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(output, ignored)) return absl::OkStatus();
  const std::string layout = weights.arranged() ? weights.options().layout->path : "";
  for (const auto& [what, path] : {std::pair("manifest", weights.path()), {"layout", layout}}) {
    if (std::filesystem::equivalent(path, output, ignored))
      return BadInput("-o ", Printable(output), " would overwrite the ", what);
  }
  return absl::OkStatus();
}

absl::Status CheckNotADescription(const std::string& output) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(output, ignored)) return absl::OkStatus();
  for (const char* ending : {".lock", ".layout", ".yaml", ".yml"}) {
    if (std::filesystem::path(output).extension() == ending) {
      return BadInput("-o ", Printable(output), " would overwrite a ", ending,
                      " file with weights");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Written> WriteWeights(const Weights& weights, const std::string& path,
                                     std::optional<uint64_t> max_file_size, LockCheck check,
                                     const Context& context) {
  SAMESEED_RETURN_IF_ERROR(CheckNotAnInput(weights, path));
  SAMESEED_RETURN_IF_ERROR(CheckNotADescription(path));
  SAMESEED_ASSIGN_OR_RETURN(WeightWriter writer,
                            WeightWriter::Open(path, weights.tasks(), max_file_size));
  Written written = {{}, writer.size()};
  FileSink sink(writer);
  SAMESEED_RETURN_IF_ERROR(Generate(weights, &sink, check, context, written.checksums));
  SAMESEED_RETURN_IF_ERROR(writer.Prepare());
  SAMESEED_RETURN_IF_ERROR(context.before_commit());
  SAMESEED_RETURN_IF_ERROR(writer.Commit());
  for (const Model::Computed* buffer : weights.selection().computed)
    written.left_out.push_back(buffer->name);
  if (!written.left_out.empty())
    context.note("left out, as the model computes them: " + SomeOf(written.left_out));
  return written;
}

absl::StatusOr<Locked> MakeLock(const Weights& weights, const std::optional<std::string>& path,
                                const Context& context) {
  const Selection& selection = weights.selection();
  SAMESEED_RETURN_IF_ERROR(weights.CheckLockable());
  SAMESEED_RETURN_IF_ERROR(CheckLockSize(weights.model(), selection));
  std::unique_ptr<OutputFile> file;
  if (path) {
    if (!weights.from_lock()) SAMESEED_RETURN_IF_ERROR(CheckNotAnInput(weights, *path));
    SAMESEED_RETURN_IF_ERROR(CheckLockMayReplace(*path));
    SAMESEED_ASSIGN_OR_RETURN(file, OutputFile::Create(*path));
  }
  Locked locked;
  auto& [checksums, digest] = locked.checksums;
  SAMESEED_ASSIGN_OR_RETURN(
      checksums, context.generator.Generate(selection.tasks, nullptr, context.progress("hashing")));
  digest = Digest(selection, checksums);
  std::vector<uint64_t> crcs(checksums.size());
  bool stale = !weights.digest_check().ok();
  for (size_t i = 0; i < crcs.size(); ++i) {
    crcs[i] = checksums[i].crc64;
    stale |= selection.Recorded(i).value_or(crcs[i]) != crcs[i];
  }
  if (stale) context.note("the old lock's checksums did not fit its specs");
  locked.text = FormatLock(weights.model(), selection, crcs, *digest);
  if (file == nullptr) return locked;
  SAMESEED_RETURN_IF_ERROR(file->WriteAt(0, locked.text));
  SAMESEED_RETURN_IF_ERROR(file->Prepare());
  SAMESEED_RETURN_IF_ERROR(context.before_commit());
  SAMESEED_RETURN_IF_ERROR(file->Commit());
  return locked;
}

}  // namespace sameseed
