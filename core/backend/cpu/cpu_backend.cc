#include "core/backend/cpu/cpu_backend.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/backend/cpu/tile_source.h"
#include "core/base/float_environment.h"
#include "core/base/status.h"

namespace sameseed {
namespace {

using format::BitCast;

// Calls visit(group, offset, length) for each stretch of one group in a tile.
template <typename Visit>
void ForEachGroupRun(const format::GroupGrid& grid, uint64_t first, size_t count, Visit visit) {
  format::GroupRun run = {0, 0};
  uint64_t left_in_line = 0;
  for (size_t done = 0; done < count;) {
    if (left_in_line == 0) {
      run = GroupAt(grid, first + done);
      left_in_line = grid.width - (first + done) % grid.width;
    } else {
      run = {run.group + 1, std::min(grid.group_width, left_in_line)};
    }
    const size_t length = std::min<uint64_t>(run.length, count - done);
    visit(run.group, done, length);
    done += length;
    left_in_line -= length;
  }
}

// Turns a piece into stored bytes, a tile at a time.
class Encoder {
 public:
  Encoder(const CpuKernels& kernels, const Piece& piece)
      : kernels_(kernels),
        piece_(piece),
        plan_(*piece.task->plan),
        info_(Info(piece.task->region.dtype)),
        source_(kernels, piece),
        grid_(piece.scales == nullptr || Elements(piece.task->slice) == 0
                  ? format::GroupGrid()
                  : GridOf(plan_, piece.task->slice)) {}

  // `out` has room for whole strides.
  absl::Status Next(uint64_t first, size_t count, uint8_t* out) {
    source_.Expect(out);
    if (piece_.zero) {
      std::memset(out, 0, count * info_.size);
    } else if (piece_.task->part == Part::kScales) {
      for (size_t i = 0; i < count; ++i) Store(1.0F / Scale(first + i), i, out);
    } else if (plan_.Is<init::Bits>()) {
      source_.NextWords(count, tile_);
      std::memcpy(out, tile_.bits, count * info_.size);
    } else if (info_.is_integer()) {
      source_.NextIntegers(count, out);
    } else if (plan_.values_follow_words() && plan_.dtype == Dtype::kF32) {
      source_.NextWords(count, tile_);
      kernels_.values(plan_.distribution, tile_.bits, count, out);
    } else {
      SAMESEED_RETURN_IF_ERROR(source_.NextValues(count, tile_));
      Convert(first, count, out);
    }
    return absl::OkStatus();
  }

 private:
  template <typename T>
  static void Store(T value, size_t index, uint8_t* out) {
    std::memcpy(out + index * sizeof(T), &value, sizeof(T));
  }

  float Scale(uint64_t group) const {
    return piece_.scales->values[group - piece_.scales->first_group];
  }

  void Convert(uint64_t first, size_t count, uint8_t* out) {
    if (piece_.scales != nullptr) {
      ForEachGroupRun(grid_, first, count, [&](uint64_t group, size_t offset, size_t length) {
        kernels_.multiply(tile_.bits + offset, length, Scale(group));
      });
    }
    if (info_.narrow != nullptr) {
      kernels_.round(*info_.narrow, tile_.bits, count, out);
    } else if (plan_.dtype == Dtype::kF64) {
      for (size_t i = 0; i < count; ++i) Store<double>(BitCast<float>(tile_.bits[i]), i, out);
    } else {
      std::memcpy(out, tile_.bits, count * info_.size);
    }
  }

  const CpuKernels& kernels_;
  const Piece& piece_;
  const Plan& plan_;
  const DtypeInfo& info_;
  TileSource source_;
  const format::GroupGrid grid_;
  Tile tile_;
};

// Distributions are monotonic, so only the extreme words of each group need their values.
void AmaxFromWords(const CpuKernels& kernels, const Piece& piece, const AmaxTable& table) {
  const Plan& plan = *piece.task->plan;
  const format::GroupGrid grid = GridOf(plan, piece.task->slice);
  const uint64_t first_group = GroupAt(grid, piece.range.begin).group;
  // Groups are first met in rising order, except that a piece which starts in mid-line may come
  // back to the start of its band of blocks.
  const uint64_t base = first_group - first_group % grid.groups_across;
  std::vector<uint32_t> words;  // The least and the greatest of each group.
  TileSource source(kernels, piece);
  Tile tile;
  for (uint64_t first = piece.range.begin; first < piece.range.end; first += kTileElements) {
    const size_t count = std::min<uint64_t>(kTileElements, piece.range.end - first);
    source.NextWords(count, tile);
    ForEachGroupRun(grid, first, count, [&](uint64_t group, size_t offset, size_t length) {
      const size_t at = 2 * (group - base);
      while (words.size() <= at) words.insert(words.end(), {UINT32_MAX, 0});
      const WordExtremes extremes = kernels.extremes(tile.bits + offset, length);
      words[at] = std::min(words[at], extremes.least);
      words[at + 1] = std::max(words[at + 1], extremes.most);
    });
  }
  for (size_t at = 0; at < words.size(); at += 2) {
    if (words[at] > words[at + 1]) continue;
    for (const uint32_t word : {words[at], words[at + 1]}) {
      table.Raise(base + at / 2,
                  format::MagnitudeBits(ValueOf(format::kQuantileTable, plan.distribution, word)));
    }
  }
}

absl::Status AmaxFromValues(const CpuKernels& kernels, const Piece& piece, const AmaxTable& table) {
  const format::GroupGrid grid = GridOf(*piece.task->plan, piece.task->slice);
  TileSource source(kernels, piece);
  Tile tile;
  for (uint64_t first = piece.range.begin; first < piece.range.end; first += kTileElements) {
    const size_t count = std::min<uint64_t>(kTileElements, piece.range.end - first);
    SAMESEED_RETURN_IF_ERROR(source.NextValues(count, tile));
    for (size_t i = 0; i < count; ++i) tile.bits[i] &= ~format::kSignBit;
    ForEachGroupRun(grid, first, count, [&](uint64_t group, size_t offset, size_t length) {
      table.Raise(group, kernels.extremes(tile.bits + offset, length).most);
    });
  }
  return absl::OkStatus();
}

absl::Status FillTiles(const CpuKernels& kernels, const Piece& piece, uint8_t* out,
                       Checksum* checksum) {
  const Region& region = piece.task->region;
  const size_t size = Info(region.dtype).size;
  Encoder encoder(kernels, piece);
  alignas(64) std::array<uint8_t, kTileElements * sizeof(double)> spare;
  if (out == nullptr && checksum != nullptr && piece.range.size() > kTileElements &&
      HashesWithoutGenerating(*piece.task)) {
    SAMESEED_RETURN_IF_ERROR(encoder.Next(piece.range.begin, 1, spare.data()));
    *checksum = Hasher::OfRepeated(region, piece.range, spare.data());
    return absl::OkStatus();
  }
  Hasher hasher(region, piece.range.begin);
  for (uint64_t first = piece.range.begin; first < piece.range.end; first += kTileElements) {
    const size_t count = std::min<uint64_t>(kTileElements, piece.range.end - first);
    uint8_t* bytes = out != nullptr && count % kKernelStride == 0 ? out : spare.data();
    SAMESEED_RETURN_IF_ERROR(encoder.Next(first, count, bytes));
    if (checksum != nullptr) hasher.Update(bytes, count);
    if (out == nullptr) continue;
    if (bytes != out) std::memcpy(out, bytes, count * size);
    out += count * size;
  }
  if (checksum != nullptr) *checksum = hasher.Finish();
  return absl::OkStatus();
}

}  // namespace

bool HashesWithoutGenerating(const Task& task) {
  return task.plan->Is<init::Constant>() && task.plan->scaling == Scaling::kNone &&
         Layout(task.region.shape, task.region.slice).contiguous();
}

absl::Status CpuBackend::Fill(const Piece& piece, uint8_t* out, Checksum* checksum) {
  return InDefaultFloatEnvironment([&] { return FillTiles(kernels_, piece, out, checksum); });
}

absl::Status CpuBackend::FindAmax(const Piece& piece, const AmaxTable& table) {
  return InDefaultFloatEnvironment([&]() -> absl::Status {
    const Plan& plan = *piece.task->plan;
    if (!plan.values_follow_words()) return AmaxFromValues(kernels_, piece, table);
    AmaxFromWords(kernels_, piece, table);
    return absl::OkStatus();
  });
}

}  // namespace sameseed
