#include "client/python/calls.h"

#include <unistd.h>

#include <thread>

#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "core/base/mutex.h"

namespace sameseed::python {
namespace {

// An interpreter that is ending unwinds any other thread that asks for the GIL, which the frames of
// an extension do not survive. Such a thread sleeps here instead, as it would in Python 3.14.
void OutliveTheInterpreter(absl::FunctionRef<void()> takes_gil) {
  try {
    takes_gil();
  } catch (...) {
    if (std::current_exception()) throw;  // That unwinding is not a C++ exception.
    while (true) pause();
  }
}

void WithoutGil(absl::FunctionRef<void()> work) {
  PyThreadState* const state = PyEval_SaveThread();
  std::exception_ptr error;
  try {
    work();
  } catch (...) {
    error = std::current_exception();
  }
  OutliveTheInterpreter([&] { PyEval_RestoreThread(state); });
  if (error) std::rethrow_exception(error);
}

class BriefCaller final : public Caller {
 public:
  absl::Status status() const override { return absl::OkStatus(); }
  absl::Status Ask(absl::FunctionRef<void()> /*python*/) override {
    return absl::InternalError("brief work cannot call Python");
  }
};

// Shared by the thread that waits and the one that works.
class WaitingCaller final : public Caller {
 public:
  absl::Status status() const override {
    const MutexLock lock(mutex_);
    return interrupted_ ? absl::CancelledError() : absl::OkStatus();
  }

  absl::Status Ask(absl::FunctionRef<void()> python) override {
    MutexLock lock(mutex_);
    while (question_ != nullptr && !interrupted_) lock.Wait(changed_);
    if (!interrupted_) question_ = &python;
    changed_.SignalAll();
    while (question_ == &python && !interrupted_) lock.Wait(changed_);
    return interrupted_ ? absl::CancelledError() : absl::OkStatus();
  }

  // For the working thread.
  void Finish(std::exception_ptr error) {
    const MutexLock lock(mutex_);
    finished_ = true;
    error_ = std::move(error);
    changed_.SignalAll();
  }

  // For the waiting thread: answers questions and looks for signals, until the work has finished.
  void Serve() {
    while (true) {
      const absl::FunctionRef<void()>* question = nullptr;
      bool finished = false;
      WithoutGil([&] {
        MutexLock lock(mutex_);
        if (!finished_ && question_ == nullptr)
          lock.Wait(changed_, absl::Now() + absl::Milliseconds(50));
        if (error_) std::rethrow_exception(error_);
        question = question_;
        finished = finished_;
      });
      if (finished) return;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (question == nullptr) continue;
      OutliveTheInterpreter(*question);
      const MutexLock lock(mutex_);
      question_ = nullptr;
      changed_.SignalAll();
    }
  }

  void Interrupt(absl::Time deadline) {
    MutexLock lock(mutex_);
    interrupted_ = true;
    changed_.SignalAll();
    while (!finished_ && lock.Wait(changed_, deadline)) {
    }
  }

 private:
  mutable absl::Mutex mutex_;
  absl::CondVar changed_;
  const absl::FunctionRef<void()>* question_ ABSL_GUARDED_BY(mutex_) = nullptr;
  bool interrupted_ ABSL_GUARDED_BY(mutex_) = false;
  bool finished_ ABSL_GUARDED_BY(mutex_) = false;
  std::exception_ptr error_ ABSL_GUARDED_BY(mutex_);
};

const char* ExceptionFor(const absl::Status& status) {
  if (absl::IsInvalidArgument(status)) return "InputError";
  if (absl::IsFailedPrecondition(status)) return "MismatchError";
  return absl::IsUnavailable(status) || absl::IsInternal(status) ? "DeviceError" : nullptr;
}

}  // namespace

void Check(const absl::Status& status) {
  if (status.ok()) return;
  const char* name = ExceptionFor(status);
  const nb::object type = name != nullptr ? nb::module_::import_("sameseed.errors").attr(name)
                                          : nb::borrow(PyExc_OSError);
  // The library names its options as the command line spells them.
  const std::string message =
      absl::StrReplaceAll(status.message(), {{"--only:", "only:"},
                                             {"--only", "only="},
                                             {"--seed", "seed="},
                                             {"--dtype ", "dtype="},
                                             {"--layout", "layout="},
                                             {"--slice", "slice="},
                                             {"--shard", "shard="},
                                             {"--max-file-size 5GB", "max_file_size=\"5GB\""},
                                             {"--max-file-size", "max_file_size="},
                                             {"--strict-device", "strict_device=True"}});
  PyErr_SetString(type.ptr(), message.c_str());
  throw nb::python_error();
}

void RunWithoutGil(Work kind, std::function<void(Caller&)> work) {
  if (kind == Work::kBrief) {
    BriefCaller caller;
    return WithoutGil([&] { work(caller); });
  }
  const auto caller = std::make_shared<WaitingCaller>();
  std::thread([caller, work = std::move(work)]() mutable {
    std::exception_ptr error;
    try {
      std::exchange(work, nullptr)(*caller);
    } catch (...) {
      error = std::current_exception();
    }
    caller->Finish(error);
  }).detach();
  std::exception_ptr error;
  try {
    return caller->Serve();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  // Work that stops in time has also removed its temporary files.
  const absl::Time deadline =
      kind == Work::kLong ? absl::Now() + absl::Milliseconds(300) : absl::InfiniteFuture();
  WithoutGil([&] { caller->Interrupt(deadline); });
  std::rethrow_exception(error);
}

}  // namespace sameseed::python
