#include "dynamic/functional/derivatives.h"

#include <topcell/creation.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/views.h>
#include <topcell/random.h>

namespace topcell {
namespace {

Tensors call_user(const ListFunction& function, const Tensors& inputs) {
  if (!function) op::fail("the function is empty");
  const op::Call::Suspension suspension;
  return function(inputs);
}

/// Any seed would do for a linear backward pass. But a closure may stop early, or skip its work, on a seed of zeros.
Tensor probe_for(const Tensor& output) {
  if (!is_differentiable(output.dtype())) return zeros_like(output);
  const Pause pause;
  const detail::Internal internal;
  return to(rand_like(output, {float32, Generator(0)}), output.dtype());
}

ListFunction gradient_of(const ListFunction& function) {
  return [&function](const Tensors& inputs) { return vjp(function, inputs).product; };
}

}  // namespace

Linearisation::Linearisation(const ListFunction& function, const Tensors& inputs) {
  // Views, so that one tensor given twice, or also captured, is a variable of its own in each position.
  for (const Tensor& input : inputs) {
    const bool watched = is_differentiable(input.dtype());
    inputs_.push_back(watched ? to(input, input.dtype()) : input);
    if (watched) tape_.watch(inputs_[inputs_.size() - 1]);
  }
  outputs_ = call_user(function, inputs_);
}

Tensors Linearisation::pull_back(const Tensors& outputs, const Tensors& seeds, bool is_last) {
  if (!seeds.empty() && seeds.size() != outputs.size()) {
    op::fail("{} outputs have {} seeds", outputs.size(), seeds.size());
  }
  GradientOptions options{.keep = !is_last, .differentiable = differentiable_};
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
  const Gradients gradients = tape_.gradient(tracked, wrt, options);
  const Tensor* next = gradients.reached_values().begin();
  Tensors all;
  for (const Tensor& input : inputs_) all.push_back(is_differentiable(input.dtype()) ? *next++ : Tensor());
  return all;
}

Tensors Linearisation::dense_pull_back(const Tensors& outputs, const Tensors& seeds, bool is_last) {
  Tensors all;
  for (const Tensor& gradient : pull_back(outputs, seeds, is_last)) {
    all.push_back(gradient.defined() ? gradient : zeros_like(inputs_[all.size()]));
  }
  return all;
}

ValueAndProduct<Tensors> vjp(const ListFunction& function, const Tensors& inputs, const Tensors& seeds) {
  const op::Call call("vjp", Location{}, inputs);
  Linearisation at(function, inputs);
  return {at.outputs(), at.dense_pull_back(at.outputs(), seeds, true)};
}

ValueAndProduct<Tensors> jvp(const ListFunction& function, const Tensors& inputs, const Tensors& tangents) {
  const op::Call call("jvp", Location{}, inputs);
  if (tangents.size() != inputs.size()) op::fail("{} inputs have {} tangents", inputs.size(), tangents.size());
  // uᵀ J is linear in u, so its gradient by u along v is J v, whatever u is.
  const bool recorded = may_be_differentiated();
  Tape outer;
  Linearisation at(function, inputs);
  Tensors probes;
  Tensors wrt;
  for (const Tensor& output : at.outputs()) {
    probes.push_back(probe_for(output));
    if (is_differentiable(output.dtype())) wrt.push_back(probes[probes.size() - 1]);
  }
  outer.watch(wrt);
  const Tensors pulled = at.pull_back(at.outputs(), probes, true);
  GradientOptions options{.differentiable = recorded};
  Tensors tracked;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!pulled[i].defined() || !outer.tracks(pulled[i])) continue;
    tracked.push_back(pulled[i]);
    options.seeds.push_back(tangents[i]);
  }
  const Gradients changes = outer.gradient(tracked, wrt, options);
  Tensors products;
  for (const Tensor& probe : probes) products.push_back(is_differentiable(probe.dtype()) ? changes[probe] : probe);
  return {at.outputs(), products};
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

std::vector<Tensors> jacobian(const ListFunction& function, const Tensors& inputs) {
  const op::Call call("jacobian", Location{}, inputs);
  Linearisation at(function, inputs);
  for (const Tensor& tensor : join(inputs, at.outputs())) {
    if (is_complex(tensor.dtype())) op::fail("is not defined for {}; pass its parts, by view_as_real", tensor.dtype());
  }
  std::vector<Tensors> blocks;
  for (const Tensor& output : at.outputs()) {
    std::vector<Tensors> rows(inputs.size());
    std::vector<double> unit(output.numel());
    for (double& one : unit) {
      one = 1;
      const Tensors gradients = at.dense_pull_back(output, tensor(unit, output.shape(), {output.dtype()}), false);
      one = 0;
      for (size_t i = 0; i < inputs.size(); ++i) rows[i].push_back(gradients[i]);
    }
    Tensors& block = blocks.emplace_back();
    for (size_t i = 0; i < inputs.size(); ++i) {
      Ints shape = output.shape();
      for (const int64_t size : inputs[i].shape()) shape.push_back(size);
      block.push_back(unit.empty() ? zeros(shape, {inputs[i].dtype()}) : reshape(stack(rows[i]), shape));
    }
  }
  return blocks;
}

std::vector<Tensors> hessian(const ListFunction& function, const Tensors& inputs) {
  const op::Call call("hessian", Location{}, inputs);
  return jacobian(gradient_of(function), inputs);
}

}  // namespace topcell
