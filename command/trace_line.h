#pragma once

// A trace has one JSON line a step. These structs are a step as written, with its names resolved.

#include <topcell/cell.h>
#include <topcell/switches.h>

#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace topcell::command {

/// A tensor's row-major elements: reals for a floating dtype, and integers for any other. A recording leaves most out.
struct Array {
  DType dtype = float32;
  std::vector<int64_t> shape;
  std::variant<std::monostate, std::vector<double>, std::vector<int64_t>> data;
};

/// With no data, reals are 0.5 and integers 0, which serve as probabilities and as indices.
Tensor tensor_of(const Array& array);

/// A step's values are numbered: first its leaves, then the results of each call.
enum class ValueId : size_t {};
using ValueIds = std::vector<ValueId>;

/// An input, a parameter or a constant.
struct Leaf {
  std::string name;
  bool is_parameter = false;
  Array value;
  bool is_frozen = false;
};

/// An op of a step. Version 1 calls a public op with `arguments`. Version 2 has the nodes of a tape: a primitive with
/// its attributes in `arguments`, a stand-in, `watch` or `declare`.
struct TraceOp {
  using Argument = std::variant<std::monostate, ValueId, ValueIds, Scalar, std::vector<int64_t>, std::string>;

  /// For an op that only the recorded program can run.
  struct StandIn {
    bool differentiable = false;
    /// For each result, the dims that do not follow from the inputs' sizes.
    std::vector<std::vector<int64_t>> from_data;
  };

  std::string name;
  std::vector<std::pair<std::string, Argument>> arguments;
  size_t result_count = 0;

  // Only version 2 has these.
  ValueIds inputs;
  std::vector<Array> results;
  std::optional<StandIn> stand_in;
  std::vector<Spec> specs;
  std::string file;
  int line = 0;
};

/// What a step of version 2 has besides its values and its ops.
struct Recording {
  struct Switches {
    bool cache = true;
    AutoDynamic auto_dynamic = AutoDynamic::off;
  };
  struct Clear {};
  using CellCall = std::variant<std::vector<Spec>, SealOptions, Clear>;

  CellOptions options;
  std::optional<Switches> switches;
  /// What was called on the cell since its last step.
  std::vector<CellCall> before;
  /// The same for the gradients of one tape.
  std::optional<int64_t> tape;
  /// For each output.
  std::vector<bool> seeded;
};

struct TraceLine {
  std::string cell;
  std::vector<Leaf> leaves;
  /// The tape's arguments.
  ValueIds inputs;
  std::vector<TraceOp> ops;
  ValueIds outputs;
  ValueIds wrt;
  /// One for each floating output.
  std::optional<std::vector<Array>> seeds;
  std::optional<Recording> recording;
};

/// Throws an `Error` with the cause if `line` is no well-formed step.
TraceLine parse_line(std::string_view line);

/// Those of a step's values that `ids` names.
Tensors select(const Tensors& values, const ValueIds& ids);

}  // namespace topcell::command
