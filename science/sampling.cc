// A draw takes a seed for each element from `randint`, and so follows its rules on generators, threads and graphs.
// Pure primitives turn the seeds into numbers.

#include "science/sampling.h"

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/special.h>
#include <topcell/ops/views.h>
#include <topcell/scopes.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <string>

#include "kernels/machine/threads.h"
#include "kernels/science/samplers.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/elementwise.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

/// The type of a result whose inputs are `first`, and `float64` parameters of its shape.
TensorType like_parameters(const Shaped& first, DType dtype, std::initializer_list<Shaped> parameters) {
  require(first.dtype == dtype, "the first input must be {}", dtype);
  for (const Shaped& parameter : parameters) {
    require(parameter.dtype == float64, "the parameters must be float64");
    require_same(first, parameter, "the shapes of the inputs");
  }
  return {float64, first};
}

/// out[i] = function(inputs[i]...), which takes about 100 ns.
template <class Function, class... T>
void fill_from(Tensor& out, const Function& function, const T*... inputs) {
  auto* results = mutable_data<double>(out);
  kernels::for_ranges(out.numel(), 512, 100.0 * out.numel(), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) results[i] = function(inputs[i]...);
  });
}

/// `kernels::gamma_series`, of a and log z.
struct GammaSeries {
  static constexpr const char* name = "gamma_series";
  int order = 0;

  void attributes(Fields& f) { f("order", order); }
  TensorType infer(Shaped a, Shaped log_z) const {
    constexpr int highest = kernels::highest_gamma_series_order;
    require(order >= 0 && order <= highest, "a gamma draw has derivatives up to order {}", highest);
    return like_parameters(a, float64, {log_z});
  }
  void compute(Tensor& out, const Tensor& a, const Tensor& log_z) const {
    const auto series = [&](double shape, double w) { return kernels::gamma_series(shape, std::exp(w), order); };
    fill_from(out, series, a.data<double>(), log_z.data<double>());
  }
  // The sum S obeys z dS/dz = (z - a) S + 1, which is differentiated `order` times by a.
  void gradient(GradBuilder& g, const Tensor& dy, Value a, Value log_z) const {
    g.wrt(a, [&] { return dy * call(GammaSeries{order + 1}, a, log_z); });
    g.wrt(log_z, [&] {
      const Tensor growth = (exp(log_z) - a) * g.result();
      return dy * (order == 0 ? growth + 1 : growth - order * call(GammaSeries{order - 1}, a, log_z));
    });
  }
  Batched batch(const Batch& b) const { return stacking(*this, b, everything); }
};

// How log z moves with a while P(a, z) = zᵃ e⁻ᶻ S / Γ(a) stays: -(dP/da) / (z dP/dz). Its terms cancel by about
// 1 / (1 - P), which for a draw leaves most of a `float64`'s digits.
Tensor log_gamma_slope_by_series(const Tensor& a, const Tensor& log_z) {
  const Tensor series = call(GammaSeries{0}, a, log_z);
  const Tensor scaled = (digamma(a) - log_z) * series;
  return scaled - call(GammaSeries{1}, a, log_z);
}

// The same in powers of 1 / a, with d = log(z / a): d / (eᵈ - 1) · (1 / a + (1/6 - d²/180) / a² + 1 / (60 a³)).
// From a = 1,000 on, a draw has |d| < 0.3, and this is right to 1e-8.
Tensor log_gamma_slope_by_expansion(const Tensor& a, const Tensor& log_z) {
  const Tensor d = log_z - log(a);
  const Tensor dd = square(d);
  const Tensor even_terms = dd * (1.0 / 12 + dd * (dd / 30240 - 1.0 / 720));
  const Tensor leading = (1 - d / 2 + even_terms) / a;
  const Tensor second = 1.0 / 6 - dd / 180;
  return leading * (1 + (second + 1 / (60 * a)) / a);
}

struct LogGammaDraw {
  static constexpr const char* name = "log_gamma_draw";
  static constexpr std::array<uint16_t, 2> keeps{nothing, input(1) | result};

  TensorType infer(Shaped seeds, Shaped a) const { return like_parameters(seeds, int64, {a}); }
  void compute(Tensor& out, const Tensor& seeds, const Tensor& a) const {
    fill_from(out, kernels::draw_log_gamma, seeds.data<int64_t>(), a.data<double>());
  }
  // Each formula gets a harmless point where the other one serves.
  void gradient(GradBuilder& g, const Tensor& dy, Value /*seeds*/, Value a) const {
    const Tensor is_large = a >= 1000;
    const auto slope = [&](const auto& formula, const Tensor& serves) {
      const Tensor shape = where(serves, a, 1);
      return formula(shape, where(serves, g.result(), 0));
    };
    const Tensor large = slope(log_gamma_slope_by_expansion, is_large);
    g.give(a, dy * where(is_large, large, slope(log_gamma_slope_by_series, a < 1000)));
  }
  Batched batch(const Batch& b) const { return stacking(*this, b, everything); }
};

struct PoissonDraw {
  static constexpr const char* name = "poisson_draw";
  static constexpr bool differentiable = false;

  TensorType infer(Shaped seeds, Shaped rate) const { return like_parameters(seeds, int64, {rate}); }
  void compute(Tensor& out, const Tensor& seeds, const Tensor& rate) const {
    fill_from(out, kernels::draw_poisson, seeds.data<int64_t>(), rate.data<double>());
  }
  Batched batch(const Batch& b) const { return stacking(*this, b, everything); }
};

struct BinomialDraw {
  static constexpr const char* name = "binomial_draw";
  static constexpr bool differentiable = false;

  TensorType infer(Shaped seeds, Shaped trials, Shaped chance) const {
    return like_parameters(seeds, int64, {trials, chance});
  }
  void compute(Tensor& out, const Tensor& seeds, const Tensor& trials, const Tensor& chance) const {
    fill_from(out, kernels::draw_binomial, seeds.data<int64_t>(), trials.data<double>(), chance.data<double>());
  }
  Batched batch(const Batch& b) const { return stacking(*this, b, everything); }
};

template <class Op, class... T>
Tensor seeded_draws(const Tensor& shape, const std::optional<Generator>& generator, const T&... parameters) {
  const Tensors inputs{randint(0, INT64_MAX, shape, {.generator = generator}),
                       expand(promoted(parameters, float64), shape)...};
  return call(Op{}, inputs);
}

/// Takes a mask, the value that it is about, and the bytes of how its error begins.
struct RequireEverywhere {
  static constexpr const char* name = "require_everywhere";
  static constexpr bool has_effect = true;
  static constexpr bool differentiable = false;

  TensorType infer(Shaped holds, Shaped value, Shaped text) const {
    require(holds.dtype == boolean && text.dtype == uint8, "takes a mask, a value and bytes");
    require_same(value, holds, "the shapes of the value and the mask");
    return {uint8, {0}};
  }
  void compute(Tensor& /*out*/, const Tensor& holds, const Tensor& value, const Tensor& text) const {
    const std::span flags(view_of(holds).as<const bool>(), holds.numel());
    const int64_t position = std::ranges::find(flags, false) - flags.begin();
    if (position == holds.numel()) return;
    Ints index = holds.shape();
    for (int64_t dim = holds.rank(), rest = position; dim-- > 0; rest /= holds.size(dim)) {
      index[dim] = rest % holds.size(dim);
    }
    const double element = view_of(dense_copy(value, float64)).as<double>()[position];
    const std::string found = value.dtype() == boolean ? "not" : to_text(element);
    const std::string place = index.empty() ? "" : " at index " + to_text(index);
    throw Error(std::string(view_of(text).as<const char>(), text.numel()) + ", but is " + found + place);
  }
  Batched batch(const Batch& b) const { return shared(stacking(*this, b, first_two).results); }
};

}  // namespace

Tensor log_gamma_draws(const Tensor& concentration, const Tensor& shape, const std::optional<Generator>& generator) {
  return seeded_draws<LogGammaDraw>(shape, generator, concentration);
}

Tensor poisson_draws(const Tensor& rate, const Tensor& shape, const std::optional<Generator>& generator) {
  return seeded_draws<PoissonDraw>(shape, generator, rate);
}

Tensor binomial_draws(const Tensor& trials, const Tensor& chance, const Tensor& shape,
                      const std::optional<Generator>& generator) {
  return seeded_draws<BinomialDraw>(shape, generator, trials, chance);
}

void require_everywhere(const Tensor& holds, const Tensor& value, std::string_view subject, std::string_view rule) {
  const Pause pause;
  PoolVector<char> text;
  for (const std::string_view part : {subject, std::string_view(": "), rule}) {
    text.insert(text.end(), part.begin(), part.end());
  }
  call(RequireEverywhere{}, holds, value, from_memory(text.data(), std::ssize(text), uint8, text.size()));
}

}  // namespace op

using namespace op;

OpFamily sampling_ops() {
  return {{}, primitives<LogGammaDraw, GammaSeries, PoissonDraw, BinomialDraw, RequireEverywhere>()};
}

}  // namespace topcell
