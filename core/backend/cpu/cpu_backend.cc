#include "core/backend/cpu/cpu_backend.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <utility>

#include "core/backend/cpu/stretches.h"
#include "core/backend/cpu/tile_reader.h"
#include "core/base/float_environment.h"
#include "core/base/status.h"

namespace sameseed {
namespace {

using format::BitCast;

// Turns a piece into stored bytes, a tile at a time. In each method, `out` has room for whole
// strides.
class Encoder {
 public:
  Encoder(const CpuKernels& kernels, const Piece& piece)
      : kernels_(kernels),
        scales_(piece.scales.get()),
        encoding_(piece.task->encoding()),
        rule_(Info(encoding_.scaling).rule),
        narrow_(Info(encoding_.dtype).narrow),
        plain_(PlainDtype(encoding_) == encoding_.dtype),
        grid_(piece.task->grid()) {
    if (scales_ != nullptr) groups_ = {};
  }

  absl::Status WriteValues(const Stretch& stretch, Range elements, uint8_t* out) {
    if (stretch.reader != nullptr) stretch.reader->Expect(out);
    if (plain_) return stretch.Read(elements, tile_, out);
    const size_t count = elements.size();
    if (encoding_.dtype == Dtype::kBf16 && stretch.values_follow_words()) {
      stretch.reader->NextWords(count, tile_);
      kernels_.bf16_values(*stretch.reader->source().distribution(), tile_.bits, count, out);
      return absl::OkStatus();
    }
    SAMESEED_RETURN_IF_ERROR(stretch.Read(elements, tile_, tile_.bits));
    if (encoding_.scaled()) ScaleTile(elements);
    if (narrow_ != nullptr) {
      kernels_.round(*narrow_, tile_.bits, count, out);
    } else {
      for (size_t i = 0; i < count; ++i) Store<double>(BitCast<float>(tile_.bits[i]), i, out);
    }
    return absl::OkStatus();
  }

  absl::Status WriteScales(Part part, Range groups, uint8_t* out) {
    if (part == Part::kGlobalScale) {
      Store(scales_->global, 0, out);
      return absl::OkStatus();
    }
    const uint32_t bits = Info(Info(encoding_.scaling).dtype).bits;
    for (size_t done = 0; done < groups.size(); done += kScalesAtOnce) {
      const size_t count = std::min<size_t>(kScalesAtOnce, groups.size() - done);
      FindScales(groups.begin + done, count);
      if (bits == 32) {
        std::memcpy(out + 4 * done, groups_.stored, 4 * count);
      } else if (bits == 16) {
        for (size_t i = 0; i < count; ++i) Store<uint16_t>(groups_.stored[i], done + i, out);
      } else {
        std::copy_n(groups_.stored, count, out + done);
      }
    }
    return absl::OkStatus();
  }

 private:
  template <typename T>
  static void Store(T value, size_t index, uint8_t* out) {
    std::memcpy(out + index * sizeof(T), &value, sizeof(T));
  }

  const uint32_t& AmaxOf(uint64_t group) const {
    return scales_->amax[group - scales_->first_group];
  }

  void FindScales(uint64_t first, size_t count) {
    std::copy_n(&AmaxOf(first), count, groups_.amax);
    kernels_.scales_of(rule_, *narrow_, scales_->global, groups_);
  }

  void ScaleTile(Range values) {
    if (AreSmallGroups(grid_, values)) {
      const size_t width = grid_.group_width;
      for (size_t done = 0; done < values.size(); done += kScalesAtOnce * width) {
        const size_t count = std::min<size_t>(kScalesAtOnce * width, values.size() - done);
        FindScales((values.begin + done) / width, count / width);
        kernels_.scale(Divides(rule_), tile_.bits + done, count, groups_.factors, width);
      }
      return;
    }
    ForEachGroupRun(
        grid_, values.begin, values.size(), [&](uint64_t group, size_t offset, size_t length) {
          const float factor =
              ScaleOf(rule_, *narrow_, BitCast<float>(AmaxOf(group)), scales_->global).factor;
          kernels_.scale(Divides(rule_), tile_.bits + offset, length, &factor, length);
        });
  }

  const CpuKernels& kernels_;
  const Scales* const scales_;
  const Encoding encoding_;
  const format::ScaleRule rule_;
  const format::NarrowFloat* const narrow_;
  const bool plain_;
  const format::GroupGrid grid_;
  GroupScales groups_;
  Tile tile_;
};

using TileBytes = std::array<uint8_t, kTileElements * sizeof(double)>;

absl::Status HashConstants(const CpuKernels& kernels, const Piece& piece, Checksum& checksum) {
  const Task& task = *piece.task;
  Encoder encoder(kernels, piece);
  alignas(64) TileBytes element;
  checksum = {};
  for (const Patch& patch : piece.patches()) {
    const Range range = patch.map.TargetHull();
    TileReader reader(kernels, Reading::Of(piece, patch.source), patch.map);
    SAMESEED_RETURN_IF_ERROR(
        encoder.WriteValues({range, &reader}, {range.begin, range.begin + 1}, element.data()));
    checksum.Add(Hasher::OfRepeated(task.region, range, element.data()),
                 task.BytesOf(piece.range.end - range.end));
  }
  return absl::OkStatus();
}

absl::Status FillTiles(const CpuKernels& kernels, const Piece& piece, uint8_t* out,
                       Checksum* checksum) {
  const Task& task = *piece.task;
  if (out == nullptr && checksum != nullptr && piece.range.size() > kTileElements &&
      piece.gathered == nullptr && HashesWithoutGenerating(task)) {
    return HashConstants(kernels, piece, *checksum);
  }
  Encoder encoder(kernels, piece);
  Hasher hasher(task.region, piece.range.begin);
  const uint64_t packing = task.packing();
  alignas(64) TileBytes spare;
  const auto emit = [&](Range range, auto write) {
    return ForEachTile(range, [&](Range elements) {
      uint8_t* bytes = out != nullptr && elements.size() % kKernelStride == 0 ? out : spare.data();
      SAMESEED_RETURN_IF_ERROR(write(elements, bytes));
      if (checksum != nullptr) hasher.Update(bytes, elements.size() / packing);
      if (out == nullptr) return absl::OkStatus();
      const uint64_t size = task.BytesOf(elements.size() / packing);
      if (bytes != out) std::memcpy(out, bytes, size);
      out += size;
      return absl::OkStatus();
    });
  };
  const auto emit_values = [&](const Stretch& stretch) {
    return emit(stretch.range, std::bind_front(&Encoder::WriteValues, &encoder, stretch));
  };
  SAMESEED_RETURN_IF_ERROR(
      task.part == Part::kValues
          ? ForEachStretch(kernels, piece, emit_values)
          : emit(piece.range, std::bind_front(&Encoder::WriteScales, &encoder, task.part)));
  if (checksum != nullptr) *checksum = hasher.Finish();
  return absl::OkStatus();
}

}  // namespace

bool HashesWithoutGenerating(const Task& task) {
  const Values& values = task.values();
  return values.all_constant() && values.contiguous() && !task.encoding().scaled() &&
         Runs(task.region.shape, task.region.slice).contiguous();
}

absl::Status CpuBackend::Fill(const Piece& piece, uint8_t* out, Checksum* checksum) {
  return InDefaultFloatEnvironment([&] { return FillTiles(kernels_, piece, out, checksum); });
}

}  // namespace sameseed
