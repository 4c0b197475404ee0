#include "kernels/families/attention.h"

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/attention.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/math.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/sums.h>
#include <topcell/ops/views.h>

#include <cmath>

#include "runtime/dispatch/op_table.h"
#include "runtime/dispatch/public_op.h"
#include "runtime/ops/batching.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/primitives.h"
#include "runtime/ops/random_keys.h"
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

SizeList leading(const SizeList& matrices) { return matrices.part(0, matrices.count() - 2); }

TensorType matrices(DType dtype, Shape batch, Size rows, Size columns) {
  batch.push_back(rows);
  batch.push_back(columns);
  return {dtype, batch};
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

/// Of ops on (query, key, value, [mask], [the dropout's key and rate], [scale]).
struct AttentionKind {
  bool causal = false;
  bool masked = false;
  bool drops = false;
  bool grouped = false;

  static constexpr int mask_at = 3;
  size_t dropout_at() const { return mask_at + masked; }
  size_t scale_at() const { return dropout_at() + (drops ? 2 : 0); }

  void attributes(Fields& f) { f("causal", causal)("masked", masked)("drops", drops)("grouped", grouped); }

  /// The leading sizes of the key or the value, once each head of the query has one of its own.
  Shape heads_of(const Shaped& operand, const Shaped& query) const {
    Shape sizes = leading(operand);
    if (!grouped) return sizes;
    require(query.rank() > 2 && operand.rank() > 2, "enable_gqa needs a dimension of heads, the third from the end");
    require(same(remainder_of(query[-3], operand[-3]), 0),
            "the numbers of heads of the key and the value must divide the query's, but {} does not divide {}",
            operand[-3], query[-3]);
    sizes[-1] = query[-3];
    return sizes;
  }

  TensorType result_type(const ShapedList& in) const {
    const Shaped query = in[0];
    const Shaped key = in[1];
    const Shaped value = in[2];
    require_floating(query.dtype);
    for (const Shaped& other : {key, value}) require_same(query.dtype, other.dtype, "the query, the key and the value");
    require(std::min({query.rank(), key.rank(), value.rank()}) >= 2,
            "the query, the key and the value need at least two dimensions each");
    require_same(query[-1], key[-1], "the widths of the query and the key");
    require_same(key[-2], value[-2], "the numbers of keys and values");
    const Shape heads = broadcast(leading(query), heads_of(key, query));
    if (masked) {
      const Shaped mask = in[mask_at];
      require(ErrorKind::dtype, mask.dtype == boolean || mask.dtype == query.dtype,
              "the mask must be bool or floating");
      require(mask.rank() >= 2, "the mask needs at least two dimensions");
      require_broadcasts(mask, matrices(query.dtype, heads, query[-2], key[-2]).shape, "the mask");
    }
    if (drops) {
      require_key(in[dropout_at()]);
      require(in[dropout_at() + 1].rank() == 0, "dropout_p must be one number");
    }
    require(in.size() <= scale_at() || in[scale_at()].rank() == 0, "the scale must be one number");
    return matrices(query.dtype, broadcast(heads, heads_of(value, query)), query[-2], value[-1]);
  }

  /// Calls `body` with the kernel's arguments, where `out` is the result or its gradient.
  template <class Body>
  void with_operands(Inputs in, const Tensor& out, const Tensor& log_sums, const Body& body) const {
    const Broadcast query(in[0], out), key(in[1], out), value(in[2], out);
    const double width = std::max(1.0, static_cast<double>(in[0].size(-1)));
    const double scale = in.size() > scale_at() ? in[scale_at()].item<double>() : 1 / std::sqrt(width);
    kernels::Attention attention{query.view(),         key.view(), value.view(), view_of(out),
                                 log_sums.body().data, scale,      causal};
    if (masked) attention.mask = view_of(in[mask_at]);
    if (drops) {
      attention.dropout_key = key_in(dense(in[dropout_at()]));
      attention.dropout_p = probability(in[dropout_at() + 1].item<double>());
    }
    body(attention);
  }
};

TensorType per_row(const TensorType& type) { return {type.dtype, type.shape.list().part(0, type.shape.rank() - 1)}; }

/// Of ops on the result's gradient, the logarithms that `Attend` gave, and then its operands.
struct AttentionBackward : AttentionKind {
  static constexpr std::array keeps{nothing};
  static constexpr bool takes_strided = true;

  void check(const Shaped& dy, const Shaped& log_sums, const ShapedList& in) const {
    const TensorType out = result_type(in);
    require_same(dy, out.shape, "the shapes of a result and its gradient");
    require_same(log_sums, per_row(out).shape, "the queries");
    for (const Shaped& other : {dy, log_sums}) require_same(out.dtype, other.dtype, "the operands");
  }
};

/// Gives the gradients of the query, the key and the value, each with the result's leading sizes.
struct AttendGradient : AttentionBackward {
  static constexpr const char* name = "attend_gradient";

  int result_count() const { return 3; }
  void infer(std::span<TensorType> types, Shaped dy, Shaped log_sums, ShapedList in) const {
    check(dy, log_sums, in);
    for (int i = 0; i < 3; ++i) types[i] = matrices(dy.dtype, leading(dy), in[i][-2], in[i][-1]);
  }
  void compute(std::span<Tensor> out, Inputs in) const {
    with_operands(in.from(2), in[0], dense(in[1]), [&](const kernels::Attention& attention) {
      kernels::attend_gradient(attention, view_of(out[0]), view_of(out[1]), view_of(out[2]), view_of(in[0]));
    });
  }
  void gradient(GradBuilder& /*g*/) const {}
};

/// Gives the gradient of a floating mask in the mask's own shape, which may be far smaller than that of the scores.
struct AttendMaskGradient : AttentionBackward {
  static constexpr const char* name = "attend_mask_gradient";
  static constexpr bool differentiable = false;

  TensorType infer(Shaped dy, Shaped log_sums, ShapedList in) const {
    check(dy, log_sums, in);
    require(masked && in[mask_at].dtype != boolean, "needs a floating mask");
    return {dy.dtype, in[mask_at]};
  }
  void compute(Tensor& out, Inputs in) const {
    with_operands(in.from(2), in[0], dense(in[1]), [&](const kernels::Attention& attention) {
      kernels::attend_mask_gradient(attention, view_of(out), view_of(in[0]));
    });
  }
};

/// The sizes of `x`, with [the heads of `operand`, the heads of `query` for each] in place of its own heads.
Sizes sizes_in_groups(const Tensor& x, const Tensor& operand, const Tensor& query) {
  const Tensor sizes = shape_of(x), heads = size_of(operand, -3);
  return {slice(sizes, 0, 0, -3), heads, floor_divide(size_of(query, -3), heads), slice(sizes, 0, -2)};
}

/// The key or the value with a head for each of the query's.
Tensor repeat_heads(const Tensor& operand, const Tensor& query) {
  return flatten(expand(unsqueeze(operand, -3), sizes_in_groups(operand, operand, query)), -4, -3);
}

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
  static constexpr std::array<uint16_t, 1> keeps{(everything & ~result) | later_results};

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

  /// [..., queries, keys], before the dropout.
  Tensor composed_weights(const Tensor& scaled_query, const Tensor& key, const Tensor& mask) const {
    Tensor scores = weighed_product(scaled_query, transpose(key));
    if (masked) scores = mask.dtype() == boolean ? where(mask, scores, never) : call(AddMask{}, scores, mask);
    if (causal) {
      const Tensor queries = unsqueeze(arange(size_of(scores, -2)), 1);
      scores = where(arange(size_of(scores, -1)) <= queries, scores, never);
    }
    return masked_softmax(scores);
  }
  /// Of the query, the key, the value and the scores, by ops that can be differentiated. It holds all the weights.
  Tensors composed_gradients(const Tensor& dy, const Tensors& in) const {
    const Tensor query = in[0];
    const Tensor key = grouped ? repeat_heads(in[1], query) : in[1];
    const Tensor value = grouped ? repeat_heads(in[2], query) : in[2];
    const Tensor scale = in.size() > scale_at() ? in[scale_at()] : rsqrt(to(size_of(query, -1), query.dtype()));
    const Tensor weights = composed_weights(query * scale, key, masked ? in[mask_at] : Tensor());
    Tensor d_weights = weighed_product(dy, transpose(value));
    Tensor kept = weights;
    if (drops) {
      kept = dropout_by_key(expand(weights, shape_of(d_weights)), in[dropout_at()], in[dropout_at() + 1]);
      d_weights = dropout_by_key(d_weights, in[dropout_at()], in[dropout_at() + 1]);
    }
    const Tensor d_scores = softmax_gradient(d_weights, weights, -1);
    const Tensor d_products = d_scores * scale;
    return {weighed_product(d_products, key), weighed_product(transpose(d_products), query),
            weighed_product(transpose(kept), dy), d_scores};
  }
  Tensors tiled_gradients(GradBuilder& g, const Tensors& in) const {
    const Tensors operands = join(Tensors{g.seed(0), g.result(1)}, in);
    Tensors gradients = call(AttendGradient{{*this}}, operands);
    if (masked && g.wants(g.input(mask_at))) gradients.push_back(call(AttendMaskGradient{{*this}}, operands));
    return gradients;
  }
  void gradient(GradBuilder& g) const {
    Tensors in;
    for (int i = 0; i < g.input_count(); ++i) in.push_back(g.input(i));
    const Tensors gradients = g.is_recorded() ? composed_gradients(g.seed(0), in) : tiled_gradients(g, in);
    g.give(g.input(0), gradients[0]);
    for (const int i : {1, 2}) {
      g.wrt(g.input(i), [&] {
        return grouped ? sum(reshape(gradients[i], sizes_in_groups(gradients[i], in[i], in[0])), -3) : gradients[i];
      });
    }
    if (masked) g.wrt(g.input(mask_at), [&] { return gradients[mask_at]; });
  }
  Batched batch(const Batch& b) const {
    // Each element's dropout has a key of its own.
    if (drops || !maps_only(b, first_three | (masked ? input(mask_at) : nothing))) return {};
    Tensors inputs = b.stacked(0, b.result_rank());
    for (size_t i = 1; i < b.size(); ++i) inputs.push_back(aligned(b, i, b.result_rank()));
    return call(*this, inputs);
  }
};

/// A mask as `Attend` takes it.
Tensor mask_operand(Tensor mask, DType dtype) {
  while (mask.rank() < 2) mask = unsqueeze(mask, 0);
  return is_floating(mask.dtype()) ? promoted(mask, dtype) : mask;
}

}  // namespace
}  // namespace op

using namespace op;

Tensor scaled_dot_product_attention(Input query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options) {
  return public_op("scaled_dot_product_attention", query, key, value)
      .with(options.attn_mask, options.dropout_p, options.is_causal, options.scale, options.enable_gqa,
            Unlisted{options.generator})
      .run([&] {
        require_floating(query->dtype());
        const Attend op{
            {options.is_causal, options.attn_mask.defined(), options.dropout_p.has_value(), options.enable_gqa}};
        Tensors operands{*query, key, value};
        if (op.masked) operands.push_back(mask_operand(options.attn_mask, query->dtype()));
        if (options.dropout_p) {
          const Tensor rate = scalar(probability(*options.dropout_p), {float64});
          operands.push_back(draw_key(options.generator));
          operands.push_back(rate);
        }
        if (options.scale) operands.push_back(scalar(*options.scale, {query->dtype()}));
        return call(op, operands)[0];
      });
}

OpFamily attention_ops() {
  return {{{"scaled_dot_product_attention", "query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa",
            [](const Arguments& a) -> Tensors {
              // A misplaced `is_causal` would pass for a rate of 1.
              if (a.holds<Scalar>(4) && a.number(4).dtype() == boolean) {
                fail("scaled_dot_product_attention: dropout_p is a flag; give is_causal after it, or by name");
              }
              AttentionOptions options{
                  .attn_mask = a.optional_tensor(3), .is_causal = a.flag(5), .enable_gqa = a.flag(7)};
              if (a.has(4)) options.dropout_p = a.real(4);
              if (a.has(6)) options.scale = a.real(6);
              options.generator = a.generator();
              return scaled_dot_product_attention(a.tensor(0), a.tensor(1), a.tensor(2), options);
            }}},
          primitives<AddMask, Attend, AttendGradient, AttendMaskGradient>()};
}

}  // namespace topcell
