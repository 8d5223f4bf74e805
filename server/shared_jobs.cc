#include "server/shared_jobs.h"

#include "core/base/sha256.h"

namespace sameseed::server {

SharedJobs::Membership SharedJobs::Join(Job::Request request, Callbacks callbacks) {
  const Key key = {request.method, Sha256(request.bytes), request.use_cache ? 0 : ++loners_,
                   request.is_unary};
  MutexLock lock(mutex_);
  std::shared_ptr<Group>& slot = groups_[key];
  std::shared_ptr<Job> fresh;
  if (slot == nullptr) {
    slot = std::make_shared<Group>();
    const auto accept = [this, group = slot] { Accept(*group); };
    const auto finish = [this, key, group = slot](const Outcome& o) { Finish(key, group, o); };
    slot->job = fresh = std::make_shared<Job>(context_, std::move(request),
                                              Job::Callbacks{accept, nullptr, finish});
  }
  const std::shared_ptr<Group> group = slot;
  const uint64_t member = group->joined++;
  if (group->accepted) callbacks.on_accepted();
  group->members.emplace(member, std::move(callbacks));
  Membership membership = {[this, key, group, member] { Leave(key, group, member); },
                           group->job->meter()};
  lock.Unlock();
  if (fresh != nullptr) fresh->Start();
  return membership;
}

// Members are told under the lock, so that none hears of it after it has left.
void SharedJobs::Accept(Group& group) {
  const MutexLock lock(mutex_);
  group.accepted = true;
  for (const auto& [member, callbacks] : group.members) callbacks.on_accepted();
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
  left.mapped().on_end({.status = absl::CancelledError()}, member > 0);
}

void SharedJobs::Finish(const Key& key, const std::shared_ptr<Group>& group,
                        const Outcome& outcome) {
  MutexLock lock(mutex_);
  const std::map<uint64_t, Callbacks> members = std::exchange(group->members, {});
  const std::shared_ptr<Job> job = std::exchange(group->job, nullptr);
  if (job != nullptr) groups_.erase(key);  // Otherwise the key may now be another group's.
  lock.Unlock();
  for (const auto& [member, callbacks] : members) callbacks.on_end(outcome, member > 0);
}

}  // namespace sameseed::server
