#include "core/check/explain.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include "core/base/float_environment.h"
#include "core/base/mutex.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

using Entry = Inventory::Entry;

double CastTo(Dtype dtype, double value) {
  const DtypeInfo& info = Info(dtype);
  if (info.is_integer()) return std::trunc(value);
  if (dtype == Dtype::kF64 || std::isnan(value)) return value;
  const auto single = static_cast<float>(value);
  return info.narrow == nullptr ? single : Widen(*info.narrow, RoundTo(*info.narrow, single));
}

// One term of a sum that identifies a tensor's values and their places, in whatever order they
// come.
uint64_t Fingerprint(uint64_t index, double value) {
  uint64_t mixed = index * 0x9E3779B97F4A7C15U ^ format::BitCast<uint64_t>(value);
  for (int round = 0; round < 2; ++round) mixed = (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93U;
  return mixed ^ mixed >> 32;
}

Shape WithLastAxesSwapped(Shape shape) {
  if (shape.size() >= 2) std::swap(shape[shape.size() - 1], shape[shape.size() - 2]);
  return shape;
}

// Is given one side's bytes, and reads the other side's from its files.
class Differ final : public Sink {
 public:
  Differ(const Entry& expected, const Entry& actual, bool given_expected)
      : expected_(expected),
        actual_(actual),
        given_expected_(given_expected),
        transposable_(expected.shape.size() >= 2 &&
                      WithLastAxesSwapped(expected.shape) == actual.shape) {}

  absl::Status Write(size_t /*task*/, uint64_t offset, absl::Span<const uint8_t> bytes) override {
    const Entry& other = given_expected_ ? actual_ : expected_;
    const Dtype dtype = given_expected_ ? expected_.dtype : actual_.dtype;
    const Range range = {ElementsIn(dtype, offset), ElementsIn(dtype, offset + bytes.size())};
    std::vector<uint8_t> read(BytesOf(other.dtype, range.size()));
    SAMESEED_RETURN_IF_ERROR(other.stored->Read(range, read.data()));
    const Findings findings = InDefaultFloatEnvironment([&] {
      return given_expected_ ? Scan(range, bytes.data(), read.data())
                             : Scan(range, read.data(), bytes.data());
    });
    const MutexLock lock(mutex_);
    all_.Merge(findings);
    return absl::OkStatus();
  }

  void Report(Difference& difference) const {
    const MutexLock lock(mutex_);
    const std::string from = expected_.TypeName();
    const std::string to = actual_.TypeName();
    if (all_.changes.count > 0 && expected_.shape == actual_.shape) {
      difference.elements = all_.changes;
      difference.elements->total = Elements(expected_.shape);
      difference.elements->coordinates = Coordinates(expected_.shape, all_.changes.first);
    }
    const bool cast = from != to && (all_.narrowed || all_.widened);
    if (cast && expected_.shape == actual_.shape) {
      difference.cause = absl::StrCat("a cast: these are the ", from, " values as ", to);
    } else if (transposable_ && all_.fingerprints == 0) {
      difference.cause = "a transpose: the values are the same, with the last two axes swapped";
    } else if (all_.changes.count == 0 && expected_.shape != actual_.shape) {
      difference.cause = "a reshape: the values are the same, in the same order";
    } else if (all_.changes.count == 0) {
      difference.cause = "the elements are equal, so the checksum in the lock is wrong";
    } else if (all_.through_bf16 || all_.through_f16) {
      difference.cause = absl::StrCat("a cast: the values have been rounded to ",
                                      all_.through_bf16 ? "bf16" : "f16", " and back");
    }
  }

 private:
  struct Findings {
    void Merge(const Findings& other) {
      const uint64_t count = changes.count + other.changes.count;
      if (other.changes.count > 0 && (changes.count == 0 || other.changes.first < changes.first)) {
        changes = other.changes;
      }
      changes.count = count;
      narrowed &= other.narrowed;
      widened &= other.widened;
      through_bf16 &= other.through_bf16;
      through_f16 &= other.through_f16;
      fingerprints += other.fingerprints;
    }

    ElementChanges changes;
    // Explanations that no element has yet ruled out.
    bool narrowed = true;
    bool widened = true;
    bool through_bf16 = true;
    bool through_f16 = true;
    uint64_t fingerprints = 0;  // Those of the transposed expected values, less the actual ones'.
  };

  uint64_t Transposed(uint64_t index) const {
    const uint64_t columns = expected_.shape.back();
    const uint64_t rows = actual_.shape.back();
    const uint64_t within = index % (rows * columns);
    return index - within + within % columns * rows + within / columns;
  }

  Findings Scan(Range range, const uint8_t* expected, const uint8_t* actual) const {
    const size_t expected_size = BytesOf(expected_.dtype, 1);
    const size_t actual_size = BytesOf(actual_.dtype, 1);
    Findings found;
    for (uint64_t i = range.begin; i < range.end;
         ++i, expected += expected_size, actual += actual_size) {
      const double e = DecodeElement(expected_.dtype, expected);
      const double a = DecodeElement(actual_.dtype, actual);
      const bool same = expected_.dtype == actual_.dtype
                            ? std::memcmp(expected, actual, actual_size) == 0
                            : e == a;
      if (!same && found.changes.count++ == 0) {
        found.changes.first = i;
        found.changes.expected = FormatElement(expected_.dtype, expected);
        found.changes.actual = FormatElement(actual_.dtype, actual);
      }
      const auto through = [&](Dtype dtype) { return CastTo(dtype, e) == a && (same || e != a); };
      found.narrowed = found.narrowed && CastTo(actual_.dtype, e) == a;
      found.widened = found.widened && CastTo(expected_.dtype, a) == e;
      found.through_bf16 = found.through_bf16 && through(Dtype::kBf16);
      found.through_f16 = found.through_f16 && through(Dtype::kF16);
      if (transposable_) found.fingerprints += Fingerprint(Transposed(i), e) - Fingerprint(i, a);
    }
    return found;
  }

  const Entry& expected_;
  const Entry& actual_;
  const bool given_expected_;
  const bool transposable_;
  mutable absl::Mutex mutex_;
  Findings all_ ABSL_GUARDED_BY(mutex_);
};

absl::Status Feed(const Entry& entry, Generator& generator, Sink& sink) {
  if (entry.task != nullptr) return generator.Generate({entry.task, 1}, &sink, nullptr).status();
  std::vector<uint8_t> bytes;
  for (uint64_t first = 0; first < Elements(entry.shape); first += format::kChunkElements) {
    const Range range = {first, std::min(first + format::kChunkElements, Elements(entry.shape))};
    bytes.resize(BytesOf(entry.dtype, range.size()));
    SAMESEED_RETURN_IF_ERROR(entry.stored->Read(range, bytes.data()));
    SAMESEED_RETURN_IF_ERROR(sink.Write(0, BytesOf(entry.dtype, first), bytes));
  }
  return absl::OkStatus();
}

// Two narrow dtypes are each a cast of the f32 values, and neither a cast of the other.
absl::StatusOr<bool> IsModelInOtherDtype(const Entry& model, const Entry& stored,
                                         Generator& generator) {
  if (model.task == nullptr || model.task->part != Part::kValues || model.dtype == stored.dtype ||
      model.shape != stored.shape) {
    return false;
  }
  const absl::StatusOr<Plan> plan = model.task->plan->Encoded({stored.dtype});
  if (!plan.ok()) return false;
  const Task task = TaskOf(std::make_shared<Plan>(*plan), model.task->slice);
  SAMESEED_ASSIGN_OR_RETURN(const auto checksums, generator.Generate({task}, nullptr, nullptr));
  return checksums[0].crc64 == stored.crc64;
}

}  // namespace

absl::Status Explain(const Entry& expected, const Entry& actual, Generator& generator,
                     Difference& difference) {
  if ((expected.stored == nullptr && actual.stored == nullptr) || expected.foreign() ||
      actual.foreign() || Elements(expected.shape) != Elements(actual.shape)) {
    return absl::OkStatus();
  }
  const bool given_expected = actual.stored != nullptr;
  const Entry& given = given_expected ? expected : actual;
  Differ differ(expected, actual, given_expected);
  SAMESEED_RETURN_IF_ERROR(Feed(given, generator, differ));
  differ.Report(difference);
  if (!difference.cause.empty()) return absl::OkStatus();
  SAMESEED_ASSIGN_OR_RETURN(
      const bool cast, IsModelInOtherDtype(given, given_expected ? actual : expected, generator));
  if (cast) {
    difference.cause = absl::StrCat("a cast: these are the same f32 values, as ", actual.TypeName(),
                                    " instead of ", expected.TypeName());
  }
  return absl::OkStatus();
}

std::string FormatElement(Dtype dtype, const uint8_t* bytes) {
  if (Info(dtype).is_integer()) return absl::StrCat(DecodeInteger(dtype, bytes));
  const double value = DecodeElement(dtype, bytes);
  std::array<char, 40> text = {};
  const auto result = dtype == Dtype::kF64
                          ? std::to_chars(text.begin(), text.end(), value)
                          : std::to_chars(text.begin(), text.end(), static_cast<float>(value));
  return {text.begin(), result.ptr};
}

}  // namespace sameseed
