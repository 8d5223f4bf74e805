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

// How many entries a step may pass over before it gives way. Short steps would cost a server turns.
constexpr uint64_t kStepEntries = 1 << 22;

float GainOf(const Source& source) {
  return InDefaultFloatEnvironment(
      [&] { return static_cast<float>(std::get<init::Orthogonal>(source.rule).gain); });
}

// One past the last column of the tall matrix that the maps read.
uint64_t ColumnsWanted(absl::Span<const IndexMap> maps, uint64_t row_size, bool transposed) {
  uint64_t last = 0;
  for (const IndexMap& map : maps) {
    uint64_t along_row = map.source % row_size;
    for (const IndexMap::Axis& axis : map.axes)
      along_row += (axis.size - 1) * (axis.source_stride % row_size);
    last = std::max(last, transposed ? (map.SourceHull().end - 1) / row_size
                                     : std::min(along_row, row_size - 1));
  }
  return last + 1;
}

double SumOfSquares(const float* values, uint64_t count) {
  double sum = 0;
  for (uint64_t i = 0; i < count; ++i) sum += static_cast<double>(values[i]) * values[i];
  return sum;
}

}  // namespace

OrthogonalMatrix::OrthogonalMatrix(const Plan& plan, const Source& source,
                                   absl::Span<const IndexMap> wanted)
    : normals_(std::make_shared<Plan>(plan.OfInput(source))),
      gain_(GainOf(source)),
      row_size_(Elements(source.shape) / source.shape[0]),
      height_(std::max(source.shape[0], row_size_)),
      transposed_(source.shape[0] < row_size_),
      columns_(ColumnsWanted(wanted, row_size_, transposed_)),
      width_(std::min<uint64_t>(columns_, kPanelWidth)),
      panels_(CeilDivide(columns_, width_)),
      entries_(nullptr, std::free),
      taus_(columns_),
      factors_(columns_) {}

Range OrthogonalMatrix::ColumnsOf(uint64_t panel) const {
  return {panel * width_, std::min((panel + 1) * width_, columns_)};
}

template <typename Visit>
void OrthogonalMatrix::ForEachEntry(Range indices, uint64_t row_size, Visit visit) const {
  uint64_t outer = indices.begin / row_size;
  uint64_t inner = indices.begin % row_size;
  for (uint64_t left = indices.size(); left > 0; --left) {
    const uint64_t row = transposed_ ? inner : outer;
    const uint64_t column = transposed_ ? outer : inner;
    visit(Panel(column / kPanelWidth)[row * width_ + column % kPanelWidth], column);
    if (++inner == row_size) {
      inner = 0;
      ++outer;
    }
  }
}

absl::Status OrthogonalMatrix::Step(CpuBackend& cpu, ThreadTeam& team) {
  return InDefaultFloatEnvironment([&]() -> absl::Status {
    if (stage_ == Stage::kDraw) return Draw(cpu, team);
    if (chores_.empty() && stage_ == Stage::kFactor) QueueFactor(cpu.kernels(), team);
    if (chores_.empty()) QueueForm(cpu.kernels(), team);
    for (uint64_t entries = 0; !chores_.empty() && entries < kStepEntries;
         entries += panel_size()) {
      chores_.front()();
      chores_.pop_front();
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
  const uint64_t row_size = transposed_ ? row_size_ : columns_;
  const Task task = TaskOf(normals_, {{0, transposed_ ? columns_ : height_}, {0, row_size}});
  const Range step = {drawn_, std::min(drawn_ + kDrawStep, height_ * columns_)};
  drawn_ = step.end;
  if (drawn_ == height_ * columns_) stage_ = Stage::kFactor;
  return team.ForEach(CeilDivide(step.size(), kDrawPiece), [&](size_t index) {
    const uint64_t begin = step.begin + index * kDrawPiece;
    const Piece piece = {&task, {begin, std::min(begin + kDrawPiece, step.end)}};
    std::vector<float> values(piece.range.size());
    SAMESEED_RETURN_IF_ERROR(cpu.Fill(piece, reinterpret_cast<uint8_t*>(values.data()), nullptr));
    const float* next = values.data();
    ForEachEntry(piece.range, row_size,
                 [&](float& entry, uint64_t /*column*/) { entry = *next++; });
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

// Applies the current panel's reflections to the panels from `first_panel` on.
void OrthogonalMatrix::QueueReflections(const CpuKernels& kernels, ThreadTeam& team,
                                        uint64_t first_panel) {
  const uint64_t count = ColumnsOf(panel_).size();
  const uint64_t reflectors_at_once = std::clamp<uint64_t>(2 * kStepEntries / height_, 1, count);
  const uint64_t panels_at_once = team.size() * CeilDivide(4 * kStepEntries, panel_size());
  for (uint64_t panel = first_panel; panel < panels_; panel += panels_at_once) {
    for (uint64_t first = 0; first < count; first += reflectors_at_once) {
      chores_.emplace_back([=, this, &kernels, &team] {
        const auto reflect = [&](size_t index) {
          Reflect(kernels, panel + index,
                  absl::MakeSpan(reflectors_).subspan(first, reflectors_at_once));
          return absl::OkStatus();
        };
        team.ForEach(std::min(panels_at_once, panels_ - panel), reflect).IgnoreError();
      });
    }
  }
}

void OrthogonalMatrix::QueueRows(Range rows, const std::function<void(Range)>& work) {
  for (uint64_t first = rows.begin; first < rows.end; first += kStepEntries / width_) {
    const Range some = {first, std::min(first + kStepEntries / width_, rows.end)};
    chores_.emplace_back([work, some] { work(some); });
  }
}

// Finds one panel's reflections, applies them to the later panels, and keeps their vectors in the
// place of its columns, since R is not wanted.
void OrthogonalMatrix::QueueFactor(const CpuKernels& kernels, ThreadTeam& team) {
  const Range columns = ColumnsOf(panel_);
  reflectors_.clear();
  for (uint64_t column = columns.begin; column < columns.end; ++column) {
    chores_.emplace_back([this, column] { reflectors_.push_back(MakeReflector(column)); });
    chores_.emplace_back([this, &kernels] { Reflect(kernels, panel_, {&reflectors_.back(), 1}); });
  }
  QueueReflections(kernels, team, panel_ + 1);
  QueueRows({columns.begin, height_}, [this, columns](Range rows) {
    for (uint64_t row = rows.begin; row < rows.end; ++row) {
      for (uint64_t column = columns.begin; column < columns.end; ++column) {
        Panel(panel_)[row * width_ + column - columns.begin] = Vector(column)[row];
      }
    }
  });
  chores_.emplace_back([this] {
    if (panel_ + 1 == panels_) {
      stage_ = Stage::kForm;
    } else {
      ++panel_;
    }
  });
}

// Replaces one panel by columns of the identity, and applies its reflections, last first, to it and
// to the later panels.
void OrthogonalMatrix::QueueForm(const CpuKernels& kernels, ThreadTeam& team) {
  const Range columns = ColumnsOf(panel_);
  QueueRows({0, height_}, [this, columns](Range rows) {
    float* panel = Panel(panel_);
    for (uint64_t row = std::max(rows.begin, columns.begin); row < rows.end; ++row) {
      for (uint64_t column = columns.begin; column < columns.end; ++column) {
        Vector(column)[row] = panel[row * width_ + column - columns.begin];
      }
    }
    std::fill(panel + rows.begin * width_, panel + rows.end * width_, 0.0F);
  });
  chores_.emplace_back([this, columns] {
    reflectors_.clear();
    for (uint64_t column = columns.end; column-- > columns.begin;) {
      Panel(panel_)[column * width_ + column - columns.begin] = 1;
      reflectors_.push_back({Vector(column) + columns.begin, taus_[column]});
    }
  });
  QueueReflections(kernels, team, panel_);
  chores_.emplace_back([this] {
    if (panel_ == 0) {
      stage_ = Stage::kDone;
    } else {
      --panel_;
    }
  });
}

void OrthogonalMatrix::Read(Range indices, float* out) const {
  ForEachEntry(indices, row_size_, [&](float entry, uint64_t column) {
    *out++ = format::Clamp(entry, -1, 1) * factors_[column] + 0.0F;
  });
}

}  // namespace sameseed
