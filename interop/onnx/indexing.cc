// Ops that read, write or find elements by tensors of positions.

#include <topcell/creation.h>
#include <topcell/ops.h>

#include <algorithm>
#include <cmath>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

/// Indices that may count from the end, counted from the front.
Tensor positions_along(const Tensor& x, int dim, const Tensor& indices) {
  const Tensor from_end = indices + size_of(x, dim);
  return where(indices < 0, from_end, indices);
}

/// For `indices` whose last dimension lists coordinates, and whose first `batch_dims` are the indexed tensor's.
std::vector<Index> subscript_of(const Tensor& indices, int64_t batch_dims) {
  op::require(batch_dims >= 0 && batch_dims < indices.rank(), "{} cannot have {} batch dimensions", indices,
              batch_dims);
  op::require(indices.dtype() != boolean && indices.size(-1) <= max_rank, "{} is no list of coordinates", indices);
  std::vector<Index> entries;
  entries.reserve(batch_dims + indices.size(-1));
  for (int dim = 0; dim < batch_dims; ++dim) {
    entries.emplace_back(with_trailing_dims(arange(size_of(indices, dim)), indices.rank() - 2 - dim));
  }
  for (const Tensor& coordinate : unbind(indices, -1)) entries.emplace_back(coordinate);
  return entries;
}

std::string_view scatter_reduction(NodeReader& node) {
  return node.choice("reduction", {"none", "add", "mul", "max", "min"});
}

Tensor scattered(const Tensor& x, int dim, const Tensor& index, const Tensor& updates, std::string_view reduction) {
  if (reduction == "none") return scatter(x, dim, index, updates);
  if (reduction == "add") return scatter_add(x, dim, index, updates);
  using enum ScatterReduction;
  return scatter_reduce(x, dim, index, updates, reduction == "mul" ? prod : reduction == "max" ? amax : amin);
}

/// The classes of equal entries along the first dimension.
struct DistinctEntries {
  /// The classes are in the order of their entries if `sorted`, and otherwise in that of their first positions.
  template <class T>
  DistinctEntries(const std::vector<T>& elements, int64_t count, bool sorted) : classes(count) {
    const int64_t width = count == 0 ? 0 : std::ssize(elements) / count;
    const auto precedes = [&](int64_t i, int64_t j) {
      const T *a = elements.data() + i * width, *b = elements.data() + j * width;
      // NaN comes last, since a map needs an order.
      return std::lexicographical_compare(a, a + width, b, b + width,
                                          [](T x, T y) { return x < y || (std::isnan(y) && !std::isnan(x)); });
    };
    std::map<int64_t, std::vector<int64_t>, decltype(precedes)> members(precedes);
    for (int64_t i = 0; i < count; ++i) members[i].push_back(i);
    for (const auto& [first, all] : members) firsts.push_back(first);
    if (!sorted) std::ranges::sort(firsts);
    for (const int64_t first : firsts) {
      for (const int64_t i : members[first]) classes[i] = std::ssize(counts);
      counts.push_back(std::ssize(members[first]));
    }
  }

  std::vector<int64_t> firsts, classes, counts;
};

}  // namespace

/// A few fixed entries of a list are taken one by one, which keeps sizes symbolic.
Operator bind_gather(NodeReader& node) {
  const Tensor fixed = node.constant(1);
  const bool is_short = fixed.defined() && fixed.rank() == 1 && fixed.numel() <= max_rank;
  return [axis = node.integer("axis", 0), listed = is_short ? setting_list(fixed, "") : Ints()](const Operands& in) {
    const int dim = dim_named(in[0], axis);
    if (in[1].rank() == 0) return Tensors(select(in[0], dim, in[1]));
    if (listed.empty() || in[0].dtype() != int64 || in[0].rank() != 1) {
      return Tensors(picked(in[0], dim, positions_along(in[0], dim, in[1])));
    }
    Tensors sizes;
    for (const int64_t i : listed) sizes.push_back(entry(in[0], i));
    return Tensors(stack(sizes));
  };
}

Operator bind_gather_elements(NodeReader& node) {
  return [axis = node.integer("axis", 0)](const Operands& in) -> Tensors {
    const int dim = dim_named(in[0], axis);
    return gather(in[0], dim, positions_along(in[0], dim, in[1]));
  };
}

Operator bind_gather_nd(NodeReader& node) {
  return [batch_dims = node.integer("batch_dims", 0)](const Operands& in) -> Tensors {
    const std::vector<Index> subscript = subscript_of(in[1], batch_dims);
    return index(in[0], subscript);
  };
}

Operator bind_scatter_elements(NodeReader& node) {
  return [axis = node.integer("axis", 0), reduction = scatter_reduction(node)](const Operands& in) -> Tensors {
    const int dim = dim_named(in[0], axis);
    return scattered(in[0], dim, positions_along(in[0], dim, in_dtype(in[1], int64)), in[2], reduction);
  };
}

Operator bind_scatter_nd(NodeReader& node) {
  return [reduction = scatter_reduction(node)](const Operands& in) -> Tensors {
    const std::vector<Index> subscript = subscript_of(in[1], 0);
    if (reduction == "none" || reduction == "add") return index_update(in[0], subscript, in[2], {reduction == "add"});
    const Tensor shape = shape_of(in[0]);
    const Tensor positions = flatten(index(reshape(arange(size_of(in[0])), shape), subscript));
    const Tensor updates = flatten(in[2]);
    return reshape(scattered(flatten(in[0]), 0, positions, updates, reduction), shape);
  };
}

// An index that is out of range marks no class.
Operator bind_one_hot(NodeReader& node) {
  return [axis = node.integer("axis", -1)](const Operands& in) -> Tensors {
    const Tensor depth = in_dtype(reshape(in[1], {}), int64);
    const Tensor indices = unsqueeze(in_dtype(in[0], int64), axis);
    const Tensor classes = with_trailing_dims(arange(depth), indices.rank() - 1 - dim_named(indices, axis));
    const Tensor from_end = indices + depth;
    const Tensor is_marked = where(indices < 0, from_end, indices) == classes;
    const Tensor on = select(in[2], 0, 1);
    return where(is_marked, on, select(in[2], 0, 0));
  };
}

Operator bind_compress(NodeReader& node) {
  const bool is_flat = node.find<int64_t>("axis") == nullptr;
  return [is_flat, axis = node.integer("axis", 0)](const Operands& in) -> Tensors {
    op::require(in[1].rank() == 1, "the condition must be a list, not {}", in[1]);
    const Tensor positions = flatten(nonzero(in[1]));
    return index_select(is_flat ? flatten(in[0]) : in[0], axis, positions);
  };
}

Operator bind_reverse_sequence(NodeReader& node) {
  const bool batch_first = !node.flag("batch_axis", true);
  op::require(node.flag("time_axis") == batch_first, "the batch and the time need an axis each");
  return [batch_first](const Operands& in) -> Tensors {
    const int dim = int{batch_first};
    const Tensor times = with_trailing_dims(arange(size_of(in[0], dim)), in[0].rank() - 1 - dim);
    const Tensor lengths = with_trailing_dims(in[1], in[0].rank() - 2 + dim);
    const Tensor mirrored = lengths - 1 - times;
    const Tensor positions = where(times < lengths, mirrored, times);
    return gather(in[0], dim, expand(positions, shape_of(in[0])));
  };
}

Operator bind_unique(NodeReader& node) {
  const bool is_flat = node.find<int64_t>("axis") == nullptr;
  return [is_flat, axis = node.integer("axis", 0), sorted = node.flag("sorted", true)](const Operands& in) -> Tensors {
    const Tensor x = is_flat ? flatten(in[0]) : in[0];
    const int dim = dim_named(x, axis);
    const Tensor rows = setting(movedim(x, dim, 0), "the input");
    const DistinctEntries distinct = is_floating(x.dtype())
                                         ? DistinctEntries(rows.to_vector<double>(), rows.size(0), sorted)
                                         : DistinctEntries(rows.to_vector<int64_t>(), rows.size(0), sorted);
    const Tensor firsts = tensor(distinct.firsts);
    return {index_select(x, dim, firsts), firsts, tensor(distinct.classes), tensor(distinct.counts)};
  };
}

}  // namespace topcell::onnx
