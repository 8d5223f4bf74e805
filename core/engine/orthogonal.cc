#include "core/engine/orthogonal.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "core/base/arithmetic.h"
#include "core/base/float_environment.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace sameseed {
namespace {

constexpr uint64_t kDrawPiece = 1 << 16;
constexpr uint64_t kDrawStep = 1 << 22;

float GainOf(const Plan& plan) {
  return InDefaultFloatEnvironment(
      [&] { return static_cast<float>(std::get<init::Orthogonal>(plan.init).gain); });
}

double SumOfSquares(const float* values, uint64_t count) {
  double sum = 0;
  for (uint64_t i = 0; i < count; ++i) sum += static_cast<double>(values[i]) * values[i];
  return sum;
}

}  // namespace

OrthogonalMatrix::OrthogonalMatrix(const Plan& plan)
    : sequence_(plan.sequence),
      gain_(GainOf(plan)),
      row_size_(Elements(plan.shape) / plan.shape[0]),
      height_(std::max(plan.shape[0], row_size_)),
      columns_(std::min(plan.shape[0], row_size_)),
      transposed_(plan.shape[0] < row_size_),
      width_(std::min<uint64_t>(columns_, kPanelWidth)),
      panels_(CeilDivide(columns_, width_)),
      entries_(nullptr, std::free),
      taus_(columns_),
      factors_(columns_) {}

Range OrthogonalMatrix::ColumnsOf(uint64_t panel) const {
  return {panel * width_, std::min((panel + 1) * width_, columns_)};
}

template <typename Visit>
void OrthogonalMatrix::ForEachEntry(Range global, Visit visit) const {
  uint64_t outer = global.begin / row_size_;
  uint64_t inner = global.begin % row_size_;
  for (uint64_t left = global.size(); left > 0; --left) {
    const uint64_t row = transposed_ ? inner : outer;
    const uint64_t column = transposed_ ? outer : inner;
    visit(Panel(column / kPanelWidth)[row * width_ + column % kPanelWidth], column);
    if (++inner == row_size_) {
      inner = 0;
      ++outer;
    }
  }
}

absl::Status OrthogonalMatrix::Step(CpuBackend& cpu, ThreadTeam& team) {
  return InDefaultFloatEnvironment([&]() -> absl::Status {
    if (stage_ == Stage::kDraw) return Draw(cpu, team);
    if (stage_ == Stage::kFactor) {
      Factor(cpu.kernels(), team);
    } else {
      Form(cpu.kernels(), team);
    }
    return absl::OkStatus();
  });
}

absl::Status OrthogonalMatrix::Draw(CpuBackend& cpu, ThreadTeam& team) {
  if (entries_ == nullptr) {
    entries_.reset(
        static_cast<float*>(std::aligned_alloc(64, CeilDivide(memory_needed(), 64) * 64)));
    if (entries_ == nullptr) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "orthogonal needs ", FormatBytes(static_cast<double>(memory_needed())), " of memory"));
    }
    std::fill_n(Panel(panels_ - 1), panel_size(), 0.0F);  // It may have columns to spare.
  }
  TensorSpec spec;
  spec.shape = {height_ * columns_};
  spec.init = init::Normal();
  spec.sequence = sequence_;
  SAMESEED_ASSIGN_OR_RETURN(const std::vector<Task> tasks, TasksFor(spec));
  const Range step = {drawn_, std::min(drawn_ + kDrawStep, height_ * columns_)};
  drawn_ = step.end;
  if (drawn_ == height_ * columns_) stage_ = Stage::kFactor;
  return team.ForEach(CeilDivide(step.size(), kDrawPiece), [&](size_t index) {
    const uint64_t begin = step.begin + index * kDrawPiece;
    const Piece piece = {
        tasks.data(), {begin, std::min(begin + kDrawPiece, step.end)}, false, {}, {}};
    std::vector<float> values(piece.range.size());
    SAMESEED_RETURN_IF_ERROR(cpu.Fill(piece, reinterpret_cast<uint8_t*>(values.data()), nullptr));
    const float* next = values.data();
    ForEachEntry(piece.range, [&](float& entry, uint64_t /*column*/) { entry = *next++; });
    return absl::OkStatus();
  });
}

// Vectors start at their panel's first row, with zeros above the diagonal. Those zeros add nothing
// to a sum and change no entry, except for the sign of a zero, which Read discards.
Reflector OrthogonalMatrix::MakeReflector(uint64_t column) {
  const uint64_t top = panel_ * width_;
  float* v = Vector(column);
  for (uint64_t row = top; row < height_; ++row) {
    v[row] = row < column ? 0.0F : Panel(panel_)[row * width_ + column - top];
  }
  const double alpha = v[column];
  const double norm = std::sqrt(SumOfSquares(v + column, height_ - column));
  const double divisor = norm == 0 ? 1 : alpha < 0 ? alpha - norm : alpha + norm;
  v[column] = 1;
  for (uint64_t row = column + 1; row < height_; ++row)
    v[row] = static_cast<float>(v[row] / divisor);
  taus_[column] = static_cast<float>(2 / SumOfSquares(v + column, height_ - column));
  factors_[column] = alpha < 0 ? gain_ : -gain_;
  return {v + top, taus_[column]};
}

void OrthogonalMatrix::Reflect(const CpuKernels& kernels, uint64_t panel,
                               absl::Span<const Reflector> reflectors) {
  const uint64_t top = panel_ * width_;
  float* entries = Panel(panel) + top * width_;
  if (width_ == kPanelWidth) {
    kernels.reflect(entries, height_ - top, reflectors.data(), reflectors.size());
  } else {
    ReflectColumns(entries, height_ - top, width_, reflectors.data(), reflectors.size());
  }
}

void OrthogonalMatrix::ReflectPanels(const CpuKernels& kernels, ThreadTeam& team,
                                     uint64_t first_panel, absl::Span<const Reflector> reflectors) {
  const auto reflect = [&](size_t index) {
    Reflect(kernels, first_panel + index, reflectors);
    return absl::OkStatus();
  };
  team.ForEach(panels_ - first_panel, reflect).IgnoreError();
}

// Finds one panel's reflections, applies them to the later panels, and keeps their vectors in the
// place of its columns, since R is not wanted.
void OrthogonalMatrix::Factor(const CpuKernels& kernels, ThreadTeam& team) {
  const Range columns = ColumnsOf(panel_);
  std::vector<Reflector> reflectors;
  for (uint64_t column = columns.begin; column < columns.end; ++column) {
    reflectors.push_back(MakeReflector(column));
    Reflect(kernels, panel_, {&reflectors.back(), 1});
  }
  ReflectPanels(kernels, team, panel_ + 1, reflectors);
  for (uint64_t row = columns.begin; row < height_; ++row) {
    for (uint64_t column = columns.begin; column < columns.end; ++column) {
      Panel(panel_)[row * width_ + column - columns.begin] = Vector(column)[row];
    }
  }
  if (panel_ + 1 == panels_) {
    stage_ = Stage::kForm;
  } else {
    ++panel_;
  }
}

// Replaces one panel by columns of the identity, and applies its reflections, last first, to it and
// to the later panels.
void OrthogonalMatrix::Form(const CpuKernels& kernels, ThreadTeam& team) {
  const Range columns = ColumnsOf(panel_);
  float* panel = Panel(panel_);
  for (uint64_t row = columns.begin; row < height_; ++row) {
    for (uint64_t column = columns.begin; column < columns.end; ++column) {
      Vector(column)[row] = panel[row * width_ + column - columns.begin];
    }
  }
  std::fill_n(panel, panel_size(), 0.0F);
  std::vector<Reflector> reflectors;
  for (uint64_t column = columns.end; column-- > columns.begin;) {
    panel[column * width_ + column - columns.begin] = 1;
    reflectors.push_back({Vector(column) + columns.begin, taus_[column]});
  }
  ReflectPanels(kernels, team, panel_, reflectors);
  if (panel_ == 0) {
    stage_ = Stage::kDone;
  } else {
    --panel_;
  }
}

void OrthogonalMatrix::Read(Range global, float* out) const {
  ForEachEntry(global, [&](float entry, uint64_t column) {
    *out++ = format::Clamp(entry, -1, 1) * factors_[column] + 0.0F;
  });
}

}  // namespace sameseed
