// The norms of the rows of a source's input, for a source that is those norms or is divided by
// them.
#ifndef SAMESEED_CORE_ENGINE_NORMS_H_
#define SAMESEED_CORE_ENGINE_NORMS_H_

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "core/engine/tables.h"
#include "core/format/square_sum.h"

namespace sameseed {

class NormTable final : public TableMaker {
 public:
  // Only the rows from the first to the last that `wanted` touch are generated, and only the
  // elements that they take from the plan's source may be read.
  NormTable(const Plan& plan, const Source& source, absl::Span<const IndexMap> wanted);

  uint64_t memory_needed() const override;
  bool done() const override { return left_.size() == 0; }
  absl::Status Step(CpuBackend& cpu, ThreadTeam& team) override;

  // The back end of the steps must still exist.
  void Read(Range indices, float* out) const override;

 private:
  // The squares of some of a row's elements.
  struct Partial {
    Range elements;
    format::SquareSum sum;
  };

  // Sets the norms of the rows that lie wholly in a piece, and returns the sums of the others.
  absl::StatusOr<std::vector<Partial>> Sum(const Piece& piece);

  const std::optional<double> to_;  // The norm that rows are scaled to, if they are.
  const uint64_t row_size_;
  const Range rows_;
  const Task input_;  // Its range is those rows.
  Tables input_tables_;
  std::map<uint32_t, std::shared_ptr<const Table>> kept_tables_;  // For generating rows again.
  CpuBackend* cpu_ = nullptr;
  Range left_;
  format::SquareSum open_;  // Of the row that `left_` begins in.
  std::vector<double> norms_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_NORMS_H_
