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
constexpr uint64_t kDrawPiecesForEachThread = 4;

// How many entries a step may pass over in vectors, on each thread, before it gives way: a few
// milliseconds' worth. Taking an entry on its own costs as much as several.
constexpr uint64_t kStepEntries = 1 << 23;
constexpr uint64_t kLoneEntryCost = 16;

float GainOf(const Source& source) {
  return InDefaultFloatEnvironment(
      [&] { return static_cast<float>(std::get<init::Orthogonal>(source.rule).gain); });
}

}  // namespace

OrthogonalMatrix::OrthogonalMatrix(const TableSchedule::Entry& entry)
    : normals_(std::make_shared<Plan>(entry.plan->OfInput(*entry.source))),
      gain_(GainOf(*entry.source)),
      row_size_(normals_->shape()[1]),
      height_(std::max(normals_->shape()[0], row_size_)),
      transposed_(normals_->shape()[0] < row_size_),
      columns_(entry.wanted.end),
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
    if (chores_.empty() && stage_ == Stage::kDraw) return Draw(cpu, team);
    if (chores_.empty() && stage_ == Stage::kFactor) QueueFactor(cpu.kernels(), team);
    if (chores_.empty()) QueueForm(cpu.kernels(), team);
    for (uint64_t spent = 0; !chores_.empty() && spent < kStepEntries;) {
      if (chores_.front()(spent)) chores_.pop_front();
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
    if (columns_ % width_ != 0) {  // The last panel has columns to spare.
      QueueRows({0, height_}, width_ * kLoneEntryCost / 2, [this](Range rows) {
        std::fill_n(Panel(panels_ - 1) + rows.begin * width_, rows.size() * width_, 0.0F);
      });
      return absl::OkStatus();
    }
  }
  const uint64_t row_size = transposed_ ? row_size_ : columns_;
  const Task task = TaskOf(normals_, {{0, transposed_ ? columns_ : height_}, {0, row_size}});
  const Range step = {drawn_, std::min(drawn_ + kDrawPiece * kDrawPiecesForEachThread * team.size(),
                                       height_ * columns_)};
  drawn_ = step.end;
  if (drawn_ == height_ * columns_) {
    stage_ = Stage::kFactor;
    normals_ = nullptr;
  }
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
void OrthogonalMatrix::QueueReflector(uint64_t column) {
  const uint64_t top = panel_ * width_;
  float* v = Vector(column);
  struct Found {
    double squares = 0;
    double divisor = 1;
  };
  const auto found = std::make_shared<Found>();
  QueueRows({column, height_}, width_ + 2 * kLoneEntryCost, [=, this](Range rows) {
    const float* entries = Panel(panel_) + column - top;
    double squares = found->squares;
    for (uint64_t row = rows.begin; row < rows.end; ++row) {
      v[row] = entries[row * width_];
      squares += static_cast<double>(v[row]) * v[row];
    }
    found->squares = squares;
  });
  Queue([=, this] {
    const double alpha = v[column];
    const double norm = std::sqrt(found->squares);
    *found = {1, norm == 0 ? 1 : alpha < 0 ? alpha - norm : alpha + norm};
    factors_[column] = alpha < 0 ? gain_ : -gain_;
    std::fill(v + top, v + column, 0.0F);
    v[column] = 1;
  });
  QueueRows({column + 1, height_}, kLoneEntryCost, [=](Range rows) {
    auto [squares, divisor] = *found;
    for (uint64_t row = rows.begin; row < rows.end; ++row) {
      v[row] = static_cast<float>(v[row] / divisor);
      squares += static_cast<double>(v[row]) * v[row];
    }
    found->squares = squares;
  });
  Queue([=, this] {
    taus_[column] = static_cast<float>(2 / found->squares);
    reflectors_.push_back({v + top, taus_[column]});
  });
}

void OrthogonalMatrix::Reflect(const CpuKernels& kernels, uint64_t panel,
                               absl::Span<const Reflector> reflectors, Range visits,
                               Reflection& reflection) {
  const uint64_t top = panel_ * width_;
  const uint64_t rows = height_ - top;
  while (visits.size() > 0) {
    const uint64_t pass = visits.begin / rows;
    const uint64_t row = visits.begin % rows;
    const uint64_t count = std::min(rows - row, visits.size());
    for (size_t c = 0; row == 0 && c < width_; ++c) {
      reflection.weights[c] = pass == 0 ? 0 : -(reflection.sums[c] * reflectors[pass - 1].tau);
      reflection.sums[c] = 0;
    }
    kernels.reflect(Panel(panel) + (top + row) * width_, count, width_,
                    pass > 0 ? reflectors[pass - 1].v + row : nullptr,
                    pass < reflectors.size() ? reflectors[pass].v + row : nullptr, reflection);
    visits.begin += count;
  }
}

// Applies some of the current panel's reflections to some panels.
void OrthogonalMatrix::QueueReflections(const CpuKernels& kernels, ThreadTeam& team, Range panels,
                                        Range reflectors) {
  if (panels.size() == 0) return;
  const uint64_t cost = std::max<uint64_t>(width_, kLoneEntryCost);
  const uint64_t all_visits = (reflectors.size() + 1) * (height_ - panel_ * width_);
  const uint64_t at_once = std::min(
      panels.size(), team.size() * std::max<uint64_t>(kStepEntries / cost / all_visits, 1));
  chores_.emplace_back([=, this, &kernels, &team, visited = uint64_t{0},
                        reflections = std::vector<Reflection>(at_once)](uint64_t& spent) mutable {
    const Range visits = {visited, std::min(visited + kStepEntries / cost, all_visits)};
    const uint64_t count = std::min(at_once, panels.size());
    const auto reflect = [&](size_t index) {
      Reflect(kernels, panels.begin + index,
              absl::MakeSpan(reflectors_).subspan(reflectors.begin, reflectors.size()), visits,
              reflections[index]);
      return absl::OkStatus();
    };
    team.ForEach(count, reflect).IgnoreError();
    spent += visits.size() * cost * CeilDivide(count, team.size());
    visited = visits.end % all_visits;
    if (visited == 0) panels.begin += count;
    return panels.size() == 0;
  });
}

// `cost` is that of a row.
void OrthogonalMatrix::QueueRows(Range rows, uint64_t cost, std::function<void(Range)> work) {
  chores_.emplace_back([rows, cost, work = std::move(work)](uint64_t& spent) mutable {
    const Range some = {rows.begin, std::min(rows.begin + kStepEntries / cost, rows.end)};
    work(some);
    spent += some.size() * cost;
    rows.begin = some.end;
    return rows.size() == 0;
  });
}

// Finds one panel's reflections, applies them to the later panels, and keeps their vectors in the
// place of its columns, since R is not wanted.
void OrthogonalMatrix::QueueFactor(const CpuKernels& kernels, ThreadTeam& team) {
  const Range columns = ColumnsOf(panel_);
  reflectors_.clear();
  for (uint64_t column = columns.begin; column < columns.end; ++column) {
    QueueReflector(column);
    QueueReflections(kernels, team, {panel_, panel_ + 1},
                     {column - columns.begin, column - columns.begin + 1});
  }
  QueueReflections(kernels, team, {panel_ + 1, panels_}, {0, columns.size()});
  QueueRows({columns.begin, height_}, width_ * kLoneEntryCost, [this, columns](Range rows) {
    for (uint64_t row = rows.begin; row < rows.end; ++row) {
      for (uint64_t column = columns.begin; column < columns.end; ++column) {
        Panel(panel_)[row * width_ + column - columns.begin] = Vector(column)[row];
      }
    }
  });
  Queue([this] {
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
  QueueRows({0, height_}, width_ * kLoneEntryCost, [this, columns](Range rows) {
    float* panel = Panel(panel_);
    for (uint64_t row = std::max(rows.begin, columns.begin); row < rows.end; ++row) {
      for (uint64_t column = columns.begin; column < columns.end; ++column) {
        Vector(column)[row] = panel[row * width_ + column - columns.begin];
      }
    }
    std::fill(panel + rows.begin * width_, panel + rows.end * width_, 0.0F);
  });
  Queue([this, columns] {
    reflectors_.clear();
    for (uint64_t column = columns.end; column-- > columns.begin;) {
      Panel(panel_)[column * width_ + column - columns.begin] = 1;
      reflectors_.push_back({Vector(column) + columns.begin, taus_[column]});
    }
  });
  QueueReflections(kernels, team, {panel_, panels_}, {0, columns.size()});
  Queue([this] {
    if (panel_ == 0) {
      stage_ = Stage::kDone;
      reflectors_ = std::vector<Reflector>();
      taus_ = std::vector<float>();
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
