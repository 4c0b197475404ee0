#include <topcell/custom_gradient.h>
#include <topcell/tape.h>

#include <algorithm>

#include "interop/c/callbacks.h"
#include "interop/c/cells.h"
#include "interop/c/gradients.h"

struct topcell_tape : topcell::Tape {
  using Tape::Tape;
};

using namespace topcell;
using namespace topcell::detail::c;

namespace {

/// Gives `count` tensors, undefined where the callback left null.
Tensors call_host(topcell_callback callback, const Context& context, const Tensors& inputs, size_t count) {
  /// Whatever the callback has given is taken over, however it ends.
  struct Given {
    ~Given() { std::ranges::for_each(handles, topcell_tensor_release); }
    std::vector<topcell_tensor*> handles;
  } given{std::vector<topcell_tensor*>(count)};
  const auto lent = lend_all(inputs);
  call_back([&] { return callback(context.get(), lent.data(), lent.size(), given.handles.data(), count); });
  return optional_tensors_from(given.handles.data(), count, "results");
}

Gradients gradients_on(topcell_tape* tape, topcell_tensor* const* outputs, topcell_tensor* const* seeds,
                       size_t output_count, topcell_tensor* const* wrt, size_t wrt_count, uint32_t flags) {
  constexpr uint32_t known = TOPCELL_GRADIENT_KEEP | TOPCELL_GRADIENT_DIFFERENTIABLE | TOPCELL_GRADIENT_ZEROS |
                             TOPCELL_GRADIENT_ALLOW_UNREACHED;
  if (flags & ~known) reject(op::to_text(flags & ~known) + " is no flag");
  const GradientOptions options{.seeds = optional_tensors_from(seeds, seeds ? output_count : 0, "seeds"),
                                .keep = (flags & TOPCELL_GRADIENT_KEEP) != 0,
                                .differentiable = (flags & TOPCELL_GRADIENT_DIFFERENTIABLE) != 0,
                                .allow_unreached = (flags & TOPCELL_GRADIENT_ALLOW_UNREACHED) != 0};
  return checked(tape, "tape")
      ->gradient(tensors_from(outputs, output_count, "outputs"), tensors_from(wrt, wrt_count, "wrt"), options,
                 host_location());
}

}  // namespace

topcell_status topcell_tape_open(topcell_cell* cell, topcell_tensor* const* arguments, size_t count,
                                 topcell_tape** result) {
  return guarded([&] {
    checked(result, "result");
    const Tensors given = tensors_from(arguments, count, "arguments");
    *result = cell ? new topcell_tape(*cell, given, host_location()) : new topcell_tape();
  });
}

void topcell_tape_release(topcell_tape* tape) { delete tape; }

topcell_status topcell_tape_watch(topcell_tape* tape, topcell_tensor* const* tensors, size_t count) {
  return guarded([&] { checked(tape, "tape")->watch(tensors_from(tensors, count, "tensors"), host_location()); });
}

topcell_status topcell_tape_tracks(topcell_tape* tape, topcell_tensor* tensor, bool* result) {
  return guarded([&] { *checked(result, "result") = checked(tape, "tape")->tracks(tensor_from(tensor, "tensor")); });
}

topcell_status topcell_tape_gradient(topcell_tape* tape, topcell_tensor* const* outputs, topcell_tensor* const* seeds,
                                     size_t output_count, topcell_tensor* const* wrt, size_t wrt_count, uint32_t flags,
                                     topcell_tensor** gradients) {
  return guarded([&] {
    const std::span destinations = array(gradients, wrt_count, "gradients");
    const Gradients found = gradients_on(tape, outputs, seeds, output_count, wrt, wrt_count, flags);
    std::ranges::transform(flags & TOPCELL_GRADIENT_ZEROS ? found.values() : found.reached_values(),
                           destinations.begin(), give);
  });
}

topcell_status topcell_tape_gradients(topcell_tape* tape, topcell_tensor* const* outputs, topcell_tensor* const* seeds,
                                      size_t output_count, topcell_tensor* const* wrt, size_t wrt_count, uint32_t flags,
                                      topcell_gradients** result) {
  return guarded([&] {
    checked(result, "result");
    *result = new topcell_gradients{gradients_on(tape, outputs, seeds, output_count, wrt, wrt_count, flags)};
  });
}

topcell_status topcell_tape_finish(topcell_tape* tape) {
  return guarded([&] { checked(tape, "tape")->finish(); });
}

topcell_status topcell_tape_outcome(topcell_tape* tape, topcell_outcome* result) {
  return guarded([&] { *checked(result, "result") = static_cast<topcell_outcome>(checked(tape, "tape")->outcome()); });
}

topcell_status topcell_tape_node_count(topcell_tape* tape, int64_t* result) {
  return guarded([&] { *checked(result, "result") = checked(tape, "tape")->node_count(); });
}

topcell_status topcell_hook(topcell_tensor* input, topcell_callback change, void* context,
                            topcell_release_function release, topcell_tensor** result) {
  return guarded([&] {
    const auto changed = [change, owned = own(context, release)](const Tensor& gradient) {
      const Tensor given = call_host(change, owned, gradient, 1)[0];
      return given.defined() ? given : gradient;
    };
    checked(change, "change");
    checked(result, "result");
    *result = give(hook({tensor_from(input, "input"), host_location()}, changed));
  });
}

topcell_status topcell_custom_gradient(topcell_tensor* const* inputs, size_t input_count, topcell_callback forward,
                                       topcell_callback backward, void* context, topcell_release_function release,
                                       topcell_tensor** outputs, size_t output_count) {
  return guarded([&] {
    const Context owned = own(context, release);
    checked(forward, "forward");
    checked(backward, "backward");
    const std::span destinations = array(outputs, output_count, "outputs");
    const auto run_forward = [&](const Tensors& given) {
      Tensors made = call_host(forward, owned, given, output_count);
      if (!std::ranges::all_of(made, &Tensor::defined)) reject("forward left an output null");
      return made;
    };
    const auto run_backward = [backward, owned](const BackwardArguments& step) {
      return call_host(backward, owned, join(step.inputs, step.outputs, step.seeds), step.inputs.size());
    };
    const Tensors given = tensors_from(inputs, input_count, "inputs");
    std::ranges::transform(custom_gradient(given, run_forward, run_backward, host_location()), destinations.begin(),
                           give);
  });
}
