// libFuzzer's entry for each reader; SAMESEED_FUZZ_TARGET picks one. Beyond not crashing, whatever
// a reader accepts must survive being written and read again.
#include <cstdlib>
#include <cstring>
#include <map>

#include "core/base/text.h"
#include "core/index/runs.h"
#include "core/io/npy.h"
#include "core/io/safetensors.h"
#include "core/spec/arranged_model.h"
#include "core/spec/lock.h"
#include "core/syntax/expression.h"

namespace sameseed {
namespace {

void Require(bool holds) {
  if (!holds) std::abort();
}

void Initializers(absl::string_view text) {
  if (const auto step = ParseStep(text); step.ok()) {
    const auto again = ParseStep(FormatStep(*step));
    Require(again.ok() && FormatStep(*again) == FormatStep(*step));
    const double before = format::Evaluate(*step, 0.75);
    Require(std::isnan(before) || format::Evaluate(*again, 0.75) == before);
  }
  const auto init = ParseInitializer(text);
  const auto plan = init.ok() ? Plan::Make({"", {4, 2, 3}, *init}) : init.status();
  if (!plan.ok()) return;
  const auto again = ParseInitializer(FormatResolved(plan->spec().init));
  Require(again.ok());
  const auto replanned = Plan::Make({"", {4, 2, 3}, *again});
  Require(replanned.ok() &&
          FormatResolved(replanned->spec().init) == FormatResolved(plan->spec().init));
}

void Slices(absl::string_view text) {
  const Shape shape = {7, 1 << 20, 3};
  if (const auto parsed = ParseShape(text); parsed.ok())
    Require(ParseShape(FormatShape(*parsed)) == parsed);
  if (const auto shard = Shard::Parse(text); shard.ok())
    Require(CheckSlice(shard->Of(shape), shape).ok());
  const auto pattern = SlicePattern::Parse(text);
  const auto slice = pattern.ok() ? pattern->Of(shape) : pattern.status();
  if (!slice.ok() || Elements(*slice) == 0) return;
  Require(Runs(shape, *slice).GlobalOf(Elements(*slice) - 1) < Elements(shape));
  Require(SlicePattern::Parse(FormatSlice(*slice))->Of(shape) == slice);
}

// Empty if it is refused, or is too large to be worth the time.
std::string LockOf(absl::string_view text) {
  const auto manifest = Manifest::Parse(text, "fuzz");
  if (!manifest.ok()) return "";
  for (const ManifestEntry& entry : manifest->entries) {
    if (entry.names.size() > 50 && entry.names.size() <= kMaxTensors) return "";
  }
  const auto model = Model::From(*manifest);
  const auto selection = model.ok() ? Selection::Of(*model, {}) : model.status();
  if (!selection.ok()) return "";
  return FormatLock(*model, *selection, [](size_t) { return uint64_t{0}; });
}

void Manifests(absl::string_view text) {
  const std::string lock = LockOf(text);
  Require(lock.empty() || LockOf(lock) == lock);
}

// Whatever a layout gives must have each of its elements exactly once, from within a source.
void Layouts(absl::string_view text) {
  static const Model kModel = *Model::From(*Manifest::Parse(R"(
seed: 1
tensors:
  a.{0..3}: {shape: [4, 6], init: normal, zero_rows: [1]}
  b: {shape: [2, 3, 4], init: uniform, parts: [{slice: ":, 1", init: ones}]}
  tie: {same_as: b}
  mask: {shape: [2], computed: true})",
                                                            "fuzz"));
  const auto layout = Layout::Parse(text, "fuzz");
  if (!layout.ok()) return;
  for (const Layout::Entry& entry : layout->entries) {
    if (entry.names.size() > 50) return;
  }
  for (const Model::Tensor& tensor : Arrange(kModel, *layout, {}).value_or(Model()).tensors) {
    const Values& values = tensor.plan->values();
    uint64_t elements = 0;
    for (const Patch& patch : values.patches()) {
      elements += patch.map.size();
      Require(patch.map.IsNested() && patch.map.TargetHull().end <= Elements(values.shape()) &&
              patch.map.SourceHull().end <= Elements(values.sources()[patch.source].shape));
    }
    Require(elements == Elements(values.shape()));
  }
}

// As one more tensor of a layout that is otherwise whole.
void Expressions(absl::string_view text) {
  Layouts("layout: 1\ntensors:\n  all: cat(0, a.{0..3}, b | reshape(4, 6))\n  x.{1..2}: " +
          Quote(text));
}

// The first byte says how much data follows the header.
void Headers(absl::string_view text) {
  if (text.empty()) return;
  const uint64_t size = 7 + text.size() + static_cast<uint8_t>(text[0]);
  for (const StoredSlice& part :
       ParseSafetensors(text.substr(1), size).value_or(std::vector<StoredSlice>())) {
    Require(part.offset + part.region.bytes() <= size &&
            CheckSlice(part.region.slice, part.region.shape).ok());
  }
  ParseIndex(text).IgnoreError();
  if (const auto part = ParseNpy(text, text.size()); part.ok()) {
    Require(part->offset + part->region.bytes() == text.size());
  }
}

}  // namespace
}  // namespace sameseed

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace sameseed;
  static const auto kTarget =
      std::map<std::string, void (*)(absl::string_view)>{
          {"initializer", Initializers}, {"slice", Slices},        {"manifest", Manifests},
          {"lock", Manifests},           {"safetensors", Headers}, {"layout", Layouts},
          {"expression", Expressions},
      }
          .at(std::getenv("SAMESEED_FUZZ_TARGET"));
  kTarget({reinterpret_cast<const char*>(data), size});
  return 0;
}
