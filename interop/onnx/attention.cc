// The parts of a transformer that ONNX has as single ops.

#include <topcell/creation.h>
#include <topcell/ops.h>

#include <cmath>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

/// As [batch, heads, time, width], which it is already unless it is [batch, time, heads × width].
Tensor by_heads(const Tensor& x, int64_t heads) {
  op::require(x.rank() == 4 || (x.rank() == 3 && heads > 0), "{} needs 4 dimensions, or 3 and a count of heads", x);
  if (x.rank() == 4) return x;
  const Tensor batch = size_of(x, 0), time = size_of(x, 1), width = floor_divide(size_of(x, 2), heads);
  return transpose(reshape(x, {batch, time, heads, width}), 1, 2);
}

/// The reverse, for an input that had this rank.
Tensor joined_heads(const Tensor& x, int rank) { return rank == 4 ? x : flatten(transpose(x, 1, 2), 2); }

/// Keys or values, with each head repeated for the heads of `query` that share it.
Tensor shared_by_heads(const Tensor& x, const Tensor& query) {
  if (is_certain(same(size_at(x, 1), size_at(query, 1)))) return x;
  const Tensor heads = size_of(query, 1);
  const Tensor group = floor_divide(heads, size_of(x, 1));
  return flatten(expand(unsqueeze(x, 2), {-1, -1, group, -1, -1}), 1, 2);
}

/// `Attention` takes a query, a key, a value, a mask, past keys, past values, and each sample's number of keys.
class AttentionLayer {
 public:
  explicit AttentionLayer(NodeReader& node)
      : query_heads_(node.integer("q_num_heads", 0)),
        key_heads_(node.integer("kv_num_heads", 0)),
        cap_(node.real("softcap", 0)),
        softmax_dtype_(node.dtype("softmax_precision")),
        shown_stage_(node.integer("qk_matmul_output_mode", 0)),
        is_causal_(node.flag("is_causal")),
        shows_scores_(node.wants(3)),
        pads_mask_(node.opset >= 24) {
    if (const auto* scale = node.find<double>("scale")) scale_ = *scale;
    op::require(shown_stage_ >= 0 && shown_stage_ <= 3, "qk_matmul_output_mode must be from 0 to 3");
  }

  Tensors operator()(const Operands& in) const {
    const auto after_past = [&](size_t now, size_t past) {
      const Tensor x = by_heads(in[now], key_heads_);
      return in.has(past) ? cat({in[past], x}, 2) : x;
    };
    const Tensor query = by_heads(in[0], query_heads_), keys = after_past(1, 4), values = after_past(2, 5);
    const Tensor key = shared_by_heads(keys, query), value = shared_by_heads(values, query);
    const bool is_plain = cap_ <= 0 && !shows_scores_ && value.dtype() == query.dtype();
    if (is_plain && !in.has(6) && !(is_causal_ && (in.has(3) || in.has(4)))) {
      const AttentionOptions options{.attn_mask = mask(in, key), .is_causal = is_causal_, .scale = scale_};
      return {joined_heads(scaled_dot_product_attention(query, key, value, options), in[0].rank()), keys, values};
    }
    const Tensors stages = score_stages(in, query, key);
    const Tensor y = in_dtype(matmul(in_dtype(stages[3], value.dtype()), value), query.dtype());
    return {joined_heads(y, in[0].rank()), keys, values, stages[shown_stage_]};
  }

 private:
  /// The keys beyond a mask's end are not seen.
  Tensor mask(const Operands& in, const Tensor& key) const {
    if (!in.has(3) || !pads_mask_) return in[3];
    const Tensor count = size_of(key, 2);
    const Tensor missing = count - size_of(in[3], -1);
    return pad(in[3], {0, missing}, {.value = is_floating(in[3].dtype()) ? -HUGE_VAL : 0});
  }

  /// Where a query sees a key, by all but a mask that is added.
  Tensor is_seen(const Operands& in, const Tensor& query, const Tensor& key) const {
    const Tensor keys = arange(size_of(key, 2));
    Tensor seen = in.has(3) && in[3].dtype() == boolean ? mask(in, key) : scalar(true);
    if (is_causal_) {
      const Tensor queries = unsqueeze(arange(size_of(query, 2)), 1);
      seen &= keys <= (in.has(4) ? queries + size_of(in[4], 2) : queries);
    }
    return in.has(6) ? seen & (keys < with_trailing_dims(in[6], 3)) : seen;
  }

  /// The scaled products; then with the masks, after the cap, and after the softmax.
  Tensors score_stages(const Operands& in, const Tensor& query, const Tensor& key) const {
    const Tensor scale = scale_ ? scalar(*scale_, {float64}) : rsqrt(to(size_of(query, 3), float64));
    const Tensor scaled = query * scale;
    const Tensor products = matmul(scaled, transpose(key));
    const Tensor seen = is_seen(in, query, key);
    const bool has_bias = in.has(3) && in[3].dtype() != boolean;
    const Tensor biased = has_bias ? products + in_dtype(mask(in, key), query.dtype()) : products;
    const Tensor masked = where(seen, biased, -HUGE_VAL);
    const Tensor capped = cap_ > 0 ? where(seen, tanh(biased / cap_) * cap_, -HUGE_VAL) : masked;
    // A query that sees no key has weights of 0, and its softmax must give the gradient no NaN.
    const Tensor is_blind = all(capped == -HUGE_VAL, -1, true);
    const Tensor scores = in_dtype(where(is_blind, 0, capped), softmax_dtype_.value_or(query.dtype()));
    return {products, masked, capped, where(is_blind, 0, in_dtype(softmax(scores, -1), query.dtype()))};
  }

  int64_t query_heads_, key_heads_;
  std::optional<double> scale_;
  double cap_;
  std::optional<DType> softmax_dtype_;
  int64_t shown_stage_;
  bool is_causal_, shows_scores_, pads_mask_;
};

}  // namespace

Operator bind_attention(NodeReader& node) { return AttentionLayer(node); }

// Each pair of features is a complex number, which is multiplied by cos + i sin of its position's angle.
Operator bind_rotary_embedding(NodeReader& node) {
  return [heads = node.integer("num_heads", 0), turned = node.integer("rotary_embedding_dim", 0),
          interleaved = node.flag("interleaved")](const Operands& in) -> Tensors {
    const auto of_positions = [&](const Tensor& table) {
      return unsqueeze(in.has(3) ? embedding(in[3], table) : table, -3);
    };
    const Tensor x = by_heads(in[0], heads), cosines = of_positions(in[1]), sines = of_positions(in[2]);
    const Tensor end = turned > 0 ? scalar(turned) : size_of(x, 3);
    const Tensor half = floor_divide(end, 2);
    const Tensor a = interleaved ? slice(x, 3, 0, end, 2) : slice(x, 3, 0, half);
    const Tensor b = interleaved ? slice(x, 3, 1, end, 2) : slice(x, 3, half, end);
    const Tensors terms{a * cosines, b * sines, a * sines, b * cosines};
    const Tensors parts{terms[0] - terms[1], terms[2] + terms[3]};
    const Tensor y = interleaved ? flatten(stack(parts, 4), 3) : cat(parts, 3);
    return joined_heads(turned > 0 ? cat({y, slice(x, 3, end)}, 3) : y, in[0].rank());
  };
}

// Each sample's new entries go into its cache from a position of its own.
Operator bind_tensor_scatter(NodeReader& node) {
  const bool wraps = node.choice("mode", {"linear", "circular"}) == "circular";
  return [wraps, axis = node.integer("axis", -2)](const Operands& in) -> Tensors {
    const int dim = dim_named(in[0], axis);
    op::require(dim > 0, "the axis must not be the batch's");
    Tensor positions = with_trailing_dims(arange(size_of(in[1], dim)), in[0].rank() - 1 - dim);
    if (in.has(2)) positions += with_trailing_dims(in[2], in[0].rank() - 1);
    if (wraps) positions %= size_of(in[0], dim);
    return scatter(in[0], dim, expand(positions, shape_of(in[1])), in[1]);
  };
}

}  // namespace topcell::onnx
