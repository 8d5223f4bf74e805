#include "core/check/inventory.h"

#include <algorithm>

#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/check/tiling.h"

namespace sameseed {
namespace {

// Read in blocks that stay in cache between the copy and the CRC, and dealt out in larger jobs.
constexpr uint64_t kBlockBytes = 256 << 10;
constexpr uint64_t kJobBytes = 8 << 20;

struct HashJob {
  const StoredTensor::FileSlice* slice;
  Range range;
  Checksum* total;
  Checksum checksum;
};

absl::Status Hash(HashJob& job) {
  const uint64_t block = ElementsIn(job.slice->region.dtype, kBlockBytes);
  thread_local std::vector<uint8_t> bytes(kBlockBytes);
  Hasher hasher(job.slice->region, job.range.begin);
  for (uint64_t first = job.range.begin; first < job.range.end; first += block) {
    const Range range = {first, std::min(first + block, job.range.end)};
    SAMESEED_RETURN_IF_ERROR(job.slice->Read(range, bytes.data()));
    hasher.Update(bytes.data(), range.size());
  }
  job.checksum = hasher.Finish();
  return absl::OkStatus();
}

// One checksum for each slice of each tensor, in order.
absl::StatusOr<std::vector<Checksum>> HashSlices(const WeightFiles& files, ThreadTeam& team,
                                                 const Progress& progress) {
  std::vector<const StoredTensor::FileSlice*> slices;
  uint64_t total = 0;
  for (const auto& [name, tensor] : files.tensors) {
    for (const StoredTensor::FileSlice& slice : tensor.slices) {
      slices.push_back(&slice);
      total += slice.region.bytes();
    }
  }
  std::vector<Checksum> checksums(slices.size());
  std::vector<HashJob> jobs;
  uint64_t done = 0;
  uint64_t dealt = 0;
  const auto run = [&] {
    SAMESEED_RETURN_IF_ERROR(team.ForEach(jobs.size(), [&](size_t i) { return Hash(jobs[i]); }));
    for (const HashJob& job : jobs) {
      const Region& region = job.slice->region;
      job.total->Add(job.checksum, region.bytes() - BytesOf(region.dtype, job.range.end));
    }
    jobs.clear();
    done = dealt;
    return progress ? progress(done, total) : absl::OkStatus();
  };
  for (size_t i = 0; i < slices.size(); ++i) {
    const Dtype dtype = slices[i]->region.dtype;
    const uint64_t each = ElementsIn(dtype, kJobBytes);
    const uint64_t elements = Elements(slices[i]->region.slice);
    for (uint64_t first = 0; first < elements; first += each) {
      jobs.push_back({slices[i], {first, std::min(first + each, elements)}, &checksums[i], {}});
      dealt += BytesOf(dtype, jobs.back().range.size());
      if (dealt - done >= 16 * kJobBytes * team.size()) SAMESEED_RETURN_IF_ERROR(run());
    }
  }
  SAMESEED_RETURN_IF_ERROR(run());
  return checksums;
}

// Ranks that cut through a scaling group each store its scale, though only one owns it.
absl::StatusOr<std::string> CompareCopies(const StoredTensor& tensor) {
  constexpr uint64_t kWindow = 1 << 20;
  const Region& first = tensor.slices[0].region;
  for (uint64_t begin = 0; begin < Elements(first.shape); begin += kWindow) {
    const Range window = {begin, std::min(begin + kWindow, Elements(first.shape))};
    std::vector<uint8_t> merged(BytesOf(first.dtype, window.size()));
    SAMESEED_RETURN_IF_ERROR(tensor.Read(window, merged.data()));
    for (const StoredTensor::FileSlice& slice : tensor.slices) {
      std::vector<uint8_t> copy = merged;
      SAMESEED_RETURN_IF_ERROR(slice.Overlay(window, copy.data()));
      if (copy == merged) continue;
      return absl::StrCat(Printable(slice.file->path),
                          " and another file differ where both hold it");
    }
  }
  return "";
}

// `checksums` has one for each of the tensor's slices.
absl::StatusOr<Assembly> AssembleFiles(const StoredTensor& tensor,
                                       absl::Span<const Checksum> checksums) {
  const auto path_of = [&](uint64_t i) { return Printable(tensor.slices[i].file->path); };
  const StoredTensor::FileSlice& first = tensor.slices[0];
  std::vector<Holding> holdings;
  bool has_copies = false;
  for (size_t i = 0; i < tensor.slices.size(); ++i) {
    const StoredTensor::FileSlice& slice = tensor.slices[i];
    if (slice.region.dtype != first.region.dtype || slice.region.shape != first.region.shape ||
        slice.foreign_type != first.foreign_type) {
      return Assembly{0, path_of(0) + " and " + path_of(i) + " disagree on its dtype or shape"};
    }
    has_copies |= slice.region.owned != slice.region.slice;
    holdings.push_back({i, slice.region.owned, checksums[i].share});
  }
  SAMESEED_ASSIGN_OR_RETURN(Assembly assembly,
                            Assemble(first.region.shape, std::move(holdings), path_of));
  if (assembly.problem.empty() && has_copies) {
    SAMESEED_ASSIGN_OR_RETURN(assembly.problem, CompareCopies(tensor));
  }
  return assembly;
}

}  // namespace

std::string Inventory::Entry::TypeName() const {
  return foreign() ? stored->slices[0].foreign_type : std::string(Info(dtype).name);
}

Inventory Inventory::Of(const Selection& selection, CrcOfTask crc64) {
  Inventory inventory = {{}, true, Digest(selection, crc64)};
  for (Selection::Row& row : selection.Rows()) {
    const Task& task = selection.tasks[row.task];
    inventory.entries[std::move(row.name)] = {task.region.dtype, LocalShape(task.region.slice),
                                              crc64(row.task), &task, row.tie};
  }
  return inventory;
}

absl::StatusOr<Inventory> Inventory::Of(const WeightFiles& files, ThreadTeam& team,
                                        const Progress& progress) {
  SAMESEED_ASSIGN_OR_RETURN(const std::vector<Checksum> checksums,
                            HashSlices(files, team, progress));
  Inventory inventory;
  size_t next = 0;
  for (const auto& [name, tensor] : files.tensors) {
    Entry& entry = inventory.entries.emplace_hint(inventory.entries.end(), name, Entry())->second;
    entry.dtype = tensor.slices[0].region.dtype;
    entry.shape = tensor.slices[0].region.shape;
    entry.stored = &tensor;
    SAMESEED_ASSIGN_OR_RETURN(
        const Assembly assembly,
        AssembleFiles(tensor, absl::MakeSpan(checksums).subspan(next, tensor.slices.size())));
    entry.crc64 = assembly.crc64;
    entry.problem = assembly.problem;
    next += tensor.slices.size();
  }
  return inventory;
}

}  // namespace sameseed
