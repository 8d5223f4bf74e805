#include "core/backend/cpu/tile_reader.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/syntax/expression.h"

namespace sameseed {
namespace {

using format::BitCast;

// Below this length, the blocks of many runs are gathered to fill the vectors.
constexpr uint64_t kShortRun = 96;

uint32_t BitsOf(const Number& number) { return BitCast<uint32_t>(static_cast<float>(number.real)); }

const Number& NumberAt(const Source& source, uint64_t index) {
  if (const auto* constant = std::get_if<init::Constant>(&source.rule)) return constant->value;
  const std::vector<Number>& values = *std::get<init::Literal>(source.rule).values;
  return values[index % values.size()];
}

// Eye and dirac have at most one 1 in each row (index of axis 0), and are otherwise zero.
void PlaceOnes(const Source& source, Range run, uint32_t* out) {
  const Shape& shape = source.shape;
  const uint64_t row_size = Elements(shape) / shape[0];
  const uint64_t kernel_size = row_size / shape[1];
  uint64_t centre = 0;
  for (size_t axis = 2; axis < shape.size(); ++axis)
    centre = centre * shape[axis] + shape[axis] / 2;
  const auto* dirac = std::get_if<init::Dirac>(&source.rule);
  const uint64_t rows_in_group = shape[0] / (dirac == nullptr ? 1 : dirac->groups);
  std::fill_n(out, run.size(), 0);
  for (uint64_t row = run.begin / row_size; row * row_size < run.end; ++row) {
    const uint64_t channel = row % rows_in_group;
    if (channel >= shape[1]) continue;
    const uint64_t index = row * row_size + channel * kernel_size + centre;
    if (index >= run.begin && index < run.end) out[index - run.begin] = format::kOneBits;
  }
}

}  // namespace

Dtype PlainDtype(Encoding encoding) { return encoding.exact() ? encoding.dtype : Dtype::kF32; }

Reading Reading::Of(const Piece& piece, uint32_t source) {
  const Plan& plan = *piece.task->plan;
  const Source& own = plan.values().sources()[source];
  return {&own, own.needs_table() ? piece.tables.at(source).get() : nullptr, plan.encoding(),
          plan.name()};
}

TileReader::TileReader(const CpuKernels& kernels, const Reading& reading, const IndexMap& map)
    : kernels_(kernels),
      encoding_(reading.encoding),
      name_(reading.name),
      source_(*reading.source),
      table_(reading.table),
      runs_(map),
      walker_(runs_, 0) {}

void TileReader::NextWords(size_t count, Tile& tile) {
  if (runs_.run_length() < kShortRun && !runs_.contiguous()) {
    ShortRunWords(count, tile.bits);
  } else {
    for (size_t done = 0; done < count;) {
      const Range run = walker_.Next(count - done);
      LongRunWords(run, tile.bits + done, destination_ + 4 * done);
      done += run.size();
    }
  }
  // What the next kernel reads past the count is at least defined, and never a rare word.
  std::fill(tile.bits + count, tile.bits + CeilDivide(count, kKernelStride) * kKernelStride,
            0x40000000);
}

void TileReader::LongRunWords(Range run, uint32_t* out, uintptr_t destination) const {
  auto [block, lane] = PositionOf(source_.sequence, run.begin);
  uint64_t left = run.size();
  if (lane != 0) {
    const format::Block head = PhiloxBlock(source_.sequence, block++);
    for (; lane < 4 && left > 0; --left) *out++ = head.word[lane++];
  }
  for (uint64_t blocks = CeilDivide(left, 4); blocks > 0;) {
    const uint64_t before_carry = std::min(blocks, (uint64_t{1} << 32) - format::Low(block));
    kernels_.words(source_.sequence, block, before_carry, out, destination);
    block += before_carry;
    blocks -= before_carry;
    out += 4 * before_carry;
  }
}

void TileReader::ShortRunWords(size_t count, uint32_t* out) {
  constexpr size_t kBlocks = 256;
  constexpr size_t kRoom = kBlocks + kKernelStride / 4;
  std::array<uint64_t, kRoom> numbers;
  std::array<uint32_t, 4 * kRoom> words;
  std::array<uint32_t, kBlocks> starts;  // Of each run, among the words.
  std::array<uint32_t, kBlocks> lengths;
  const uint64_t blocks_in_run = (runs_.run_length() + 6) / 4;  // At most.
  while (count > 0) {
    size_t blocks = 0;
    size_t runs = 0;
    while (count > 0 && blocks + blocks_in_run <= kBlocks) {
      const auto [first, length, repeats, stride] = walker_.NextRepeats(
          std::min<uint64_t>(count, (kBlocks - blocks) / blocks_in_run * runs_.run_length()));
      const auto [block, lane] = PositionOf(source_.sequence, first);
      for (uint64_t i = 0, at = lane; i < repeats; ++i, at += stride) {
        starts[runs] = 4 * blocks + at % 4;
        lengths[runs++] = length;
        numbers[blocks++] = block + at / 4;
        for (uint64_t next = at / 4 + 1; 4 * next < at + length; ++next)
          numbers[blocks++] = block + next;
      }
      count -= repeats * length;
    }
    std::fill_n(&numbers[blocks], kKernelStride / 4, 0);
    kernels_.scattered_words(source_.sequence, numbers.data(), blocks, words.data());
    if (runs_.run_length() == 1) {
      for (size_t i = 0; i < runs; ++i) *out++ = words[starts[i]];
    } else {
      for (size_t i = 0; i < runs; ++i) out = std::copy_n(&words[starts[i]], lengths[i], out);
    }
  }
}

absl::Status TileReader::Next(size_t count, Tile& tile, void* out) {
  const format::Distribution* distribution = source_.distribution();
  void* values = tile.bits;
  if (distribution != nullptr) {
    const bool are_bits = distribution->kind == format::Distribution::kBits;
    Tile words;
    NextWords(count, are_bits ? tile : words);
    if (!are_bits) {
      if (source_.steps.empty()) values = out;
      kernels_.values(*distribution, words.bits, count, values);
    }
  } else if (encoding_.exact()) {
    NextIntegers(count, static_cast<uint8_t*>(values = out));
  } else {
    for (size_t done = 0; done < count;) {
      const Range run = walker_.Next(count - done);
      FixedValues(run, tile.bits + done);
      done += run.size();
    }
    std::fill_n(tile.bits + count, kKernelStride, 0);
  }
  // Only now can the results of steps, and norms, be seen to fit the dtype.
  Tile results;
  if (source_.has_steps() || source_.Is<Source::RowNorms>()) {
    values = results.bits;
    const uint32_t most = kernels_.steps({source_.steps.begin(), source_.steps.size()}, tile.bits,
                                         count, results.bits);
    if (encoding_.Overflows(BitCast<float>(most))) return ExplainSteps(count, tile);
  }
  if (values != out) std::memcpy(out, values, count * sizeof(uint32_t));
  done_ += count;
  return absl::OkStatus();
}

void TileReader::FixedValues(Range run, uint32_t* out) const {
  if (table_ != nullptr) {
    std::array<float, kTileElements> values;
    table_->Read(run, values.data());
    std::memcpy(out, values.data(), run.size() * sizeof(float));
  } else if (source_.Is<init::Constant>()) {
    std::fill_n(out, run.size(), BitsOf(NumberAt(source_, 0)));
  } else if (source_.Is<init::Literal>()) {
    for (uint64_t i = run.begin; i < run.end; ++i) *out++ = BitsOf(NumberAt(source_, i));
  } else {
    PlaceOnes(source_, run, out);
  }
}

absl::Status TileReader::ExplainSteps(size_t count, const Tile& tile) const {
  for (size_t i = 0; i < count; ++i) {
    const auto failure = [&](const std::string& what) {
      const uint64_t index = runs_.GlobalOf(done_ + i);
      return At(Label(name_),
                BadInput(source_.has_steps() ? "then" : "norm", ": at element ", index, " ",
                         FormatShape(Coordinates(source_.shape, index)), ", ", what));
    };
    double x = BitCast<float>(tile.bits[i]);
    for (const format::Program& step : source_.steps) {
      const double next = format::Evaluate(step, x);
      if (!std::isfinite(next)) {
        return failure(absl::StrCat("the step ", Excerpt(FormatStep(step)), " gives ",
                                    std::isnan(next) ? "NaN" : FormatReal(next),
                                    " for x = ", FormatReal(x)));
      }
      x = next;
    }
    if (encoding_.Overflows(static_cast<float>(x))) {
      return failure(
          absl::StrCat("the result ", FormatReal(x), " is too large for ",
                       Info(encoding_.dtype).bits == 16 ? Info(encoding_.dtype).name : "f32"));
    }
  }
  return absl::InternalError("a step failed in the vector unit alone");
}

void TileReader::NextIntegers(size_t count, uint8_t* out) {
  const size_t size = BytesOf(encoding_.dtype, 1);
  while (count > 0) {
    const Range run = walker_.Next(count);
    for (uint64_t i = run.begin; i < run.end; ++i, out += size) {
      const auto value = static_cast<int64_t>(NumberAt(source_, i).Whole().value_or(0));
      std::memcpy(out, &value, size);
    }
    count -= run.size();
  }
}

}  // namespace sameseed
