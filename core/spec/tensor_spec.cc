#include "core/spec/tensor_spec.h"

#include <cstring>

#include "core/base/sha256.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/plan/arrangement.h"

namespace sameseed {
namespace {

constexpr uint64_t kNumberBytes = 28;  // The longest, with what separates it from the next.
constexpr uint64_t kAxesBytes = 512;

uint64_t SizeBound(const SharedList<format::Program>& steps) {
  uint64_t numbers = 0;
  for (const format::Program& step : steps) numbers += step.size() + 1;
  return kNumberBytes * numbers;
}

uint64_t SizeBound(const Initializer& initializer) {
  const Overloaded of = {
      [](const init::Literal& literal) -> uint64_t {
        return kNumberBytes * literal.values->size();
      },
      [](const init::Norm& norm) -> uint64_t { return kAxesBytes + SizeBound(*norm.of); },
      [](const init::Arranged& arranged) -> uint64_t {
        return arranged.arrangement->size_bound +
               (arranged.amax_of != nullptr ? arranged.amax_of->size_bound : 0);
      },
      [](const auto& /*a_few_numbers*/) -> uint64_t { return 0; },
  };
  return std::visit(of, initializer);
}

}  // namespace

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
  uint64_t bytes = 128 + spec.name.size() +
                   kNumberBytes * (spec.shape.size() + spec.zero_rows.size()) +
                   SizeBound(spec.init) + SizeBound(spec.steps);
  for (const TensorPart& part : spec.parts) {
    bytes += 256 + 2 * kNumberBytes * part.view.shape.size() + SizeBound(part.steps) +
             (part.init ? SizeBound(*part.init) : 0);
  }
  return bytes + (spec.normalize != nullptr ? kAxesBytes : 0);
}

}  // namespace sameseed
