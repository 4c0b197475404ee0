#include <topcell/creation.h>
#include <topcell/gradients.h>
#include <topcell/op/call.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>

#include <algorithm>

namespace topcell {
namespace {

Tensors scaled(const Tensors& values, Tensor (*scale)(Operand, Operand), const Operand& factor) {
  if (factor.tensor() && factor.tensor()->rank() != 0) {
    const op::Call call("Gradients", factor);
    op::fail("only a number or a 0-d tensor can scale them");
  }
  const detail::Internal internal;
  Tensors results;
  for (const Tensor& value : values) {
    const Tensor result = value.defined() ? scale(value, factor) : value;
    results.push_back(value.defined() && result.dtype() != value.dtype() ? to(result, value.dtype()) : result);
  }
  return results;
}

/// Looks at `hint` first, since two lists are nearly always in one order.
size_t place_of(const Tensors& list, const Tensor& tensor, size_t hint) {
  if (hint < list.size() && list.begin()[hint].id() == tensor.id()) return hint;
  return std::ranges::find(list, tensor.id(), &Tensor::id) - list.begin();
}

}  // namespace

Gradients::Gradients(Tensors sources, Tensors values) : sources_(std::move(sources)), values_(std::move(values)) {
  const op::Call call("Gradients", Location{});
  if (sources_.size() != values_.size()) op::fail("{} tensors cannot have {} gradients", size(), values_.size());
}

Tensors Gradients::values() const {
  Tensors all;
  for (size_t i = 0; i < size(); ++i) all.push_back((*this)[i]);
  return all;
}

Tensor Gradients::operator[](size_t i) const {
  const detail::Internal internal;
  return reached(i) ? values_[i] : zeros_like(sources_[i]);
}

std::optional<size_t> Gradients::find(const Tensor& source) const {
  const size_t index = place_of(sources_, source, 0);
  return index == size() ? std::nullopt : std::optional(index);
}

size_t Gradients::index_of(const Tensor& source) const {
  const op::Call call("Gradients", Location{}, source);
  const std::optional<size_t> index = find(source);
  if (!index) op::fail("the gradient of this tensor was not asked for");
  return *index;
}

Gradients& Gradients::operator+=(const Gradients& other) {
  const detail::Internal internal;
  Tensors sources = sources_;
  detail::PoolVector<Tensor> sums(values_.begin(), values_.end());
  for (size_t i = 0; i < other.size(); ++i) {
    const size_t place = place_of(sources, other.sources_[i], i);
    if (place == sources.size()) {
      sources.push_back(other.sources_[i]);
      sums.emplace_back();
    }
    if (other.reached(i)) sums[place] = sums[place].defined() ? sums[place] + other[i] : clone(other[i]);
  }
  return *this = Gradients(std::move(sources), Tensors(std::move(sums)));
}

Gradients& Gradients::operator*=(Operand factor) {
  values_ = scaled(values_, mul, factor);
  return *this;
}

Gradients& Gradients::operator/=(Operand divisor) {
  values_ = scaled(values_, div, divisor);
  return *this;
}

}  // namespace topcell
