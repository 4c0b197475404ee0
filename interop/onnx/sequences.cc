// Lists of tensors, and values that may be absent.

#include <topcell/creation.h>
#include <topcell/ops.h>

#include "interop/onnx/idioms.h"
#include "interop/onnx/operators.h"

namespace topcell::onnx {
namespace {

/// Counted from the front of a sequence of `size`. It is at most `last`, as it is if it is left out.
int64_t position_in(const Tensor& given, size_t size, int64_t last) {
  const auto count = static_cast<int64_t>(size);
  const int64_t position = given.defined() ? setting(given, "the position").item<int64_t>() : last;
  op::require(position >= -count && position <= last, "there is no position {} in a sequence of {}", position, count);
  return position < 0 ? position + count : position;
}

/// It copies only a sequence that another value holds too, so a loop that appends takes linear time.
Sequence to_change(Sequence& sequence) {
  return sequence.use_count() == 1 ? std::move(sequence) : std::make_shared<std::vector<Tensor>>(*sequence);
}

/// `sizes` lists each piece's, or is one for all.
Tensors pieces_by_sizes(const Tensor& x, int dim, const Tensor& sizes) {
  if (sizes.rank() != 0) return split(x, in_dtype(sizes, int64), dim);
  return split(x, setting(sizes, "the size of the pieces").item<int64_t>(), dim);
}

}  // namespace

Value sequence_of(const Tensors& tensors) {
  return {.sequence = std::make_shared<std::vector<Tensor>>(tensors.begin(), tensors.end())};
}

Operator bind_sequence(NodeReader& node) {
  node.dtype("dtype");  // of an empty one, which its first tensor shows too
  return [](const Operands& in) { return sequence_of(in.tensors()); };
}

Values apply_sequence_at(const Operands& in) {
  const std::vector<Tensor>& tensors = *in.sequence(0);
  return Value{tensors[position_in(in[1], tensors.size(), std::ssize(tensors) - 1)]};
}

Values apply_sequence_insert(const Operands& in) {
  const Sequence tensors = to_change(in.sequence(0));
  tensors->insert(tensors->begin() + position_in(in[2], tensors->size(), std::ssize(*tensors)), in[1]);
  return Value{.sequence = tensors};
}

Values apply_sequence_erase(const Operands& in) {
  const Sequence tensors = to_change(in.sequence(0));
  tensors->erase(tensors->begin() + position_in(in[1], tensors->size(), std::ssize(*tensors) - 1));
  return Value{.sequence = tensors};
}

Values apply_sequence_length(const Operands& in) { return Value{scalar(in.sequence(0)->size())}; }

Operator bind_concat_from_sequence(NodeReader& node) {
  return [axis = node.required<int64_t>("axis"), is_new = node.flag("new_axis")](const Operands& in) -> Tensors {
    return is_new ? stack(*in.sequence(0), axis) : cat(*in.sequence(0), axis);
  };
}

Operator bind_split_to_sequence(NodeReader& node) {
  return [axis = node.integer("axis", 0), keep = node.flag("keepdims", true)](const Operands& in) {
    const int dim = dim_named(in[0], axis);
    if (in.has(1)) return sequence_of(pieces_by_sizes(in[0], dim, in[1]));
    return sequence_of(unbind(keep ? unsqueeze(in[0], dim + 1) : in[0], dim));
  };
}

Operator bind_piece(NodeReader& node) {
  node.flag("keepdims");  // of a split without sizes alone
  return [axis = node.integer("axis", 0)](const Operands& in) -> Tensors {
    const int dim = dim_named(in[0], axis);
    const auto position = setting(in[2], "the position").item<int64_t>();
    if (in[1].rank() != 0 || position < 0) {
      const Tensors pieces = pieces_by_sizes(in[0], dim, in[1]);
      const int64_t count = std::ssize(pieces);
      op::require(position >= -count && position < count, "there is no piece {}", position);
      return pieces[position < 0 ? position + count : position];
    }
    const Tensor size = in_dtype(in[1], int64);
    const Tensor start = size * position;
    const Tensor piece = slice(in[0], dim, start, start + size);
    if (position > 0) op::require(size_at(piece, dim) > 0, "there is no piece {}", position);
    return piece;
  };
}

Operator bind_optional(NodeReader& node) {
  node.find<StoredType>("type");  // of what an empty one lacks
  return [](const Operands& in) { return in.has(0) ? in.values[0] : Value(); };
}

Values apply_optional_get(const Operands& in) {
  op::require(in.has(0), "the optional is empty");
  return in.values[0];
}

Values apply_optional_has(const Operands& in) { return Value{scalar(in.has(0))}; }

}  // namespace topcell::onnx
