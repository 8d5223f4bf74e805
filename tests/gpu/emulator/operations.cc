#include "tests/gpu/emulator/operations.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <type_traits>
#include <unordered_map>
#include <utility>

namespace sameseed::emulator {
namespace {

using Table = std::unordered_map<std::string, Operation>;

template <typename T>
using BitsOf =
    std::conditional_t<sizeof(T) == 8, uint64_t,
                       std::conditional_t<sizeof(T) == 4, uint32_t,
                                          std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>>>;

template <typename T>
T Read(uint64_t bits) {
  return std::bit_cast<T>(static_cast<BitsOf<T>>(bits));
}

// Lifts a function of one lane, whose result is stored as an Out. Every lane is computed, so that
// the loop is a vector loop, and so the function must accept any bits.
template <typename Out, typename... In, typename Function>
Operation Lanewise(Function /*function*/) {
  return [](Lanes* registers, const Operands& operands, Mask mask) {
    Lanes result;
    [&]<size_t... kInput>(std::index_sequence<kInput...>) {
      for (uint32_t lane = 0; lane < kWarpSize; ++lane) {
        result[lane] = std::bit_cast<BitsOf<Out>>(
            static_cast<Out>(Function()(Read<In>(registers[operands[1 + kInput]][lane])...)));
      }
    }
    (std::index_sequence_for<In...>());
    Lanes& out = registers[operands[0]];
    if (mask == ~Mask{0}) {
      out = result;
      return;
    }
    for (; mask != 0; mask &= mask - 1)
      out[std::countr_zero(mask)] = result[std::countr_zero(mask)];
  };
}

// What any type has: moving, choosing and comparing.
template <typename T>
void AddCommon(Table& table, const std::string& type) {
  table["mov" + type] = Lanewise<T, T>(std::identity());
  table["selp" + type] =
      Lanewise<T, T, T, uint8_t>([](T a, T b, uint8_t p) { return p != 0 ? a : b; });
  table["setp.eq" + type] = Lanewise<bool, T, T>(std::equal_to());
  table["setp.ne" + type] = Lanewise<bool, T, T>([](T a, T b) { return a < b || a > b; });
  table["setp.lt" + type] = Lanewise<bool, T, T>(std::less());
  table["setp.le" + type] = Lanewise<bool, T, T>(std::less_equal());
  table["setp.gt" + type] = Lanewise<bool, T, T>(std::greater());
  table["setp.ge" + type] = Lanewise<bool, T, T>(std::greater_equal());
}

// A shift by the type's width or more is not wrapped.
template <typename T>
void AddShiftRight(Table& table, const std::string& type) {
  table["shr" + type] = Lanewise<T, T, uint32_t>([](T a, uint32_t bits) {
    return bits < 8 * sizeof(T) ? a >> bits : std::cmp_less(a, 0) ? ~T{0} : T{0};
  });
}

template <typename T>
void AddLogic(Table& table, const std::string& type) {
  AddCommon<T>(table, type);
  table["and" + type] = Lanewise<T, T, T>(std::bit_and());
  table["or" + type] = Lanewise<T, T, T>(std::bit_or());
  table["xor" + type] = Lanewise<T, T, T>(std::bit_xor());
}

template <typename T>
void AddBits(Table& table, const std::string& type) {
  AddLogic<T>(table, type);
  table["not" + type] = Lanewise<T, T>(std::bit_not());
  table["shl" + type] = Lanewise<T, T, uint32_t>(
      [](uint64_t a, uint32_t bits) { return bits < 8 * sizeof(T) ? a << bits : 0; });
  table["bfi" + type] = Lanewise<T, T, T, uint8_t, uint8_t>(
      [](uint64_t field, uint64_t into, uint8_t start, uint8_t length) {
        if (start >= 64) return into;
        const uint64_t place = (length >= 64 ? ~uint64_t{0} : (uint64_t{1} << length) - 1) << start;
        return (into & ~place) | (field << start & place);
      });
}

// Sums and products wrap, so they are worked out in 64 unsigned bits.
template <typename T>
void AddInteger(Table& table, const std::string& type) {
  AddCommon<T>(table, type);
  AddShiftRight<T>(table, type);
  table["add" + type] = Lanewise<T, T, T>(std::plus<uint64_t>());
  table["sub" + type] = Lanewise<T, T, T>(std::minus<uint64_t>());
  table["neg" + type] = Lanewise<T, T>(std::negate<uint64_t>());
  table["mul.lo" + type] = Lanewise<T, T, T>(std::multiplies<uint64_t>());
  table["mad.lo" + type] =
      Lanewise<T, T, T, T>([](uint64_t a, uint64_t b, uint64_t c) { return a * b + c; });
  table["min" + type] = Lanewise<T, T, T>([](T a, T b) { return std::min(a, b); });
  table["max" + type] = Lanewise<T, T, T>([](T a, T b) { return std::max(a, b); });
  if constexpr (sizeof(T) == 4) {
    table["mul.wide" + type] = Lanewise<uint64_t, T, T>(std::multiplies<uint64_t>());
    table["mad.wide" + type] = Lanewise<uint64_t, T, T, uint64_t>(
        [](uint64_t a, uint64_t b, uint64_t c) { return a * b + c; });
  }
  if constexpr (std::is_unsigned_v<T>) {
    table["div" + type] = Lanewise<T, T, T>([](T a, T b) { return b == 0 ? ~T{0} : a / b; });
  }
}

template <typename T>
void AddFloat(Table& table, const std::string& type) {
  AddCommon<T>(table, type);
  table["add.rn" + type] = Lanewise<T, T, T>(std::plus());
  table["sub.rn" + type] = Lanewise<T, T, T>(std::minus());
  table["mul.rn" + type] = Lanewise<T, T, T>(std::multiplies());
  table["div.rn" + type] = Lanewise<T, T, T>(std::divides());
  table["fma.rn" + type] = Lanewise<T, T, T, T>([](T a, T b, T c) { return std::fma(a, b, c); });
  table["rcp.rn" + type] = Lanewise<T, T>([](T a) { return 1 / a; });
  table["sqrt.rn" + type] = Lanewise<T, T>([](T a) { return std::sqrt(a); });
  table["neg" + type] = Lanewise<T, T>(std::negate());
  table["abs" + type] = Lanewise<T, T>([](T a) { return std::fabs(a); });
  // These two pass over a NaN, and put -0 below +0.
  table["min" + type] = Lanewise<T, T, T>(
      [](T a, T b) { return a < b || std::isnan(b) || (a == b && std::signbit(a)) ? a : b; });
  table["max" + type] = Lanewise<T, T, T>(
      [](T a, T b) { return a > b || std::isnan(b) || (a == b && std::signbit(b)) ? a : b; });
  // The comparisons that a NaN satisfies.
  table["setp.equ" + type] = Lanewise<bool, T, T>([](T a, T b) { return !(a < b || a > b); });
  table["setp.neu" + type] = Lanewise<bool, T, T>(std::not_equal_to());
  table["setp.ltu" + type] = Lanewise<bool, T, T>([](T a, T b) { return !(a >= b); });
  table["setp.leu" + type] = Lanewise<bool, T, T>([](T a, T b) { return !(a > b); });
  table["setp.gtu" + type] = Lanewise<bool, T, T>([](T a, T b) { return !(a <= b); });
  table["setp.geu" + type] = Lanewise<bool, T, T>([](T a, T b) { return !(a < b); });
  table["cvt.rn" + type + ".s32"] = Lanewise<T, int32_t>(std::identity());
  table["cvt.rzi.s32" + type] = Lanewise<int32_t, T>(
      [](double a) { return std::isnan(a) ? 0 : std::clamp(a, -0x1p31, 0x1p31 - 1); });
}

// The nearest 16-bit float with this many bits of mantissa, with ties to even.
template <int kMantissa>
uint32_t ToHalf(float value) {
  constexpr int kBias = (1 << (14 - kMantissa)) - 1;
  constexpr uint32_t kInfinity = (2 * kBias + 1) << kMantissa;
  const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  if (!std::isfinite(value)) return std::isnan(value) ? 0x7FFF : sign | kInfinity;
  const int exponent = std::max(value == 0 ? -kBias : std::ilogb(value), 1 - kBias);
  const double steps = std::nearbyint(std::ldexp(std::fabs(double{value}), kMantissa - exponent));
  return sign | std::min<uint32_t>(((exponent + kBias - 1) << kMantissa) + steps, kInfinity);
}

template <int kMantissa>
Operation ToTwoHalves() {
  return Lanewise<uint32_t, float, float>([](float upper, float lower) {
    return ToHalf<kMantissa>(upper) << 16 | ToHalf<kMantissa>(lower);
  });
}

// Each nibble of the selector picks one of eight bytes or, with its top bit, that byte's sign.
uint32_t Permute(uint32_t low, uint32_t high, uint32_t selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (uint32_t place = 0; place < 4; ++place, selector >>= 4) {
    const uint32_t byte = bytes >> 8 * (selector & 7) & 255;
    result |= ((selector & 8) != 0 ? (byte >> 7) * 255 : byte) << 8 * place;
  }
  return result;
}

void AddConversions(Table& table) {
  table["cvt.f64.f32"] = Lanewise<double, float>(std::identity());
  table["cvt.rn.f32.f64"] = Lanewise<float, double>(std::identity());
  table["cvt.rn.f16x2.f32"] = ToTwoHalves<10>();
  table["cvt.rn.bf16x2.f32"] = ToTwoHalves<7>();
  table["cvt.u16.u32"] = table["cvt.u16.u64"] = table["cvt.u32.u16"] = table["cvt.u64.u16"] =
      table["mov.u16"];
  table["cvt.u32.u64"] = table["cvt.u64.u32"] = table["mov.u32"];
  table["cvt.s64.s32"] = Lanewise<int64_t, int32_t>(std::identity());
  table["cvta.to.global.u64"] = table["mov.u64"];  // Generic addresses are all global here.
}

Table MakeTable() {
  Table table;
  AddLogic<uint8_t>(table, ".pred");
  table["not.pred"] = Lanewise<bool, uint8_t>(std::logical_not());
  AddBits<uint16_t>(table, ".b16");
  AddBits<uint32_t>(table, ".b32");
  AddBits<uint64_t>(table, ".b64");
  AddInteger<uint16_t>(table, ".u16");
  AddInteger<uint32_t>(table, ".u32");
  AddInteger<uint64_t>(table, ".u64");
  AddInteger<int16_t>(table, ".s16");
  AddInteger<int32_t>(table, ".s32");
  AddInteger<int64_t>(table, ".s64");
  AddFloat<float>(table, ".f32");
  AddFloat<double>(table, ".f64");
  AddConversions(table);
  table["prmt.b32"] = Lanewise<uint32_t, uint32_t, uint32_t, uint32_t>(
      [](uint32_t low, uint32_t high, uint32_t selector) { return Permute(low, high, selector); });
  table["shf.l.wrap.b32"] = Lanewise<uint32_t, uint32_t, uint32_t, uint32_t>(
      [](uint64_t low, uint64_t high, uint32_t bits) {
        return (high << 32 | low) << bits % 32 >> 32;
      });
  // The parser's names for the forms of mov.b64 that join or split two halves.
  table["join"] = Lanewise<uint64_t, uint32_t, uint32_t>(
      [](uint64_t low, uint64_t high) { return high << 32 | low; });
  table["upper half"] = Lanewise<uint32_t, uint64_t>([](uint64_t both) { return both >> 32; });
  return table;
}

}  // namespace

Operation FindOperation(const std::string& opcode) {
  static const Table& table = *new Table(MakeTable());
  const auto found = table.find(opcode);
  return found == table.end() ? nullptr : found->second;
}

}  // namespace sameseed::emulator
