#include "core/engine/pieces.h"

#include <algorithm>

namespace sameseed {

Piece NextPiece(const Task& task, Range range, uint64_t limit) {
  Piece piece;
  piece.task = &task;
  piece.range = {range.begin, std::min(range.end, (range.begin / limit + 1) * limit)};
  const SharedList<uint64_t>& zero_rows = task.plan->zero_rows;
  if (zero_rows.empty() || task.part == Part::kScales || range.size() == 0) return piece;
  const Range rows = task.slice[0];
  const uint64_t row_size = Elements(task.slice) / rows.size();
  const uint64_t row = rows.begin + range.begin / row_size;
  const uint64_t* next = std::lower_bound(zero_rows.begin(), zero_rows.end(), row);
  if (next == zero_rows.end()) return piece;
  piece.zero = *next == row;
  const uint64_t end_row = std::min(piece.zero ? row + 1 : *next, rows.end);
  piece.range.end = std::min(piece.range.end, (end_row - rows.begin) * row_size);
  return piece;
}

}  // namespace sameseed
