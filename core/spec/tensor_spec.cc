#include "core/spec/tensor_spec.h"

#include <cstring>

#include "core/base/sha256.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {

absl::Status CheckName(absl::string_view name) {
  if (name.size() > kMaxNameBytes) {
    return BadInput("the name is over the limit of ", kMaxNameBytes, " bytes");
  }
  return IsUtf8(name) ? absl::OkStatus() : BadInput("the name is not UTF-8");
}

absl::Status CheckFormat(uint64_t format) {
  if (format == format::kVersion) return absl::OkStatus();
  return BadInput("unknown format ", format, "; this release knows format ", format::kVersion);
}

uint64_t StreamOf(absl::string_view name) {
  uint64_t stream = 0;
  if (!name.empty()) std::memcpy(&stream, Sha256(name).data(), sizeof(stream));
  return stream;
}

std::string Label(absl::string_view name) {
  if (name.size() > 300) return Excerpt(name);
  return name.empty() ? "" : Printable(name);
}

uint64_t SizeBound(const TensorSpec& spec) {
  constexpr uint64_t kNumber = 28;  // The longest, with what separates it from the next.
  uint64_t numbers = spec.shape.size() + spec.zero_rows.size();
  for (const format::Program& step : spec.steps) numbers += step.size() + 1;
  if (const auto* literal = std::get_if<init::Literal>(&spec.init)) {
    numbers += literal->values->size();
  }
  return 128 + spec.name.size() + kNumber * numbers;
}

}  // namespace sameseed
