#include <topcell/updates.h>

#include <algorithm>
#include <cmath>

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
  if (!other.defined() || lacks_elements(other) || other.dtype() != weights.dtype() ||
      !same_sizes(sizes_of(other), sizes_of(weights))) {
    op::fail(ErrorKind::shape, "{} must be {} like the weights, but is {}", what, weights, other);
  }
}

void require_rows(const Tensor& weights, const Tensor& rows, const Tensor& gradient) {
  if (weights.rank() != 2) op::fail(ErrorKind::shape, "the weights must be a matrix, but are {}", weights);
  if (rows.dtype() != int64 || rows.rank() != 1 || !rows.body().contiguous) {
    op::fail("the rows must be a contiguous int64 vector, but are {}", rows);
  }
  int64_t before = -1;
  for (const int64_t row : std::span(rows.data<int64_t>(), rows.numel())) {
    if (row <= before || row >= weights.size(0)) {
      op::fail(ErrorKind::index, "the rows must rise and be in [0, {}), unlike row {}", weights.size(0), row);
    }
    before = row;
  }
  if (!gradient.defined() || lacks_elements(gradient) || gradient.dtype() != weights.dtype() ||
      !same_sizes(sizes_of(gradient), std::array{rows.numel(), weights.size(1)})) {
    op::fail(ErrorKind::shape, "the gradient must be {} rows of {}, but is {}", rows.numel(), weights, gradient);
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

/// Row i of each array but the gradient is `rows[i]`. Calls `update` with one row of each.
template <class Update>
void for_each_row(const Arrays& matrices, const Tensor& rows, const Update& update) {
  const int64_t* positions = rows.data<int64_t>();
  const int64_t item = item_size(matrices[0].dtype);
  for (int64_t i = 0; i < rows.numel(); ++i) {
    Arrays lines{};
    for (size_t k = 0; k < lines.size(); ++k) {
      const kernels::View& matrix = matrices[k];
      if (!matrix.data) continue;
      const int64_t offset = (k == 0 ? i : positions[i]) * matrix.strides[0] * item;
      lines[k] = {matrix.as<char>() + offset, matrix.dtype, 1, matrix.sizes + 1, matrix.strides + 1};
    }
    update(lines);
  }
}

/// Checks everything, then calls `kernel(weights, states)` on contiguous elements. Unless the gradient overlaps what is
/// written it takes no memory, so a shortage cannot stop an optimizer between two parameters.
/// If `rows` is defined, the gradient is of those alone.
template <class Kernel, std::same_as<State>... States>
void update(const Tensor& given, const Tensor& rows, const Tensor& gradient, const Kernel& kernel, States... states) {
  const ProfileSpan span(ProfileSpan::Part::update, op::Call::outermost()->name());
  detail::check_update(given, gradient, rows);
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
  const bool is_direct = contiguous && slopes.body().contiguous && !is_half(weights.dtype());
  const auto run = [&](const Arrays& all) {
    is_direct ? update_contiguous(all, kernel) : update_in_pieces(all, kernel);
  };
  rows.defined() ? for_each_row(arrays, rows, run) : run(arrays);
}

/// `float16` holds the squares of few gradients. If a mean square became 0 beside a mean that did not, the next step
/// would be divided by eps alone. So outside the normal range it is stored as minus its root, which the kernels also
/// read. `means` is given if that root is of the variance.
void fit_squares_to_float16(void* squares, const void* means, int64_t count) {
  constexpr float least = 0x1p-24F, least_normal = 0x1p-14F, largest = 65504;
  for (int64_t i = 0; i < count; ++i) {
    float& stored = static_cast<float*>(squares)[i];
    if (stored == 0 || (stored >= least_normal && stored <= largest) || !std::isfinite(stored)) continue;
    const float mean = means ? static_cast<const float*>(means)[i] : 0;
    const float root = stored < 0 ? -stored : std::sqrt(std::max(stored - mean * mean, 0.0F));
    stored = -std::clamp(root, least, largest);
  }
}

void update_by_moments(const Tensor& weights, const Tensor& gradient, const Tensor& exp_avg, const Tensor& exp_avg_sq,
                       const kernels::AdamStep& step, const Tensor& rows = {}) {
  require_step(step.step);
  update(
      weights, rows, gradient,
      [&](kernels::Weights dense, const auto& state) {
        kernels::adam_update(dense, state[0], state[1], step);
        if (weights.dtype() == float16) fit_squares_to_float16(state[1], nullptr, dense.count);
      },
      State{"exp_avg", &exp_avg}, State{"exp_avg_sq", &exp_avg_sq});
}

void update_by_velocity(const Tensor& weights, const Tensor& gradient, const Tensor& momentum_buffer,
                        const kernels::SgdStep& step, const Tensor& rows = {}) {
  update(
      weights, rows, gradient,
      [&](kernels::Weights dense, const auto& state) { kernels::sgd_update(dense, state[0], step); },
      State{"momentum_buffer", step.momentum != 0 ? &momentum_buffer : nullptr});
}

}  // namespace

void detail::sgd_update_rows(Input weights, const Tensor& rows, const Tensor& gradient, double lr) {
  const op::Call call("sgd_update", weights, gradient);
  update_by_velocity(weights, gradient, {}, {lr, 0, 0, 0, false, false}, rows);
}

void detail::check_update(Input weights, const Tensor& gradient, const Tensor& rows) {
  const op::Call call("check_update", weights, gradient);
  require_writable(resolved_for_host(*weights));
  if (!is_differentiable(weights->dtype()))
    op::fail(ErrorKind::dtype, "the weights must be floating or complex, but are {}", weights);
  rows.defined() ? require_rows(weights, rows, gradient) : require_like(weights, gradient, "the gradient");
}

void sgd_update(Input weights, const Tensor& gradient, const Tensor& momentum_buffer, int64_t step,
                const SGDOptions& options) {
  const op::Call call("sgd_update", weights, gradient);
  require_step(step);
  const auto& [lr, momentum, dampening, weight_decay, nesterov] = options;
  update_by_velocity(weights, gradient, momentum_buffer, {lr, momentum, dampening, weight_decay, nesterov, step == 1});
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

void sparse_adam_update(Input weights, const Tensor& rows, const Tensor& gradient, const Tensor& exp_avg,
                        const Tensor& exp_avg_sq, int64_t step, const SparseAdamOptions& options) {
  const op::Call call("sparse_adam_update", weights, rows, gradient);
  if (!rows.defined()) op::fail("the rows are undefined");
  const auto& [lr, betas, eps] = options;
  // Unlike Adam, it adds eps to the root before that is divided by this.
  const double correction = std::sqrt(1 - std::pow(betas[1], step));
  update_by_moments(weights, gradient, exp_avg, exp_avg_sq, {lr, betas[0], betas[1], eps / correction, 0, false, step},
                    rows);
}

void rmsprop_update(Input weights, const Tensor& gradient, const Tensor& square_avg, const Tensor& momentum_buffer,
                    const Tensor& grad_avg, const RMSpropOptions& options) {
  const op::Call call("rmsprop_update", weights, gradient);
  const auto& [lr, alpha, eps, weight_decay, momentum, centered] = options;
  const kernels::RmspropStep rule{lr, alpha, eps, weight_decay, momentum, centered};
  update(
      weights, {}, gradient,
      [&](kernels::Weights dense, const auto& state) {
        kernels::rmsprop_update(dense, state[0], state[1], state[2], rule);
        if (weights->dtype() == float16) fit_squares_to_float16(state[0], state[1], dense.count);
      },
      State{"square_avg", &square_avg}, State{"grad_avg", centered ? &grad_avg : nullptr},
      State{"momentum_buffer", momentum != 0 ? &momentum_buffer : nullptr});
}

}  // namespace topcell
