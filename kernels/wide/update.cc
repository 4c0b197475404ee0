#include "kernels/families/update_table.h"

#include <cmath>

#include "kernels/families/careful.h"
#include "kernels/wide/packet_math.h"

namespace topcell::kernels {
namespace {

template <class T>
T* from(void* array, int64_t begin) {
  return array ? static_cast<T*>(array) + begin : nullptr;
}

// Calls `rule(cursor, weight, gradient)` for each packet, with L2 decay in the gradient, and stores the new weight.
template <class T, class Rule>
[[gnu::always_inline]] inline void update(Weights weights, double weight_decay, int64_t begin, int64_t end,
                                          const Rule& rule) {
  T* values = from<T>(weights.values, begin);
  const T* gradient = static_cast<const T*>(weights.gradient) + begin;
  const Packet<T> decay = broadcast<T>(weight_decay);
  const auto loop = [&](auto decays) {
    for_packets<T>(end - begin, [&](auto cursor) {
      const Packet<T> w = cursor.load(values);
      const Packet<T> g = cursor.load(gradient);
      cursor.store(values, rule(cursor, w, decays ? multiply_add(w, decay, g) : g));
    });
  };
  weight_decay != 0 ? loop(std::true_type()) : loop(std::false_type());
}

// Under zero gradients a state would decay to a denormal, stay there, and slow every later step.
template <class P>
[[gnu::always_inline]] inline P flushed(P state) {
  return packet_abs(state) < std::numeric_limits<LaneOf<P>>::min() ? P{} : state;
}

// Eigen has a quick test only for packets of floats.
template <class Mask>
[[gnu::always_inline]] inline bool any_lane(Mask mask) {
  return Eigen::internal::predux_any(to_eigen(Packet<float>(mask)));
}

// The running means of a gradient and of its square, and the root by which a step is divided.
template <class Number>
struct Averages {
  Number mean;
  Number square;
  Number root;
};

// Moves the averages by one gradient. Where the mean square cannot give the root, -root is stored in its place.
template <class T, bool centred>
class Averaging {
 public:
  using P = Packet<T>;

  Averaging(double mean_decay, double square_decay, double eps)
      : mean_decay_(mean_decay), square_decay_(square_decay), least_(eps * eps < Limits::min() ? Limits::min() : 0) {}

  [[gnu::always_inline]] Averages<P> next(P old_mean, P old_square, P g) const {
    const P mean = multiply_add(broadcast<T>(1 - mean_decay_), g, static_cast<T>(mean_decay_) * old_mean);
    const P square = multiply_add(static_cast<T>(1 - square_decay_) * g, g, static_cast<T>(square_decay_) * old_square);
    const P variance = centred ? square - mean * mean : square;
    // `least_` is not negative, so this also finds a root that was stored.
    const P smaller = old_square < square ? old_square : square;
    MaskOf<P> needs_care = (smaller < least_) | (square > Limits::max());
    if (centred) needs_care |= variance < square * least_share;
    const Averages<P> fast{mean, square, square_root(variance)};
    return any_lane(needs_care) ? mend(*this, fast, needs_care, old_mean, old_square, g) : fast;
  }

 private:
  using Limits = std::numeric_limits<T>;

  // A variance below this share of the mean square has lost too many digits to the subtraction.
  static constexpr T least_share = sizeof(T) == 4 ? 0x1p-6 : 0x1p-20;

  // It takes a copy, so that the loop can keep the members in registers.
  [[gnu::noinline, gnu::cold]] static Averages<P> mend(Averaging self, Averages<P> all, MaskOf<P> needs_care,
                                                       P old_mean, P old_square, P g) {
    for (int lane = 0; lane < lanes<T>; ++lane) {
      if (!needs_care[lane]) continue;
      const Averages<T> one = self.careful_next(old_mean[lane], old_square[lane], g[lane]);
      all.mean[lane] = one.mean;
      all.square[lane] = one.square;
      all.root[lane] = one.root;
    }
    return all;
  }

  // The variance follows a recurrence of its own, in which nothing cancels.
  Averages<T> careful_next(Wider<T> old_mean, Wider<T> stored, Wider<T> g) const {
    const Wider<T> old_centre = centred ? old_mean : 0;
    const Wider<T> old_variance =
        stored < 0 ? stored * stored : std::max<Wider<T>>(stored - old_centre * old_centre, 0);
    const Wider<T> gain = (1 - square_decay_) * (centred ? square_decay_ : 1);
    const Wider<T> variance = square_decay_ * old_variance + gain * (g - old_centre) * (g - old_centre);
    const Wider<T> mean = old_mean + (1 - mean_decay_) * (g - old_mean);
    const Wider<T> square = centred ? variance + mean * mean : variance;
    const T root = static_cast<T>(std::sqrt(variance));
    const bool is_in_range = square >= least_ && square <= Limits::max();
    const bool stores_root = std::isfinite(root) && square != 0 && (!is_in_range || variance < square * least_share);
    return {static_cast<T>(mean), stores_root ? -std::max(root, Limits::min()) : static_cast<T>(square), root};
  }

  double mean_decay_;
  double square_decay_;
  // Below this a mean square has lost digits that eps does not outweigh.
  T least_;
};

template <class T>
[[gnu::flatten]] void adam(Weights weights, void* mean, void* mean_square, const AdamStep& step, int64_t begin,
                           int64_t end) {
  using P = Packet<T>;
  T* means = from<T>(mean, begin);
  T* squares = from<T>(mean_square, begin);
  const P rate = broadcast<T>(-step.lr / (1 - std::pow(step.beta1, step.step)));
  const P unbias = broadcast<T>(1 / std::sqrt(1 - std::pow(step.beta2, step.step)));
  const P eps = broadcast<T>(step.eps);
  const Averaging<T, false> averaging(step.beta1, step.beta2, step.eps);
  const P shrink = broadcast<T>(step.decoupled ? 1 - step.lr * step.weight_decay : 1);
  update<T>(weights, step.decoupled ? 0 : step.weight_decay, begin, end, [&](auto cursor, P w, P g) {
    const auto [m, square, root] = averaging.next(cursor.load(means), cursor.load(squares), g);
    cursor.store(means, flushed(m));
    cursor.store(squares, flushed(square));
    return multiply_add(rate, m / multiply_add(root, unbias, eps), w * shrink);
  });
}

template <class T>
[[gnu::flatten]] void sgd(Weights weights, void* velocity, const SgdStep& step, int64_t begin, int64_t end) {
  using P = Packet<T>;
  T* velocities = step.momentum != 0 ? from<T>(velocity, begin) : nullptr;
  const P rate = broadcast<T>(-step.lr), momentum = broadcast<T>(step.momentum);
  const P gain = broadcast<T>(1 - step.dampening);
  update<T>(weights, step.weight_decay, begin, end, [=](auto cursor, P w, P g) {
    if (velocities) {
      const P v = step.first ? g : multiply_add(gain, g, momentum * cursor.load(velocities));
      cursor.store(velocities, flushed(v));
      g = step.nesterov ? multiply_add(momentum, v, g) : v;
    }
    return multiply_add(rate, g, w);
  });
}

template <class T, bool centred>
[[gnu::flatten]] void rmsprop_of_kind(Weights weights, void* mean_square, void* mean, void* velocity,
                                      const RmspropStep& step, int64_t begin, int64_t end) {
  using P = Packet<T>;
  T* squares = from<T>(mean_square, begin);
  T* means = centred ? from<T>(mean, begin) : nullptr;
  T* velocities = step.momentum != 0 ? from<T>(velocity, begin) : nullptr;
  const P rate = broadcast<T>(-step.lr), momentum = broadcast<T>(step.momentum), eps = broadcast<T>(step.eps);
  const Averaging<T, centred> averaging(step.alpha, step.alpha, step.eps);
  update<T>(weights, step.weight_decay, begin, end, [=](auto cursor, P w, P g) {
    const auto [m, square, root] = averaging.next(centred ? cursor.load(means) : P{}, cursor.load(squares), g);
    if (centred) cursor.store(means, flushed(m));
    cursor.store(squares, flushed(square));
    P change = g / (root + eps);
    if (velocities) {
      change = multiply_add(momentum, cursor.load(velocities), change);
      cursor.store(velocities, flushed(change));
    }
    return multiply_add(rate, change, w);
  });
}

template <class T>
void rmsprop(Weights weights, void* mean_square, void* mean, void* velocity, const RmspropStep& step, int64_t begin,
             int64_t end) {
  const auto loop = step.centered ? rmsprop_of_kind<T, true> : rmsprop_of_kind<T, false>;
  loop(weights, mean_square, mean, velocity, step, begin, end);
}

template <class T>
constexpr UpdateLoops update_loops{adam<T>, sgd<T>, rmsprop<T>};

}  // namespace

TOPCELL_DEFINE_WIDE(UpdateTable, update){update_loops<float>, update_loops<double>};

}  // namespace topcell::kernels
