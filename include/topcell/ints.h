#pragma once

/// \file
/// Shapes and lists of dimensions.

#include <topcell/detail/pool.h>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <iterator>

namespace topcell {
namespace detail {

template <class T>
concept WholeNumber = std::integral<T> && !std::same_as<T, bool>;

template <class Range>
using ElementOf = std::remove_cvref_t<decltype(*std::begin(std::declval<const Range&>()))>;

template <class Range>
concept WholeNumbers = WholeNumber<ElementOf<Range>> && !std::same_as<ElementOf<Range>, char>;

/// Lets one pair of braces mix `int` and `size_t`.
struct AnyInt {
  template <WholeNumber T>
  AnyInt(T number) : value(static_cast<int64_t>(number)) {}
  operator int64_t() const { return value; }
  int64_t value;
};

}  // namespace detail

/// A shape or a list of dimensions: one integer, braces or a range.
class Ints {
 public:
  ///@{
  /// As in `std::vector`.
  using value_type = int64_t;
  using const_iterator = const int64_t*;
  ///@}

  Ints() = default;
  /// A list of one.
  template <detail::WholeNumber T>
  Ints(T number) : items_(1, static_cast<int64_t>(number)) {}
  /// From braces, which may mix integer types.
  Ints(std::initializer_list<detail::AnyInt> numbers) : items_(numbers.begin(), numbers.end()) {}
  /// From a range of integers.
  template <detail::WholeNumbers Range>
  Ints(const Range& numbers) {
    for (const auto number : numbers) push_back(static_cast<int64_t>(number));
  }

  ///@{
  /// As in `std::vector`.
  size_t size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  const int64_t* data() const { return items_.data(); }
  const int64_t* begin() const { return data(); }
  const int64_t* end() const { return data() + size(); }
  int64_t operator[](size_t i) const& { return items_[i]; }
  int64_t& operator[](size_t i) & { return items_[i]; }
  void push_back(int64_t number) { items_.push_back(number); }
  bool operator==(const Ints&) const = default;
  ///@}

 private:
  detail::PoolVector<int64_t> items_;
};

/// Such as `[2, 3]`.
std::ostream& operator<<(std::ostream& out, const Ints& ints);

}  // namespace topcell
