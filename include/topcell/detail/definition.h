#pragma once

// The form in which the library holds an op. `op_traits.h` derives it from the op's struct.

#include <topcell/op/batch.h>
#include <topcell/op/dependence.h>
#include <topcell/op/fields.h>
#include <topcell/op/gradient.h>
#include <topcell/op/shape.h>

#include <array>

namespace topcell::detail {

/// What a rule reads of each input, as its parameter types say.
struct Signature {
  static constexpr size_t max_parameters = 8;

  std::array<op::Dependence, max_parameters> reads{};
  uint8_t parameters = 0;
  bool variadic = false;  // the last parameter takes all remaining inputs

  op::Dependence of(size_t input) const {
    return parameters ? reads[std::min<size_t>(input, parameters - 1)] : reads[0];
  }
  bool takes(size_t inputs) const { return variadic ? inputs + 1 >= parameters : inputs == parameters; }
};

/// An op's data members, as whole words with the padding zeroed.
using Attributes = const uint64_t*;

struct Definition {
  const char* name = "";
  uint32_t attribute_words = 0;
  Signature signature{};
  Signature value_signature{};
  std::array<uint16_t, Signature::max_parameters> keeps{};
  /// Sets of inputs in which the op is linear while the others stay. An input that is in both is added to the rest.
  std::array<uint16_t, 2> linear_in{};
  bool elementwise = false;
  bool gives_boolean = false;  // of an elementwise op; the others give their operands' dtype
  bool takes_strided = false;
  bool takes_any_dtype = false;  // see Note [Narrow dtypes]
  bool takes_half = false;
  bool takes_complex = false;
  bool has_effect = false;
  bool varies = false;         // each element of a `vmap` gets its own call, even if no input is mapped
  bool gives_view = false;     // of its first input, unless the dtype changes
  bool may_overwrite = false;  // its first result may be computed in the storage of its first input

  int (*result_count)(Attributes) = nullptr;
  void (*infer)(Attributes, const op::ShapedList&, std::span<op::TensorType>) = nullptr;
  void (*values)(Attributes, const op::ShapedList&, op::SizeVector&) = nullptr;
  void (*compute)(Attributes, op::Inputs, std::span<Tensor>) = nullptr;
  void (*produce)(Attributes, std::span<const op::TensorType>, op::Inputs, std::span<Tensor>) = nullptr;
  /// In place of `infer` and the two above, for a node that runs a graph.
  void (*run)(Attributes, op::Inputs, std::span<Tensor>) = nullptr;
  void (*gradient)(Attributes, op::GradBuilder&) = nullptr;
  op::Batched (*batch)(Attributes, const op::Batch&) = nullptr;
  /// Lists the members of a copy of the op, lets `use` read or change them, and stores the copy back.
  void (*fields)(uint64_t* attributes, void (*use)(const op::Fields&, void* context), void* context) = nullptr;

  mutable std::atomic<int> map{-1};  // an elementwise op's kernel, once it has been looked up
};

/// An op with its attributes.
struct Primitive {
  const Definition* definition;
  Attributes attributes;
};

/// Runs an op and shows it to the open tapes. Every op goes through here.
void execute(Primitive op, op::Inputs inputs, std::span<Tensor> results);

}  // namespace topcell::detail
