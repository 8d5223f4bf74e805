// What the bindings of core/library and core/check share.
#ifndef SAMESEED_CLIENT_PYTHON_LIBRARY_H_
#define SAMESEED_CLIENT_PYTHON_LIBRARY_H_

#include "client/python/remote.h"
#include "core/check/verdict.h"
#include "core/library/context.h"
#include "core/library/weights.h"

namespace sameseed::python {

// Where work is done: in an engine, or else through a client.
using Place = std::pair<Handle<Engine>, nb::handle>;

// Returns the value of work(context), as Run does.
template <typename Function>
auto RunAt(const Place& place, Work kind, Function work) {
  const bool remote = !place.second.is_none();
  return Run(
      remote && kind == Work::kBrief ? Work::kLongInCallersMemory : kind,
      [place, remote, work = std::move(work)](Caller& caller) mutable {
        Remote client(place.second, caller);
        Generator& generator = remote ? static_cast<Generator&>(client) : *place.first;
        return work(Context{.generator = generator,
                            .cpu = *place.first,
                            .progress = [&](const char* /*phase*/) { return caller.progress(); },
                            .before_commit = [&] { return caller.status(); },
                            .force_option = "force=True, or --force"});
      });
}

using WeightsHandle = Handle<const Weights>;

// A sameseed.Verdict.
nb::object ResultOf(const Verdict& verdict);

// Adds the methods that list and check stored tensors.
void BindTable(nb::class_<WeightsHandle>& weights_class);

}  // namespace sameseed::python

#endif  // SAMESEED_CLIENT_PYTHON_LIBRARY_H_
