#pragma once

// For components that turn another format's model into calls of ops, which run at once or are traced.

#include <topcell/detail/tensors.h>
#include <topcell/graph.h>
#include <topcell/op/shape.h>
#include <topcell/state.h>

#include <functional>

namespace topcell::detail {

/// Whether this thread's ops are traced.
bool is_tracing();

/// A size, which in a trace may be a symbol.
op::Size size_at(const Tensor& tensor, int dim);
/// The elements of a 0-d or 1-d integer tensor; none if a trace does not know them.
op::SizeVector sizes_in(const Tensor& list);

/// Tells a `jit` that is tracing to call its function from now on. `deed` completes "The function ...".
void require_function(const char* deed);

/// Traces `function` on the typed parameters of `signature`. It gives the results, and may list other values to name.
FuncGraph trace(const FuncGraph& signature,
                const std::function<NamedTensors(const Tensors& parameters, NamedTensors& others)>& function);

}  // namespace topcell::detail
