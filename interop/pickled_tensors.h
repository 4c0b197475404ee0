#pragma once

// Where the tensors are in a pickle of `torch.save`, and what they are called.

#include "interop/pickle.h"

namespace topcell::formats {

struct PickledTensor {
  /// The keys and positions that lead to it, with dots between them. The root's is empty.
  std::string name;
  Pickle::Value value;
  /// Whether it is a whole module with tensors, in place of one tensor.
  bool is_module = false;
};

/// In the pickle's order. What dicts, lists and tuples do not lead to is left out. Messages name the file by `path`.
std::vector<PickledTensor> find_tensors(const Pickle& pickle, const std::string& path);

/// Throws a `PickleError` that advises to save a `state_dict` in place of `value`.
[[noreturn]] void refuse_whole_object(const Pickle& pickle, Pickle::Value value, std::string_view subject);

}  // namespace topcell::formats
