#include "core/io/weight_reader.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <functional>
#include <regex>
#include <set>

#include "absl/strings/match.h"
#include "core/base/arithmetic.h"
#include "core/base/document_text.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/index/runs.h"
#include "core/io/checkpoint_folder.h"
#include "core/io/npy.h"
#include "core/io/safetensors.h"

namespace sameseed {
namespace {

namespace fs = std::filesystem;

bool HasWeightsEnding(const std::string& path) {
  return absl::EndsWithIgnoreCase(path, ".safetensors") || absl::EndsWithIgnoreCase(path, ".npy");
}

bool StartsLikeSafetensors(absl::string_view start) {
  return start.size() > 8 && start[8] == '{' && start[7] == 0;
}

absl::StatusOr<std::vector<StoredSlice>> ReadSafetensors(const WeightFile& file,
                                                         absl::string_view start, uint64_t size) {
  if (size == 0) return BadInput("the file is empty, and so truncated");
  if (!StartsLikeSafetensors(start)) {
    if (const std::string what = DescribeImpostor(start); !what.empty()) return BadInput(what);
    if (size <= 8) return BadInput("the file is truncated within its header");
    if (start[8] != '{') return BadInput("is neither a safetensors file nor an npy file");
  }
  uint64_t length = 0;
  std::memcpy(&length, start.data(), sizeof(length));
  if (length > kMaxSafetensorsHeader) {
    return BadInput("its header claims ", length, " bytes, over safetensors' limit of 100 MB");
  }
  if (length > size - 8) return BadInput("the file is truncated within its header");
  std::string json(length, 0);
  SAMESEED_RETURN_IF_ERROR(ReadAt(file.descriptor, file.path, 8, json.data(), length));
  return ParseSafetensors(json, size);
}

absl::Status AddFile(const std::string& path, WeightFiles& files) {
  struct stat status = {};
  if (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
    return BadInput(Printable(path), ": is not a regular file");
  }
  auto file = std::make_shared<WeightFile>();
  file->path = path;
  SAMESEED_ASSIGN_OR_RETURN(file->descriptor, OpenForReading(path));
  std::string start;
  SAMESEED_RETURN_IF_ERROR(ReadMore(file->descriptor, path, kMaxNpyHeader, start));
  std::vector<StoredSlice> slices;
  if (absl::StartsWith(start, kNpyMagic)) {
    SAMESEED_ASSIGN_OR_RETURN(slices.emplace_back(),
                              At(Printable(path), ParseNpy(start, status.st_size)));
    slices[0].name = fs::path(path).stem();
  } else {
    SAMESEED_ASSIGN_OR_RETURN(slices,
                              At(Printable(path), ReadSafetensors(*file, start, status.st_size)));
    files.named = true;
  }
  for (StoredSlice& slice : slices) {
    StoredTensor& tensor = files.tensors[slice.name];
    tensor.slices.push_back({std::move(slice), file});
  }
  return absl::OkStatus();
}

absl::Status AddIndex(const std::string& path, WeightFiles& files) {
  SAMESEED_ASSIGN_OR_RETURN(const Descriptor index, OpenForReading(path));
  std::string bytes;
  SAMESEED_RETURN_IF_ERROR(ReadMore(index, path, 2 * kMaxSafetensorsHeader, bytes));
  if (const std::string what = DescribeImpostor(bytes); !what.empty()) {
    return BadInput(Printable(path), ": ", what);
  }
  SAMESEED_ASSIGN_OR_RETURN(const std::string json, At(Printable(path), DecodeText(bytes)));
  SAMESEED_ASSIGN_OR_RETURN(const auto entries, At(Printable(path), ParseIndex(json)));
  const fs::path folder = fs::path(path).parent_path();
  std::set<std::string> opened;
  for (const auto& [name, file] : entries) {
    if (!opened.contains(file)) {
      const fs::path relative = fs::path(file).lexically_normal();
      if (file.empty() || absl::StrContains(file, '\0') || relative.is_absolute() ||
          *relative.begin() == "..") {
        return BadInput(Printable(path), ": names ", Excerpt(file),
                        ", which is outside its folder");
      }
      if (std::error_code ignored; !fs::exists(folder / file, ignored))
        return BadInput(Printable(path), ": names ", Excerpt(file), ", which is missing");
      SAMESEED_RETURN_IF_ERROR(AddFile(folder / file, files));
      opened.insert(file);
    }
    const auto found = files.tensors.find(name);
    const std::string wanted = folder / file;
    if (found == files.tensors.end() ||
        std::none_of(
            found->second.slices.begin(), found->second.slices.end(),
            [&](const StoredTensor::FileSlice& slice) { return slice.file->path == wanted; })) {
      return BadInput(Printable(path), ": puts ", Excerpt(name), " in ", Excerpt(file),
                      ", which does not hold it");
    }
  }
  return absl::OkStatus();
}

// "fp16" for model.fp16.safetensors, its shards and its index. Empty for the main weights.
std::string VariantOf(const std::string& name) {
  static const auto* const kPattern = new std::regex(
      R"((?:(?:diffusion_)?pytorch_|adapter_)?model(?:-\d+-of-\d+)?(?:\.safetensors\.index\.(\w+)\.json|)"
      R"(\.(\w+)(?:-\d+-of-\d+)?\.safetensors(?:\.index\.json)?))");
  std::smatch match;
  return std::regex_match(name, match, *kPattern) ? match.str(1) + match.str(2) : "";
}

bool IsIndex(const std::string& path) {
  const std::string name = fs::path(path).filename();
  return absl::StrContains(name, ".index.") && absl::EndsWith(name, ".json");
}

// The indices and weight files of a folder, without those of any variant beside the main weights.
absl::StatusOr<std::set<std::string>> OneSetIn(const fs::path& folder) {
  std::map<std::string, std::set<std::string>> variants;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (name[0] != '.' &&
        (HasWeightsEnding(name) || (IsIndex(name) && absl::StrContains(name, ".safetensors.")))) {
      variants[VariantOf(name)].insert(entry.path());
    }
  }
  if (variants.size() > 1 && !variants.contains("")) {
    return BadInput(Printable(folder.string()), ": holds the variants ", variants.begin()->first,
                    " and ", variants.rbegin()->first, "; name the file or the index of one");
  }
  return variants.empty() ? std::set<std::string>() : variants.begin()->second;
}

absl::Status AddFolder(const fs::path& folder, WeightFiles& files) {
  std::error_code error;
  const fs::path index = folder / std::string(kIndexName);
  const fs::path single = folder / std::string(kLoneFileName);
  // Transformers prefers the single file, but Diffusers the index.
  if (fs::exists(single, error)) return AddFile(single, files);
  if (fs::exists(index, error)) return AddIndex(index, files);
  SAMESEED_ASSIGN_OR_RETURN(std::set<std::string> paths, OneSetIn(folder));
  if (std::ranges::any_of(paths, IsIndex)) std::erase_if(paths, std::not_fn(IsIndex));
  if (paths.empty() && fs::exists(folder / "pytorch_model.bin", error)) {
    return AddFile(folder / "pytorch_model.bin", files);  // Which says what is wrong with that.
  }
  if (paths.empty() && fs::exists(folder / ".metadata", error)) {
    return BadInput(Printable(folder.string()),
                    ": is a PyTorch distributed checkpoint, which sameseed does not open; load it, "
                    "and give its state dict to sameseed.torch.check");
  }
  if (paths.empty())
    return BadInput(Printable(folder.string()), ": holds no safetensors or npy file");
  for (const std::string& path : paths)
    SAMESEED_RETURN_IF_ERROR(IsIndex(path) ? AddIndex(path, files) : AddFile(path, files));
  return absl::OkStatus();
}

// Elements that differ only in their first index lie side by side, so each column is one read.
absl::Status ReadColumns(const StoredTensor::FileSlice& slice, Range range, uint8_t* out) {
  const Shape& shape = slice.region.shape;
  const uint64_t size = BytesOf(slice.region.dtype, 1);
  const uint64_t row = range.size() == 0 ? 0 : Elements(shape) / shape[0];
  std::vector<uint8_t> column;
  for (uint64_t first = 0; first < std::min(row, range.size()); ++first) {
    const Shape coordinates = Coordinates(shape, range.begin + first);
    uint64_t place = 0;
    for (size_t axis = shape.size(); axis-- > 0;) place = place * shape[axis] + coordinates[axis];
    const uint64_t count = CeilDivide(range.size() - first, row);
    column.resize(count * size);
    SAMESEED_RETURN_IF_ERROR(ReadAt(slice.file->descriptor, slice.file->path,
                                    slice.offset + place * size, column.data(), column.size()));
    for (uint64_t i = 0; i < count; ++i)
      std::memcpy(out + (first + i * row) * size, &column[i * size], size);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status StoredTensor::FileSlice::Read(Range local, uint8_t* out) const {
  const auto bytes = [&](uint64_t elements) { return BytesOf(region.dtype, elements); };
  SAMESEED_RETURN_IF_ERROR(column_major
                               ? ReadColumns(*this, local, out)
                               : ReadAt(file->descriptor, file->path, offset + bytes(local.begin),
                                        out, bytes(local.size())));
  for (uint64_t i = 0; big_endian && i < local.size(); ++i)
    std::reverse(out + bytes(i), out + bytes(i + 1));
  return absl::OkStatus();
}

absl::Status StoredTensor::FileSlice::Overlay(Range global, uint8_t* out) const {
  if (region.whole()) return Read(global, out);
  const Runs runs(region.shape, region.slice);
  const auto first_from = [&](uint64_t index) {
    Range search = {0, Elements(region.slice)};
    while (search.size() > 0) {
      const uint64_t middle = search.begin + search.size() / 2;
      search = runs.GlobalOf(middle) < index ? Range{middle + 1, search.end}
                                             : Range{search.begin, middle};
    }
    return search.begin;
  };
  const Range local = {first_from(global.begin), first_from(global.end)};
  const auto size = [&](uint64_t elements) { return BytesOf(region.dtype, elements); };
  std::vector<uint8_t> bytes(size(local.size()));
  SAMESEED_RETURN_IF_ERROR(Read(local, bytes.data()));
  RunWalker walker(runs, local.begin);
  for (uint64_t done = 0; done < local.size();) {
    const Range run = walker.Next(local.size() - done);
    std::memcpy(out + size(run.begin - global.begin), &bytes[size(done)], size(run.size()));
    done += run.size();
  }
  return absl::OkStatus();
}

absl::Status StoredTensor::Read(Range global, uint8_t* out) const {
  for (const FileSlice& slice : slices) SAMESEED_RETURN_IF_ERROR(slice.Overlay(global, out));
  return absl::OkStatus();
}

absl::StatusOr<WeightFiles> WeightFiles::Open(const std::vector<std::string>& paths) {
  WeightFiles files;
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (fs::is_directory(path, ignored)) {
      SAMESEED_RETURN_IF_ERROR(AddFolder(path, files));
    } else if (IsIndex(path)) {
      SAMESEED_RETURN_IF_ERROR(AddIndex(path, files));
    } else {
      SAMESEED_RETURN_IF_ERROR(AddFile(path, files));
    }
  }
  return files;
}

bool WeightFiles::Recognizes(const std::string& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored) || HasWeightsEnding(path) || IsIndex(path)) {
    return true;
  }
  if (!fs::is_regular_file(path, ignored)) return false;  // Peeking would use up a pipe.
  const absl::StatusOr<Descriptor> file = OpenForReading(path);
  std::string start;
  return file.ok() && ReadMore(*file, path, 16, start).ok() &&
         (absl::StartsWith(start, kNpyMagic) || (StartsLikeSafetensors(start) && start[6] == 0));
}

}  // namespace sameseed
