#include "core/base/mutex.h"

#ifdef ABSL_HAVE_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#endif

// Current Abseil prefers lock() and unlock(), which Debian 12's does not have.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace sameseed {
namespace {

#ifdef ABSL_HAVE_THREAD_SANITIZER
void NoteTaken(absl::Mutex& mutex) { __tsan_acquire(&mutex); }
void NoteGiven(absl::Mutex& mutex) { __tsan_release(&mutex); }
#else
void NoteTaken(absl::Mutex& /*mutex*/) {}
void NoteGiven(absl::Mutex& /*mutex*/) {}
#endif

}  // namespace

void MutexLock::Take() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  mutex_.Lock();
  NoteTaken(mutex_);
  held_ = true;
}

void MutexLock::Give() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  held_ = false;
  NoteGiven(mutex_);
  mutex_.Unlock();
}

bool MutexLock::Wait(absl::CondVar& signal, absl::Time deadline) {
  NoteGiven(mutex_);
  const bool timed_out = signal.WaitWithDeadline(&mutex_, deadline);
  NoteTaken(mutex_);
  return !timed_out;
}

}  // namespace sameseed
