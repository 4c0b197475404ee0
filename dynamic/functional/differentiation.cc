#include <topcell/creation.h>
#include <topcell/ops/sums.h>
#include <topcell/tape.h>

#include "grad/passes/passes.h"
#include "runtime/func_graph/literals.h"
#include "runtime/func_graph/lowering.h"

namespace topcell {

FuncGraph gradient_graph(const FuncGraph& graph, GradientGraphOptions options) {
  ir::NamedGraph lowered = ir::lower(graph, [&](const Tensors& parameters) {
    Tensors wrt;
    for (const Tensor& parameter : parameters) {
      if (is_differentiable(parameter.dtype())) wrt.push_back(parameter);
    }
    Tape tape;
    tape.watch(wrt);
    const Tensors results = graph(parameters);
    Tensors gradients;
    ir::locating(graph, graph.output(), [&] {
      if (results.empty() || !is_floating(results[0].dtype())) {
        op::fail("the first result of @{} must be floating to have a gradient", ir::name_text(graph.name()));
      }
      if (tape.tracks(results[0])) {
        gradients = tape.gradient(results[0].rank() == 0 ? results[0] : sum(results[0]), wrt).values();
      } else {
        for (const Tensor& source : wrt) gradients.push_back(zeros_like(source));
      }
    });
    return gradients;
  });
  if (options.optimize) passes::optimise(lowered.graph);
  return ir::raise(lowered, graph.name() + ".grad");
}

}  // namespace topcell
