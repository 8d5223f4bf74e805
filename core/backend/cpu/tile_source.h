// The unscaled f32 values of a piece, a cache-sized tile at a time.
#ifndef SAMESEED_CORE_BACKEND_CPU_TILE_SOURCE_H_
#define SAMESEED_CORE_BACKEND_CPU_TILE_SOURCE_H_

#include <cstdint>

#include "absl/status/status.h"
#include "core/backend/backend.h"
#include "core/backend/cpu/kernels.h"
#include "core/spec/layout.h"

namespace sameseed {

// Small enough that a tile's words and its output stay in the first-level cache together.
inline constexpr size_t kTileElements = 2048;

// Has room for kernels that work in whole strides, even from an unaligned start.
struct Tile {
  alignas(64) uint32_t bits[kTileElements + 2 * kKernelStride];
};

// Each call moves on by `count` elements, at most kTileElements. The piece must outlive it.
class TileSource {
 public:
  TileSource(const CpuKernels& kernels, const Piece& piece);
  TileSource(const TileSource&) = delete;
  TileSource& operator=(const TileSource&) = delete;

  // Says where the next tile's bytes will be stored, so that the memory can be fetched early.
  void Expect(const uint8_t* out) { destination_ = reinterpret_cast<uintptr_t>(out); }

  // For a random plan.
  void NextWords(size_t count, Tile& tile);

  // For a floating-point plan: the initializer's values, after any steps.
  absl::Status NextValues(size_t count, Tile& tile);

  // For an integer constant or literal: the stored bytes.
  void NextIntegers(size_t count, uint8_t* out);

 private:
  void LongRunWords(Range run, uint32_t* out, uintptr_t destination) const;
  void ShortRunWords(size_t count, uint32_t* out);
  void FixedValues(Range run, uint32_t* out) const;
  absl::Status ApplySteps(size_t count, Tile& tile) const;

  const CpuKernels& kernels_;
  const Piece& piece_;
  const Plan& plan_;
  const Layout layout_;
  RunWalker walker_;
  uint64_t values_done_ = 0;
  uintptr_t destination_ = reinterpret_cast<uintptr_t>(this);
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_BACKEND_CPU_TILE_SOURCE_H_
