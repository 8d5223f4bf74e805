// The CPU's search for the greatest magnitude in each scaling group.
#include <algorithm>
#include <array>
#include <vector>

#include "core/backend/cpu/cpu_backend.h"
#include "core/backend/cpu/stretches.h"
#include "core/base/float_environment.h"

namespace sameseed {
namespace {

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
  Tile tile = {};
  return ForEachTile(stretch.range, [&](Range elements) {
    SAMESEED_RETURN_IF_ERROR(stretch.Read(elements, tile, tile.bits));
    for (size_t i = 0; i < elements.size(); ++i) tile.bits[i] &= ~format::kSignBit;
    if (AreSmallGroups(grid, elements)) {
      std::array<uint32_t, kTileElements / 16> least;
      std::array<uint32_t, kTileElements / 16> most;
      const size_t groups = elements.size() / grid.group_width;
      kernels.run_extremes(tile.bits, groups, grid.group_width, least.data(), most.data());
      std::copy_n(most.data(), groups,
                  &table.bits[elements.begin / grid.group_width - table.first_group]);
      return absl::OkStatus();
    }
    ForEachGroupRun(grid, elements.begin, elements.size(),
                    [&](uint64_t group, size_t offset, size_t length) {
                      table.Raise(group, kernels.extremes(tile.bits + offset, length).most);
                    });
    return absl::OkStatus();
  });
}

// The same as AmaxFromWords, for a stretch that AreSmallGroups.
void AmaxOfSmallGroups(const CpuKernels& kernels, const format::GroupGrid& grid,
                       const Stretch& stretch, const AmaxTable& table) {
  constexpr size_t kMostGroups = kTileElements / 16;
  uint32_t* out = &table.bits[stretch.range.begin / grid.group_width - table.first_group];
  Tile tile = {};
  std::array<uint32_t, 2 * kMostGroups> ends = {};
  const size_t pitch = kTileElements / grid.group_width;
  for (uint64_t first = stretch.range.begin; first < stretch.range.end; first += kTileElements) {
    const size_t count = std::min<uint64_t>(kTileElements, stretch.range.end - first);
    const size_t groups = count / grid.group_width;
    stretch.reader->NextWords(count, tile);
    kernels.run_extremes(tile.bits, groups, grid.group_width, ends.data(), &ends[pitch]);
    kernels.values(*stretch.reader->source().distribution(), ends.data(), 2 * pitch, tile.bits);
    // A fixed count lets the compiler vectorize this.
    for (size_t i = 0; i < groups; i += 16) {
      const uint32_t* least = tile.bits + i;
      for (size_t k = 0; k < 16; ++k) {
        ends[i + k] =
            std::max<int32_t>(least[k] & ~format::kSignBit, least[pitch + k] & ~format::kSignBit);
      }
    }
    out = std::copy_n(ends.data(), groups, out);
  }
}

}  // namespace

absl::Status CpuBackend::FindAmax(const Piece& piece, const AmaxTable& table) {
  const format::GroupGrid grid = piece.task->grid();
  const auto search = [&](const Stretch& stretch) {
    if (!stretch.values_follow_words()) {
      return AmaxFromValues(kernels_, grid, stretch, table);
    }
    (AreSmallGroups(grid, stretch.range) ? AmaxOfSmallGroups : AmaxFromWords)(kernels_, grid,
                                                                              stretch, table);
    return absl::OkStatus();
  };
  return InDefaultFloatEnvironment([&] { return ForEachStretch(kernels_, piece, search); });
}

}  // namespace sameseed
