#include "server/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <unistd.h>

#include <cstdio>

#include "core/base/platform.h"
#include "core/base/status.h"
#include "server/log.h"

namespace sameseed::server {

class Metrics::State final : public prometheus::Collectable {
 public:
  State(Engine& engine, const Admission& admission, const ChecksumCache& cache)
      : engine_(engine), admission_(admission), cache_(cache) {}

  // Gauges are read when they are asked for, so they are never stale.
  std::vector<prometheus::MetricFamily> Collect() const override {
    prometheus::Registry now;
    const auto gauge = [&](const char* name, const char* help) -> auto& {
      return prometheus::BuildGauge().Name(name).Help(help).Register(now);
    };
    const auto set = [&](const char* name, const char* help, auto value) {
      gauge(name, help).Add({}).Set(static_cast<double>(value));
    };
    const Admission::Load load = admission_.load();
    set("sameseed_active_requests", "Requests that are running.", load.active);
    set("sameseed_queued_requests", "Requests that wait for admission.", load.queued);
    set("sameseed_reserved_memory_bytes", "The part of the memory budget in use.", load.memory);
    set("process_resident_memory_bytes", "Resident memory.",
        static_cast<double>(platform::ResidentBytes()));
    set("sameseed_threads", "Threads that generate.", engine_.team().size());
    const ChecksumCache::Counts cached = cache_.counts();
    const auto count = [&](const char* name, const char* help, uint64_t value) {
      prometheus::BuildCounter().Name(name).Help(help).Register(now).Add({}).Increment(
          static_cast<double>(value));
    };
    count("sameseed_dropped_log_lines", "Lines lost because the log was not read.",
          LogLine::dropped());
    set("sameseed_cached_checksums", "Checksums in the cache.", cached.size);
    count("sameseed_cache_hits_total", "Checksums that came from the cache.", cached.hits);
    count("sameseed_cache_misses_total", "Checksums that were computed for the cache.",
          cached.misses);
    auto& backends = gauge("sameseed_backend_up", "1 if a back end is in use, 0 if set aside.");
    for (const BackendReport& report : engine_.capabilities().backends) {
      backends.Add({{"backend", report.name}}).Set(report.in_use ? 1 : 0);
    }
    std::vector<prometheus::MetricFamily> families = registry.Collect();
    for (prometheus::MetricFamily& family : now.Collect()) families.push_back(std::move(family));
    return families;
  }

  prometheus::Family<prometheus::Counter>& Counters(const char* name, const char* help) {
    return prometheus::BuildCounter().Name(name).Help(help).Register(registry);
  }

  prometheus::Registry registry;
  prometheus::Family<prometheus::Counter>& requests =
      Counters("sameseed_requests_total", "Requests that have ended.");
  prometheus::Family<prometheus::Histogram>& latency =
      prometheus::BuildHistogram()
          .Name("sameseed_request_duration_seconds")
          .Help("From arrival to the last byte.")
          .Register(registry);
  prometheus::Counter& sent = Counters("sameseed_sent_bytes_total", "Tensor bytes sent.").Add({});
  prometheus::Counter& work =
      Counters("sameseed_work_total", "The work of requests that succeeded, in elements.").Add({});
  prometheus::Counter& shared =
      Counters("sameseed_shared_requests_total", "Requests that joined an equal one.").Add({});
  prometheus::Counter& stalls =
      Counters("sameseed_stalled_streams_total", "Streams dropped for not being read.").Add({});
  std::unique_ptr<prometheus::Exposer> exposer;

 private:
  Engine& engine_;
  const Admission& admission_;
  const ChecksumCache& cache_;
};

Metrics::Metrics(Engine& engine, const Admission& admission, const ChecksumCache& cache)
    : state_(std::make_shared<State>(engine, admission, cache)) {}

Metrics::~Metrics() { state_->exposer = nullptr; }

absl::StatusOr<uint16_t> Metrics::Serve(const HostPort& address) try {
  state_->exposer = std::make_unique<prometheus::Exposer>(address.ToString());
  state_->exposer->RegisterCollectable(state_);
  return state_->exposer->GetListeningPorts().at(0);
} catch (const std::exception& error) {
  return absl::UnavailableError(
      absl::StrCat("cannot serve metrics on ", address.ToString(), ": ", error.what()));
}

void Metrics::CountRequest(const char* rpc, absl::StatusCode code, double seconds) {
  const std::string name = rpc;
  state_->requests.Add({{"method", name}, {"code", absl::StatusCodeToString(code)}}).Increment();
  const prometheus::Histogram::BucketBoundaries buckets = {0.001, 0.003, 0.01, 0.03, 0.1, 0.3,
                                                           1,     3,     10,   30,   100, 300};
  state_->latency.Add({{"method", name}}, buckets).Observe(seconds);
}

void Metrics::CountSent(uint64_t bytes) { state_->sent.Increment(static_cast<double>(bytes)); }
void Metrics::CountWork(uint64_t work) { state_->work.Increment(static_cast<double>(work)); }
void Metrics::CountShared() { state_->shared.Increment(); }
void Metrics::CountStall() { state_->stalls.Increment(); }

}  // namespace sameseed::server
