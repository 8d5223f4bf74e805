#include "core/engine/norms.h"

#include <algorithm>
#include <utility>

#include "core/base/arithmetic.h"
#include "core/base/float_environment.h"
#include "core/base/status.h"

namespace sameseed {
namespace {

constexpr uint64_t kPieceElements = 1 << 16;
constexpr size_t kPiecesForEachThread = 8;

std::optional<double> TargetOf(const Source& source) {
  const auto* rows = std::get_if<Source::NormalizedRows>(&source.rule);
  return rows != nullptr ? std::optional(rows->to) : std::nullopt;
}

Range RowsOf(absl::Span<const IndexMap> maps, uint64_t elements_in_row) {
  Range hull = {UINT64_MAX, 0};
  for (const IndexMap& map : maps)
    hull = {std::min(hull.begin, map.source), std::max(hull.end, map.SourceHull().end)};
  return {hull.begin / elements_in_row, CeilDivide(hull.end, elements_in_row)};
}

Task TaskOfRows(const Plan& input, Range rows) {
  Task task = TaskOf(std::make_shared<Plan>(input), Whole(input.shape()));
  task.range = {rows.begin * input.shape()[1], rows.end * input.shape()[1]};
  return task;
}

}  // namespace

NormTable::NormTable(const Plan& plan, const Source& source, absl::Span<const IndexMap> wanted)
    : to_(TargetOf(source)),
      row_size_(source.input->shape()[1]),
      rows_(RowsOf(wanted, to_ ? row_size_ : 1)),
      input_(TaskOfRows(plan.OfInput(source), rows_)),
      input_tables_(input_),
      left_(input_.range) {}

uint64_t NormTable::memory_needed() const {
  return SaturatingAdd(rows_.size() * sizeof(double), Tables::MemoryNeeded(input_));
}

absl::Status NormTable::Step(CpuBackend& cpu, ThreadTeam& team) {
  cpu_ = &cpu;
  norms_.resize(rows_.size());
  std::vector<Piece> pieces;
  Range left = left_;
  while (left.size() > 0 && pieces.size() < kPiecesForEachThread * team.size()) {
    Piece piece = Piece::First(
        input_, left, CeilDivide(kPieceElements, input_.element_cost() + kWorkOfANorm / row_size_));
    if (!input_tables_.Supply(piece)) {
      if (pieces.empty()) return input_tables_.Step(cpu, team);
      break;
    }
    if (to_) kept_tables_.insert(piece.tables.begin(), piece.tables.end());
    left.begin = piece.range.end;
    pieces.push_back(std::move(piece));
  }
  std::vector<std::vector<Partial>> partials(pieces.size());
  SAMESEED_RETURN_IF_ERROR(team.ForEach(pieces.size(), [&](size_t index) -> absl::Status {
    SAMESEED_ASSIGN_OR_RETURN(partials[index], Sum(pieces[index]));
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
  return absl::OkStatus();
}

absl::StatusOr<std::vector<NormTable::Partial>> NormTable::Sum(const Piece& piece) {
  std::vector<float> values(piece.range.size());
  SAMESEED_RETURN_IF_ERROR(cpu_->Fill(piece, reinterpret_cast<uint8_t*>(values.data()), nullptr));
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
  if (!to_) {
    for (uint64_t row = indices.begin; row < indices.end; ++row)
      *out++ = static_cast<float>(norms_[row - rows_.begin]);
    return;
  }
  // Summing has made these elements once already, so none of their steps can fail.
  cpu_->Fill({&input_, indices, nullptr, kept_tables_}, reinterpret_cast<uint8_t*>(out), nullptr)
      .IgnoreError();
  for (uint64_t index = indices.begin; index < indices.end;) {
    const uint64_t row = index / row_size_;
    const double norm = norms_[row - rows_.begin];
    for (const uint64_t end = std::min((row + 1) * row_size_, indices.end); index < end;
         ++index, ++out) {
      *out = format::Normalized(*out, norm, *to_);
    }
  }
}

}  // namespace sameseed
