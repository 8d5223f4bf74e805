#include "core/backend/checksum.h"

#include <bit>
#include <cstring>

#include "core/backend/raw_crc.h"

namespace sameseed {
namespace {

uint64_t ShiftBytes(uint64_t crc, uint64_t bytes) {
  return crc == 0 ? 0 : format::CrcShift(CrcPowers(), crc, bytes);
}

uint64_t CrcOfZeros(uint64_t bytes) { return ~ShiftBytes(UINT64_MAX, bytes); }

bool Contains(const Slice& slice, const Shape& coordinates) {
  for (size_t axis = 0; axis < slice.size(); ++axis) {
    if (coordinates[axis] < slice[axis].begin || coordinates[axis] >= slice[axis].end) return false;
  }
  return true;
}

}  // namespace

void Checksum::Add(const Checksum& piece, uint64_t bytes_after) {
  crc64 ^= ShiftBytes(piece.crc64, bytes_after);
  share ^= piece.share;
}

const format::CrcPowers& CrcPowers() {
  static const format::CrcPowers kPowers = format::MakeCrcPowers();
  return kPowers;
}

uint64_t Crc64(absl::string_view bytes, uint64_t before) {
  return ~RawCrc(~before, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

Checksum FromRawCrcs(const Region& region, Range range, uint64_t local, uint64_t global) {
  if (range.size() == 0) return {};
  const uint64_t zeros = CrcOfZeros(BytesOf(region.dtype, range.size()));
  if (!region.carries_share) return {local ^ zeros, 0};
  if (range.begin == 0 && Contains(region.owned, Shape(region.shape.size(), 0))) {
    const uint64_t elements = Elements(region.shape);
    global ^= elements == range.size() ? zeros : CrcOfZeros(BytesOf(region.dtype, elements));
  }
  return {local ^ zeros, global};
}

std::optional<uint64_t> ShareFromCrc(const Region& whole, const Slice& slice, uint64_t crc64) {
  const Runs runs(whole.shape, slice);
  if (!runs.contiguous()) return std::nullopt;
  const uint64_t first = runs.GlobalOf(0);
  const uint64_t after = Elements(whole.shape) - first - Elements(slice);
  const uint64_t raw = crc64 ^ CrcOfZeros(BytesOf(whole.dtype, Elements(slice)));
  return ShiftBytes(raw, BytesOf(whole.dtype, after)) ^
         (first == 0 ? CrcOfZeros(whole.bytes()) : 0);
}

Hasher::Hasher(const Region& region, uint64_t first_element)
    : Hasher(region, Runs(region.shape, region.slice), first_element) {}

Hasher::Hasher(const Region& region, Runs runs, uint64_t first_element)
    : region_(region),
      runs_(std::move(runs)),
      owns_all_(region.owned == region.slice),
      walker_(runs_, first_element),
      range_{first_element, first_element} {}

void Hasher::Update(const uint8_t* bytes, uint64_t elements) {
  if (!owns_all_) {
    UpdateOwned(bytes, elements);
  } else if (runs_.contiguous() || Bytes(runs_.run_length()) >= 256) {
    UpdateRuns(bytes, elements);
  } else {
    UpdateShortRuns(bytes, elements);
  }
  range_.end += elements;
}

void Hasher::UpdateRuns(const uint8_t* bytes, uint64_t elements) {
  while (elements > 0) {
    const Range next = walker_.Next(elements);
    if (next.begin != run_.end) {
      CloseRun();
      run_.begin = next.begin;
    }
    run_.end = next.end;
    const uint64_t size = Bytes(next.size());
    run_crc_ = RawCrc(run_crc_, bytes, size);
    bytes += size;
    elements -= next.size();
  }
}

// A raw CRC of up to 8 bytes is their XOR with the CRC before, moved on by their size. So between
// one such run and the next there is just one multiplication.
template <size_t kSize>
uint64_t Hasher::FoldWords(uint64_t crc, const uint8_t* bytes, const RunWalker::Repeats& runs) {
  if (stride_factor_.empty()) {
    const format::CrcFactor nibbles =
        format::MakeCrcFactor(ShiftBytes(format::kCrcOne, Bytes(runs.stride)));
    stride_factor_.resize(8);
    for (size_t i = 0; i < size_t{8} * 256; ++i) {
      stride_factor_[i / 256][i % 256] =
          nibbles.product[i / 256 * 2][i % 16] ^ nibbles.product[i / 256 * 2 + 1][i / 16 % 16];
    }
  }
  const std::array<uint64_t, 256>* table = stride_factor_.data();
  for (uint64_t run = 0;; bytes += kSize) {
    uint64_t word = 0;
    std::memcpy(&word, bytes, kSize);
    word ^= crc;
    if (++run == runs.count) return ShiftBytes(word, kSize);
    const auto pair = [&](int byte) {
      return table[byte][word >> (8 * byte) & 255] ^ table[byte + 1][word >> (8 * byte + 8) & 255];
    };
    crc = (pair(0) ^ pair(2)) ^ (pair(4) ^ pair(6));
  }
}

// Reading the bytes twice costs less here than joining each run's CRC to two others.
void Hasher::UpdateShortRuns(const uint8_t* bytes, uint64_t elements) {
  local_crc_ = RawCrc(local_crc_, bytes, Bytes(elements));
  while (elements > 0) {
    const RunWalker::Repeats runs = walker_.NextRepeats(elements);
    const uint64_t size = Bytes(runs.length);
    uint64_t crc = Shift(global_crc_, runs.first - global_end_, true);
    if (size <= 8 && std::has_single_bit(size) && runs.count >= 128) {
      constexpr std::array kFolds = {&Hasher::FoldWords<1>, &Hasher::FoldWords<2>,
                                     &Hasher::FoldWords<4>, &Hasher::FoldWords<8>};
      crc = (this->*kFolds[std::countr_zero(size)])(crc, bytes, runs);
    } else {
      for (uint64_t i = 0; i < runs.count; ++i)
        crc = RawCrc(i == 0 ? crc : Shift(crc, runs.stride - runs.length, true), bytes + i * size,
                     size);
    }
    global_crc_ = crc;
    global_end_ = runs.first + (runs.count - 1) * runs.stride + runs.length;
    bytes += runs.count * size;
    elements -= runs.count * runs.length;
  }
}

// Only scales come here, and they are few.
void Hasher::UpdateOwned(const uint8_t* bytes, uint64_t elements) {
  local_crc_ = RawCrc(local_crc_, bytes, Bytes(elements));
  if (Elements(region_.owned) == 0) return;
  for (uint64_t i = 0; i < elements; ++i) {
    const Range next = walker_.Next(1);
    if (!Contains(region_.owned, Coordinates(region_.shape, next.begin))) continue;
    global_crc_ = Shift(global_crc_, next.begin - global_end_, false);
    global_crc_ = RawCrc(global_crc_, bytes + Bytes(i), Bytes(1));
    global_end_ = next.end;
  }
}

void Hasher::CloseRun() {
  if (run_.size() == 0) return;
  const bool recurring = run_.size() == runs_.run_length();
  local_crc_ = Shift(local_crc_, run_.size(), recurring) ^ run_crc_;
  global_crc_ = Shift(global_crc_, run_.end - global_end_, recurring) ^ run_crc_;
  global_end_ = run_.end;
  run_crc_ = 0;
  run_.begin = run_.end;
}

// Whole runs lie at one of a few distances from each other, one for each axis, so each of those
// earns a table.
uint64_t Hasher::Shift(uint64_t crc, uint64_t elements, bool recurring) {
  if (crc == 0 || !recurring) return ShiftBytes(crc, Bytes(elements));
  for (const auto& [distance, factor] : factors_) {
    if (distance == elements) return format::CrcMultiply(factor, crc);
  }
  factors_.emplace_back(elements,
                        format::MakeCrcFactor(ShiftBytes(format::kCrcOne, Bytes(elements))));
  return format::CrcMultiply(factors_.back().second, crc);
}

Checksum Hasher::Finish() {
  CloseRun();
  return FromRawCrcs(region_, range_, local_crc_,
                     Shift(global_crc_, Elements(region_.shape) - global_end_, false));
}

Checksum Hasher::OfRepeated(const Region& region, Range range, const uint8_t* element) {
  const uint64_t size = BytesOf(region.dtype, 1);
  uint64_t crc = 0;
  uint64_t block = RawCrc(0, element, size);  // Of 1, 2, 4... elements.
  uint64_t factor = ShiftBytes(format::kCrcOne, size);
  for (uint64_t count = range.size(); count != 0 && block != 0; count >>= 1) {
    if ((count & 1) != 0) crc = format::CrcMultiply(crc, factor) ^ block;
    block ^= format::CrcMultiply(block, factor);
    factor = format::CrcMultiply(factor, factor);
  }
  const uint64_t end = Runs(region.shape, region.slice).GlobalOf(0) + range.end;
  return FromRawCrcs(region, range, crc, ShiftBytes(crc, (Elements(region.shape) - end) * size));
}

}  // namespace sameseed
