#include "core/spec/digest.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "core/base/sha256.h"

namespace sameseed {

std::string Digest(std::vector<DigestEntry> entries) {
  std::stable_sort(entries.begin(), entries.end(),
                   [](const DigestEntry& a, const DigestEntry& b) { return a.name < b.name; });
  std::string message = "sameseed-digest-1\n";
  const auto number = [&](uint64_t value) {
    message.append(reinterpret_cast<const char*>(&value), sizeof(value));
  };
  for (const DigestEntry& entry : entries) {
    for (const absl::string_view text : {entry.name, Info(entry.dtype).name}) {
      number(text.size());
      message.append(text.data(), text.size());
    }
    number(entry.shape.size());
    for (const uint64_t size : entry.shape) number(size);
    number(entry.crc64);
  }
  const std::array<uint8_t, 32> hash = Sha256(message);
  return absl::BytesToHexString({reinterpret_cast<const char*>(hash.data()), hash.size()});
}

std::optional<std::string> Digest(const Selection& selection, CrcOfTask crc64) {
  if (selection.sliced) return std::nullopt;
  std::vector<DigestEntry> entries;
  for (size_t i = 0; i < selection.tasks.size(); ++i) {
    const Task& task = selection.tasks[i];
    if (selection.origins[i].repeat) continue;
    entries.push_back({task.name, task.region.dtype, task.region.shape, crc64(i)});
  }
  return Digest(std::move(entries));
}

}  // namespace sameseed
