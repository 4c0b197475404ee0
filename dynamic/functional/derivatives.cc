// The products that reverse mode gives.

#include "dynamic/functional/derivatives.h"

#include <topcell/creation.h>

#include "dynamic/functional/subgraphs.h"
#include "runtime/graph/tracer.h"

namespace topcell {

Linearisation::Linearisation(const ListFunction& function, const Tensors& inputs) : inputs_(as_variables(inputs)) {
  for (const Tensor& input : inputs_) {
    if (is_differentiable(input.dtype())) tape_.watch(input);
  }
  outputs_ = call_users(function, inputs_);
  tape_.finish();
}

Tensors Linearisation::pull_back(const Tensors& outputs, const Tensors& seeds, bool is_last) {
  const detail::Internal internal;
  if (!seeds.empty() && seeds.size() != outputs.size()) {
    op::fail("{} outputs have {} seeds", outputs.size(), seeds.size());
  }
  GradientOptions options{.keep = !is_last, .differentiable = may_be_differentiated()};
  Tensors tracked;
  for (size_t k = 0; k < outputs.size(); ++k) {
    if (!tape_.tracks(outputs[k])) continue;
    tracked.push_back(outputs[k]);
    options.seeds.push_back(seeds.empty() ? Tensor() : seeds[k]);
  }
  Tensors wrt;
  for (const Tensor& input : inputs_) {
    if (is_differentiable(input.dtype())) wrt.push_back(input);
  }
  const Tensors gradients = tape_.gradient(tracked, wrt, options).values();
  const Tensor* next = gradients.begin();
  Tensors all;
  for (const Tensor& input : inputs_) all.push_back(is_differentiable(input.dtype()) ? *next++ : zeros_like(input));
  return all;
}

ListFunction gradient_of(const ListFunction& function) {
  return [&function](const Tensors& inputs) { return vjp(function, inputs).product; };
}

ValueAndProduct<Tensors> vjp(const ListFunction& function, const Tensors& inputs, const Tensors& seeds) {
  const op::Call call("vjp", Location{}, inputs);
  Linearisation at(function, inputs);
  return {at.outputs(), at.pull_back(at.outputs(), seeds, true)};
}

ValueAndProduct<Tensors> hvp(const ListFunction& function, const Tensors& inputs, const Tensors& tangents) {
  const op::Call call("hvp", Location{}, inputs);
  Tensors value;
  const auto remembering = [&](const Tensors& x) {
    value = function(x);
    return value;
  };
  // The Hessian is symmetric, so H v is vᵀ H.
  Tensors products = vjp(gradient_of(remembering), inputs, tangents).product;
  return {value, std::move(products)};
}

std::vector<Tensors> detail::gradient_block(const ListFunction& function, const Tensors& inputs) {
  const op::Call call("grad", Location{}, inputs);
  if (!inputs.empty() && std::ranges::none_of(inputs, is_differentiable, &Tensor::dtype)) {
    op::fail(ErrorKind::dtype, "only a floating tensor has a gradient");
  }
  Linearisation at(function, inputs);
  if (at.outputs().size() != 1 || at.outputs()[0].numel() != 1) {
    op::fail(ErrorKind::shape, "the function must give one number, but gives {}; sum it, or use jacrev", at.outputs());
  }
  return {at.pull_back(at.outputs(), {}, true)};
}

}  // namespace topcell
