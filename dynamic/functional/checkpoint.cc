#include <topcell/functional.h>

#include "grad/journal.h"

namespace topcell {

Tensors checkpoint(const ListFunction& function, const Tensors& inputs, Location at) {
  // In a trace the memory plan decides what is kept.
  if (function && (thread_state.tracer || !is_recording())) return function(inputs);
  const op::Call call("checkpoint", at, inputs);
  if (!function) op::fail("the function is empty");
  const auto end = [] { for_recording_tapes([](Journal& journal) { journal.end_checkpoint(); }); };
  for_recording_tapes([](Journal& journal) { journal.begin_checkpoint(); });
  Tensors outputs;
  try {
    const op::Call::Suspension suspension;
    outputs = function(inputs);
  } catch (...) {
    end();
    throw;
  }
  end();
  return outputs;
}

}  // namespace topcell
