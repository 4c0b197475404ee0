#pragma once

// A trace has one JSON line a step. These structs are a step as written, with its names resolved.

#include <topcell/scalar.h>

#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace topcell::tools {

/// A tensor's row-major elements: reals for a floating dtype, and integers for any other.
struct Array {
  DType dtype = float32;
  std::vector<int64_t> shape;
  std::variant<std::vector<double>, std::vector<int64_t>> data;
};

/// A step's values are numbered: first its leaves, then the results of each call.
enum class ValueId : size_t {};
using ValueIds = std::vector<ValueId>;

/// An input, a parameter or a constant.
struct Leaf {
  std::string name;
  bool is_parameter = false;
  Array value;
};

struct TraceCall {
  using Argument = std::variant<std::monostate, ValueId, ValueIds, Scalar, std::vector<int64_t>, std::string>;

  std::string op;
  std::vector<std::pair<std::string, Argument>> arguments;
  size_t result_count = 0;
};

struct Step {
  std::string cell;
  std::vector<Leaf> leaves;
  /// The tape's arguments.
  ValueIds inputs;
  std::vector<TraceCall> calls;
  ValueIds outputs;
  ValueIds wrt;
  /// One for each floating output.
  std::optional<std::vector<Array>> seeds;
};

/// Throws an `Error` with the cause if `line` is no well-formed step.
Step parse_step(std::string_view line);

/// `text` as a JSON string, with its quotes.
std::string json_string(std::string_view text);

}  // namespace topcell::tools
