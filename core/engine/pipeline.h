// Runs tasks to their end on oneTBB: batches are cut in order, computed in parallel and accounted
// for in order, with a bounded number alive at once.
#ifndef SAMESEED_CORE_ENGINE_PIPELINE_H_
#define SAMESEED_CORE_ENGINE_PIPELINE_H_

#include "core/engine/dispatcher.h"
#include "core/engine/generator.h"
#include "core/engine/parallel.h"

namespace sameseed {

// `sink` may be null, and `checksums` empty. Of several errors, returns the one that comes first in
// the tasks, whatever the timing.
absl::Status RunPipeline(absl::Span<const Task> tasks, Dispatcher& dispatcher, ThreadTeam& team,
                         Sink* sink, absl::Span<Checksum> checksums, const Progress& progress);

}  // namespace sameseed

#endif  // SAMESEED_CORE_ENGINE_PIPELINE_H_
