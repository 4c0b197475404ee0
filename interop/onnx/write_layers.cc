// Products, windows, attention, recurrence and losses, as ONNX's ops.

#include <topcell/op/call.h>

#include <cmath>
#include <utility>

#include "interop/onnx/idioms.h"
#include "interop/onnx/primitive_call.h"

namespace topcell::onnx {
namespace {

Name last_two_swapped(const PrimitiveCall& c, size_t i) {
  Ints order = counting(0, c.rank(i));
  std::swap(order[order.size() - 1], order[order.size() - 2]);
  return c.write("Transpose", {c[i]}, {{"perm", order}});
}

NameList write_matmul(PrimitiveCall& c) {
  c.skip({"accumulate"});
  const Name product = c.write("MatMul", {c.flag("transpose_a") ? last_two_swapped(c, 0) : c[0],
                                          c.flag("transpose_b") ? last_two_swapped(c, 1) : c[1]});
  return {c.size() > 2 ? c.write("Add", {product, c[2]}) : product};
}

/// The primitives list a height and a width even where there is one axis.
Ints last_axes(const Ints& pair, int axes) { return axes == 1 ? Ints(pair[1]) : pair; }

Attributes sliding_attributes(PrimitiveCall& c, int axes) {
  const Ints padding = last_axes(c.ints("padding"), axes);
  Ints pads = padding;
  for (const int64_t amount : padding) pads.push_back(amount);
  return {{"strides", last_axes(c.ints("stride"), axes)},
          {"pads", pads},
          {"dilations", last_axes(c.ints("dilation"), axes)}};
}

/// ONNX needs a batch, which the first operand may lack.
NameList with_batch(const PrimitiveCall& c, int axes, const std::string& op, NameList inputs, Attributes attributes) {
  const Ints added = c.rank(0) == axes + 1 ? Ints(0) : Ints();
  inputs[0] = c.write.unsqueezed(inputs[0], added);
  return {c.write.squeezed(c.write(op, std::move(inputs), std::move(attributes)), added)};
}

NameList write_convolution(PrimitiveCall& c) {
  const int axes = c.rank(1) - 2;
  Attributes attributes = sliding_attributes(c, axes);
  attributes["group"] = c.integer("groups");
  c.skip({"output_padding"});
  const bool keeps_size = c.flag("same_padding");
  Ints& pads = std::get<Ints>(attributes["pads"]);
  for (int axis = 0; keeps_size && axis < axes; ++axis) {
    const int64_t reach = (c.fixed_size(1, 2 + axis) - 1) * std::get<Ints>(attributes["dilations"])[axis];
    pads[axis] = reach / 2;
    pads[axes + axis] = reach - reach / 2;
  }
  return with_batch(c, axes, "Conv", c.all(), std::move(attributes));
}

NameList write_transposed_convolution(PrimitiveCall& c) {
  op::require(c.count(2) == 0, "to a given shape");
  const int axes = c.rank(1) - 2;
  Attributes attributes = sliding_attributes(c, axes);
  attributes["group"] = c.integer("groups");
  attributes["output_padding"] = last_axes(c.ints("output_padding"), axes);
  NameList inputs = c.all();
  inputs.erase(inputs.begin() + 2);
  return with_batch(c, axes, "ConvTranspose", std::move(inputs), std::move(attributes));
}

Attributes pool_attributes(PrimitiveCall& c) {
  Attributes attributes = sliding_attributes(c, 2);
  attributes["kernel_shape"] = c.ints("kernel");
  attributes["ceil_mode"] = int64_t{c.flag("ceil_mode")};
  return attributes;
}

/// [count, size]: each window's share of each entry. Window i reaches from floor(i size / count) to
/// ceil((i + 1) size / count).
Name adaptive_shares(const PrimitiveCall& c, int dim, const Name& count) {
  const NodeWriter& w = c.write;
  const Name size = w.size(c[0], dim);
  const Name window = w.unsqueezed(w("Mul", {w.counting(count), size}), 1), entry = w("Mul", {w.counting(size), count});
  const Name has_begun = w("Less", {window, w("Add", {entry, count})});
  const Name ones = w.cast(w("And", {has_begun, w("Less", {entry, w("Add", {window, size})})}), c.dtype(0));
  return w("Div", {ones, w.reduced("ReduceSum", ones, 1)});
}

NameList write_average_pool(PrimitiveCall& c) {
  Attributes attributes = pool_attributes(c);
  attributes.erase("dilations");
  attributes["count_include_pad"] = int64_t{c.flag("counts_padding")};
  if (!c.flag("adaptive")) return with_batch(c, 2, "AveragePool", {c[0]}, std::move(attributes));
  const Name columns = c.write("Transpose", {adaptive_shares(c, -1, c.entry(1, -1))});
  const Name narrowed = c.write("MatMul", {c[0], columns});
  return {c.write("MatMul", {adaptive_shares(c, -2, c.entry(1, 0)), narrowed})};
}

/// The norms take the input, sizes and an epsilon, and then the weight and the bias that they have.
Name with_factors(PrimitiveCall& c, Name y) {
  if (c.flag("has_weight")) y = c.write("Mul", {y, c[3]});
  return c.flag("has_bias") ? c.write("Add", {y, c[c.size() - 1]}) : y;
}

/// The root mean square over `dims` becomes 1.
Name rms_normalized(const PrimitiveCall& c, const Name& x, const Ints& dims) {
  const NodeWriter& w = c.write;
  return w("Div", {x, w("Sqrt", {w("Add", {w.reduced("ReduceMean", w("Mul", {x, x}), dims), c.as(2, c.dtype(0))})})});
}

NameList write_layer_norm(PrimitiveCall& c) {
  const int64_t count = c.integer("dims");
  if (c.flag("uncentred")) return {with_factors(c, rms_normalized(c, c[0], counting(c.rank(0) - count, c.rank(0))))};
  const bool has_weight = c.flag("has_weight");
  NameList inputs{c[0], has_weight ? c[3] : c.write("Expand", {c.write.number(1, c.dtype(0)), c.list(1)})};
  if (c.flag("has_bias")) inputs.push_back(c[c.size() - 1]);
  return {c.write("LayerNormalization", inputs, {{"axis", -count}, {"epsilon", c.constant(2).item<double>()}})};
}

/// Over each sample's groups of channels, or else over each channel of the whole batch.
NameList write_channel_norm(PrimitiveCall& c) {
  const NodeWriter& w = c.write;
  const bool has_groups = c.flag("has_groups");
  const Name x = has_groups ? w("Reshape", {c[0], w.joined({w.ints(0), c.list(1), w.ints(-1)})}) : c[0];
  Ints dims = counting(2, has_groups ? 3 : c.rank(0));
  if (!has_groups) dims.push_back(0);
  const Name normal = rms_normalized(c, w("Sub", {x, w.reduced("ReduceMean", x, dims)}), dims);
  return {with_factors(c, w("Reshape", {normal, w.sizes(c[0])}))};
}

/// The labels are those of the result, and then those of each input. They become letters as they appear.
NameList write_contraction(PrimitiveCall& c) {
  constexpr std::string_view alphabet = "abcdefghijklmnopqrstuvwxyz";
  const Ints labels = c.ints("labels");
  std::map<int64_t, size_t> letters;
  const int64_t* next = labels.begin();
  const auto term = [&](int64_t rank) {
    std::string text;
    while (std::ssize(text) < rank) {
      const size_t letter = letters.emplace(*next++, letters.size()).first->second;
      op::require(letter < alphabet.size(), "with more than {} labels", alphabet.size());
      text += alphabet[letter];
    }
    return text;
  };
  const std::string result = term(c.integer("rank"));
  std::string equation;
  for (size_t i = 0; i < c.size(); ++i) equation.append(i == 0 ? "" : ",").append(term(c.rank(i)));
  return {c.write("Einsum", c.all(), {{"equation", equation + "->" + result}})};
}

/// A line whose scores are all -infinity gives zeros.
Name masked_softmax(const NodeWriter& w, const Name& scores, int64_t dim, DType dtype) {
  const Name is_masked = w("Equal", {w.reduced("ReduceMax", scores, dim), w.number(-HUGE_VAL, dtype)});
  return w("Where", {is_masked, w.number(0, dtype), w("Softmax", {scores}, {{"axis", dim}})});
}

NameList write_softmax(PrimitiveCall& c) {
  const int64_t dim = c.integer("dim");
  if (c.flag("zero_if_masked")) return {masked_softmax(c.write, c[0], dim, c.dtype(0))};
  return {c.write("Softmax", {c[0]}, {{"axis", dim}})};
}

/// Keys or values, with each head repeated for the query's heads that share it.
Name with_repeated_heads(const PrimitiveCall& c, size_t i, const Name& x) {
  const NodeWriter& w = c.write;
  const Name heads = w.size(c[0], -3);
  const Name shared = w("Div", {w.counting(heads), w("Div", {heads, w.size(c[i], -3)})});
  return w("Gather", {x, shared}, {{"axis", -3}});
}

/// It takes the query, the key and the value, and then the mask and the scale that it has.
NameList write_attention(PrimitiveCall& c) {
  op::require(!c.flag("drops"), "with dropout, which eval() ends");
  const NodeWriter& w = c.write;
  const bool is_masked = c.flag("masked"), is_grouped = c.flag("grouped");
  const size_t scale_at = is_masked ? 4 : 3;
  const Name never = w.number(-HUGE_VAL, c.dtype(0));
  const Name scale = c.size() > scale_at ? c.as(scale_at, c.dtype(0))
                                         : w("Reciprocal", {w("Sqrt", {w.cast(w.size(c[0], -1), c.dtype(0))})});
  const Name keys = last_two_swapped(c, 1);
  Name scores = w("MatMul", {w("Mul", {c[0], scale}), is_grouped ? with_repeated_heads(c, 1, keys) : keys});
  if (is_masked) scores = c.dtype(3) == boolean ? w("Where", {c[3], scores, never}) : w("Add", {scores, c[3]});
  if (c.flag("causal")) {
    const Name queries = w.unsqueezed(w.counting(w.size(c[0], -2)), 1);
    scores = w("Where", {w("LessOrEqual", {w.counting(w.size(c[1], -2)), queries}), scores, never});
  }
  const Name weights = is_masked ? masked_softmax(w, scores, -1, c.dtype(0)) : w("Softmax", {scores});
  return {w("MatMul", {weights, is_grouped ? with_repeated_heads(c, 2, c[2]) : c[2]})};
}

NameList write_class_loss(PrimitiveCall& c) {
  op::require(c.rank(0) > 1, "without a batch");
  const bool is_summed = c.flag("summed");
  const Attributes attributes{{"ignore_index", c.constant(2).item<int64_t>()},
                              {"reduction", c.flag("averaged") ? "mean"
                                            : is_summed        ? "sum"
                                                               : "none"}};
  NameList inputs = c.all();
  inputs.erase(inputs.begin() + 2);
  return {c.write(c.flag("of_logits") ? "SoftmaxCrossEntropyLoss" : "NegativeLogLikelihoodLoss", inputs, attributes)};
}

/// h and c, from the two parts of the gates and from c.
NameList lstm_step(const NodeWriter& w, const Name& from_input, const Name& from_state, const Name& c) {
  const NameList gates = w.several(4, "Split", {w("Add", {from_input, from_state})}, {{"axis", -1}});
  const auto gate = [&](int i) { return w("Sigmoid", {gates[i]}); };
  const Name next = w("Add", {w("Mul", {gate(1), c}), w("Mul", {gate(0), w("Tanh", {gates[2]})})});
  return {w("Mul", {gate(3), w("Tanh", {next})}), next};
}

NameList gru_step(const NodeWriter& w, const Name& from_input, const Name& from_state, const Name& h) {
  const NameList x = w.several(3, "Split", {from_input}, {{"axis", -1}});
  const NameList u = w.several(3, "Split", {from_state}, {{"axis", -1}});
  const auto gate = [&](int i) { return w("Sigmoid", {w("Add", {x[i], u[i]})}); };
  const Name fresh = w("Tanh", {w("Add", {x[2], w("Mul", {gate(0), u[2]})})});
  return {w("Add", {fresh, w("Mul", {gate(1), w("Sub", {h, fresh})})})};
}

/// ONNX's own layers give neither every cell state nor take the input's part of the gates, so this is a `Scan`.
NameList write_recurrence(PrimitiveCall& c) {
  const bool is_lstm = c.flag("lstm");
  const Name weight = c.write("Transpose", {c[1]});
  const Subgraph body = c.write.subgraph(2, [&](const NodeWriter& w, const NameList& in) {
    const auto part = [&](int64_t i) { return w("Gather", {in[0], w.ints(i)}); };
    const Name from_state = w("Add", {w("MatMul", {part(0), weight}), c[2]});
    const Name next = w.joined(is_lstm ? lstm_step(w, in[1], from_state, part(1))
                                       : gru_step(w, w.unsqueezed(in[1], 0), from_state, in[0]));
    return NameList{next, next};
  });
  const Name states = c.write.several(2, "Scan", {c[3], c[0]}, {{"body", body}, {"num_scan_inputs", 1}})[1];
  return {c.write.joined({c.write.unsqueezed(c[3], 0), states})};
}

}  // namespace

Translations layer_translations() {
  return {
      {"attend", write_attention},
      {"average_pool", write_average_pool},
      {"channel_norm", write_channel_norm},
      {"class_loss", write_class_loss},
      {"contraction", write_contraction},
      {"convolve", write_convolution},
      {"convolve_transposed", write_transposed_convolution},
      {"layer_norm", write_layer_norm},
      {"log_softmax",
       [](PrimitiveCall& c) { return NameList{c.write("LogSoftmax", {c[0]}, {{"axis", c.integer("dim")}})}; }},
      {"matmul", write_matmul},
      {"max_pool", [](PrimitiveCall& c) { return with_batch(c, 2, "MaxPool", {c[0]}, pool_attributes(c)); }},
      {"recurrent_states", write_recurrence},
      {"softmax", write_softmax},
      {"weighed_product", write_matmul},
  };
}

}  // namespace topcell::onnx
