#include <topcell/custom_gradient.h>
#include <topcell/tape.h>

#include <algorithm>

#include "interop/c/boundary.h"
#include "interop/c/cells.h"

struct topcell_tape : topcell::Tape {
  using Tape::Tape;
};

namespace topcell::c {

struct OpenPause {
  OpenPause* outer;
  Pause pause = Pause();
};

namespace {

constinit thread_local OpenPause* latest_pause = nullptr;

void end_pause() { delete std::exchange(latest_pause, latest_pause->outer); }

/// Gives `count` tensors, undefined where the callback left null.
Tensors call_host(topcell_callback callback, const Context& context, const Tensors& inputs, size_t count) {
  std::vector<topcell_tensor*> lent, given(count);
  for (const Tensor& input : inputs) lent.push_back(lend(input));
  detail::PoolVector<Tensor> results(count);  // made first, so that no handle is lost
  set_message(nullptr);
  const CallbackScope scope;
  const topcell_status status = callback(context.get(), lent.data(), lent.size(), given.data(), count);
  std::ranges::transform(given, results.begin(), adopt);
  if (status != TOPCELL_OK) {
    const std::string reason = topcell_last_error();
    reject("a callback failed" + (reason.empty() ? " with status " + op::to_text(status) : ": " + reason),
           TOPCELL_CALLBACK_FAILED);
  }
  if (latest_pause) reject("a callback paused and did not resume");
  return Tensors(std::move(results));
}

}  // namespace

CallbackScope::CallbackScope() : outer_(std::exchange(latest_pause, nullptr)) {}

CallbackScope::~CallbackScope() {
  while (latest_pause) end_pause();
  latest_pause = outer_;
}

}  // namespace topcell::c

using namespace topcell;
using namespace topcell::c;

topcell_status topcell_tape_open(topcell_cell* cell, topcell_tensor* const* arguments, size_t count,
                                 topcell_tape** result) {
  return guarded([&] {
    checked(result, "result");
    const Tensors given = tensors_from(arguments, count, "arguments");
    *result = cell ? new topcell_tape(*cell, given, Location{}) : new topcell_tape();
  });
}

void topcell_tape_release(topcell_tape* tape) { delete tape; }

topcell_status topcell_tape_watch(topcell_tape* tape, topcell_tensor* const* tensors, size_t count) {
  return guarded([&] { checked(tape, "tape")->watch(tensors_from(tensors, count, "tensors"), Location{}); });
}

topcell_status topcell_tape_tracks(topcell_tape* tape, topcell_tensor* tensor, bool* result) {
  return guarded([&] { *checked(result, "result") = checked(tape, "tape")->tracks(tensor_from(tensor, "tensor")); });
}

topcell_status topcell_tape_gradient(topcell_tape* tape, topcell_tensor* const* outputs, topcell_tensor* const* seeds,
                                     size_t output_count, topcell_tensor* const* wrt, size_t wrt_count, uint32_t flags,
                                     topcell_tensor** gradients) {
  return guarded([&] {
    constexpr uint32_t known = TOPCELL_GRADIENT_KEEP | TOPCELL_GRADIENT_DIFFERENTIABLE | TOPCELL_GRADIENT_ZEROS |
                               TOPCELL_GRADIENT_ALLOW_UNREACHED;
    if (flags & ~known) reject(op::to_text(flags & ~known) + " is no flag");
    const std::span destinations = array(gradients, wrt_count, "gradients");
    const GradientOptions options{.seeds = optional_tensors_from(seeds, seeds ? output_count : 0, "seeds"),
                                  .keep = (flags & TOPCELL_GRADIENT_KEEP) != 0,
                                  .differentiable = (flags & TOPCELL_GRADIENT_DIFFERENTIABLE) != 0,
                                  .allow_unreached = (flags & TOPCELL_GRADIENT_ALLOW_UNREACHED) != 0};
    const Gradients found = checked(tape, "tape")
                                ->gradient(tensors_from(outputs, output_count, "outputs"),
                                           tensors_from(wrt, wrt_count, "wrt"), options, Location{});
    std::ranges::transform(flags & TOPCELL_GRADIENT_ZEROS ? found.values() : found.reached_values(),
                           destinations.begin(), give);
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

topcell_status topcell_pause() {
  return guarded([] { latest_pause = new OpenPause{latest_pause}; });
}

topcell_status topcell_resume() {
  return guarded([] {
    if (!latest_pause) reject("there is no topcell_pause to end, on this thread and within this callback");
    end_pause();
  });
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
    *result = give(hook({tensor_from(input, "input"), Location{}}, changed));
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
    std::ranges::transform(custom_gradient(given, run_forward, run_backward, Location{}), destinations.begin(), give);
  });
}
