#include <algorithm>
#include <numeric>

#include "absl/strings/str_join.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/io/safetensors.h"

namespace sameseed {
namespace {

std::string Entry(const Task& task, uint64_t begin, uint64_t end) {
  return absl::StrCat(",", Quote(task.name), R"(:{"dtype":")", Info(task.region.dtype).safetensors,
                      R"(","shape":[)", absl::StrJoin(LocalShape(task.region.slice), ","),
                      R"(],"data_offsets":[)", begin, ",", end, "]}");
}

std::string PartMetadata(const Task& task) {
  const Region& region = task.region;
  if (region.whole() && region.owned == region.slice) return "";
  return absl::StrCat(",", Quote(absl::StrCat(kPartKey, task.name)), ":\"",
                      FormatShape(region.shape), ";", FormatSlice(region.slice), ";",
                      FormatSlice(region.owned), "\"");
}

}  // namespace

absl::StatusOr<FileHeader> SafetensorsHeader(absl::Span<const Task> tasks) {
  // Wider elements first, so that every tensor is aligned with no gaps.
  std::vector<size_t> order(tasks.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](size_t a, size_t b) {
    const size_t bits_a = Info(tasks[a].region.dtype).bits;
    const size_t bits_b = Info(tasks[b].region.dtype).bits;
    return bits_a != bits_b ? bits_a > bits_b : tasks[a].name < tasks[b].name;
  });

  FileHeader header;
  header.offsets.resize(tasks.size());
  std::string json = R"({"__metadata__":{"format":"pt")";
  for (const size_t index : order) json += PartMetadata(tasks[index]);
  json += "}";
  uint64_t end = 0;
  for (const size_t index : order) {
    if (tasks[index].name == "__metadata__") {
      return BadInput("__metadata__: safetensors reserves this name; rename the tensor");
    }
    header.offsets[index] = end;
    end = SaturatingAdd(end, tasks[index].bytes());
    json += Entry(tasks[index], header.offsets[index], end);
  }
  json += "}";
  const uint64_t length = CeilDivide(json.size(), 8) * 8;
  if (length > kMaxSafetensorsHeader) {
    return BadInput("the header would be over safetensors' limit of 100 MB; split the model with ",
                    "--max-file-size");
  }
  json.resize(length, ' ');
  header.bytes = std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + json;
  for (uint64_t& offset : header.offsets) offset += header.bytes.size();
  header.size = SaturatingAdd(end, header.bytes.size());
  return header;
}

uint64_t SafetensorsSizeBound(const Task& task) {
  constexpr uint64_t kLongOffset = uint64_t{1} << 50;
  return task.bytes() + Entry(task, kLongOffset, kLongOffset).size() + PartMetadata(task).size();
}

}  // namespace sameseed
