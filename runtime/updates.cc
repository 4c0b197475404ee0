#include <topcell/updates.h>

#include "kernels/copy.h"
#include "kernels/update.h"
#include "runtime/host_memory.h"
#include "runtime/profiler/span.h"
#include "runtime/storage.h"

namespace topcell {
namespace {

void require_like(const Tensor& weights, const Tensor& other, const char* what) {
  if (!other.defined() || is_placeholder(other) || other.dtype() != weights.dtype() ||
      !same_sizes(sizes_of(other), sizes_of(weights))) {
    op::fail("{} must be {} like the weights, but is {}", what, weights, other);
  }
}

void require_step(int64_t step) {
  if (step < 1) op::fail("steps count from 1, but this is step {}", step);
}

/// One of an update's state tensors; null if the options have no use for it.
struct State {
  const char* name;
  const Tensor* tensor;
};

/// Checks everything, then calls `kernel(weights, states...)` on contiguous elements.
template <class Kernel, std::same_as<State>... States>
void update(const Tensor& weights, const Tensor& gradient, const Kernel& kernel, States... states) {
  const ProfileSpan span(ProfileSpan::Part::update, op::Call::outermost()->name());
  detail::check_update(weights, gradient);
  for (const State& state : {states...}) {
    if (!state.tensor) continue;
    require_like(weights, *state.tensor, state.name);
    require_writable(*state.tensor);
  }

  constexpr size_t count = 1 + sizeof...(states);
  const std::array<const Tensor*, count> targets{&weights, states.tensor...};
  std::array<Tensor, count> copies;  // of the strided targets
  std::array<void*, count> data{};
  bool overlaps = false;
  for (size_t i = 0; i < count; ++i) {
    if (!targets[i]) continue;
    targets[i]->mark_written();
    const Body& body = targets[i]->body();
    data[i] = body.contiguous ? body.data : (copies[i] = dense_copy(*targets[i])).body().data;
    overlaps |= may_overlap(*targets[i], gradient);
  }
  const Tensor gradient_copy = overlaps || !gradient.body().contiguous ? dense_copy(gradient) : Tensor();
  const void* slopes = (gradient_copy.defined() ? gradient_copy : gradient).body().data;
  if (weights.body().numel == 0) return;
  kernel(kernels::Weights{weights.dtype(), weights.body().numel, data[0], slopes}, data.data() + 1);
  for (size_t i = 0; i < count; ++i) {
    if (copies[i].defined()) kernels::copy(view_of(*targets[i]), view_of(copies[i]));
  }
}

void update_by_moments(const Tensor& weights, const Tensor& gradient, const Tensor& exp_avg, const Tensor& exp_avg_sq,
                       const kernels::AdamStep& step) {
  require_step(step.step);
  update(
      weights, gradient,
      [&](kernels::Weights dense, void* const* state) { kernels::adam_update(dense, state[0], state[1], step); },
      State{"exp_avg", &exp_avg}, State{"exp_avg_sq", &exp_avg_sq});
}

}  // namespace

void detail::check_update(Input weights, const Tensor& gradient) {
  const op::Call call("check_update", weights, gradient);
  require_writable(weights);
  if (weights->dtype() != float32 && weights->dtype() != float64) {
    op::fail("the weights must be float32 or float64, but are {}", weights);
  }
  require_like(weights, gradient, "the gradient");
}

void sgd_update(Input weights, const Tensor& gradient, const Tensor& momentum_buffer, int64_t step,
                const SGDOptions& options) {
  const op::Call call("sgd_update", weights, gradient);
  require_step(step);
  const auto& [lr, momentum, dampening, weight_decay, nesterov] = options;
  const kernels::SgdStep rule{lr, momentum, dampening, weight_decay, nesterov, step == 1};
  update(
      weights, gradient,
      [&](kernels::Weights dense, void* const* state) { kernels::sgd_update(dense, state[0], rule); },
      State{"momentum_buffer", momentum != 0 ? &momentum_buffer : nullptr});
}

void adam_update(Input weights, const Tensor& gradient, const Tensor& exp_avg, const Tensor& exp_avg_sq, int64_t step,
                 const AdamOptions& options) {
  const op::Call call("adam_update", weights, gradient);
  const auto& [lr, betas, eps, weight_decay] = options;
  update_by_moments(weights, gradient, exp_avg, exp_avg_sq, {lr, betas[0], betas[1], eps, weight_decay, false, step});
}

void adamw_update(Input weights, const Tensor& gradient, const Tensor& exp_avg, const Tensor& exp_avg_sq, int64_t step,
                  const AdamWOptions& options) {
  const op::Call call("adamw_update", weights, gradient);
  const auto& [lr, betas, eps, weight_decay] = options;
  update_by_moments(weights, gradient, exp_avg, exp_avg_sq, {lr, betas[0], betas[1], eps, weight_decay, true, step});
}

void rmsprop_update(Input weights, const Tensor& gradient, const Tensor& square_avg, const Tensor& momentum_buffer,
                    const Tensor& grad_avg, const RMSpropOptions& options) {
  const op::Call call("rmsprop_update", weights, gradient);
  const auto& [lr, alpha, eps, weight_decay, momentum, centered] = options;
  const kernels::RmspropStep rule{lr, alpha, eps, weight_decay, momentum, centered};
  update(
      weights, gradient,
      [&](kernels::Weights dense, void* const* state) {
        kernels::rmsprop_update(dense, state[0], state[1], state[2], rule);
      },
      State{"square_avg", &square_avg}, State{"grad_avg", centered ? &grad_avg : nullptr},
      State{"momentum_buffer", momentum != 0 ? &momentum_buffer : nullptr});
}

}  // namespace topcell
