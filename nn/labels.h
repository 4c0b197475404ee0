#pragma once

// What stands for a parameter or a group in the names of a state, so that a state outlasts a change of their order.
// interop/positional_state.cc relies on the brackets.

#include <topcell/state.h>

namespace topcell::optim {

using Labels = std::vector<std::string>;

/// Each parameter's name, or an empty one where another has the same.
std::vector<std::string> unique_names(const Tensors& parameters);

/// `[name]`, and `[#0]`, `[#1]` and so on for the empty names. If all are empty, their positions.
Labels labels_for(const std::vector<std::string>& names);

/// Appends a vector that holds `sizes[i]` elements for `labels[i]`, as a view `name.label` of each piece.
/// It stays whole if there is one label, or if they are positions.
void append_pieces(NamedTensors& state, const std::string& name, const Tensor& vector, const Labels& labels,
                   const Ints& sizes);
/// The same with one element for each label.
void append_pieces(NamedTensors& state, const std::string& name, const Tensor& vector, const Labels& labels);

}  // namespace topcell::optim
