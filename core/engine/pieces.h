// Cutting tasks into pieces.
#ifndef SAMESEED_CORE_ENGINE_PIECES_H_
#define SAMESEED_CORE_ENGINE_PIECES_H_

#include <cstdint>

#include "core/backend/backend.h"

namespace sameseed {

// The longest piece from the start of `range` that lies wholly inside or outside zero_rows and
// crosses no multiple of `limit`.
Piece NextPiece(const Task& task, Range range, uint64_t limit);

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_PIECES_H_
