#include <topcell/op/fields.h>

#include "runtime/tensor/storage.h"

namespace topcell::op {

DimSet DimSet::of(const Ints& dims, int rank) {
  DimSet set;
  for (const int64_t dim : dims) {
    const int wrapped = wrap_dim(dim, rank);
    if (set.has(wrapped)) fail("dim {} appears more than once", wrapped);
    set.bits |= 1U << wrapped;
  }
  return {set.bits & all(rank).bits};
}

SizeList SizeList::part(int64_t begin, int64_t end) const {
  if (begin < 0 || begin > end || end > count_)
    fail(ErrorKind::shape, "there are no dims {} to {} among {}", begin, end - 1, count_);
  if (symbols_) return std::span(symbols_ + begin, end - begin);
  return {numbers_ + begin * stride_, end - begin, stride_};
}

Size SizeList::product() const {
  Size product = 1;
  for (int64_t i = 0; i < count_; ++i) product = product * (*this)[i];
  return product;
}

void SizeList::append_to(SizeVector& out) const {
  for (int64_t i = 0; i < count_; ++i) out.push_back((*this)[i]);
}

Values ShapedList::values(size_t i) const {
  if (i >= size()) fail("takes more than {} inputs", size());
  return symbolic_.empty() ? values_of(tensors_[i]) : symbolic_[i].values;
}

Shape broadcast(const SizeList& a, const SizeList& b) {
  Shape shape;
  for (int64_t back = std::max(a.count(), b.count()); back > 0; --back) {
    shape.push_back(broadcast(back <= a.count() ? a[-back] : 1, back <= b.count() ? b[-back] : 1));
  }
  return shape;
}

void require_same(const SizeList& a, const SizeList& b, std::string_view what) {
  bool differ = a.count() != b.count();
  for (int64_t i = 0; !differ && i < a.count(); ++i) {
    differ = !a[i].emitter() && !b[i].emitter() && a[i].raw() != b[i].raw();
  }
  if (differ) fail(ErrorKind::shape, "{} must match, but are {} and {}", what, a, b);
  for (int64_t i = 0; i < a.count(); ++i) require_same(a[i], b[i], what);
}

void require_broadcasts(const SizeList& from, const SizeList& to, std::string_view what) {
  constexpr std::string_view rule = "{}, of shape {}, must broadcast to {}";
  require(ErrorKind::shape, from.count() <= to.count(), rule, what, from, to);
  for (int64_t back = 1; back <= from.count(); ++back) {
    require(ErrorKind::shape, same(from[-back], 1) || same(from[-back], to[-back]), rule, what, from, to);
  }
}

void require_same(DType a, DType b, std::string_view what) {
  if (a != b) fail("{} must have one dtype, but have {} and {}; convert one with to()", what, a, b);
}

void require_floating(DType dtype) {
  if (dtype != float32 && dtype != float64) fail("needs float32 or float64, not {}", dtype);
}

std::string to_text(const SizeList& sizes) {
  std::string text = "[";
  for (int64_t i = 0; i < sizes.count(); ++i) text += (i ? ", " : "") + to_text(sizes[i]);
  return text + "]";
}

std::string to_text(const TensorType& type) { return to_text(type.dtype) + to_text(type.shape.list()); }

Fields& Fields::add(Field field) {
  fields_.push_back(field);
  return *this;
}

}  // namespace topcell::op

void topcell::detail::fail_for_dim(int64_t dim, int64_t count) {
  op::fail(ErrorKind::shape, "there is no dim {} among {}", dim, count);
}
