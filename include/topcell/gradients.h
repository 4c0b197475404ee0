#pragma once

/// \file
/// What a tape gives.

#include <topcell/tensor.h>

#include <memory>
#include <optional>

namespace topcell {
namespace detail {

/// A gradient: of the rows at the rising `positions` alone or, if those are undefined, of the whole.
struct GradientRows {
  Tensor values;
  Tensor positions = {};
};

/// When an optimizer takes rows. Under `if_few` its result must be the same either way.
enum class RowUse : uint8_t { never, if_few, always };

}  // namespace detail

/// The gradients of some tensors. Each is contiguous and shares its storage with nothing.
/// That of an `embedding`'s weight is held as rows until it is first read, which any thread may do.
class Gradients {
 public:
  Gradients() = default;
  /// `values[i]` is the gradient of `sources[i]`; an undefined one was not reached.
  Gradients(Tensors sources, Tensors values);
  ///@{
  /// A copy has handles to the same tensors.
  Gradients(const Gradients& other) = default;
  Gradients(Gradients&&) = default;
  Gradients& operator=(const Gradients&) = default;
  Gradients& operator=(Gradients&&) = default;
  ///@}

  /// The number of sources.
  size_t size() const { return sources_.size(); }
  /// What they are the gradients of.
  const Tensors& sources() const { return sources_; }
  /// The gradients, undefined where none was reached.
  const Tensors& reached_values() const;
  /// Every gradient, in order.
  Tensors values() const;
  /// The first position of `source` among `sources()`, if it has one.
  std::optional<size_t> find(const Tensor& source) const;

  /// A gradient that was not reached, as when its parameter was frozen at each use, reads as zeros.
  Tensor operator[](size_t i) const;
  /// The same by identity. Throws for a tensor that is no source.
  Tensor operator[](const Tensor& source) const { return (*this)[index_of(source)]; }
  /// Whether the outputs depend on it.
  bool reached(size_t i) const { return values_[i].defined(); }
  /// The same by identity.
  bool reached(const Tensor& source) const { return reached(index_of(source)); }

  /// Adds by identity, and takes over the entries that only `other` has.
  Gradients& operator+=(const Gradients& other);
  ///@{
  /// Scales every gradient.
  Gradients& operator*=(Operand factor);
  Gradients& operator/=(Operand divisor);
  ///@}
  ///@{
  /// The same, as new gradients.
  friend Gradients operator+(Gradients a, const Gradients& b) { return std::move(a += b); }
  friend Gradients operator*(Gradients a, Operand factor) { return std::move(a *= factor); }
  friend Gradients operator*(Operand factor, Gradients a) { return std::move(a *= factor); }
  friend Gradients operator/(Gradients a, Operand divisor) { return std::move(a /= divisor); }
  ///@}

  /// \private Takes a value for each source, and then, if any value is rows, the positions of each.
  static Gradients of_backward_pass(const Tensors& sources, detail::PoolVector<Tensor> results);
  /// \private Gradient `i`, which was reached.
  detail::GradientRows for_update(size_t i, detail::RowUse use) const;

 private:
  class Tables;

  size_t index_of(const Tensor& source) const;

  Tensors sources_;
  Tensors values_;
  std::shared_ptr<Tables> tables_;          // null unless some of `values_` are rows
  detail::PoolVector<uint32_t> positions_;  // of the sources, by the hash of their ids; empty for a short list
};

}  // namespace topcell
