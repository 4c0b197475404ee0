#include <topcell/nn/stateless.h>

#include "nn/limits.h"

namespace topcell::nn {

Dropout::Dropout(double p, DropoutOptions options) : p_(p), options_(std::move(options)) {
  const op::Call call("Dropout", Location{});
  require_fraction(p, "p");
}

Tensor Dropout::operator()(Input input) const {
  return p_ > 0 && is_training() ? dropout(input, p_, {.generator = options_.generator}) : *input;
}

}  // namespace topcell::nn
