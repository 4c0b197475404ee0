#pragma once

// Graphs, traces and models are programs, which may rightly ask for any amount of memory and time.

#include <topcell/graph.h>

#include "tests/fuzz/support/fuzzer.h"

namespace topcell::fuzz {

/// Runs `action`, in which a large tensor, even a view, is an `Error`. Gives whether it ends without one.
bool succeeds_in_small(const std::function<void()>& action);

/// With 2 for each size that is not given.
Tensor tensor_of_type(const Spec& type);

/// Texts that between them have every form, and call ops of every family.
std::vector<std::string> graph_texts();
/// A tensor for each parameter.
Tensors arguments_for(const FuncGraph& graph);
/// Takes the gradient of the first result of `function` three times on one cell, so that it is built and then reused.
void differentiate(const std::function<Tensors(const Tensors&)>& function, const Tensors& arguments);
/// Prints the graphs, which must parse and print back the same.
void require_round_trip(const std::vector<FuncGraph>& graphs);

}  // namespace topcell::fuzz
