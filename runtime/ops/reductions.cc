#include "runtime/ops/reductions.h"

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/complex.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/logic.h>
#include <topcell/ops/math.h>
#include <topcell/ops/order.h>
#include <topcell/ops/rearrangements.h>
#include <topcell/ops/reductions.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include "kernels/families/recurrence.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

int front_dim(int dim, int rank) {
  require(dim == wrap_dim(dim, rank), "dim {} must count from the front", dim);
  return dim;
}

void reduce_into(Tensor& out, kernels::Reduction reduction, const Tensor& x, DimSet dims) {
  kernels::reduce(reduction, out.body().data, view_of(x), dims.bits & DimSet::all(x.rank()).bits);
}

/// The largest or the smallest. That of no elements is the dtype's opposite limit.
struct TightBound {
  static constexpr const char* name = "bound";
  static constexpr bool differentiable = false;
  static constexpr bool takes_strided = true;
  DimSet dims;
  bool largest = true;

  void attributes(Fields& f) { f("dims", dims)("largest", largest); }
  TensorType infer(Shaped x) const { return {x.dtype, reduced_shape(x, dims, true)}; }
  void compute(Tensor& out, const Tensor& x) const {
    reduce_into(out, largest ? kernels::Reduction::max : kernels::Reduction::min, x, dims);
  }
  Batched batch(const Batch& b) const { return over(*this, b); }
};

/// A `TightBound` that is one of the elements.
struct Extreme : TightBound {
  static constexpr const char* name = "extreme";
  static constexpr bool differentiable = true;
  static constexpr std::array<uint16_t, 1> keeps{input(0) | result};
  /// Whether the NaNs of a line share its gradient, as in PyTorch's `max`. In its `amax` the whole line gets NaN.
  bool nans_tie = false;

  void attributes(Fields& f) { f("dims", dims)("largest", largest)("nans_tie", nans_tie); }
  TensorType infer(Shaped x) const {
    for (int dim = 0; dim < x.rank(); ++dim) {
      if (dims.has(dim)) require(x[dim] > 0, "dim {} has no elements to choose from", dim);
    }
    return TightBound::infer(x);
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    const Tensor is_result = x == g.result();
    const Tensor hits = to(nans_tie ? is_result | isnan(x) : is_result, x.dtype());
    g.give(x, dy / sum(hits, dim_list(dims), true) * hits);
  }
  Batched batch(const Batch& b) const { return over(*this, b); }
};

/// y[0] = `starts_at_one`, and y[i + 1] = a[i] y[i] + b[i]. Its gradient is the same op in the other direction.
struct Recurrence {
  static constexpr const char* name = "recurrence";
  static constexpr std::array<uint16_t, 2> keeps{input(0) | result, input(0)};
  static constexpr bool takes_complex = true;
  int dim = 0;
  bool from_end = false;
  bool starts_at_one = false;

  void attributes(Fields& f) { f("dim", dim)("from_end", from_end)("starts_at_one", starts_at_one); }
  TensorType infer(Shaped a, Shaped b) const {
    require_same(a.dtype, b.dtype, "the operands");
    require_same(a, b, "the shapes of the factors and the terms");
    return {a.dtype, a};
  }
  void compute(Tensor& out, const Tensor& a, const Tensor& b) const {
    kernels::recurrence(from_end, out.body().data, starts_at_one, a.body().data, b.body().data,
                        lines_of(a, front_dim(dim, a.rank())));
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value a, Value b) const {
    Tensor of_next = call(Recurrence{dim, !from_end, false}, conj(a), dy);
    g.wrt(a, [&] { return of_next * conj(g.result()); });
    g.wrt(b, [&] { return of_next; });
  }
  Batched batch(const Batch& b) const { return along(*this, b, first_two); }
};

struct Prod {
  static constexpr const char* name = "prod";
  static constexpr std::array keeps{input(0)};
  static constexpr bool takes_complex = true;
  int dim = 0;

  void attributes(Fields& f) { f("dim", dim); }
  DimSet dims(int rank) const { return {1U << front_dim(dim, rank)}; }
  TensorType infer(Shaped x) const { return {x.dtype, reduced_shape(x, dims(x.rank()), true)}; }
  void compute(Tensor& out, const Tensor& x) const { reduce_into(out, kernels::Reduction::prod, x, dims(x.rank())); }
  // The product of those before times that of those after. Nothing is divided, so zeros are right at every order.
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    // Either of the two may be far outside the range of float32 where their product is not.
    const DType wide = promote_types(x.dtype(), float64);
    const Tensor factors = promoted(conj(x), wide);
    const Tensor zeros = expanded_zeros(wide, shape_of(x));
    const Tensor before = call(Recurrence{dim, false, true}, factors, zeros);
    const Tensor after = call(Recurrence{dim, true, true}, factors, zeros);
    g.give(x, promoted(promoted(dy, wide) * (before * after), x.dtype()));
  }
  Batched batch(const Batch& b) const { return along(*this, b); }
};

struct Cumsum {
  static constexpr const char* name = "cumsum";
  static constexpr std::array keeps{nothing};
  static constexpr std::array linear_in{input(0)};
  int dim = 0;

  void attributes(Fields& f) { f("dim", dim); }
  void compute(Tensor& out, const Tensor& x) const {
    kernels::cumsum(out.body().data, x.body().data, lines_of(x, front_dim(dim, x.rank())));
  }
  void gradient(GradBuilder& g, const Tensor& dy, Value x) const {
    g.give(x, x.rank() == 0 ? dy : flip(call(*this, flip(dy, dim)), dim));
  }
  Batched batch(const Batch& b) const { return along(*this, b); }
};

/// Gives `total`, which was computed from `x` untracked, a gradient that keeps none of the steps between them.
struct LogSumExp {
  static constexpr const char* name = "logsumexp";
  static constexpr std::array<uint16_t, 2> keeps{input(0) | result, nothing};

  TensorType infer(Unread /*x*/, Shaped total) const { return {total.dtype, total}; }
  Tensor produce(const TensorType& /*type*/, const Tensor& /*x*/, const Tensor& total) const { return alias(total); }
  void gradient(GradBuilder& g, const Tensor& dy, Value x, Value /*total*/) const {
    // The shares add up to 1 but for the rounding of a large total, which dividing by their sum undoes.
    const Tensor shares = exp(x - detach(g.result()));
    const Tensor whole = sum_to_size(shares, shape_of(g.result()));
    g.give(x, weigh(dy / where(whole > 0, whole, 1), shares));
  }
  Batched batch(const Batch& b) const { return broadcasting(*this, b); }
};

Tensor test_elements(const char* name, bool some, const Input& input, const Ints& dims, bool keepdim) {
  return public_op(name, input, dims).with(keepdim).run([&] {
    const TightBound op{reduced_dims(dims, input->rank()), some};
    const Tensor answer = dropping(op.dims, keepdim, call(op, promoted(*input, boolean)));
    return input->dtype() == uint8 ? to(answer, uint8) : answer;
  });
}

Tensor extreme(const char* name, Extreme op, const Input& input, const Ints& dims, bool keepdim) {
  return public_op(name, input, dims).with(keepdim).run([&] {
    op.dims = reduced_dims(dims, input->rank());
    return dropping(op.dims, keepdim, call(op, *input));
  });
}

Tensor extreme_of_all(const char* name, bool largest, const Input& input) {
  return public_op(name, input).run([&] { return extreme(name, {{{}, largest}, true}, input, {}, false); });
}

Tensor accumulable(const Tensor& x) { return is_differentiable(x.dtype()) ? x : promoted(x, int64); }

}  // namespace

Tensor extreme_element(const Tensor& input, DimSet dims, bool largest) {
  return call(Extreme{{dims, largest}, true}, input);
}

Tensor backward_recurrence(const Tensor& a, const Tensor& b, int dim) {
  return call(Recurrence{dim, true, false}, a, b);
}

Tensor neutral_terms(const Tensor& like) { return expand(scalar(-0.0, {like.dtype()}), shape_of(like)); }

Tensor tight_bound(const Tensor& input, DimSet dims, bool largest) { return call(TightBound{dims, largest}, input); }

}  // namespace op

using namespace op;

Tensor all(Input input, const Ints& dims, bool keepdim) { return test_elements("all", false, input, dims, keepdim); }
Tensor any(Input input, const Ints& dims, bool keepdim) { return test_elements("any", true, input, dims, keepdim); }

Tensor count_nonzero(Input input, const Ints& dims) {
  return public_op("count_nonzero", input, dims).run([&] { return sum(promoted(*input, boolean), dims); });
}

Tensor amax(Input input, const Ints& dims, bool keepdim) { return extreme("amax", {{{}, true}}, input, dims, keepdim); }
Tensor amin(Input input, const Ints& dims, bool keepdim) {
  return extreme("amin", {{{}, false}}, input, dims, keepdim);
}
Tensor max(Input input) { return extreme_of_all("max", true, input); }
Tensor min(Input input) { return extreme_of_all("min", false, input); }

Tensor prod(Input input, const Ints& dims, bool keepdim) {
  return public_op("prod", input, dims).with(keepdim).run([&] {
    const DimSet reduced = reduced_dims(dims, input->rank());
    const Tensor x = accumulable(input);
    const Ints list = x.rank() == 0 ? Ints(0) : dim_list(reduced);
    if (list.size() == 1) return dropping(reduced, keepdim, call(Prod{static_cast<int>(list[0])}, x));
    // The dimensions become one, since a product along some of them may be out of range where the whole is not.
    Ints order = dim_list({DimSet::all(x.rank()).bits & ~reduced.bits});
    const auto last = static_cast<int>(order.size());
    for (const int64_t dim : list) order.push_back(dim);
    const Tensor product = squeeze_dims(call(Prod{last}, flatten(permute(x, order), last)), {1U << last});
    return keepdim ? unsqueeze_dims(product, reduced) : product;
  });
}

Tensor cumsum(Input input, int64_t dim) {
  return public_op("cumsum", input, dim).run([&] {
    const Cumsum op{wrap_dim(dim, input->rank())};
    if (!is_complex(input->dtype())) return call(op, accumulable(input));
    const Tensor real_sums = call(op, real(input));
    return complex(real_sums, call(op, imag(input)));
  });
}

Tensor cumprod(Input input, int64_t dim) {
  return public_op("cumprod", input, dim).run([&] {
    const Recurrence products_before{wrap_dim(dim, input->rank()), false, true};
    const bool is_real = is_floating(input->dtype());
    // As in PyTorch, a float32 product is kept in float64.
    const Tensor factors = promoted(*input, is_real ? float64 : int64);
    const Tensor products = call(products_before, factors, neutral_terms(factors)) * factors;
    return is_real ? promoted(products, input->dtype()) : products;
  });
}

Tensor logsumexp(Input input, const Ints& dims, bool keepdim) {
  return public_op("logsumexp", input, dims).with(keepdim).run([&] {
    const DimSet reduced = reduced_dims(dims, input->rank());
    const Tensor x = promoted(*input, as_floating(input->dtype()));
    const Tensor largest = call(TightBound{reduced}, x);
    const Tensor shift = where(isinf(largest), 0, largest);
    const Tensor total = log(sum(exp(detach(x) - shift), dims, true)) + shift;
    return dropping(reduced, keepdim, call(LogSumExp{}, x, total));
  });
}

OpFamily reduction_ops() {
  using A = const Arguments&;
  return {{reduction_entry<all>("all"),
           reduction_entry<any>("any"),
           reduction_entry<amax>("amax"),
           reduction_entry<amin>("amin"),
           reduction_entry<prod>("prod"),
           reduction_entry<logsumexp>("logsumexp"),
           {"count_nonzero", "input, dim", [](A a) -> Tensors { return count_nonzero(a.tensor(0), a.ints(1, {})); }},
           {"cumprod", "input, dim", [](A a) -> Tensors { return cumprod(a.tensor(0), a.integer(1)); }},
           {"cumsum", "input, dim", [](A a) -> Tensors { return cumsum(a.tensor(0), a.integer(1)); }}},
          primitives<TightBound, Extreme, Recurrence, Prod, Cumsum, LogSumExp>()};
}

}  // namespace topcell
