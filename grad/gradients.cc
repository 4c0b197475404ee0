#include <topcell/creation.h>
#include <topcell/gradients.h>
#include <topcell/op/call.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>

#include <algorithm>
#include <bit>
#include <span>

namespace topcell {
namespace {

constexpr size_t longest_searched = 16;
constexpr uint32_t vacant = UINT32_MAX;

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

/// The entry of a table with open addressing that holds the source with this id, or where it would go.
size_t entry_for(uint64_t id, const Tensors& sources, std::span<const uint32_t> positions) {
  const size_t mask = positions.size() - 1;
  size_t entry = (id * 0x9e3779b97f4a7c15ULL >> 32) & mask;
  while (positions[entry] != vacant && sources.begin()[positions[entry]].id() != id) entry = (entry + 1) & mask;
  return entry;
}

}  // namespace

Gradients::Gradients(Tensors sources, Tensors values) : sources_(std::move(sources)), values_(std::move(values)) {
  const op::Call call("Gradients", Location{});
  if (sources_.size() != values_.size()) op::fail("{} tensors cannot have {} gradients", size(), values_.size());
  if (size() <= longest_searched) return;
  positions_.assign(std::bit_ceil(2 * size()), vacant);
  for (size_t i = size(); i-- > 0;) positions_[entry_for(sources_.begin()[i].id(), sources_, positions_)] = i;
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
  const size_t index = positions_.empty() ? std::ranges::find(sources_, source.id(), &Tensor::id) - sources_.begin()
                                          : positions_[entry_for(source.id(), sources_, positions_)];
  return index < size() ? std::optional(index) : std::nullopt;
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
  for (const Tensor& source : other.sources_) {
    if (!find(source)) sources.push_back(source);
  }
  // A source may be listed twice, and each entry is then its whole gradient.
  Tensors sums;
  for (size_t i = 0; i < sources.size(); ++i) {
    const Tensor own = i < size() ? values_[i] : Tensor();
    const std::optional<size_t> position = other.find(sources[i]);
    if (!position || !other.reached(*position)) {
      sums.push_back(own);
    } else if (own.defined()) {
      sums.push_back(own + other[*position]);
    } else {
      sums.push_back(clone(other[*position]));
    }
  }
  *this = Gradients(std::move(sources), std::move(sums));
  return *this;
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
