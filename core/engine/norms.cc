#include "core/engine/norms.h"

#include <algorithm>
#include <utility>

#include "core/base/arithmetic.h"
#include "core/base/float_environment.h"
#include "core/base/status.h"
#include "core/plan/work.h"

namespace sameseed {
namespace {

constexpr uint64_t kPieceElements = 1 << 16;
constexpr size_t kPiecesForEachThread = 4;

std::optional<double> TargetOf(const Source& source) {
  const auto* rows = std::get_if<Source::NormalizedRows>(&source.rule);
  return rows != nullptr ? std::optional(rows->to) : std::nullopt;
}

}  // namespace

NormTable::NormTable(const TableSchedule::Entry& entry)
    : to_(TargetOf(*entry.source)),
      row_size_(entry.source->input->shape()[1]),
      rows_(entry.wanted),
      input_(entry.InputTask()),
      input_tables_({&input_, 1}, /*keep_all=*/to_.has_value()),
      left_(input_.range) {}

absl::Status NormTable::Step(CpuBackend& cpu, ThreadTeam& team) {
  norms_.resize(rows_.size());
  std::vector<Piece> pieces;
  Range left = left_;
  while (left.size() > 0 && pieces.size() < kPiecesForEachThread * team.size()) {
    Piece piece = Piece::First(
        input_, left,
        CeilDivide(kPieceElements, ElementCost(input_) + 3 + kWorkOfANorm / row_size_));
    if (!input_tables_.Supply(piece)) {
      if (pieces.empty()) return input_tables_.Step(cpu, team);
      break;
    }
    left.begin = piece.range.end;
    pieces.push_back(std::move(piece));
  }
  std::vector<std::vector<Partial>> partials(pieces.size());
  SAMESEED_RETURN_IF_ERROR(team.ForEach(pieces.size(), [&](size_t index) -> absl::Status {
    SAMESEED_ASSIGN_OR_RETURN(partials[index], Sum(cpu, pieces[index]));
    return absl::OkStatus();
  }));
  InDefaultFloatEnvironment([&] {
    for (const std::vector<Partial>& of_piece : partials) {
      for (const auto& [elements, sum] : of_piece) {
        open_.Add(sum);
        if (elements.end % row_size_ != 0) continue;
        norms_[elements.begin / row_size_ - rows_.begin] = std::exchange(open_, {}).Norm();
      }
    }
  });
  left_ = left;
  if (done()) input_tables_.MoveTo(to_ ? 0 : 1);  // Only normalizing reads the input again.
  return absl::OkStatus();
}

absl::StatusOr<std::vector<NormTable::Partial>> NormTable::Sum(CpuBackend& cpu,
                                                               const Piece& piece) {
  std::vector<float> values(piece.range.size());
  SAMESEED_RETURN_IF_ERROR(cpu.Fill(piece, reinterpret_cast<uint8_t*>(values.data()), nullptr));
  std::vector<Partial> partials;
  for (uint64_t first = piece.range.begin; first < piece.range.end;) {
    const uint64_t row = first / row_size_;
    Partial partial = {{first, std::min((row + 1) * row_size_, piece.range.end)}, {}};
    for (; first < partial.elements.end; ++first)
      partial.sum.Add(values[first - piece.range.begin]);
    if (partial.elements.size() == row_size_) {
      norms_[row - rows_.begin] = partial.sum.Norm();
    } else {
      partials.push_back(partial);
    }
  }
  return partials;
}

void NormTable::Read(Range indices, float* out) const {
  for (uint64_t row = indices.begin; row < indices.end; ++row)
    *out++ = static_cast<float>(norms_[row - rows_.begin]);
}

void NormTable::Normalize(const IndexMap& map, uint64_t first, float* out) const {
  IndexMap outer = map;
  const IndexMap::Axis inner = map.axes.empty() ? IndexMap::Axis{1, 0, 0} : map.axes.back();
  if (!map.axes.empty()) outer.axes.pop_back();
  const uint64_t row_step = inner.source_stride / row_size_;
  const uint64_t column_step = inner.source_stride % row_size_;
  const double to = to_.value_or(1);
  Shape counters(outer.axes.size());
  for (uint64_t lines = outer.size(); lines > 0; --lines) {
    const double* norm = &norms_[outer.source / row_size_ - rows_.begin];
    uint64_t column = outer.source % row_size_;
    float* value = out + (outer.target - first);
    for (uint64_t left = inner.size;; value += inner.target_stride) {
      *value = format::Normalized(*value, *norm, to);
      if (--left == 0) break;
      column += column_step;
      const bool carries = column >= row_size_;
      column -= carries ? row_size_ : 0;
      norm += row_step + (carries ? 1 : 0);
    }
    for (size_t i = counters.size(); i-- > 0;) {
      const IndexMap::Axis& axis = outer.axes[i];
      const uint64_t steps = ++counters[i] < axis.size ? 1 : 1 - std::exchange(counters[i], 0);
      outer.source += steps * axis.source_stride;
      outer.target += steps * axis.target_stride;
      if (counters[i] != 0) break;
    }
  }
}

}  // namespace sameseed
