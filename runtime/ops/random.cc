// A random call draws one key, which is its only effect. Pure primitives turn that key into numbers.

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/complex.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/math.h>
#include <topcell/ops/views.h>
#include <topcell/random.h>
#include <topcell/scopes.h>

#include <cmath>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/host/thread_streams.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/creation.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/random_keys.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {

void require_key(const Shaped& key) {
  require(key.dtype == int64 && key.rank() == 1 && same(key.product(), 2), "a key or a generator's state is int64[2]");
}

kernels::Key key_in(const Tensor& key) {
  return {static_cast<uint64_t>(key.data<int64_t>()[0]), static_cast<uint64_t>(key.data<int64_t>()[1])};
}

double probability(double p) {
  if (!(p >= 0 && p <= 1)) fail("a probability must be in [0, 1], but one is {}", p);
  return p;
}

namespace {

/// Under `vmap`, some ops take a stack of keys. Each makes its own part of the result, as it would alone.
SizeList leading_sizes(const Shaped& keys) {
  const int64_t last = std::max(keys.rank() - 1, 0);
  require_key({keys.part(last, keys.rank()), keys.dtype});
  return keys.part(0, last);
}

/// Fails unless `x` has a part for each key.
void require_parts(const Shaped& x, const Shaped& keys) {
  const SizeList leading = leading_sizes(keys);
  require_same(x.part(0, std::min(leading.count(), x.count())), leading, "the leading sizes of the input and the keys");
}

/// Calls `fill(part, key, first)` for each key, where `first` is the position of the part's first element in `out`.
template <class Fill>
void for_each_key(const Tensor& out, const Tensor& keys, const Fill& fill) {
  const std::span words(keys.data<int64_t>(), keys.numel());
  const int64_t size = out.numel() / (keys.numel() / 2), stride = 1;
  for (int64_t i = 0, first = 0; i < keys.numel(); i += 2, first += size) {
    void* part = static_cast<char*>(out.body().data) + first * item_size(out.dtype());
    const kernels::Key key{static_cast<uint64_t>(words[i]), static_cast<uint64_t>(words[i + 1])};
    fill(kernels::View{part, out.dtype(), 1, &size, &stride}, key, first);
  }
}

Shape shape_from(const Values& sizes, Shape leading = {}) {
  for (int64_t i = 0; i < sizes.count(); ++i)
    require(sizes[i] >= 0, "sizes must not be negative, but one is {}", sizes[i]);
  leading.append(sizes);
  return leading;
}

Tensor keys_from(const Tensor& key, const Tensor& count);

/// Takes a generator's state, or nothing for the default one of the thread that runs it.
struct DrawKey {
  static constexpr const char* name = "draw_key";
  static constexpr bool differentiable = false;
  static constexpr bool has_effect = true;
  static constexpr bool varies = true;

  TensorType infer(ShapedList state) const {
    if (state.size() != 0) require_key(state[0]);
    return {int64, {2}};
  }
  Tensor produce(const TensorType& /*type*/, Inputs in) const {
    const Tensor state = in.size() != 0 ? in[0] : default_generator().state_buffer();
    require(state.body().role == Role::buffer && state.is_contiguous(), "a generator's state is a contiguous buffer");
    const kernels::Key key = next_key(state);
    return sizes_tensor(std::bit_cast<std::array<int64_t, 2>>(key));
  }
  Batched batch(const Batch& b) const {
    if (!maps_only(b, nothing)) return {};
    const Tensor key = call(*this, stacked_inputs(b, nothing));
    if (b.level().kind != MapLevel::Kind::different_draws) return shared(key);
    return keys_from(key, b.count());
  }
};

struct RandomReals {
  static constexpr const char* name = "random_reals";
  static constexpr bool differentiable = false;
  DType dtype = float32;
  bool normal = false;

  void attributes(Fields& f) { f("dtype", dtype)("normal", normal); }
  TensorType infer(Shaped key, Values sizes) const {
    require_floating(dtype);
    return {dtype, shape_from(sizes, leading_sizes(key))};
  }
  void compute(Tensor& out, const Tensor& key, const Tensor& /*sizes*/) const {
    for_each_key(out, key, [&](kernels::View part, kernels::Key its, int64_t /*first*/) {
      (normal ? kernels::fill_normal : kernels::fill_uniform)(part, its);
    });
  }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

/// Fails unless `dtype` holds each integer in [low, high).
void require_holds(DType dtype, Size low, Size high) {
  if (dtype == int64) return;
  const detail::DTypeTraits& traits = detail::traits_of(dtype);
  const int64_t limit = int64_t{1} << traits.digits;
  require(low >= (traits.is_signed ? -limit : 0) && high <= limit + is_differentiable(dtype),
          "{} cannot hold every integer from {} to below {}", dtype, low, high);
}

/// Gives `int64`, which can be converted to `dtype` exactly.
struct RandomIntegers {
  static constexpr const char* name = "random_integers";
  static constexpr bool differentiable = false;
  DType dtype = int64;

  void attributes(Fields& f) { f("dtype", dtype); }
  TensorType infer(Shaped key, Values sizes, Values range) const {
    require(range.count() == 2, "low and high must be one number each");
    require(ErrorKind::value, range[0] < range[1], "low must be less than high");
    require_holds(dtype, range[0], range[1]);
    return {int64, shape_from(sizes, leading_sizes(key))};
  }
  void compute(Tensor& out, const Tensor& key, const Tensor& /*sizes*/, const Tensor& range) const {
    const int64_t* ends = range.data<int64_t>();
    for_each_key(out, key, [&](kernels::View part, kernels::Key its, int64_t /*first*/) {
      kernels::fill_integers(part.as<int64_t>(), part.sizes[0], ends[0], ends[1], its);
    });
  }
  Batched batch(const Batch& b) const { return stacking(*this, b); }
};

/// A stack of so many new keys.
Tensor keys_from(const Tensor& key, const Tensor& count) {
  return call(RandomIntegers{}, key, Sizes{count, 2}.tensor(), Sizes{0, INT64_MAX}.tensor());
}

/// The same for a shuffle.
struct RandomPermutation {
  static constexpr const char* name = "randperm";
  static constexpr bool differentiable = false;
  DType dtype = int64;

  void attributes(Fields& f) { f("dtype", dtype); }
  TensorType infer(Shaped key, Values count) const {
    require_key(key);
    require(count.count() == 1, "takes one size");
    require_holds(dtype, 0, count[0]);
    return {int64, shape_from(count)};
  }
  void compute(Tensor& out, const Tensor& key, const Tensor& /*count*/) const {
    kernels::fill_permutation(mutable_data<int64_t>(out), out.numel(), key_in(key));
  }
};

struct Bernoulli {
  static constexpr const char* name = "bernoulli";
  static constexpr bool differentiable = false;

  TensorType infer(Shaped key, Shaped p) const {
    require_parts(p, key);
    require_floating(p.dtype);
    return {p.dtype, p};
  }
  void compute(Tensor& out, const Tensor& key, const Tensor& p) const {
    for_each_key(out, key,
                 [](kernels::View part, kernels::Key its, int64_t /*first*/) { kernels::fill_uniform(part, its); });
    kernels::with_float_type(p.dtype(), [&]<class T>() {
      const T* chances = p.data<T>();
      T* y = mutable_data<T>(out);
      for (int64_t i = 0, count = out.numel(); i < count; ++i) y[i] = y[i] < probability(chances[i]);
    });
  }
  Batched batch(const Batch& b) const { return stacking(*this, b, first_two); }
};

struct Multinomial {
  static constexpr const char* name = "multinomial";
  static constexpr bool differentiable = false;
  bool replacement = false;

  void attributes(Fields& f) { f("replacement", replacement); }
  TensorType infer(Shaped key, Shaped weights, Values samples) const {
    require_key(key);
    require_floating(weights.dtype);
    require(weights.rank() == 1 || weights.rank() == 2, "the weights must have one or two dimensions");
    require(samples.count() == 1 && samples[0] > 0, "num_samples must be one positive number");
    Shape shape = weights;
    shape[-1] = samples[0];
    return {int64, shape};
  }
  void compute(Tensor& out, const Tensor& key, const Tensor& weights, const Tensor& /*samples*/) const {
    const Tensor reals = dense_copy(weights, float64);
    const int64_t length = reals.size(-1);
    const int64_t needed = replacement ? 1 : out.size(-1);
    for (int64_t row = 0; row < out.numel() / out.size(-1); ++row) {
      int64_t positive = 0;
      for (const double weight : std::span(reals.data<double>() + row * length, length)) {
        if (weight < 0 || !std::isfinite(weight))
          fail("weights must be finite and not negative, but one is {}", weight);
        positive += weight > 0;
      }
      if (positive < needed) fail("needs {} or more positive weights in each row, but one has {}", needed, positive);
    }
    kernels::multinomial(view_of(out), view_of(reals), replacement, key_in(key));
  }
};

/// y = x · mask / (1 - p). The gradient makes the mask again from the key, so none is kept.
struct Dropout {
  static constexpr const char* name = "dropout";
  static constexpr std::array<uint16_t, 2> keeps{input(1) | input(2), nothing};
  static constexpr std::array linear_in{input(0)};

  TensorType infer(Shaped x, Shaped key, Shaped p) const {
    require_floating(x.dtype);
    require_parts(x, key);
    require(p.rank() == 0, "p must be 0-d");
    return {x.dtype, x};
  }
  void compute(Tensor& out, const Tensor& x, const Tensor& key, const Tensor& p) const {
    const double rate = probability(p.item<double>());
    for_each_key(out, key, [&](kernels::View part, kernels::Key its, int64_t first) {
      kernels::dropout(part, static_cast<const char*>(x.body().data) + first * item_size(x.dtype()), rate, its);
    });
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value key, Value p) const {
    g.wrt(x, [&] { return call(*this, dy, key, p); });
  }
  Batched batch(const Batch& b) const { return stacking(*this, b, first_two); }
};

/// Runs `op` on a new key and `inputs`, unseen by any tape.
template <class Op, class... Tensors>
Tensor drawn(const Op& op, const std::optional<Generator>& generator, DType dtype, const Tensors&... inputs) {
  const Pause pause;
  return promoted(call(op, draw_key(generator), inputs...), dtype);
}

Tensor random_reals(bool normal, const Sizes& shape, const RandomOptions& options, DType usual) {
  const DType dtype = options.dtype.value_or(usual);
  const Pause pause;
  if (is_complex(dtype)) {
    const Tensor parts = random_reals(normal, {shape.tensor(), 2}, {{}, options.generator}, detail::part_of(dtype));
    // The variance of a complex number is the sum of those of its parts.
    return view_as_complex(normal ? parts * std::sqrt(0.5) : parts);
  }
  const Tensor reals =
      call(RandomReals{is_half(dtype) ? float32 : dtype, normal}, draw_key(options.generator), shape.tensor());
  if (normal || !is_half(dtype)) return promoted(reals, dtype);
  // Rounding to nearest could give 1.
  const double steps = std::ldexp(1, detail::traits_of(dtype).digits);
  return to(floor(reals * steps) / steps, dtype);
}

RandomOptions options_in(const Arguments& a, size_t dtype) { return {dtype_in(a, dtype), a.generator()}; }

}  // namespace

Tensor draw_key(const std::optional<Generator>& generator) {
  const Pause pause;
  return generator ? call(DrawKey{}, generator->state_buffer()) : call(DrawKey{});
}

Tensor dropout_by_key(const Tensor& input, const Tensor& key, const Tensor& p) {
  return call(Dropout{}, input, key, p);
}

}  // namespace op

using namespace op;

Tensor rand(const Sizes& shape, const RandomOptions& options) {
  return public_op("rand", Location{}, shape).with(options.dtype, Unlisted{options.generator}).run([&] {
    return random_reals(false, shape, options, callers_default_dtype());
  });
}

Tensor randn(const Sizes& shape, const RandomOptions& options) {
  return public_op("randn", Location{}, shape).with(options.dtype, Unlisted{options.generator}).run([&] {
    return random_reals(true, shape, options, callers_default_dtype());
  });
}

Tensor randint(Integer low, Integer high, const Sizes& shape, const RandomOptions& options) {
  return public_op("randint", Location{}, low, high, shape).with(options.dtype, Unlisted{options.generator}).run([&] {
    const Pause pause;
    const DType dtype = options.dtype.value_or(int64);
    return drawn(RandomIntegers{dtype}, options.generator, dtype, shape.tensor(), Sizes{low, high}.tensor());
  });
}

Tensor rand_like(Input input, const RandomOptions& options) {
  return public_op("rand_like", input).with(options.dtype, Unlisted{options.generator}).run([&] {
    const Pause pause;
    return random_reals(false, shape_of(input), options, input->dtype());
  });
}

Tensor randn_like(Input input, const RandomOptions& options) {
  return public_op("randn_like", input).with(options.dtype, Unlisted{options.generator}).run([&] {
    const Pause pause;
    return random_reals(true, shape_of(input), options, input->dtype());
  });
}

Tensor randint_like(Input input, Integer low, Integer high, const RandomOptions& options) {
  return public_op("randint_like", input, low, high).with(options.dtype, Unlisted{options.generator}).run([&] {
    const Pause pause;
    return randint(low, high, shape_of(input), {options.dtype.value_or(input->dtype()), options.generator});
  });
}

Tensor randperm(Integer n, const RandomOptions& options) {
  return public_op("randperm", Location{}, n).with(options.dtype, Unlisted{options.generator}).run([&] {
    const Pause pause;
    const DType dtype = options.dtype.value_or(int64);
    return drawn(RandomPermutation{dtype}, options.generator, dtype, Sizes{n}.tensor());
  });
}

Tensor bernoulli(Input input, const RandomOptions& options) {
  return public_op("bernoulli", input).with(options.dtype, Unlisted{options.generator}).run([&] {
    return drawn(Bernoulli{}, options.generator, options.dtype.value_or(input->dtype()), *input);
  });
}

Tensor multinomial(Input input, Integer num_samples, const MultinomialOptions& options) {
  return public_op("multinomial", input, num_samples).with(options.replacement, Unlisted{options.generator}).run([&] {
    const Pause pause;
    return drawn(Multinomial{options.replacement}, options.generator, int64, *input, Sizes{num_samples}.tensor());
  });
}

Tensor dropout(Input input, Operand p, const DropoutOptions& options) {
  return public_op("dropout", input, p).with(options.training, Unlisted{options.generator}).run([&] {
    if (!p.tensor()) probability(p.number().as<double>());
    if (!options.training) return *input;
    return call(Dropout{}, *input, draw_key(options.generator), promoted(p, float64));
  });
}

OpFamily random_ops() {
  using A = const Arguments&;
  return {{{"rand", "shape, dtype", [](A a) -> Tensors { return rand(a.sizes(0), options_in(a, 1)); }},
           {"randn", "shape, dtype", [](A a) -> Tensors { return randn(a.sizes(0), options_in(a, 1)); }},
           {"randint", "low, high, shape, dtype",
            [](A a) -> Tensors { return randint(a.index(0, 0), a.index(1), a.sizes(2), options_in(a, 3)); }},
           {"rand_like", "input, dtype", [](A a) -> Tensors { return rand_like(a.tensor(0), options_in(a, 1)); }},
           {"randn_like", "input, dtype", [](A a) -> Tensors { return randn_like(a.tensor(0), options_in(a, 1)); }},
           {"randint_like", "input, low, high, dtype",
            [](A a) -> Tensors { return randint_like(a.tensor(0), a.index(1, 0), a.index(2), options_in(a, 3)); }},
           {"randperm", "n, dtype", [](A a) -> Tensors { return randperm(a.index(0), options_in(a, 1)); }},
           {"bernoulli", "input, dtype", [](A a) -> Tensors { return bernoulli(a.tensor(0), options_in(a, 1)); }},
           {"multinomial", "input, num_samples, replacement",
            [](A a) -> Tensors { return multinomial(a.tensor(0), a.index(1), {a.flag(2), a.generator()}); }},
           {"dropout", "input, p, training",
            [](A a) -> Tensors { return dropout(a.tensor(0), a.operand(1, 0.5), {a.flag(2, true), a.generator()}); }}},
          primitives<DrawKey, RandomReals, RandomIntegers, RandomPermutation, Bernoulli, Multinomial, Dropout>()};
}

}  // namespace topcell
