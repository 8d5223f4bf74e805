// Being a good guest in an interpreter: errors become exceptions, work runs without the GIL, Ctrl-C
// is heard at once, and the interpreter may end while a thread is in here.
#ifndef SAMESEED_CLIENT_PYTHON_CALLS_H_
#define SAMESEED_CLIENT_PYTHON_CALLS_H_

#include <nanobind/nanobind.h>

#include <functional>
#include <memory>
#include <optional>

#include "absl/functional/function_ref.h"
#include "core/engine/generator.h"

namespace sameseed::python {

namespace nb = nanobind;

// Raises the exception that stands for an error. It needs the GIL.
void Check(const absl::Status& status);

template <typename T>
T Check(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

// What running work sees of the Python call that is waiting for it. Thread-safe.
class Caller {
 public:
  virtual ~Caller() = default;

  // CANCELLED once the call has been interrupted.
  virtual absl::Status status() const = 0;

  // Has the waiting thread run Python code, with the GIL. An exception interrupts the call, which
  // then raises it. Not for kBrief work.
  virtual absl::Status Ask(absl::FunctionRef<void()> python) = 0;

  Progress progress() const {
    return [this](uint64_t /*done*/, uint64_t /*total*/) { return status(); };
  }
};

enum class Work : uint8_t {
  // Runs on the calling thread, and so cannot be interrupted.
  kBrief,
  // Runs on a thread of its own. If it is slow to stop, it is left to do so, and so it must own all
  // that it uses.
  kLong,
  // As kLong, but it uses the caller's memory, and so is always waited for.
  kLongInCallersMemory,
};

// `otherwise`, unless so much work, in the units of WorkOf, is over in a blink.
inline Work Unless(uint64_t work, Work otherwise) {
  return work < (1 << 25) ? Work::kBrief : otherwise;
}

void RunWithoutGil(Work kind, std::function<void(Caller&)> work);

// Returns the value of work(caller), which is a Status or a StatusOr, or else raises.
template <typename Function>
auto Run(Work kind, Function work) {
  using Result = std::invoke_result_t<Function&, Caller&>;
  const auto result = std::make_shared<std::optional<Result>>();
  RunWithoutGil(kind, [result, work = std::move(work)](Caller& caller) mutable {
    result->emplace(work(caller));
  });
  return Check(std::move(**result));
}

// The list of make(0) ... make(size - 1). Ctrl-C is heard while it grows.
template <typename Make>
nb::list ListOf(size_t size, Make make) {
  nb::list list;
  for (size_t i = 0; i < size; ++i) {
    if (i % 4096 == 4095 && PyErr_CheckSignals() != 0) throw nb::python_error();
    list.append(make(i));
  }
  return list;
}

}  // namespace sameseed::python

#endif  // SAMESEED_CLIENT_PYTHON_CALLS_H_
