// The norms of the rows of a source's input, for a source that is those norms or is divided by
// them.
#ifndef SAMESEED_CORE_ENGINE_NORMS_H_
#define SAMESEED_CORE_ENGINE_NORMS_H_

#include <optional>
#include <vector>

#include "core/engine/tables.h"
#include "core/format/square_sum.h"

namespace sameseed {

class NormTable final : public TableMaker {
 public:
  // Only the rows that the entry wants are generated.
  explicit NormTable(const TableSchedule::Entry& entry);

  bool done() const override { return left_.size() == 0; }
  absl::Status Step(CpuBackend& cpu, ThreadTeam& team) override;

  // The norms of some rows.
  void Read(Range indices, float* out) const override;

  // For a source that is normalized: the table of one of its input's sources, if that was needed.
  const Table* InputTable(const Source& source) { return input_tables_.Find(source); }

  // Scales the input's values, which lie at the map's targets in `out`, whose first element is the
  // target `first`. Call it in the default floating-point environment.
  void Normalize(const IndexMap& map, uint64_t first, float* out) const;

 private:
  // The squares of some of a row's elements.
  struct Partial {
    Range elements;
    format::SquareSum sum;
  };

  // Sets the norms of the rows that lie wholly in a piece, and returns the sums of the others.
  absl::StatusOr<std::vector<Partial>> Sum(CpuBackend& cpu, const Piece& piece);

  const std::optional<double> to_;  // The norm that rows are scaled to, if they are.
  const uint64_t row_size_;
  const Range rows_;
  const Task input_;  // Its range is those rows.
  Tables input_tables_;
  Range left_;
  format::SquareSum open_;  // Of the row that `left_` begins in.
  std::vector<double> norms_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_NORMS_H_
