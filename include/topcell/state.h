#pragma once

/// \file
/// Whatever changes during training has a `state()`: its live tensors by name. Reading them saves it, and writing them
/// restores it.

#include <topcell/tensor.h>

#include <string>

namespace topcell {

/// An entry of a state.
struct NamedTensor {
  std::string name;  ///< Such as `head.weight`.
  Tensor tensor;     ///< A handle, not a copy.
};

/// A state, or the contents of a file.
using NamedTensors = std::vector<NamedTensor>;

/// The tensor of that name; throws if there is none.
Tensor tensor_named(const NamedTensors& tensors, std::string_view name);

/// The names that only the targets have, and those that only the sources have.
struct SkippedNames {
  std::vector<std::string> missing;  ///< Only the targets have these.
  std::vector<std::string> extra;    ///< Only the sources have these.
};

/// For `copy_state`.
struct CopyStateOptions {
  /// If false, a name that only one side has is skipped.
  bool strict = true;
};

/// Writes each source into the target of its name, converted. Missing, extra and misshapen entries are listed in one
/// error, and then nothing is written. Of the names of a tied target, one is enough.
SkippedNames copy_state(const NamedTensors& targets, const NamedTensors& sources, CopyStateOptions options = {});

}  // namespace topcell
