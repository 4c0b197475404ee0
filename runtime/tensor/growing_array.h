#pragma once

#include <topcell/detail/pool.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>

namespace topcell {

/// An array for a hot path that only appends: one capacity check makes room for several items, which are not zeroed.
/// Items move as bytes.
template <class T>
class GrowingArray {
 public:
  explicit GrowingArray(size_t capacity) { reserve(std::max<size_t>(capacity, 8)); }
  GrowingArray(const GrowingArray&) = delete;
  GrowingArray& operator=(const GrowingArray&) = delete;
  ~GrowingArray() {
    std::destroy_n(items_, size_);
    detail::deallocate(items_, capacity_ * sizeof(T));
  }

  /// Room for `count` more items, which the caller must construct at once.
  T* extend(size_t count) {
    if (size_ + count > capacity_) [[unlikely]] {
      reserve(2 * (size_ + count));
    }
    size_ += count;
    return items_ + size_ - count;
  }

  size_t size() const { return size_; }
  T& operator[](size_t i) const { return items_[i]; }
  operator std::span<const T>() const { return {items_, size_}; }

 private:
  [[gnu::noinline]] void reserve(size_t capacity) {
    void* larger = detail::allocate(capacity * sizeof(T));
    if (items_) {
      std::memcpy(larger, static_cast<void*>(items_), size_ * sizeof(T));
      detail::deallocate(items_, capacity_ * sizeof(T));
    }
    items_ = static_cast<T*>(larger);
    capacity_ = capacity;
  }

  T* items_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace topcell
