// The values of a piece before they are encoded, a cache-sized tile at a time.
#ifndef SAMESEED_CORE_BACKEND_CPU_TILE_READER_H_
#define SAMESEED_CORE_BACKEND_CPU_TILE_READER_H_

#include <cstdint>

#include "absl/status/status.h"
#include "core/backend/backend.h"
#include "core/backend/cpu/kernels.h"
#include "core/index/runs.h"

namespace sameseed {

// Small enough that a tile's words and its output stay in the first-level cache together.
inline constexpr size_t kTileElements = 2048;

// Has room for kernels that work in whole strides, even from an unaligned start.
struct Tile {
  alignas(64) uint32_t bits[kTileElements + 2 * kKernelStride];
};

// The dtype of the values that a reader gives: f32, or else the exact dtype that they are stored
// in.
Dtype PlainDtype(Encoding encoding);

// A source, and what reading it takes besides.
struct Reading {
  // For one of the sources of a piece of values.
  static Reading Of(const Piece& piece, uint32_t source);

  const Source* source;
  const Table* table;      // Null unless the source needs one.
  Encoding encoding;       // The values must fit in it.
  absl::string_view name;  // The tensor's, for errors.
};

// Each call moves on by `count` elements, at most kTileElements. Not thread-safe.
class TileReader {
 public:
  // Reads a map's sources, along its axes in the order that they have.
  TileReader(const CpuKernels& kernels, const Reading& reading, const IndexMap& map);
  TileReader(const TileReader&) = delete;
  TileReader& operator=(const TileReader&) = delete;

  const Source& source() const { return source_; }

  // Says where the next tile's bytes will be stored, so that the memory can be fetched early.
  void Expect(const uint8_t* out) { destination_ = reinterpret_cast<uintptr_t>(out); }

  // For a source with a distribution.
  void NextWords(size_t count, Tile& tile);

  // Writes values, after any steps, in the PlainDtype. `out` has room for whole strides, and may be
  // the tile, which is used as scratch space.
  absl::Status Next(size_t count, Tile& tile, void* out);

 private:
  void LongRunWords(Range run, uint32_t* out, uintptr_t destination) const;
  void ShortRunWords(size_t count, uint32_t* out);
  void FixedValues(Range run, uint32_t* out) const;
  void NextIntegers(size_t count, uint8_t* out);
  // Finds which element of a tile a step fails at.
  absl::Status ExplainSteps(size_t count, const Tile& tile) const;

  const CpuKernels& kernels_;
  const Encoding encoding_;
  const absl::string_view name_;
  const Source& source_;
  const Table* const table_;
  const Runs runs_;
  RunWalker walker_;
  uint64_t done_ = 0;
  uintptr_t destination_ = reinterpret_cast<uintptr_t>(this);
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_BACKEND_CPU_TILE_READER_H_
