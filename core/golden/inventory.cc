#include "core/golden/inventory.h"

#include <algorithm>

#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/golden/tiling.h"
#include "core/spec/digest.h"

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

}  // namespace

std::string Inventory::Entry::TypeName() const {
  return foreign() ? stored->slices[0].foreign_type : std::string(Info(dtype).name);
}

absl::StatusOr<Inventory> Inventory::Of(const Selection& selection, Generator& generator,
                                        bool regenerate, const Progress& progress) {
  const std::vector<Task>& tasks = selection.tasks;
  bool recorded = !regenerate;
  for (size_t i = 0; i < tasks.size() && recorded; ++i)
    recorded = selection.Recorded(i).has_value();
  std::vector<Checksum> checksums;
  if (!recorded) {
    SAMESEED_ASSIGN_OR_RETURN(checksums, generator.Generate(tasks, nullptr, progress));
  }
  Inventory inventory;
  inventory.on_trust = recorded;
  for (size_t i = 0; i < tasks.size(); ++i) {
    Entry& entry = inventory.entries[tasks[i].name];
    entry.dtype = tasks[i].region.dtype;
    entry.shape = LocalShape(tasks[i].region.slice);
    entry.crc64 = recorded ? selection.Recorded(i).value_or(0) : checksums[i].crc64;
    entry.task = &tasks[i];
  }
  for (const auto& [name, target] : selection.ties) {
    const Encoding encoding = inventory.entries.at(target).task->encoding();
    for (const Part part : encoding.parts()) {
      Entry& entry = inventory.entries[encoding.NameOf(part, name)];
      entry = inventory.entries.at(encoding.NameOf(part, target));
      entry.tie = true;
    }
  }
  return inventory;
}

absl::StatusOr<Inventory> Inventory::Of(const WeightFiles& files, ThreadTeam& team,
                                        const Progress& progress) {
  SAMESEED_ASSIGN_OR_RETURN(const std::vector<Checksum> checksums,
                            HashSlices(files, team, progress));
  Inventory inventory;
  inventory.from_files = true;
  size_t next = 0;
  for (const auto& [name, tensor] : files.tensors) {
    Entry& entry = inventory.entries.emplace_hint(inventory.entries.end(), name, Entry())->second;
    entry.dtype = tensor.slices[0].region.dtype;
    entry.shape = tensor.slices[0].region.shape;
    entry.stored = &tensor;
    SAMESEED_ASSIGN_OR_RETURN(
        const Assembly assembly,
        Assemble(tensor, absl::MakeSpan(checksums).subspan(next, tensor.slices.size())));
    entry.crc64 = assembly.crc64;
    entry.problem = assembly.problem;
    next += tensor.slices.size();
  }
  return inventory;
}

std::string Inventory::Digest() const {
  std::vector<DigestEntry> stored;
  for (const auto& [name, entry] : entries) {
    if (!entry.tie) stored.push_back({name, entry.dtype, entry.shape, entry.crc64});
  }
  return sameseed::Digest(std::move(stored));
}

}  // namespace sameseed
