#include "kernels/families/attention.h"

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/attention.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/math.h>
#include <topcell/ops/views.h>

#include <cmath>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/shape_checks.h"
#include "runtime/ops/softmax.h"
#include "runtime/tensor/storage.h"

namespace topcell {
namespace op {
namespace {

constexpr double never = -HUGE_VAL;

/// score + mask, but -inf where the mask is, whatever the score is.
struct AddMask : Binary {
  static constexpr const char* name = "add_mask";
  static constexpr std::array keeps{nothing};

  void gradient(GradBuilder& g, const Tensor& dy, Value score, Value mask) const {
    g.wrt(score, [&] { return dy; });
    g.wrt(mask, [&] { return dy; });
  }
};

/// [..., queries, keys]. A query, a key and a value, then the scale if one is given, are the `operands`.
class Weights {
 public:
  Weights(const Tensors& operands, bool causal, const Tensor& mask = {}) {
    const Tensor query = operands[0];
    scale_ = operands.size() > 3 ? operands[3] : rsqrt(to(size_of(query, -1), query.dtype()));
    const Tensor scaled = query * scale_;
    Tensor scores = weighed_product(scaled, transpose(operands[1]));
    if (mask.defined()) {
      const Tensor fitting = broadcasting_to(mask, shape_of(scores), Checked::mask);
      scores = mask.dtype() == boolean ? where(fitting, scores, never)
                                       : call(AddMask{}, scores, promoted(fitting, scores.dtype()));
    }
    if (causal) {
      const Tensor queries = unsqueeze(arange(size_of(scores, -2)), 1);
      scores = where(arange(size_of(scores, -1)) <= queries, scores, never);
    }
    weights_ = masked_softmax(scores);
  }

  const Tensor& tensor() const { return weights_; }
  /// The gradient of the products of queries and keys.
  Tensor product_gradient(const Tensor& d_weights) const { return softmax_gradient(d_weights, weights_, -1) * scale_; }

 private:
  Tensor scale_;
  Tensor weights_;
};

SizeList leading(const SizeList& matrices) { return matrices.part(0, matrices.count() - 2); }

TensorType matrices(DType dtype, Shape batch, Size rows, Size columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return {dtype, batch};
}

void require_matrices(const std::array<int, 3>& ranks) {
  require(std::ranges::min(ranks) >= 2, "the query, the key and the value need at least two dimensions each");
}

/// An operand as the kernel sees it: with the leading sizes of `all`.
class Broadcast {
 public:
  Broadcast(const Tensor& operand, const Tensor& all) : view_(view_of(operand)) {
    for (int dim = 0, own = operand.rank() - all.rank(); dim < all.rank(); ++dim, ++own) {
      const bool repeats = dim < all.rank() - 2 && (own < 0 || view_.sizes[own] == 1);
      layout_.push_back(repeats ? all.size(dim) : view_.sizes[own], repeats ? 0 : view_.strides[own]);
    }
  }

  kernels::View view() const { return {view_.data, view_.dtype, layout_.rank, layout_.sizes, layout_.strides}; }

 private:
  kernels::View view_;
  Layout layout_;
};

/// Of ops on (query, key, value, [scale]).
struct AttentionKind {
  bool causal = false;

  void attributes(Fields& f) { f("causal", causal); }

  TensorType result_type(const ShapedList& in) const {
    const Shaped query = in[0];
    const Shaped key = in[1];
    const Shaped value = in[2];
    require_floating(query.dtype);
    for (const Shaped& other : {key, value}) require_same(query.dtype, other.dtype, "the query, the key and the value");
    require_matrices({query.rank(), key.rank(), value.rank()});
    require_same(query[-1], key[-1], "the widths of the query and the key");
    require_same(key[-2], value[-2], "the numbers of keys and values");
    require(in.size() < 4 || in[3].rank() == 0, "the scale must be one number");
    return matrices(query.dtype, broadcast(broadcast(leading(query), leading(key)), leading(value)), query[-2],
                    value[-1]);
  }

  /// Calls `body` with the kernel's arguments, where `out` is the result or its gradient.
  template <class Body>
  void with_operands(Inputs in, const Tensor& out, const Tensor& log_sums, const Body& body) const {
    const double width = std::max(1.0, static_cast<double>(in[0].size(-1)));
    body(kernels::Attention{Broadcast(in[0], out).view(), Broadcast(in[1], out).view(), Broadcast(in[2], out).view(),
                            view_of(out), log_sums.body().data,
                            in.size() > 3 ? in[3].item<double>() : 1 / std::sqrt(width), causal});
  }
};

TensorType per_row(const TensorType& type) { return {type.dtype, type.shape.list().part(0, type.shape.rank() - 1)}; }

/// Gives the gradients of the query, the key and the value, each with the result's leading sizes.
struct AttendGradient : AttentionKind {
  static constexpr const char* name = "attend_gradient";
  static constexpr std::array keeps{nothing};
  static constexpr bool takes_strided = true;

  int result_count() const { return 3; }
  void infer(std::span<TensorType> types, Shaped dy, Shaped log_sums, ShapedList in) const {
    const TensorType out = result_type(in);
    require_same(dy, out.shape, "the shapes of a result and its gradient");
    require_same(log_sums, per_row(out).shape, "the queries");
    for (const Shaped& other : {dy, log_sums}) require_same(out.dtype, other.dtype, "the operands");
    for (int i = 0; i < 3; ++i) types[i] = matrices(out.dtype, leading(dy), in[i][-2], in[i][-1]);
  }
  void compute(std::span<Tensor> out, Inputs in) const {
    with_operands(in.from(2), in[0], dense(in[1]), [&](const kernels::Attention& attention) {
      kernels::attend_gradient(attention, view_of(out[0]), view_of(out[1]), view_of(out[2]), view_of(in[0]));
    });
  }
  void gradient(GradBuilder& /*g*/) const {}
};

/// Where the query's heads lie within its rows, so do the result's: merging them afterwards then copies nothing.
Tensor empty_result(TensorType type, const Tensor& query) {
  const int64_t* strides_end = query.body().strides + query.rank();
  if (query.rank() < 3 || strides_end[-3] >= strides_end[-2]) return empty(type);
  std::swap(type.shape[-3], type.shape[-2]);
  const Tensor memory = empty(type);
  Layout layout(memory.body());
  std::swap(layout.sizes[layout.rank - 3], layout.sizes[layout.rank - 2]);
  std::swap(layout.strides[layout.rank - 3], layout.strides[layout.rank - 2]);
  return view(memory, layout);
}

/// Gives the result and, for its own gradient alone, the logarithm of each softmax's denominator.
struct Attend : AttentionKind {
  static constexpr const char* name = "attend";
  static constexpr std::array keeps{everything};

  int result_count() const { return 2; }
  void infer(std::span<TensorType> types, ShapedList in) const {
    types[0] = result_type(in);
    types[1] = per_row(types[0]);
  }
  void produce(std::span<Tensor> out, std::span<const TensorType> types, Inputs in) const {
    out[0] = empty_result(types[0], in[0]);
    out[1] = empty(types[1]);
    if (out[1].numel() != 0) with_operands(in, out[0], out[1], kernels::attend);
  }

  Tensors composed_gradients(const Tensor& dy, const Tensors& in) const {
    const Weights weights(in, causal);
    const Tensor d_products = weights.product_gradient(weighed_product(dy, transpose(in[2])));
    return {weighed_product(d_products, in[1]), weighed_product(transpose(d_products), in[0]),
            weighed_product(transpose(weights.tensor()), dy)};
  }
  void gradient(GradBuilder& g) const {
    Tensors in;
    for (int i = 0; i < g.input_count(); ++i) in.push_back(g.input(i));
    const Tensors gradients = g.is_recorded() ? composed_gradients(g.seed(0), in)
                                              : call(AttendGradient{*this}, join(Tensors{g.seed(0), g.result(1)}, in));
    for (int i = 0; i < 3; ++i) g.give(g.input(i), gradients[i]);
  }
};

}  // namespace
}  // namespace op

using namespace op;

Tensor scaled_dot_product_attention(Input query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  return public_op("scaled_dot_product_attention", query, key, value)
      .with(options.attn_mask, options.dropout_p, options.is_causal, options.scale, Unlisted{options.generator})
      .run([&] {
        const Tensor& mask = options.attn_mask;
        require_floating(query->dtype());
        Tensors operands{*query, key, value};
        if (options.scale) operands.push_back(scalar(*options.scale, {query->dtype()}));
        if (!mask.defined() && !options.dropout_p) return call(Attend{{options.is_causal}}, operands)[0];

        require_matrices({query->rank(), key.rank(), value.rank()});
        require(!mask.defined() || mask.dtype() == boolean || is_floating(mask.dtype()),
                "the mask must be bool or floating");
        const Tensor weights = Weights(operands, options.is_causal, mask).tensor();
        return weighed_product(
            options.dropout_p ? dropout(weights, *options.dropout_p, {.generator = options.generator}) : weights,
            value);
      });
}

OpFamily attention_ops() {
  return {{{"scaled_dot_product_attention", "query, key, value, attn_mask, dropout_p, is_causal, scale",
            [](const Arguments& a) -> Tensors {
              // A misplaced `is_causal` would pass for a rate of 1.
              if (a.holds<Scalar>(4) && a.number(4).dtype() == boolean) {
                fail("scaled_dot_product_attention: dropout_p is a flag; give is_causal after it, or by name");
              }
              AttentionOptions options{.attn_mask = a.optional_tensor(3), .is_causal = a.flag(5)};
              if (a.has(4)) options.dropout_p = a.real(4);
              if (a.has(6)) options.scale = a.real(6);
              options.generator = a.unlisted().generator;
              return scaled_dot_product_attention(a.tensor(0), a.tensor(1), a.tensor(2), options);
            }}},
          primitives<AddMask, Attend, AttendGradient>()};
}

}  // namespace topcell
