#include "core/write/own_files.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/check/folders_model.h"
#include "core/check/verify.h"
#include "core/io/checkpoint_folder.h"
#include "core/io/safetensors.h"

namespace sameseed {
namespace {

namespace fs = std::filesystem;

constexpr absl::string_view kPreamble =
    "# sameseed wrote these files, and replaces them only while they have this crc64 and size.\n";

// A writer's files have such names on their way into place.
bool IsHidden(absl::string_view name) { return absl::StartsWith(name, ".sameseed-"); }

bool IsWeights(absl::string_view name) { return absl::EndsWith(name, ".safetensors"); }

absl::Status WriteRecords(const fs::path& folder, const std::set<FileRecord>& records) {
  std::string text(kPreamble);
  for (const auto& [name, size, crc64] : records)
    absl::StrAppend(&text, FormatCrc(crc64), " ", size, " ", absl::CEscape(name), "\n");
  SAMESEED_ASSIGN_OR_RETURN(const auto file,
                            OutputFile::CreateStaged(folder / std::string(kRecordName), folder));
  SAMESEED_RETURN_IF_ERROR(file->WriteAt(0, text));
  return file->Commit();
}

}  // namespace

absl::StatusOr<FileRecord> HashFile(const fs::path& folder, const std::string& name,
                                    const Context& context) {
  constexpr size_t kBlock = 1 << 20;
  const std::string path = folder / name;
  SAMESEED_ASSIGN_OR_RETURN(const Descriptor file, OpenForReading(path));
  const Progress progress = context.progress("reading");
  std::error_code ignored;
  const uint64_t size = fs::file_size(path, ignored);
  FileRecord record = {name};
  std::string block;
  do {
    block.clear();
    SAMESEED_RETURN_IF_ERROR(ReadMore(file, path, kBlock, block));
    record.crc64 = Crc64(block, record.crc64);
    record.size += block.size();
    if (progress) SAMESEED_RETURN_IF_ERROR(progress(record.size, size));
  } while (block.size() == kBlock);
  return record;
}

std::set<FileRecord> RecordsIn(const fs::path& folder) {
  const fs::path path = folder / std::string(kRecordName);
  std::error_code ignored;
  const std::string text =
      fs::is_regular_file(path, ignored) ? ReadSmallFile(path).value_or("") : "";
  std::set<FileRecord> records;
  for (const absl::string_view line : absl::StrSplit(text, absl::ByAnyChar("\r\n"))) {
    const std::vector<absl::string_view> words = absl::StrSplit(line, absl::MaxSplits(' ', 2));
    FileRecord record;
    if (words.size() == 3 && absl::SimpleHexAtoi(words[0], &record.crc64) &&
        absl::SimpleAtoi(words[1], &record.size) && absl::CUnescape(words[2], &record.name)) {
      records.insert(std::move(record));
    }
  }
  return records;
}

OwnFiles::OwnFiles(fs::path folder, std::shared_ptr<const Weights> request, bool force)
    : folder_(std::move(folder)), request_(std::move(request)), force_(force) {}

absl::StatusOr<bool> OwnFiles::Matches(const std::vector<std::string>& names, bool by_lock,
                                       const Context& context) const {
  const auto verify = [&]() -> absl::StatusOr<bool> {
    std::shared_ptr<const Weights> weights = request_;
    if (by_lock) {
      SAMESEED_ASSIGN_OR_RETURN(weights, OpenFolder(folder_, {}));
    }
    if (weights == nullptr) return false;
    std::vector<std::string> paths;
    paths.reserve(names.size());
    for (const std::string& name : names) paths.push_back(folder_ / name);
    SAMESEED_ASSIGN_OR_RETURN(auto sides,
                              SidesToVerify(weights, paths, ModelOrFiles::OfFiles(paths)));
    // Verify would pass over the tensors that were not chosen, but those would be lost too.
    SAMESEED_ASSIGN_OR_RETURN(const Verdict verdict,
                              Diff(std::move(sides.first), std::move(sides.second), {}, context));
    return verdict.ok();
  };
  const absl::StatusOr<bool> matches = verify();
  const absl::Status& status = matches.status();
  return absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status) ? false : matches;
}

bool OwnFiles::ListsOnly(const std::string& index, const std::set<std::string>& ours) const {
  const auto entries = ParseIndex(ReadSmallFile(folder_ / index).value_or(""));
  return entries.ok() && std::ranges::all_of(*entries, [&](const auto& entry) {
           return IsHidden(entry.second) || ours.contains(entry.second);
         });
}

absl::Status OwnFiles::Claim(const std::vector<std::string>& names,
                             const std::vector<FileRecord>& coming, const Context& context) {
  if (force_) return absl::OkStatus();
  const std::set<FileRecord> recorded = RecordsIn(folder_);
  std::map<std::string, Stamp> present;
  std::vector<std::string> weights;
  std::set<std::string> doubtful;
  for (const std::string& name : names) {
    std::error_code missing;
    const Stamp stamp = {fs::file_size(folder_ / name, missing),
                         fs::last_write_time(folder_ / name, missing)};
    if (IsHidden(name) || !fs::is_regular_file(folder_ / name, missing) ||
        !present.emplace(name, stamp).second) {
      continue;
    }
    if (IsWeights(name)) weights.push_back(name);
    if (const auto before = claimed_.find(name);
        before != claimed_.end() && before->second == stamp)
      continue;
    SAMESEED_ASSIGN_OR_RETURN(const FileRecord found, HashFile(folder_, name, context));
    if (!recorded.contains(found) && std::ranges::find(coming, found) == coming.end())
      doubtful.insert(name);
  }
  // Weights that have no record can still be made again, if they match their description.
  std::set<std::string> listable;
  for (const bool by_lock : {true, false}) {
    if (std::ranges::none_of(doubtful, IsWeights)) break;
    SAMESEED_ASSIGN_OR_RETURN(const bool matches, Matches(weights, by_lock, context));
    if (!matches) continue;
    listable.insert(weights.begin(), weights.end());
    std::erase_if(doubtful, IsWeights);
  }
  if (const std::string index(kIndexName); doubtful.contains(index) && ListsOnly(index, listable))
    doubtful.erase(index);
  if (!doubtful.empty()) {
    const auto first = std::ranges::find_if(doubtful, IsWeights);
    return BadInput(
        Printable((folder_ / *(first != doubtful.end() ? first : doubtful.begin())).string()),
        ": sameseed did not write this file, or it has changed since; choose another ",
        "folder, or replace it with ", context.force_option);
  }
  for (const auto& [name, stamp] : present) claimed_[name] = stamp;
  return absl::OkStatus();
}

absl::Status OwnFiles::Announce(const std::vector<FileRecord>& coming) const {
  std::set<FileRecord> records = RecordsIn(folder_);
  records.insert(coming.begin(), coming.end());
  return WriteRecords(folder_, records);
}

absl::Status OwnFiles::Conclude(const std::vector<FileRecord>& written) const {
  std::set<std::string> replaced;
  for (const FileRecord& record : written) replaced.insert(record.name);
  std::set<FileRecord> records = RecordsIn(folder_);
  std::erase_if(records, [&](const FileRecord& record) {
    std::error_code ignored;
    return replaced.contains(record.name) || !fs::exists(folder_ / record.name, ignored);
  });
  records.insert(written.begin(), written.end());
  return WriteRecords(folder_, records);
}

}  // namespace sameseed
