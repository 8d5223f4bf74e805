// Holding an absl::Mutex. Clang checks each ABSL_GUARDED_BY against these.
#ifndef SAMESEED_CORE_BASE_MUTEX_H_
#define SAMESEED_CORE_BASE_MUTEX_H_

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace sameseed {

// Takes the place of absl::MutexLock, whose constructor differs between releases of Abseil. It also
// tells ThreadSanitizer of each hand-over, which that cannot see in a distribution's Abseil.
class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  explicit MutexLock(absl::Mutex& mutex) ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex) : mutex_(mutex) {
    Take();
  }
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() {
    if (held_) Give();
  }

  void Unlock() ABSL_UNLOCK_FUNCTION() { Give(); }
  void Relock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { Take(); }

  // Lets go of the mutex until `signal` is signalled or the deadline passes. Returns whether there
  // is time left. It may return early, so call it in a loop.
  bool Wait(absl::CondVar& signal, absl::Time deadline = absl::InfiniteFuture());

 private:
  void Take();
  void Give();

  absl::Mutex& mutex_;
  bool held_ = false;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_BASE_MUTEX_H_
