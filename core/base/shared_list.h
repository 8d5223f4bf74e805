// An immutable list that is cheap to copy, since one manifest entry may name a million tensors.
#ifndef SAMESEED_CORE_BASE_SHARED_LIST_H_
#define SAMESEED_CORE_BASE_SHARED_LIST_H_

#include <memory>
#include <utility>
#include <vector>

namespace sameseed {

template <typename T>
class SharedList {
 public:
  SharedList() = default;
  explicit SharedList(std::vector<T> items)
      : items_(items.empty() ? nullptr : std::make_shared<std::vector<T>>(std::move(items))) {}

  bool empty() const { return items_ == nullptr; }
  size_t size() const { return empty() ? 0 : items_->size(); }
  const T* begin() const { return empty() ? nullptr : items_->data(); }
  const T* end() const { return begin() + size(); }

 private:
  std::shared_ptr<const std::vector<T>> items_;
};

}  // namespace sameseed

#endif  // SAMESEED_CORE_BASE_SHARED_LIST_H_
