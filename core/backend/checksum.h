// CRC-64/XZ of a slice's bytes, and the slice's share of the whole tensor's CRC.
#ifndef SAMESEED_CORE_BACKEND_CHECKSUM_H_
#define SAMESEED_CORE_BACKEND_CHECKSUM_H_

#include <array>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "core/format/crc64.h"
#include "core/index/runs.h"
#include "core/plan/encoding.h"

namespace sameseed {

struct Checksum {
  bool operator==(const Checksum&) const = default;

  // Adds the checksum of a piece, which ends `bytes_after` bytes before the whole does. Pieces may
  // be added in any order.
  void Add(const Checksum& piece, uint64_t bytes_after);

  uint64_t crc64 = 0;
  uint64_t share = 0;
};

const format::CrcPowers& CrcPowers();

// Continues the CRC `before` over `bytes`.
uint64_t Crc64(absl::string_view bytes, uint64_t before = 0);

// The checksum of elements `range` of a region, from the raw CRC of their bytes side by side and
// the raw CRC of the owned ones at their places in the whole tensor.
Checksum FromRawCrcs(const Region& region, Range range, uint64_t local, uint64_t global);

// The share of a slice of a whole tensor, from the crc64 of the slice's bytes. Empty unless those
// bytes lie side by side in the tensor.
std::optional<uint64_t> ShareFromCrc(const Region& whole, const Slice& slice, uint64_t crc64);

// Checksums consecutive elements of a region, reading each byte once. The region must outlive it.
class Hasher {
 public:
  Hasher(const Region& region, uint64_t first_element);
  // For elements that lie as `runs` say, in rising order, within a region that is their hull.
  Hasher(const Region& region, Runs runs, uint64_t first_element);
  Hasher(const Hasher&) = delete;
  Hasher& operator=(const Hasher&) = delete;

  void Update(const uint8_t* bytes, uint64_t elements);

  // The index of the next element.
  uint64_t position() const { return range_.end; }

  Checksum Finish();

  // The checksum of a range of a contiguous region in which every element is `element`, in time
  // that grows with the logarithm of its length.
  static Checksum OfRepeated(const Region& region, Range range, const uint8_t* element);

 private:
  void UpdateRuns(const uint8_t* bytes, uint64_t elements);
  void UpdateShortRuns(const uint8_t* bytes, uint64_t elements);
  template <size_t kSize>
  uint64_t FoldWords(uint64_t crc, const uint8_t* bytes, const RunWalker::Repeats& runs);
  void UpdateOwned(const uint8_t* bytes, uint64_t elements);
  uint64_t Bytes(uint64_t elements) const { return BytesOf(region_.dtype, elements); }
  void CloseRun();
  uint64_t Shift(uint64_t crc, uint64_t elements, bool recurring);

  const Region& region_;
  const Runs runs_;
  const bool owns_all_;
  RunWalker walker_;
  Range range_;
  Range run_;  // The global indices of the run being read.
  uint64_t run_crc_ = 0;
  uint64_t local_crc_ = 0;
  uint64_t global_crc_ = 0;
  uint64_t global_end_ = 0;  // How far into the whole tensor `global_crc_` reaches.
  std::vector<std::pair<uint64_t, format::CrcFactor>> factors_;
  // The products of each byte of a CRC with the factor of the innermost stride. Often empty.
  std::vector<std::array<uint64_t, 256>> stride_factor_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_BACKEND_CHECKSUM_H_
