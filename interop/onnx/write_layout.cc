// Primitives that work out sizes and positions, or move elements by them, as ONNX's ops.

#include <topcell/op/call.h>

#include <algorithm>
#include <span>

#include "interop/onnx/idioms.h"
#include "interop/onnx/primitive_call.h"

namespace topcell::onnx {
namespace {

NameList write_alias(PrimitiveCall& c) {
  c.skip({"operand", "may_lead", "may_broadcast", "rule"});
  return {c[0]};
}

/// A 0 is a size, and copies none.
Name reshaped(const NodeWriter& w, const Name& x, const Name& shape) {
  return w("Reshape", {x, shape}, {{"allowzero", 1}});
}

/// The product of some sizes, as a list of one.
Name size_product(const NodeWriter& w, const Name& x, const Ints& dims) {
  return dims.empty() ? w.ints(1) : w.reduced("ReduceProd", w("Gather", {w.sizes(x), w.ints(dims)}), 0);
}

NameList write_size_of(PrimitiveCall& c) {
  const Ints dims = c.dims();
  return {dims.size() == 1 ? c.write.size(c[0], dims[0]) : c.write.squeezed(size_product(c.write, c[0], dims), 0)};
}

NameList write_channel_size(PrimitiveCall& c) {
  c.skip({"training"});
  Ints dims = counting(2, c.rank(0));
  dims.push_back(0);
  return {c.write.squeezed(size_product(c.write, c[0], dims), 0)};
}

NameList write_broadcast_sizes(PrimitiveCall& c) {
  const NodeWriter& w = c.write;
  const auto padded = [&](size_t i) {
    return w.joined({w.ints(std::vector<int64_t>(std::max<int64_t>(c.count(1 - i) - c.count(i), 0), 1)), c.list(i)});
  };
  const Name first = padded(0);
  return {w("Where", {w("Equal", {first, w.number(1)}), padded(1), first})};
}

NameList write_flatten(PrimitiveCall& c) {
  const NodeWriter& w = c.write;
  const int64_t begin = c.integer("begin"), end = c.integer("end");
  return {reshaped(
      w, c[0], w.joined({w.sizes(c[0], 0, begin), size_product(w, c[0], counting(begin, end)), w.sizes(c[0], end)}))};
}

NameList write_group_channels(PrimitiveCall& c) {
  const NodeWriter& w = c.write;
  const Name rest = w("Div", {size_product(w, c[0], counting(1, c.rank(0))), c.list(1)});
  return {reshaped(w, c[0], w.joined({w.sizes(c[0], 0, 1), c.list(1), rest}))};
}

NameList write_permute(PrimitiveCall& c) {
  const Ints order = c.ints("order");
  if (c.rank(0) == 0) return {c[0]};
  return {c.write("Transpose", {c[0]}, {{"perm", Ints(std::span(order.data(), c.rank(0)))}})};
}

/// The bounds from position `first` of the second operand are a start, an end and a step.
Name sliced(const PrimitiveCall& c, const Name& x, int64_t dim, int64_t first) {
  return c.write("Slice",
                 {x, c.entries(1, first), c.entries(1, first + 1), c.write.ints(dim), c.entries(1, first + 2)});
}

NameList write_slice(PrimitiveCall& c) {
  const NodeWriter& w = c.write;
  const int64_t dim = c.integer("dim");
  if (c.count(1) == 1) return {w("Gather", {c[0], c.entry(1, 0)}, {{"axis", dim}})};
  if (c.count(1) == 3) return {sliced(c, c[0], dim, 0)};
  const Name rest = w("Slice", {c[0], c.entries(1, 0), w.ints(INT64_MAX), w.ints(dim)});
  return {w("Slice", {rest, w.ints(0), c.entries(1, 1), w.ints(dim)})};
}

NameList write_region(PrimitiveCall& c) {
  const Ints picked = c.dims("picked"), cut = c.dims("sliced");
  Name x = c[0];
  int64_t bound = c.count(1);
  for (int64_t dim = c.rank(0); dim-- > 0;) {
    if (std::ranges::count(picked, dim) != 0) x = c.write("Gather", {x, c.entry(1, bound -= 1)}, {{"axis", dim}});
    if (std::ranges::count(cut, dim) != 0) x = sliced(c, x, dim, bound -= 3);
  }
  return {c.write.unsqueezed(x, c.ints("added"))};
}

NameList write_split(PrimitiveCall& c) {
  const NodeWriter& w = c.write;
  const int64_t dim = c.integer("dim"), count = c.integer("count");
  if (c.size() > 1) return w.several(count, "Split", {c[0], c.list(1)}, {{"axis", dim}});
  const Name size = w("Div", {w("Add", {w.sizes(c[0], dim, dim + 1), w.ints(count - 1)}), w.ints(count)});
  NameList pieces;
  for (int64_t k = 0; k < count; ++k) {
    pieces.push_back(w("Slice", {c[0], w("Mul", {size, w.ints(k)}), w("Mul", {size, w.ints(k + 1)}), w.ints(dim)}));
  }
  return pieces;
}

NameList write_unbind(PrimitiveCall& c) {
  const int64_t dim = c.integer("dim"), count = c.integer("count");
  NameList entries;
  for (int64_t k = 0; k < count; ++k) entries.push_back(c.write("Gather", {c[0], c.write.number(k)}, {{"axis", dim}}));
  return entries;
}

/// An empty list may stand among tensors of a higher rank.
NameList write_cat(PrimitiveCall& c) {
  int rank = 0;
  for (size_t i = 0; i < c.size(); ++i) rank = std::max(rank, c.rank(i));
  NameList pieces;
  for (size_t i = 0; i < c.size(); ++i) {
    if (c.rank(i) == rank) pieces.push_back(c[i]);
  }
  return {c.write.joined(pieces, c.integer("dim"))};
}

NameList write_flip(PrimitiveCall& c) {
  const NodeWriter& w = c.write;
  Name x = c[0];
  for (const int64_t dim : c.dims()) x = w("Slice", {x, w.ints(-1), w.ints(INT64_MIN), w.ints(dim), w.ints(-1)});
  return {x};
}

NameList write_roll(PrimitiveCall& c) {
  const NodeWriter& w = c.write;
  c.skip({"count"});
  const int64_t dim = c.integer("dim");
  const Name size = w.size(c[0], dim);
  const Name positions = w("Mod", {w("Sub", {w.counting(size), c.entry(1, c.integer("which"))}), size});
  return {w("Gather", {c[0], positions}, {{"axis", dim}})};
}

NameList write_tile(PrimitiveCall& c) {
  const Name leading = c.write.ints(std::vector<int64_t>(c.rank(0) - c.count(1), 1));
  return {c.write("Tile", {c[0], c.write.joined({leading, c.list(1)})})};
}

NameList write_triangle(PrimitiveCall& c) {
  return {c.write("Trilu", {c[0], c.entry(1, 0)}, {{"upper", int64_t{c.flag("upper")}}})};
}

/// The amounts come in pairs from the last dimension. ONNX has all those before, and then all those after.
NameList write_pad(PrimitiveCall& c) {
  const NodeWriter& w = c.write;
  Ints order;
  for (const int side : {0, 1}) {
    for (int pair = c.rank(0); pair-- > 0;) order.push_back(std::min<int64_t>(2 * pair + side, c.count(1)));
  }
  return {w("Pad", {c[0], w("Gather", {w.joined({c.list(1), w.ints(0)}), w.ints(order)}), c[2]})};
}

NameList write_pad_positions(PrimitiveCall& c) {
  const NodeWriter& w = c.write;
  const int64_t pair = c.integer("pair");
  const Name zero = w.number(0), one = w.number(1), size = w.size(c[0], -1 - pair), last = w("Sub", {size, one});
  const Name begin = w("Neg", {c.entry(1, 2 * pair)}), end = w("Add", {size, c.entry(1, 2 * pair + 1)});
  const Name i = w("Range", {begin, end, one});
  if (c.flag("reflect")) return {w("Sub", {last, w("Abs", {w("Sub", {last, w("Abs", {i})})})})};
  if (!c.flag("circular")) return {w("Min", {w("Max", {i, zero}), last})};
  const Name first = w("Max", {begin, zero}), kept = w("Sub", {w("Min", {end, size}), first});
  return {w("Add", {first, w("Mod", {w("Sub", {i, first}), kept})})};
}

/// The distance between new entries, in old ones. A scale factor counts unless it keeps the size, or doubles it for the
/// nearest entry.
Name sample_step(PrimitiveCall& c, const Name& size, const Name& count, bool is_linear, DType real) {
  const NodeWriter& w = c.write;
  Name ratio = w("Div", {w.cast(size, real), w.cast(count, real)});
  const auto scale = c.constant(2).item<double>();
  if (scale <= 0) return ratio;
  Name is_ignored = w("Equal", {count, size});
  if (!is_linear) is_ignored = w("Or", {is_ignored, w("Equal", {count, w("Add", {size, size})})});
  return w("Where", {is_ignored, ratio, w.number(1 / scale, real)});
}

NameList write_sample_positions(PrimitiveCall& c) {
  const NodeWriter& w = c.write;
  const bool is_linear = c.flag("linear"), aligns_corners = c.flag("align_corners");
  const DType real = is_linear && c.dtype(0) == float64 ? float64 : float32;
  const Name one = w.number(1), half = w.number(0.5, real), count = c.entry(1, 0);
  const Name size = w.size(c[0], c.integer("dim")), last = w("Sub", {size, one}), i = w.cast(w.counting(count), real);
  const Name step = aligns_corners
                        ? w("Div", {w.cast(last, real), w.cast(w("Max", {w("Sub", {count, one}), one}), real)})
                        : sample_step(c, size, count, is_linear, real);
  const Name position = is_linear && !aligns_corners
                            ? w("Relu", {w("Sub", {w("Mul", {step, w("Add", {i, half})}), half})})
                            : w("Mul", {step, i});
  const Name low = w("Min", {w.cast(position, int64), last});
  if (!is_linear) return {low};
  const Name share = w("Min", {w("Sub", {position, w.cast(low, real)}), w.number(1, real)});
  return {low, w("Min", {w("Add", {low, one}), last}), w.cast(share, c.dtype(0))};
}

NameList write_window_taps(PrimitiveCall& c) {
  const NodeWriter& w = c.write;
  const Name dilation = w.number(c.integer("dilation")), kernel = c.entry(0, 1);
  const Name reach = w("Mul", {w("Sub", {kernel, w.number(1)}), dilation});
  const Name starts = w("Range", {w.number(0), w("Sub", {c.entry(0, 0), reach}), w.number(c.integer("stride"))});
  return {w("Add", {w.unsqueezed(starts, 1), w("Mul", {w.counting(kernel), dilation})})};
}

NameList write_scaled_size(PrimitiveCall& c) { return {c.write.cast(c.write("Mul", {c.as(0, float64), c[1]}), int64)}; }

NameList write_linspace(PrimitiveCall& c) {
  const NodeWriter& w = c.write;
  const Name count = c.entry(0, 0), start = c.as(1, float64), one = w.number(1);
  Name step = c.as(2, float64);
  if (c.flag("closed")) {
    step = w("Div", {w("Sub", {step, start}), w.cast(w("Max", {w("Sub", {count, one}), one}), float64)});
  }
  return {w.cast(w("Add", {start, w("Mul", {w.cast(w.counting(count), float64), step})}), c.result_dtype())};
}

NameList write_gather(PrimitiveCall& c) {
  op::require(c.size() == 2, "into a larger shape");
  return {c.write("GatherElements", c.all(), {{"axis", c.integer("dim")}})};
}

/// The source may be larger than the index.
NameList write_scatter_add(PrimitiveCall& c) {
  const NodeWriter& w = c.write;
  const Name source = w("Slice", {c[2], w.ints(std::vector<int64_t>(c.rank(1))), w.sizes(c[1])});
  return {w("ScatterElements", {c[0], c[1], source}, {{"axis", c.integer("dim")}, {"reduction", "add"}})};
}

NameList write_slice_scatter(PrimitiveCall& c) {
  op::require(c.count(2) == 3, "in a gradient");
  const NodeWriter& w = c.write;
  const int64_t dim = c.integer("dim");
  const Name positions =
      w("Slice", {w.counting(w.size(c[0], dim)), c.entries(2, 0), c.entries(2, 1), w.ints(0), c.entries(2, 2)});
  const Name index = w("Expand", {w.unsqueezed(positions, counting(1, c.rank(0) - dim)), w.sizes(c[1])});
  return {w("ScatterElements", {c[0], index, c[1]}, {{"axis", dim}})};
}

NameList write_index_update(PrimitiveCall& c) {
  const NodeWriter& w = c.write;
  const int64_t dim = c.integer("dim");
  const Name count = size_product(w, c[1], counting(0, c.rank(1)));
  const Name shape = w.joined({w.sizes(c[0], 0, dim), count, w.sizes(c[0], dim + 1)});
  const Name index = w("Expand", {w.unsqueezed(reshaped(w, c[1], count), counting(1, c.rank(0) - dim)), shape});
  return {w("ScatterElements", {c[0], index, reshaped(w, c[2], shape)},
            {{"axis", dim}, {"reduction", c.flag("accumulate") ? "add" : "none"}})};
}

NameList write_flat_positions(PrimitiveCall& c) {
  const NodeWriter& w = c.write;
  Name flat = w.number(0);
  for (size_t i = 1; i < c.size(); ++i) {
    const Name size = c.entry(0, static_cast<int64_t>(i) - 1);
    flat = w("Add", {w("Mul", {flat, size}), w("Mod", {c.as(i, int64), size})});
  }
  return {flat};
}

NameList write_one_hot(PrimitiveCall& c) {
  op::require(c.size() == 2, "without a number of classes");
  return {c.write("OneHot", {c.as(0, int64), c.entry(1, 0), c.write.ints({0, 1})})};
}

/// With a second operand it gives row-major positions.
NameList write_nonzero(PrimitiveCall& c) {
  const NodeWriter& w = c.write;
  if (c.size() == 1) return {w("Transpose", {w("NonZero", {c.as(0, boolean)})})};
  return {w.squeezed(w("NonZero", {w("Reshape", {c.as(0, boolean), w.ints(-1)})}), 0)};
}

}  // namespace

Translations layout_translations() {
  using C = PrimitiveCall&;
  using R = NameList;
  return {
      {"arange", [](C c) { return R{c.write("Range", {c.entry(0, 0), c.entry(0, 1), c.entry(0, 2)})}; }},
      {"broadcast_sizes", write_broadcast_sizes},
      {"cat", write_cat},
      {"channel_size", write_channel_size},
      {"check_elements", write_alias},
      {"check_shape", write_alias},
      {"clone", write_alias},
      {"contiguous", write_alias},
      {"detach", write_alias},
      // A size of -1 keeps the input's, as 1 does in ONNX.
      {"expand", [](C c) { return R{c.write("Expand", {c[0], c.write("Abs", {c.list(1)})})}; }},
      {"flat_places", write_flat_positions},
      {"flatten", write_flatten},
      {"flip", write_flip},
      {"gather", write_gather},
      {"group_channels", write_group_channels},
      {"hook", write_alias},
      {"index_select", [](C c) { return R{c.write("Gather", c.all(), {{"axis", c.integer("dim")}})}; }},
      {"index_update", write_index_update},
      {"linspace", write_linspace},
      {"nonzero", write_nonzero},
      {"one_hot", write_one_hot},
      {"pad", write_pad},
      {"pad_places", write_pad_positions},
      {"permute", write_permute},
      {"region", write_region},
      {"reshape", [](C c) { return R{reshaped(c.write, c[0], c.list(1))}; }},
      {"roll", write_roll},
      {"sample_places", write_sample_positions},
      {"scaled_size", write_scaled_size},
      {"scatter_add", write_scatter_add},
      {"shape_of", [](C c) { return R{c.write.sizes(c[0])}; }},
      {"size_of", write_size_of},
      {"slice", write_slice},
      {"slice_scatter", write_slice_scatter},
      {"split", write_split},
      {"squeeze", [](C c) { return R{c.write.squeezed(c[0], c.dims())}; }},
      {"tile", write_tile},
      {"triangle", write_triangle},
      {"unbind", write_unbind},
      {"unsqueeze", [](C c) { return R{c.write.unsqueezed(c[0], c.ints("dims"))}; }},
      {"window_taps", write_window_taps},
  };
}

}  // namespace topcell::onnx
