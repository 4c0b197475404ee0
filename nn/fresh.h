#pragma once

#include <topcell/random.h>

namespace topcell::nn {

/// Makes the values that a layer's tensors start from. Errors name the layer.
class Fresh {
 public:
  template <class Options>
  Fresh(const char* layer, const Options& options) : layer_(layer), dtype_(options.dtype) {
    if constexpr (requires { options.generator; }) generator_ = options.generator;
  }

  /// Uniform within ±1/√fan: PyTorch's default for products.
  Tensor uniform(const Ints& shape, int64_t fan) const;
  Tensor filled(const Ints& shape, double value) const;
  /// For an initialiser to fill.
  Tensor unset(const Ints& shape) const;

 private:
  DType floating_dtype() const;

  const char* layer_;
  DType dtype_;
  std::optional<Generator> generator_;
};

}  // namespace topcell::nn
