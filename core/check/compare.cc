#include "core/check/compare.h"

#include <algorithm>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/strip.h"
#include "core/base/text.h"
#include "core/spec/lock.h"

namespace sameseed {
namespace {

using Entry = Inventory::Entry;

std::string Unquoted(absl::string_view text) {
  if (absl::ConsumePrefix(&text, "\"")) absl::ConsumeSuffix(&text, "\"");
  return text.empty() ? "none" : std::string(text);
}

void AddSpecChanges(const std::string& name, const Entry& expected, const Entry& actual,
                    std::vector<FieldChange>& changes) {
  if (expected.task->part != Part::kValues || actual.task->part != Part::kValues) return;
  const auto target = [](const Entry& entry) {
    return entry.tie ? Label(entry.task->name) : "none";
  };
  if (target(expected) != target(actual)) {
    changes.push_back({"same_as", target(expected), target(actual)});
  }
  const auto before = LockFields(*expected.task->plan, name, std::nullopt);
  const auto after = LockFields(*actual.task->plan, name, std::nullopt);
  const bool both_draw = expected.task->values().Any(&Source::draws_words) &&
                         actual.task->values().Any(&Source::draws_words);
  for (size_t i = 0; i < before.size(); ++i) {
    const absl::string_view field = before[i].first;
    if (before[i].second == after[i].second || field == "shape" || field == "dtype") continue;
    if (field == "seed" && !both_draw) continue;
    changes.push_back({std::string(field), Unquoted(before[i].second), Unquoted(after[i].second)});
  }
}

std::vector<FieldChange> ChangedFields(const std::string& name, const Entry& expected,
                                       const Entry& actual, Equality equality) {
  std::vector<FieldChange> changes;
  if (expected.shape != actual.shape && !expected.foreign() && !actual.foreign()) {
    changes.push_back({"shape", FormatShape(expected.shape), FormatShape(actual.shape)});
  }
  if (expected.TypeName() != actual.TypeName()) {
    changes.push_back({"dtype", expected.TypeName(), actual.TypeName()});
  }
  const bool other_bytes = expected.crc64 != actual.crc64;
  if (expected.task != nullptr && actual.task != nullptr &&
      (other_bytes || !changes.empty() || equality == Equality::kSpecs)) {
    AddSpecChanges(name, expected, actual, changes);
  }
  if (other_bytes) changes.push_back({"crc64", FormatCrc(expected.crc64), FormatCrc(actual.crc64)});
  return changes;
}

// Looks up names that come in rising order, without searching for each.
class Finder {
 public:
  explicit Finder(const Inventory& inventory)
      : next_(inventory.entries.begin()), end_(inventory.entries.end()) {}

  const Entry* Find(const std::string& name) {
    while (next_ != end_ && next_->first < name) ++next_;
    return next_ != end_ && next_->first == name ? &next_->second : nullptr;
  }

 private:
  std::map<std::string, Entry>::const_iterator next_;
  const std::map<std::string, Entry>::const_iterator end_;
};

// The names in `wanted` that `held` lacks, with no tied name to stand in for them.
std::vector<const std::string*> Absent(const Inventory& wanted, const Inventory& held) {
  absl::flat_hash_set<const Task*> present;
  for (const auto& [name, entry] : wanted.entries) {
    if (entry.tie && held.entries.contains(name)) present.insert(entry.task);
  }
  std::vector<const std::string*> absent;
  Finder finder(held);
  for (const auto& [name, entry] : wanted.entries) {
    const bool excused = !held.is_model && (entry.tie || present.contains(entry.task));
    if (!excused && finder.Find(name) == nullptr) absent.push_back(&name);
  }
  return absent;
}

auto Contents(const Entry& entry) { return std::tuple(entry.dtype, entry.shape, entry.crc64); }

void FindRenames(const Inventory& expected, const Inventory& actual,
                 std::vector<Difference>& differences) {
  using Key = decltype(Contents(Entry()));
  absl::flat_hash_map<Key, std::vector<Difference*>> extras;
  for (auto d = differences.rbegin(); d != differences.rend(); ++d) {
    if (d->kind == Difference::kExtra) extras[Contents(actual.entries.at(d->name))].push_back(&*d);
  }
  absl::flat_hash_map<Key, const std::string*> random_tensors;
  for (const auto& [name, entry] : expected.entries) {
    if (entry.task != nullptr && entry.task->values().Any(&Source::distribution))
      random_tensors.emplace(Contents(entry), &name);
  }
  for (Difference& difference : differences) {
    if (difference.kind == Difference::kMissing) {
      std::vector<Difference*>& same = extras[Contents(expected.entries.at(difference.name))];
      if (same.empty()) continue;
      difference.cause = "renamed to " + Quote(same.back()->name);
      same.back()->cause = "renamed from " + Quote(difference.name);
      same.pop_back();
    } else if (difference.cause.empty()) {
      const Key now = Contents(actual.entries.at(difference.name));
      const auto found = random_tensors.find(now);
      const auto before = expected.entries.find(difference.name);
      const bool own = before != expected.entries.end() && Contents(before->second) == now;
      if (found == random_tensors.end() || own) continue;
      difference.cause = "it holds the values of " + Quote(*found->second);
    }
  }
}

}  // namespace

Comparison Compare(const Inventory& expected, const Inventory& actual, Equality equality) {
  Comparison comparison;
  std::vector<Difference>& differences = comparison.differences;
  for (const std::string* name : Absent(expected, actual)) {
    differences.push_back({*name, Difference::kMissing});
  }
  for (const std::string* name : Absent(actual, expected)) {
    differences.push_back({*name, Difference::kExtra});
  }
  Finder finder(actual);
  for (const auto& [name, entry] : expected.entries) {
    const Entry* other = finder.Find(name);
    if (other == nullptr) continue;
    Difference difference = {name, Difference::kChanged};
    difference.cause = entry.problem.empty() ? other->problem : entry.problem;
    if (difference.cause.empty()) {
      difference.fields = ChangedFields(name, entry, *other, equality);
    }
    if (difference.cause.empty() && difference.fields.empty()) {
      ++comparison.matching;
      continue;
    }
    differences.push_back(std::move(difference));
  }
  std::sort(differences.begin(), differences.end(),
            [](const Difference& a, const Difference& b) { return a.name < b.name; });
  if (!differences.empty()) FindRenames(expected, actual, differences);
  return comparison;
}

}  // namespace sameseed
