#include "core/plan/dtype.h"

#include <array>
#include <cstring>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

constexpr std::array<DtypeInfo, 15> kDtypes = {{
    {Dtype::kF32, "f32", "float32", "F32", "<f4", 32},
    {Dtype::kBf16, "bf16", "bfloat16", "BF16", "", 16, &format::kBf16},
    {Dtype::kF16, "f16", "float16", "F16", "<f2", 16, &format::kF16},
    {Dtype::kF64, "f64", "float64", "F64", "<f8", 64},
    {Dtype::kU32, "u32", "uint32", "U32", "<u4", 32, nullptr, 0, UINT32_MAX},
    {Dtype::kI64, "i64", "int64", "I64", "<i8", 64, nullptr, INT64_MIN, INT64_MAX},
    {Dtype::kI32, "i32", "int32", "I32", "<i4", 32, nullptr, INT32_MIN, INT32_MAX},
    {Dtype::kU8, "u8", "uint8", "U8", "|u1", 8, nullptr, 0, UINT8_MAX},
    {Dtype::kBool, "bool", "bool", "BOOL", "|b1", 8, nullptr, 0, 1},
    {Dtype::kF8E4m3fn, "f8_e4m3fn", "float8_e4m3fn", "F8_E4M3", "", 8, &format::kF8E4m3fn},
    {Dtype::kF8E5m2, "f8_e5m2", "float8_e5m2", "F8_E5M2", "", 8, &format::kF8E5m2},
    {Dtype::kF8E4m3fnuz, "f8_e4m3fnuz", "float8_e4m3fnuz", "F8_E4M3FNUZ", "", 8,
     &format::kF8E4m3fnuz},
    {Dtype::kF8E5m2fnuz, "f8_e5m2fnuz", "float8_e5m2fnuz", "F8_E5M2FNUZ", "", 8,
     &format::kF8E5m2fnuz},
    {Dtype::kF4E2m1fn, "f4_e2m1fn", "float4_e2m1fn", "", "", 4, &format::kF4E2m1fn},
    {Dtype::kI4, "i4", "int4", "", "", 4, &format::kI4},
}};

constexpr std::array<std::pair<absl::string_view, Dtype>, 10> kNicknames = {{
    {"f4", Dtype::kF4E2m1fn},
    {"f4_e2m1", Dtype::kF4E2m1fn},
    {"f4_e2m1fn_x2", Dtype::kF4E2m1fn},
    {"float4_e2m1fn_x2", Dtype::kF4E2m1fn},
    {"half", Dtype::kF16},
    {"single", Dtype::kF32},
    {"float", Dtype::kF32},
    {"double", Dtype::kF64},
    {"long", Dtype::kI64},
    {"bool_", Dtype::kBool},
}};

using Rule = format::ScaleRule;

constexpr std::array<ScalingInfo, 22> kScalings = {{
    {Scaling::kNone, "none"},
    {Scaling::kTensor, "dynamic"},
    {Scaling::kRow, "dynamic:row", ScalingInfo::kFp8, ScalingInfo::kRows},
    {Scaling::kBlock, "dynamic:block", ScalingInfo::kFp8, ScalingInfo::kBlocks, Rule::kDynamic,
     Dtype::kF32, "_scale_inv"},
    {Scaling::kUe8m0, "ue8m0", ScalingInfo::kFp8, ScalingInfo::kTensor, Rule::kPowerOfTwo},
    {Scaling::kUe8m0Row, "ue8m0:row", ScalingInfo::kFp8, ScalingInfo::kRows, Rule::kPowerOfTwo},
    {Scaling::kUe8m0Block, "ue8m0:block", ScalingInfo::kFp8, ScalingInfo::kBlocks,
     Rule::kPowerOfTwo, Dtype::kF32, "_scale_inv"},
    {Scaling::kCompressed, "compressed", ScalingInfo::kFp8, ScalingInfo::kTensor,
     Rule::kCompressed},
    {Scaling::kCompressedRow, "compressed:row", ScalingInfo::kFp8, ScalingInfo::kRows,
     Rule::kCompressed},
    {Scaling::kCompressedBlock, "compressed:block", ScalingInfo::kFp8, ScalingInfo::kBlocks,
     Rule::kCompressed},
    {Scaling::kMx, "mx", ScalingInfo::kFp8OrFp4, ScalingInfo::kOf32, Rule::kMxFloor, Dtype::kU8},
    {Scaling::kMxRceil, "mx:rceil", ScalingInfo::kFp8OrFp4, ScalingInfo::kOf32, Rule::kMxRceil,
     Dtype::kU8},
    {Scaling::kMxCompressed, "mx:compressed", ScalingInfo::kFp8OrFp4, ScalingInfo::kOf32,
     Rule::kMxCompressed, Dtype::kU8},
    {Scaling::kNvfp4, "nvfp4", ScalingInfo::kFp4, ScalingInfo::kOf16, Rule::kNvfp4,
     Dtype::kF8E4m3fn, "_scale", "_scale_2"},
    {Scaling::kNvfp4Compressed, "nvfp4:compressed", ScalingInfo::kFp4, ScalingInfo::kOf16,
     Rule::kNvfp4Compressed, Dtype::kF8E4m3fn, "_scale", "_global_scale"},
    {Scaling::kMxBlocks, "mx:blocks", ScalingInfo::kFp4, ScalingInfo::kOf32, Rule::kMxFloor,
     Dtype::kU8, "_scales"},
    {Scaling::kGroup32Bf16, "group32:bf16", ScalingInfo::kInt4, ScalingInfo::kOf32,
     Rule::kCompressedBf16, Dtype::kBf16},
    {Scaling::kGroup32F16, "group32:f16", ScalingInfo::kInt4, ScalingInfo::kOf32,
     Rule::kCompressedF16, Dtype::kF16},
    {Scaling::kGroup32F32, "group32:f32", ScalingInfo::kInt4, ScalingInfo::kOf32, Rule::kCompressed,
     Dtype::kF32},
    {Scaling::kGroup128Bf16, "group128:bf16", ScalingInfo::kInt4, ScalingInfo::kOf128,
     Rule::kCompressedBf16, Dtype::kBf16},
    {Scaling::kGroup128F16, "group128:f16", ScalingInfo::kInt4, ScalingInfo::kOf128,
     Rule::kCompressedF16, Dtype::kF16},
    {Scaling::kGroup128F32, "group128:f32", ScalingInfo::kInt4, ScalingInfo::kOf128,
     Rule::kCompressed, Dtype::kF32},
}};

template <typename T>
T Load(const uint8_t* bytes, uint64_t index) {
  T value;
  std::memcpy(&value, bytes + index * sizeof(value), sizeof(value));
  return value;
}

// We never write inf or NaN, but other people's files may hold them.
double DecodeNarrow(const format::NarrowFloat& type, uint32_t code) {
  const uint32_t sign = 1U << (type.width - 1);
  const uint32_t greatest = format::RoundTo(type, type.max);
  const uint32_t magnitude = code & (sign - 1);
  if (magnitude <= greatest && (code != sign || type.negative_zero)) {
    return format::Widen(type, code);
  }
  const bool infinite = magnitude == greatest + 1 && magnitude != sign - 1;
  if (!infinite) return std::numeric_limits<double>::quiet_NaN();
  return std::numeric_limits<double>::infinity() * ((code & sign) != 0 ? -1 : 1);
}

std::string Unadorned(absl::string_view text) {
  const std::string lower = absl::StrReplaceAll(
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(text)), {{"fp", "f"}, {"-", "_"}});
  absl::string_view name = lower;
  for (const char* module : {"torch.", "np.", "numpy.", "jnp.", "jax.numpy.", "ml_dtypes."}) {
    absl::ConsumePrefix(&name, module);
  }
  return std::string(name);
}

}  // namespace

absl::Span<const DtypeInfo> AllDtypes() { return kDtypes; }

const DtypeInfo& Info(Dtype dtype) { return kDtypes[static_cast<size_t>(dtype) - 1]; }

absl::StatusOr<Dtype> ParseDtype(absl::string_view text) {
  const std::string name = Unadorned(text);
  for (const DtypeInfo& info : kDtypes) {
    if (name == info.name || name == info.long_name ||
        (!name.empty() && absl::EqualsIgnoreCase(name, info.safetensors))) {
      return info.dtype;
    }
  }
  for (const auto& [nickname, dtype] : kNicknames) {
    if (name == nickname) return dtype;
  }
  if (name == "mxf8" || name == "mxf4" || name == "nvf4") {
    return BadInput(Excerpt(text), " is a dtype and a scaling together; use the dtype ",
                    name == "mxf8" ? "f8_e4m3fn" : "f4_e2m1fn", " with the scaling ",
                    name == "nvf4" ? "nvfp4" : "mx");
  }
  std::vector<absl::string_view> names;
  names.reserve(kDtypes.size());
  for (const DtypeInfo& info : kDtypes) names.push_back(info.name);
  return BadInput(UnknownName("dtype", text, names));
}

absl::StatusOr<absl::string_view> ParseBufferDtype(absl::string_view text) {
  static constexpr std::array<std::pair<absl::string_view, absl::string_view>, 9> kOthers = {
      {{"i8", "int8"},
       {"i16", "int16"},
       {"u16", "uint16"},
       {"u64", "uint64"},
       {"c32", "complex32"},
       {"c64", "complex64"},
       {"c128", "complex128"},
       {"f8_e8m0fnu", "float8_e8m0fnu"},
       {"f4_e2m1fn_x2", "float4_e2m1fn_x2"}}};
  const std::string typed = Unadorned(text);
  for (const auto& [name, long_name] : kOthers) {
    if (typed == name || typed == long_name) return name;
  }
  SAMESEED_ASSIGN_OR_RETURN(const Dtype dtype, ParseDtype(text));
  return Info(dtype).name;
}

double DecodeElement(Dtype dtype, const uint8_t* bytes, uint64_t index) {
  const DtypeInfo& info = Info(dtype);
  if (dtype == Dtype::kI4) return static_cast<double>(NibbleAt(bytes, index)) - 8;
  if (info.bits == 4) return Widen(*info.narrow, NibbleAt(bytes, index));
  if (info.narrow != nullptr) {
    return DecodeNarrow(*info.narrow,
                        info.bits == 16 ? Load<uint16_t>(bytes, index) : bytes[index]);
  }
  if (info.is_integer()) return static_cast<double>(DecodeInteger(dtype, bytes, index));
  return dtype == Dtype::kF32 ? Load<float>(bytes, index) : Load<double>(bytes, index);
}

int64_t DecodeInteger(Dtype dtype, const uint8_t* bytes, uint64_t index) {
  if (dtype == Dtype::kI64) return Load<int64_t>(bytes, index);
  if (dtype == Dtype::kI32) return Load<int32_t>(bytes, index);
  return dtype == Dtype::kU32 ? Load<uint32_t>(bytes, index) : bytes[index];
}

absl::Span<const ScalingInfo> AllScalings() { return kScalings; }

const ScalingInfo& Info(Scaling scaling) {
  // The proto has two numbers after kBlock's, for scalings that are refused.
  return kScalings[static_cast<size_t>(scaling) - (scaling > Scaling::kBlock ? 2 : 0)];
}

absl::string_view Name(Scaling scaling) { return Info(scaling).name; }

absl::StatusOr<Scaling> ParseScaling(absl::string_view text) {
  const std::string name = absl::StrReplaceAll(absl::AsciiStrToLower(text), {{" ", ""}});
  std::vector<absl::string_view> names;
  for (const ScalingInfo& info : kScalings) {
    if (name == info.name) return info.scaling;
    names.push_back(info.name);
  }
  if (name == "mx:floor") return Scaling::kMx;
  if (absl::StartsWith(name, "delayed") || absl::StartsWith(name, "static")) {
    return BadInput("Only supports dynamic scaling, since new weights have no history to take a ",
                    "scale from; use dynamic, dynamic:row or dynamic:block, not ", Excerpt(text));
  }
  return BadInput(UnknownName("scaling", text, names));
}

}  // namespace sameseed
