// Element types, and the ways to scale those of 8 bits or fewer.
#ifndef SAMESEED_CORE_PLAN_DTYPE_H_
#define SAMESEED_CORE_PLAN_DTYPE_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "core/format/rounding.h"
#include "core/format/scaling.h"

namespace sameseed {

// The numbers are those of sameseed.v1.Dtype.
enum class Dtype : uint8_t {
  kF32 = 1,
  kBf16,
  kF16,
  kF64,
  kU32,
  kI64,
  kI32,
  kU8,
  kBool,
  kF8E4m3fn,
  kF8E5m2,
  kF8E4m3fnuz,
  kF8E5m2fnuz,
  kF4E2m1fn,  // No stored tensor has it: its values go in pairs, as u8.
  kI4,        // Nor this: its values go in eights, as i32. They are rounded f32 values, not exact.
};

struct DtypeInfo {
  bool is_integer() const { return most != 0; }
  bool is_fp8() const { return narrow != nullptr && bits == 8; }
  bool takes_scaling() const { return narrow != nullptr && bits <= 8; }

  Dtype dtype;
  absl::string_view name;         // As reports and digests spell it.
  absl::string_view long_name;    // As NumPy and PyTorch do.
  absl::string_view safetensors;  // Empty if no stored tensor has this dtype.
  absl::string_view npy;          // Empty if NumPy has no such type.
  uint32_t bits;                  // Of one element. BytesOf, in encoding.h, gives sizes in bytes.
  const format::NarrowFloat* narrow = nullptr;
  int64_t least = 0;  // The range of an integer type.
  int64_t most = 0;
};

absl::Span<const DtypeInfo> AllDtypes();
const DtypeInfo& Info(Dtype dtype);

// Takes the usual spellings: bf16, BF16, bfloat16, torch.bfloat16.
absl::StatusOr<Dtype> ParseDtype(absl::string_view text);

// The name of a dtype that a computed buffer may have: ours, and some that we never make.
absl::StatusOr<absl::string_view> ParseBufferDtype(absl::string_view text);

// The code of value `index` of 4-bit values, of which the even ones are in the low halves of bytes.
inline uint32_t NibbleAt(const uint8_t* bytes, uint64_t index) {
  return bytes[index / 2] >> (index % 2 * 4) & 15;
}

// The value of element `index` of stored bytes. An i64 beyond 2^53 is rounded.
double DecodeElement(Dtype dtype, const uint8_t* bytes, uint64_t index = 0);

// The exact value of one stored element of an integer dtype.
int64_t DecodeInteger(Dtype dtype, const uint8_t* bytes, uint64_t index = 0);

// The numbers are those of sameseed.v1.Scaling.
enum class Scaling : uint8_t {
  kNone,
  kTensor,
  kRow,
  kBlock,
  kUe8m0 = 6,
  kUe8m0Row,
  kUe8m0Block,
  kCompressed,
  kCompressedRow,
  kCompressedBlock,
  kMx,
  kMxRceil,
  kMxCompressed,
  kNvfp4,
  kNvfp4Compressed,
  kMxBlocks,
  kGroup32Bf16,
  kGroup32F16,
  kGroup32F32,
  kGroup128Bf16,
  kGroup128F16,
  kGroup128F32,
};

struct ScalingInfo {
  enum Groups : uint8_t { kTensor, kRows, kBlocks, kOf32, kOf16, kOf128 };

  // The dtypes that it can scale, as a set of bits.
  enum Takes : uint8_t { kFp8 = 1, kFp4 = 2, kFp8OrFp4 = 3, kInt4 = 4 };

  Scaling scaling;
  absl::string_view name;
  Takes takes = kFp8;
  Groups groups = kTensor;
  format::ScaleRule rule = format::ScaleRule::kDynamic;
  Dtype dtype = Dtype::kF32;  // Of the scales.
  // What the names of the scales, and of any global scale, end in.
  absl::string_view ending = "_scale";
  absl::string_view global_ending;
};

// The first is kNone.
absl::Span<const ScalingInfo> AllScalings();
const ScalingInfo& Info(Scaling scaling);

absl::string_view Name(Scaling scaling);
absl::StatusOr<Scaling> ParseScaling(absl::string_view text);

}  // namespace sameseed

#endif  // SAMESEED_CORE_PLAN_DTYPE_H_
