// Comparing models, locks and weight files. A difference is in the verdict; an error means that
// there could be no comparison. Each function is thread-safe.
#ifndef SAMESEED_CORE_CHECK_VERIFY_H_
#define SAMESEED_CORE_CHECK_VERIFY_H_

#include <string>
#include <vector>

#include "core/check/model_or_files.h"
#include "core/check/verdict.h"
#include "core/library/context.h"

namespace sameseed {

// Tensors are equal if their dtypes, shapes and bytes are. A lock's tensors are not regenerated,
// unless it needs proof and the other side is files.
absl::StatusOr<Verdict> Diff(ModelOrFiles expected, ModelOrFiles actual,
                             const std::vector<std::string>& only, const Context& context);

// What Verify gives to Diff, for a caller that needs to know the work first. Weights that have no
// layout take that of a lone folder, its sameseed.layout. `opened` is ModelOrFiles::OfFiles(files).
absl::StatusOr<std::pair<ModelOrFiles, ModelOrFiles>> SidesToVerify(
    std::shared_ptr<const Weights> weights, const std::vector<std::string>& files,
    absl::StatusOr<ModelOrFiles> opened);

// Whether the files hold the chosen tensors, and no others that were chosen. With a slice or a
// shard, they hold just that of each.
absl::StatusOr<Verdict> Verify(std::shared_ptr<const Weights> weights,
                               const std::vector<std::string>& files, const Context& context);

// The lock that goes with a model: its own file if that is one, or else the .lock beside it.
absl::StatusOr<std::string> DefaultLockPath(const Weights& weights);

struct LockVerdict {
  Verdict verdict;
  bool all_chosen =
      true;  // Whether locking the same choice again would keep all of the lock's tensors.
};

// Whether the lock at `path` is the one that the model would get now, as far as the chosen tensors
// go.
absl::StatusOr<LockVerdict> CheckLock(const Weights& weights, const std::string& path,
                                      const Context& context);

}  // namespace sameseed

#endif  // SAMESEED_CORE_CHECK_VERIFY_H_
