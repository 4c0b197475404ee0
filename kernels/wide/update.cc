#include "kernels/wide/update.h"

#include <cmath>

#include "kernels/wide/packet_math.h"

namespace topcell::kernels {
namespace {

template <class T>
T* from(void* array, int64_t begin) {
  return array ? static_cast<T*>(array) + begin : nullptr;
}

// Calls `rule(place, weight, gradient)` for each packet, with L2 decay in the gradient, and stores the new weight.
template <class T, class Rule>
[[gnu::always_inline]] inline void update(Weights weights, double weight_decay, int64_t begin, int64_t end, Rule rule) {
  T* values = from<T>(weights.values, begin);
  const T* gradient = static_cast<const T*>(weights.gradient) + begin;
  const Packet<T> decay = broadcast<T>(weight_decay);
  const bool decays = weight_decay != 0;
  for_packets<T>(end - begin, [=](auto place) {
    const Packet<T> w = place.load(values);
    const Packet<T> g = place.load(gradient);
    place.store(values, rule(place, w, decays ? multiply_add(w, decay, g) : g));
  });
}

// A gradient whose square no state could hold counts as the largest whose square it can. A step that divides by the
// root of the mean square is then the same, where an infinite state would stop the weight for good.
template <class P>
[[gnu::always_inline]] inline P squarable(P g) {
  const P limit = constant<P>(sizeof(LaneOf<P>) == 4 ? 0x1p63 : 0x1p511);
  const P clamped = P(Eigen::internal::pmax(Eigen::internal::pmin(to_eigen(g), to_eigen(limit)), to_eigen(-limit)));
  // An infinite gradient still gives NaN.
  return multiply_add(g, P{}, clamped);
}

template <class T>
[[gnu::flatten]] void adam(Weights weights, void* mean, void* mean_square, const AdamStep& step, int64_t begin,
                           int64_t end) {
  using P = Packet<T>;
  T* means = from<T>(mean, begin);
  T* squares = from<T>(mean_square, begin);
  const P rate = broadcast<T>(-step.lr / (1 - std::pow(step.beta1, step.step)));
  const P unbias = broadcast<T>(1 / std::sqrt(1 - std::pow(step.beta2, step.step)));
  const P gain1 = broadcast<T>(1 - step.beta1), gain2 = broadcast<T>(1 - step.beta2);
  const P beta1 = broadcast<T>(step.beta1), beta2 = broadcast<T>(step.beta2), eps = broadcast<T>(step.eps);
  const P shrink = broadcast<T>(step.decoupled ? 1 - step.lr * step.weight_decay : 1);
  update<T>(weights, step.decoupled ? 0 : step.weight_decay, begin, end, [=](auto place, P w, P g) {
    g = squarable(g);
    const P m = multiply_add(gain1, g, beta1 * place.load(means));
    const P v = multiply_add(gain2 * g, g, beta2 * place.load(squares));
    // Under zero gradients the mean would decay to a denormal, stay there, and slow every later step.
    place.store(means, packet_abs(m) < std::numeric_limits<T>::min() ? P{} : m);
    place.store(squares, v);
    return multiply_add(rate, m / multiply_add(square_root(v), unbias, eps), w * shrink);
  });
}

template <class T>
[[gnu::flatten]] void sgd(Weights weights, void* velocity, const SgdStep& step, int64_t begin, int64_t end) {
  using P = Packet<T>;
  T* velocities = step.momentum != 0 ? from<T>(velocity, begin) : nullptr;
  const P rate = broadcast<T>(-step.lr), momentum = broadcast<T>(step.momentum);
  const P gain = broadcast<T>(1 - step.dampening);
  update<T>(weights, step.weight_decay, begin, end, [=](auto place, P w, P g) {
    if (velocities) {
      const P v = step.first ? g : multiply_add(gain, g, momentum * place.load(velocities));
      place.store(velocities, v);
      g = step.nesterov ? multiply_add(momentum, v, g) : v;
    }
    return multiply_add(rate, g, w);
  });
}

template <class T>
[[gnu::flatten]] void rmsprop(Weights weights, void* mean_square, void* mean, void* velocity, const RmspropStep& step,
                              int64_t begin, int64_t end) {
  using P = Packet<T>;
  T* squares = from<T>(mean_square, begin);
  T* means = step.centered ? from<T>(mean, begin) : nullptr;
  T* velocities = step.momentum != 0 ? from<T>(velocity, begin) : nullptr;
  const P rate = broadcast<T>(-step.lr), momentum = broadcast<T>(step.momentum), eps = broadcast<T>(step.eps);
  const P alpha = broadcast<T>(step.alpha), gain = broadcast<T>(1 - step.alpha);
  update<T>(weights, step.weight_decay, begin, end, [=](auto place, P w, P g) {
    g = squarable(g);
    P variance = multiply_add(gain * g, g, alpha * place.load(squares));
    place.store(squares, variance);
    if (means) {
      const P m = multiply_add(gain, g, alpha * place.load(means));
      place.store(means, m);
      // Under a steady gradient the two cancel, and what is left below their rounding says nothing.
      variance = maximum(variance - m * m, variance * std::numeric_limits<T>::epsilon());
    }
    P change = g / (square_root(variance) + eps);
    if (velocities) {
      change = multiply_add(momentum, place.load(velocities), change);
      place.store(velocities, change);
    }
    return multiply_add(rate, change, w);
  });
}

template <class T>
constexpr UpdateLoops update_loops{adam<T>, sgd<T>, rmsprop<T>};

}  // namespace

TOPCELL_DEFINE_WIDE(UpdateTable, update){update_loops<float>, update_loops<double>};

}  // namespace topcell::kernels
