// Walking through a piece's values: by stretches that one reader gives, by tiles, and by scaling
// groups.
#ifndef SAMESEED_CORE_BACKEND_CPU_STRETCHES_H_
#define SAMESEED_CORE_BACKEND_CPU_STRETCHES_H_

#include <algorithm>
#include <cstring>
#include <vector>

#include "core/backend/cpu/gather.h"
#include "core/backend/cpu/tile_reader.h"
#include "core/base/status.h"

namespace sameseed {

// Whether these values are whole groups of 16, 32 or 128, which kernels take many at a time.
inline bool AreSmallGroups(const format::GroupGrid& grid, Range values) {
  const uint64_t width = grid.group_width;
  return (width == 16 || width == 32 || width == 128) && grid.group_height == 1 &&
         grid.column_phase == 0 && ((grid.width | values.begin | values.end) & (width - 1)) == 0;
}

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

// Consecutive values of a piece, and where they come from: a reader, or else memory that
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

  bool values_follow_words() const {
    return reader != nullptr && reader->source().values_follow_words();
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

// Calls visit(stretch) in order, until one fails. No stretch splits a stored element.
template <typename Visit>
absl::Status ForEachStretch(const CpuKernels& kernels, const Piece& piece, Visit visit) {
  const Task& task = *piece.task;
  const Dtype dtype = PlainDtype(task.encoding());
  if (const GatheredValues* made = piece.gathered.get()) {
    const Range range = task.Unpacked(piece.range);
    const uint8_t* bytes = made->bytes.get() + BytesOf(dtype, range.begin - made->range.begin);
    return visit(Stretch{range, nullptr, bytes, dtype});
  }
  for (Range left = task.Unpacked(piece.range); left.size() > 0;) {
    const Range chunk = {left.begin, std::min(left.begin + format::kChunkElements, left.end)};
    left.begin = chunk.end;
    const std::vector<Patch> patches = task.values().PatchesIn(task.slice, chunk);
    const auto in_order = [&](const Patch& patch) {
      return ReadsInOrder(patch) && patch.map.target % task.packing() == 0;
    };
    if (std::ranges::all_of(patches, in_order)) {
      for (const Patch& patch : patches) {
        TileReader reader(kernels, Reading::Of(piece, patch.source), patch.map);
        SAMESEED_RETURN_IF_ERROR(visit(Stretch{patch.map.TargetHull(), &reader}));
      }
      continue;
    }
    thread_local std::vector<uint8_t> gathered;
    gathered.resize(std::max<size_t>(gathered.size(), BytesOf(dtype, chunk.size())));
    for (const Patch& patch : patches) {
      SAMESEED_RETURN_IF_ERROR(Gather(kernels, Reading::Of(piece, patch.source), patch.map,
                                      chunk.begin, gathered.data()));
    }
    SAMESEED_RETURN_IF_ERROR(visit(Stretch{chunk, nullptr, gathered.data(), dtype}));
  }
  return absl::OkStatus();
}

}  // namespace sameseed

#endif  // SAMESEED_CORE_BACKEND_CPU_STRETCHES_H_
