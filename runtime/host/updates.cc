#include <topcell/updates.h>

#include "kernels/families/update.h"
#include "kernels/layout/copy.h"
#include "kernels/layout/dense.h"
#include "runtime/host/writes.h"
#include "runtime/modes/observer.h"
#include "runtime/modes/profile_span.h"
#include "runtime/tensor/host_memory.h"
#include "runtime/tensor/storage.h"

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

/// The gradient, the weights and then the state, in one shape. The data of a state that is not used is null.
using Arrays = std::array<kernels::View, 5>;
constexpr int64_t piece_bytes = 8192;

template <class Kernel>
void update_contiguous(const Arrays& arrays, const Kernel& kernel) {
  // As in PyTorch, each part of a complex weight is a weight of its own.
  const int64_t count = kernels::element_count(arrays[0]) * (is_complex(arrays[0].dtype) ? 2 : 1);
  kernel(kernels::Weights{detail::part_of(arrays[0].dtype), count, arrays[1].data, arrays[0].data},
         std::array{arrays[2].data, arrays[3].data, arrays[4].data});
}

template <class Kernel>
[[gnu::noinline]] void update_on_the_stack(const Arrays& arrays, const Kernel& kernel) {
  alignas(64) std::byte memory[std::tuple_size_v<Arrays>][piece_bytes];
  const kernels::View& like = arrays[0];
  int64_t strides[max_rank];
  for (int64_t dim = like.rank, stride = 1; dim-- > 0; stride *= like.sizes[dim]) strides[dim] = stride;
  Arrays copies{};
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (!arrays[i].data) continue;
    copies[i] = {memory[i], detail::computed_as(like.dtype), like.rank, like.sizes, strides};
    kernels::copy(copies[i], arrays[i]);
  }
  update_contiguous(copies, kernel);
  for (size_t i = 1; i < arrays.size(); ++i) {
    if (arrays[i].data) kernels::copy(arrays[i], copies[i]);
  }
}

/// Halves the longest dimension until a piece fits on the stack, where it is contiguous, and `float32` if it was
/// narrower.
template <class Kernel>
void update_in_pieces(Arrays arrays, const Kernel& kernel) {
  const int64_t item = item_size(arrays[0].dtype);
  const int64_t bytes = kernels::element_count(arrays[0]) * item_size(detail::computed_as(arrays[0].dtype));
  if (bytes <= piece_bytes) return update_on_the_stack(arrays, kernel);
  int64_t sizes[max_rank];
  std::copy_n(arrays[0].sizes, arrays[0].rank, sizes);
  const auto dim = std::max_element(sizes, sizes + arrays[0].rank) - sizes;
  const int64_t whole = sizes[dim], half = whole / 2;
  for (kernels::View& array : arrays) array.sizes = sizes;
  sizes[dim] = half;
  update_in_pieces(arrays, kernel);
  sizes[dim] = whole - half;
  for (kernels::View& array : arrays) {
    if (array.data) array.data = array.as<char>() + half * array.strides[dim] * item;
  }
  update_in_pieces(arrays, kernel);
}

/// Checks everything, then calls `kernel(weights, states)` on contiguous elements. Unless the gradient overlaps what is
/// written it takes no memory, so a shortage cannot stop an optimizer between two parameters.
template <class Kernel, std::same_as<State>... States>
void update(const Tensor& given, const Tensor& gradient, const Kernel& kernel, States... states) {
  const ProfileSpan span(ProfileSpan::Part::update, op::Call::outermost()->name());
  detail::check_update(given, gradient);
  const Tensor& weights = resolved_for_host(given);
  for (const State& state : {states...}) {
    if (!state.tensor) continue;
    require_like(weights, *state.tensor, state.name);
    require_writable(*state.tensor);
  }

  const std::array targets{&weights, states.tensor...};
  Arrays arrays{};
  bool overlaps = false;
  bool contiguous = true;
  for (size_t i = 0; i < targets.size(); ++i) {
    if (!targets[i]) continue;
    targets[i]->mark_written();
    arrays[1 + i] = view_of(*targets[i]);
    overlaps |= may_overlap(*targets[i], gradient);
    contiguous &= targets[i]->body().contiguous;
  }
  if (weights.body().numel == 0) return;
  const Tensor copy = overlaps ? dense_copy(gradient) : Tensor();
  const Tensor& slopes = overlaps ? copy : gradient;
  arrays[0] = view_of(slopes);
  if (contiguous && slopes.body().contiguous && !is_half(weights.dtype())) {
    update_contiguous(arrays, kernel);
  } else {
    update_in_pieces(arrays, kernel);
  }
}

void update_by_moments(const Tensor& weights, const Tensor& gradient, const Tensor& exp_avg, const Tensor& exp_avg_sq,
                       const kernels::AdamStep& step) {
  require_step(step.step);
  update(
      weights, gradient,
      [&](kernels::Weights dense, const auto& state) { kernels::adam_update(dense, state[0], state[1], step); },
      State{"exp_avg", &exp_avg}, State{"exp_avg_sq", &exp_avg_sq});
}

}  // namespace

void detail::check_update(Input weights, const Tensor& gradient) {
  const op::Call call("check_update", weights, gradient);
  require_writable(resolved_for_host(*weights));
  if (!is_differentiable(weights->dtype())) op::fail("the weights must be floating or complex, but are {}", weights);
  require_like(weights, gradient, "the gradient");
}

void sgd_update(Input weights, const Tensor& gradient, const Tensor& momentum_buffer, int64_t step,
                const SGDOptions& options) {
  const op::Call call("sgd_update", weights, gradient);
  require_step(step);
  const auto& [lr, momentum, dampening, weight_decay, nesterov] = options;
  const kernels::SgdStep rule{lr, momentum, dampening, weight_decay, nesterov, step == 1};
  update(
      weights, gradient, [&](kernels::Weights dense, const auto& state) { kernels::sgd_update(dense, state[0], rule); },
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
      [&](kernels::Weights dense, const auto& state) {
        kernels::rmsprop_update(dense, state[0], state[1], state[2], rule);
      },
      State{"square_avg", &square_avg}, State{"grad_avg", centered ? &grad_avg : nullptr},
      State{"momentum_buffer", momentum != 0 ? &momentum_buffer : nullptr});
}

}  // namespace topcell
