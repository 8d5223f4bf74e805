#include "core/backend/cpu/cpu_backend.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <utility>

#include "core/backend/cpu/gather.h"
#include "core/backend/cpu/tile_reader.h"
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

// Consecutive elements of a piece, and where their values come from: a reader, or else memory that
// they have been gathered in.
struct Stretch {
  // As TileReader::Next.
  absl::Status Read(Range elements, Tile& tile, void* out) const {
    if (reader != nullptr) return reader->Next(elements.size(), tile, out);
    if (out == tile.bits) std::fill_n(tile.bits + elements.size(), kKernelStride, 0);
    std::memcpy(out, gathered + BytesOf(dtype, elements.begin - range.begin),
                BytesOf(dtype, elements.size()));
    return absl::OkStatus();
  }

  Range range;
  TileReader* reader = nullptr;
  const uint8_t* gathered = nullptr;
  Dtype dtype = Dtype::kF32;
};

// Calls visit(tile's range) in order, until one fails.
template <typename Visit>
absl::Status ForEachTile(Range range, Visit visit) {
  for (uint64_t first = range.begin; first < range.end; first += kTileElements) {
    SAMESEED_RETURN_IF_ERROR(visit(Range{first, std::min(first + kTileElements, range.end)}));
  }
  return absl::OkStatus();
}

// Calls visit(stretch) in order, until one fails.
template <typename Visit>
absl::Status ForEachStretch(const CpuKernels& kernels, const Piece& piece, Visit visit) {
  const Task& task = *piece.task;
  for (Range left = piece.range; left.size() > 0;) {
    const Range chunk = {left.begin, std::min(left.begin + format::kChunkElements, left.end)};
    left.begin = chunk.end;
    const std::vector<Patch> patches = task.values().PatchesIn(task.slice, chunk);
    if (std::all_of(patches.begin(), patches.end(), ReadsInOrder)) {
      for (const Patch& patch : patches) {
        TileReader reader(kernels, piece, patch);
        SAMESEED_RETURN_IF_ERROR(visit(Stretch{patch.map.TargetHull(), &reader}));
      }
      continue;
    }
    const Dtype dtype = PlainDtype(task.encoding());
    // It is borrowed, since reading a table may come back here for the table's input.
    thread_local std::vector<uint8_t> spare;
    std::vector<uint8_t> gathered = std::exchange(spare, {});
    gathered.resize(std::max(gathered.size(), BytesOf(dtype, chunk.size())));
    SAMESEED_RETURN_IF_ERROR(Gather(kernels, piece, patches, chunk.begin, gathered.data()));
    SAMESEED_RETURN_IF_ERROR(visit(Stretch{chunk, nullptr, gathered.data(), dtype}));
    spare = std::move(gathered);
  }
  return absl::OkStatus();
}

// Turns a piece into stored bytes, a tile at a time. In each method, `out` has room for whole
// strides.
class Encoder {
 public:
  Encoder(const CpuKernels& kernels, const Piece& piece)
      : kernels_(kernels),
        scales_(piece.scales.get()),
        encoding_(piece.task->encoding()),
        narrow_(Info(encoding_.dtype).narrow),
        plain_(PlainDtype(encoding_) == encoding_.dtype),
        grid_(piece.task->grid()) {}

  absl::Status WriteValues(const Stretch& stretch, Range elements, uint8_t* out) {
    if (stretch.reader != nullptr) stretch.reader->Expect(out);
    if (plain_) return stretch.Read(elements, tile_, out);
    SAMESEED_RETURN_IF_ERROR(stretch.Read(elements, tile_, tile_.bits));
    const size_t count = elements.size();
    if (encoding_.scaled()) {
      ForEachGroupRun(grid_, elements.begin, count,
                      [&](uint64_t group, size_t offset, size_t length) {
                        kernels_.multiply(tile_.bits + offset, length, Scale(group));
                      });
    }
    if (narrow_ != nullptr) {
      kernels_.round(*narrow_, tile_.bits, count, out);
    } else {
      for (size_t i = 0; i < count; ++i) Store<double>(BitCast<float>(tile_.bits[i]), i, out);
    }
    return absl::OkStatus();
  }

  absl::Status WriteScales(Range groups, uint8_t* out) const {
    for (size_t i = 0; i < groups.size(); ++i) Store(1.0F / Scale(groups.begin + i), i, out);
    return absl::OkStatus();
  }

 private:
  template <typename T>
  static void Store(T value, size_t index, uint8_t* out) {
    std::memcpy(out + index * sizeof(T), &value, sizeof(T));
  }

  float Scale(uint64_t group) const { return scales_->values[group - scales_->first_group]; }

  const CpuKernels& kernels_;
  const Scales* const scales_;
  const Encoding encoding_;
  const format::NarrowFloat* const narrow_;
  const bool plain_;
  const format::GroupGrid grid_;
  Tile tile_;
};

// Distributions are monotonic, so only the extreme words of each group need their values.
void AmaxFromWords(const CpuKernels& kernels, const format::GroupGrid& grid, const Stretch& stretch,
                   const AmaxTable& table) {
  const uint64_t first_group = GroupAt(grid, stretch.range.begin).group;
  // Groups are first met in rising order, except that a stretch which starts in mid-line may come
  // back to the start of its band of blocks.
  const uint64_t base = first_group - first_group % grid.groups_across;
  std::vector<uint32_t> words;  // The least and the greatest of each group.
  Tile tile;
  for (uint64_t first = stretch.range.begin; first < stretch.range.end; first += kTileElements) {
    const size_t count = std::min<uint64_t>(kTileElements, stretch.range.end - first);
    stretch.reader->NextWords(count, tile);
    ForEachGroupRun(grid, first, count, [&](uint64_t group, size_t offset, size_t length) {
      const size_t at = 2 * (group - base);
      while (words.size() <= at) words.insert(words.end(), {UINT32_MAX, 0});
      const WordExtremes extremes = kernels.extremes(tile.bits + offset, length);
      words[at] = std::min(words[at], extremes.least);
      words[at + 1] = std::max(words[at + 1], extremes.most);
    });
  }
  const format::Distribution& distribution = *stretch.reader->source().distribution();
  for (size_t at = 0; at < words.size(); at += 2) {
    if (words[at] > words[at + 1]) continue;
    for (const uint32_t word : {words[at], words[at + 1]}) {
      table.Raise(base + at / 2,
                  format::MagnitudeBits(ValueOf(format::kQuantileTable, distribution, word)));
    }
  }
}

absl::Status AmaxFromValues(const CpuKernels& kernels, const format::GroupGrid& grid,
                            const Stretch& stretch, const AmaxTable& table) {
  Tile tile;
  return ForEachTile(stretch.range, [&](Range elements) {
    SAMESEED_RETURN_IF_ERROR(stretch.Read(elements, tile, tile.bits));
    for (size_t i = 0; i < elements.size(); ++i) tile.bits[i] &= ~format::kSignBit;
    ForEachGroupRun(grid, elements.begin, elements.size(),
                    [&](uint64_t group, size_t offset, size_t length) {
                      table.Raise(group, kernels.extremes(tile.bits + offset, length).most);
                    });
    return absl::OkStatus();
  });
}

using TileBytes = std::array<uint8_t, kTileElements * sizeof(double)>;

absl::Status HashConstants(const CpuKernels& kernels, const Piece& piece, Checksum& checksum) {
  const Task& task = *piece.task;
  Encoder encoder(kernels, piece);
  alignas(64) TileBytes element;
  checksum = {};
  for (const Patch& patch : piece.patches()) {
    const Range range = patch.map.TargetHull();
    TileReader reader(kernels, piece, patch);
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
      HashesWithoutGenerating(task)) {
    return HashConstants(kernels, piece, *checksum);
  }
  Encoder encoder(kernels, piece);
  Hasher hasher(task.region, piece.range.begin);
  alignas(64) TileBytes spare;
  const auto emit = [&](Range range, auto write) {
    return ForEachTile(range, [&](Range elements) {
      uint8_t* bytes = out != nullptr && elements.size() % kKernelStride == 0 ? out : spare.data();
      SAMESEED_RETURN_IF_ERROR(write(elements, bytes));
      if (checksum != nullptr) hasher.Update(bytes, elements.size());
      if (out == nullptr) return absl::OkStatus();
      const uint64_t size = task.BytesOf(elements.size());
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
          : emit(piece.range, std::bind_front(&Encoder::WriteScales, &encoder)));
  if (checksum != nullptr) *checksum = hasher.Finish();
  return absl::OkStatus();
}

}  // namespace

bool HashesWithoutGenerating(const Task& task) {
  const Values& values = task.values();
  return !values.Any(std::not_fn(&Source::Is<init::Constant>)) && values.contiguous() &&
         !task.encoding().scaled() && Runs(task.region.shape, task.region.slice).contiguous();
}

absl::Status CpuBackend::Fill(const Piece& piece, uint8_t* out, Checksum* checksum) {
  return InDefaultFloatEnvironment([&] { return FillTiles(kernels_, piece, out, checksum); });
}

absl::Status CpuBackend::FindAmax(const Piece& piece, const AmaxTable& table) {
  const format::GroupGrid grid = piece.task->grid();
  const auto search = [&](const Stretch& stretch) {
    if (stretch.reader == nullptr || !stretch.reader->source().values_follow_words()) {
      return AmaxFromValues(kernels_, grid, stretch, table);
    }
    AmaxFromWords(kernels_, grid, stretch, table);
    return absl::OkStatus();
  };
  return InDefaultFloatEnvironment([&] { return ForEachStretch(kernels_, piece, search); });
}

}  // namespace sameseed
