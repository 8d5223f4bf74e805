// A Python client as a Generator, so that the library can use servers through grpcio.
#ifndef SAMESEED_CLIENT_PYTHON_REMOTE_H_
#define SAMESEED_CLIENT_PYTHON_REMOTE_H_

#include "client/python/bindings.h"

namespace sameseed::python {

// Python reports no progress, since its own waits hear Ctrl-C. The client must live until the call
// that `caller` stands for has returned or raised.
class Remote final : public Generator {
 public:
  Remote(nb::handle client, Caller& caller) : client_(client), caller_(caller) {}

  absl::StatusOr<std::vector<Checksum>> Generate(absl::Span<const Task> tasks, Sink* sink,
                                                 const Progress& progress) override;
  absl::StatusOr<std::vector<Statistics>> Measure(absl::Span<const Task> tasks, uint32_t bins,
                                                  const Progress& progress) override;
  absl::StatusOr<std::vector<Capabilities>> Describe() override {
    return absl::UnimplementedError("Python does not describe servers");
  }

 private:
  const nb::handle client_;
  Caller& caller_;
};

// Count, min, max, amax, mean, std and histogram.
using StatisticsTuple = std::tuple<uint64_t, double, double, double, double, double, Numbers>;

}  // namespace sameseed::python

#endif  // SAMESEED_CLIENT_PYTHON_REMOTE_H_
