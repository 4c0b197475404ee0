#pragma once

// The form in which the library holds an op. `op.h` derives it from the op's struct.

#include <topcell/op/gradient.h>
#include <topcell/op/shape.h>

#include <array>

namespace topcell::op {

/// What an op's result shape depends on, of one input.
enum class Dependence : uint8_t { none, shape, value };

/// What a rule reads of each input, as its parameter types say.
struct Signature {
  static constexpr size_t max_parameters = 8;

  std::array<Dependence, max_parameters> reads{};
  uint8_t parameters = 0;
  bool variadic = false;  // the last parameter takes all remaining inputs

  Dependence of(size_t input) const { return parameters ? reads[std::min<size_t>(input, parameters - 1)] : reads[0]; }
  bool takes(size_t inputs) const { return variadic ? inputs + 1 >= parameters : inputs == parameters; }
};

/// Collects the names of an op's data members, for messages and for the text form.
class Fields {
 public:
  enum class Kind : uint8_t { flag, integer, long_integer, real, dtype, dims, list };
  struct Field {
    std::string_view name;
    Kind kind;
    void* address;
    size_t count;
  };

  Fields& operator()(std::string_view name, bool& flag) { return add({name, Kind::flag, &flag, 1}); }
  Fields& operator()(std::string_view name, int& integer) { return add({name, Kind::integer, &integer, 1}); }
  Fields& operator()(std::string_view name, int64_t& integer) { return add({name, Kind::long_integer, &integer, 1}); }
  Fields& operator()(std::string_view name, double& real) { return add({name, Kind::real, &real, 1}); }
  Fields& operator()(std::string_view name, DType& dtype) { return add({name, Kind::dtype, &dtype, 1}); }
  Fields& operator()(std::string_view name, DimSet& dims) { return add({name, Kind::dims, &dims, 1}); }
  template <size_t N>
  Fields& operator()(std::string_view name, std::array<int, N>& list) {
    return add({name, Kind::list, list.data(), N});
  }
  std::span<const Field> all() const { return fields_; }

 private:
  Fields& add(Field field);

  std::vector<Field> fields_;
};

/// An op's data members, as whole words with the padding zeroed.
using Attributes = const uint64_t*;

struct Definition {
  const char* name = "";
  uint32_t attribute_words = 0;
  Signature signature{};
  Signature value_signature{};
  std::array<uint16_t, Signature::max_parameters> keeps{};
  bool elementwise = false;
  bool gives_boolean = false;  // of an elementwise op; the others give their operands' dtype
  bool takes_strided = false;
  bool takes_any_dtype = false;
  bool has_effect = false;

  int (*result_count)(Attributes) = nullptr;
  void (*infer)(Attributes, const ShapedList&, std::span<TensorType>) = nullptr;
  void (*values)(Attributes, const ShapedList&, SizeVector&) = nullptr;
  void (*compute)(Attributes, Inputs, std::span<Tensor>) = nullptr;
  void (*produce)(Attributes, std::span<const TensorType>, Inputs, std::span<Tensor>) = nullptr;
  /// In place of `infer` and the two above, for a node that runs a graph.
  void (*run)(Attributes, Inputs, std::span<Tensor>) = nullptr;
  void (*gradient)(Attributes, GradBuilder&) = nullptr;
  /// Lists the members of a copy of the op, lets `use` read or change them, and stores the copy back.
  void (*fields)(uint64_t* attributes, void (*use)(const Fields&, void* context), void* context) = nullptr;

  mutable std::atomic<int> map{-1};  // an elementwise op's kernel, once it has been looked up
};

/// An op with its attributes.
struct Primitive {
  const Definition* definition;
  Attributes attributes;
};

/// Runs an op and shows it to the open tapes. Every op goes through here.
void execute(Primitive op, Inputs inputs, std::span<Tensor> results);

}  // namespace topcell::op
