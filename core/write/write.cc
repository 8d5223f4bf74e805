#include "core/write/write.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/io/file_kind.h"
#include "core/io/weight_writer.h"
#include "core/spec/digest.h"
#include "core/spec/lock.h"
#include "core/write/own_files.h"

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

// The checksum of each file follows from those of its tensors, so nothing is read back.
std::vector<FileRecord> RecordsOf(const WeightWriter& writer, absl::Span<const Task> tasks,
                                  absl::Span<const Checksum> checksums) {
  std::vector<FileRecord> records;
  size_t next = 0;
  for (const auto& [name, header] : writer.contents()) {
    Checksum file;
    file.Add({Crc64(header.bytes)}, header.size - header.bytes.size());
    for (const uint64_t offset : header.offsets) {
      file.Add(checksums[next], header.size - offset - tasks[next].bytes());
      ++next;
    }
    records.push_back({name, header.size, file.crc64});
  }
  return records;
}

absl::Status ClaimCheckpoint(const std::string& folder, OwnFiles& own, const Context& context) {
  std::vector<std::string> names = CheckpointFilesIn(folder);
  names.emplace_back(kIndexName);
  return own.Claim(names, {}, context);
}

}  // namespace

absl::StatusOr<Written> WriteWeights(std::shared_ptr<const Weights> model, const std::string& path,
                                     std::optional<uint64_t> max_file_size, bool force,
                                     const Context& context) {
  const Weights& weights = *model;
  if (absl::EndsWithIgnoreCase(path, ".gguf")) {
    return BadInput(
        Printable(path), ": sameseed does not write GGUF; make a checkpoint folder with ",
        "python -m sameseed.transformers, and give that to llama.cpp's ", "convert_hf_to_gguf.py");
  }
  const std::string layout = weights.arranged() ? weights.options().layout->path : "";
  SAMESEED_RETURN_IF_ERROR(CheckMayReplace(path, FileKind::kWeights,
                                           {{"manifest", weights.path()}, {"layout", layout}}));
  OwnFiles own(path, std::move(model), force);
  if (std::error_code ignored; max_file_size && std::filesystem::is_directory(path, ignored)) {
    SAMESEED_ASSIGN_OR_RETURN(const auto turn, FolderTurn::Take(path));
    SAMESEED_RETURN_IF_ERROR(ClaimCheckpoint(path, own, context));
  }
  SAMESEED_ASSIGN_OR_RETURN(WeightWriter writer,
                            WeightWriter::Open(path, weights.tasks(), max_file_size));
  Written written = {{}, writer.size()};
  FileSink sink(writer);
  SAMESEED_RETURN_IF_ERROR(Generate(weights, &sink, context, written.checksums));
  SAMESEED_RETURN_IF_ERROR(writer.Prepare());
  const std::vector<FileRecord> files =
      RecordsOf(writer, weights.tasks(), written.checksums.of_tasks);
  // Again, since writing may have taken minutes.
  if (max_file_size) SAMESEED_RETURN_IF_ERROR(ClaimCheckpoint(path, own, context));
  SAMESEED_RETURN_IF_ERROR(context.before_commit());
  if (max_file_size) SAMESEED_RETURN_IF_ERROR(own.Announce(files));
  SAMESEED_RETURN_IF_ERROR(writer.Commit());
  if (max_file_size) SAMESEED_RETURN_IF_ERROR(own.Conclude(files));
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
    const auto is_recorded = [](const Model::Tensor& tensor) { return tensor.crc64.has_value(); };
    const bool only_seals = weights.from_lock() && weights.options().only.empty() &&
                            std::ranges::all_of(weights.model().tensors, is_recorded);
    const Inputs inputs = {
        {weights.from_lock() ? "lock that it is made from" : "manifest", weights.path()}};
    SAMESEED_RETURN_IF_ERROR(
        CheckMayReplace(*path, FileKind::kLock, only_seals ? Inputs() : inputs));
    SAMESEED_ASSIGN_OR_RETURN(file, OutputFile::Create(*path));
  }
  Locked locked;
  SAMESEED_RETURN_IF_ERROR(Generate(weights, nullptr, context, locked.checksums));
  locked.text = FormatLock(weights.model(), selection,
                           [&](size_t i) { return locked.checksums.of_tasks[i].crc64; });
  if (file == nullptr) return locked;
  SAMESEED_RETURN_IF_ERROR(file->WriteAt(0, locked.text));
  SAMESEED_RETURN_IF_ERROR(file->Prepare());
  SAMESEED_RETURN_IF_ERROR(context.before_commit());
  SAMESEED_RETURN_IF_ERROR(file->Commit());
  return locked;
}

}  // namespace sameseed
