#include "core/check/computed.h"

#include "absl/container/flat_hash_map.h"

namespace sameseed {
namespace {

void AddChange(const char* field, std::string ours, std::string theirs, bool reversed,
               Difference& difference) {
  if (ours == theirs) return;
  if (reversed) std::swap(ours, theirs);
  difference.fields.push_back({field, std::move(ours), std::move(theirs)});
}

void Record(Difference difference, Verdict& verdict) {
  if (difference.fields.empty()) {
    verdict.unchecked.push_back(std::move(difference.name));
  } else {
    verdict.comparison.differences.push_back(std::move(difference));
  }
}

std::string ShapeOf(const StoredSlice& slice) {
  const std::string& foreign = slice.foreign_type;
  return foreign.empty() ? FormatShape(slice.region.shape) : foreign.substr(foreign.rfind('['));
}

}  // namespace

void CompareComputed(const Weights& weights, const Weights& other, bool reversed,
                     Verdict& verdict) {
  if (weights.selection().computed.empty()) return;
  absl::flat_hash_map<absl::string_view, const Model::Computed*> theirs;
  for (const Model::Tensor& tensor : other.model().tensors) theirs[tensor.name] = nullptr;
  for (const Model::Computed* buffer : other.selection().computed) theirs[buffer->name] = buffer;
  for (const Model::Computed* ours : weights.selection().computed) {
    const auto found = theirs.find(ours->name);
    Difference difference = {ours->name};
    if (found == theirs.end()) {
      verdict.comparison.differences.push_back(
          {ours->name, reversed ? Difference::kExtra : Difference::kMissing});
    } else if (found->second != nullptr && !reversed) {  // An ordinary tensor is reported as such.
      AddChange("shape", FormatShape(ours->shape), FormatShape(found->second->shape), false,
                difference);
      AddChange("dtype", std::string(ours->dtype), std::string(found->second->dtype), false,
                difference);
      Record(std::move(difference), verdict);
    }
  }
}

void CompareComputed(const Weights& weights, WeightFiles& other, bool reversed, Verdict& verdict) {
  for (const Model::Computed* ours : weights.selection().computed) {
    Difference difference = {ours->name};
    if (const auto stored = other.tensors.extract(ours->name)) {
      AddChange("shape", FormatShape(ours->shape), ShapeOf(stored.mapped().slices[0]), reversed,
                difference);
    }
    Record(std::move(difference), verdict);
  }
}

}  // namespace sameseed
