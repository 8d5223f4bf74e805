#include "server/shared_jobs.h"

#include "core/base/sha256.h"

namespace sameseed::server {

std::function<void()> SharedJobs::Join(wire::Method method, std::string request, OnEnd on_end) {
  const Key key = {method, Sha256(request)};
  MutexLock lock(mutex_);
  std::shared_ptr<Group>& slot = groups_[key];
  std::shared_ptr<Job> fresh;
  if (slot == nullptr) {
    slot = std::make_shared<Group>();
    const auto finish = [this, key, group = slot](const Outcome& o) { Finish(key, group, o); };
    fresh =
        std::make_shared<Job>(context_, method, std::move(request), Job::Listener{nullptr, finish});
    slot->job = fresh;
  }
  const std::shared_ptr<Group> group = slot;
  const uint64_t member = group->joined++;
  group->members.emplace(member, std::move(on_end));
  lock.Unlock();
  if (fresh != nullptr) fresh->Start();
  return [this, key, group, member] { Leave(key, group, member); };
}

void SharedJobs::Leave(const Key& key, const std::shared_ptr<Group>& group, uint64_t member) {
  MutexLock lock(mutex_);
  const auto left = group->members.extract(member);
  if (left.empty()) return;
  std::shared_ptr<Job> unwanted;
  if (group->members.empty()) {
    unwanted = std::exchange(group->job, nullptr);
    groups_.erase(key);
  }
  lock.Unlock();
  if (unwanted != nullptr) unwanted->Cancel();
  left.mapped()({.status = absl::CancelledError()}, member > 0);
}

void SharedJobs::Finish(const Key& key, const std::shared_ptr<Group>& group,
                        const Outcome& outcome) {
  MutexLock lock(mutex_);
  const std::map<uint64_t, OnEnd> members = std::exchange(group->members, {});
  const std::shared_ptr<Job> job = std::exchange(group->job, nullptr);
  if (job != nullptr) groups_.erase(key);  // Otherwise the key may now be another group's.
  lock.Unlock();
  for (const auto& [member, on_end] : members) on_end(outcome, member > 0);
}

}  // namespace sameseed::server
