// A host's functions, and what calls them: custom gradients, checkpoints, loops and branches.

#include <topcell/control_flow.h>
#include <topcell/custom_gradient.h>

#include <algorithm>

#include "interop/c/callbacks.h"

using namespace topcell;
using namespace topcell::detail::c;

namespace {

Tensors call_body(topcell_function_body body, const Context& context, const Tensors& inputs) {
  /// Whatever the body has given is taken over, however it ends.
  struct Given {
    ~Given() { topcell_list_release(list); }
    topcell_list* list = nullptr;
  } given;
  const auto lent = lend_all(inputs);
  call_back([&] { return body(context.get(), lent.data(), lent.size(), &given.list); });
  return given.list ? optional_tensors_from(given.list->tensors, given.list->count, "results") : Tensors();
}

/// Only a gradient may be null.
Tensors all_defined(Tensors results) {
  const auto null = std::ranges::find(results, false, &Tensor::defined);
  if (null != results.end()) reject("a function left result " + op::to_text(null - results.begin()) + " null");
  return results;
}

Scanned carry_and_outputs(const Tensors& results, size_t carried) {
  if (results.size() < carried) {
    reject("a turn must give its carry of " + op::to_text(carried) + " tensors, but gave " + op::to_text(results));
  }
  return {std::span(results).first(carried), std::span(results).subspan(carried)};
}

}  // namespace

ListFunction detail::c::function_from(topcell_function* handle, const char* name) {
  return [call = checked(handle, name)->call](const Tensors& inputs) { return all_defined((*call)(inputs)); };
}

topcell_status topcell_function_create(topcell_function_body body, void* context, topcell_release_function release,
                                       topcell_function** result) {
  return guarded([&] {
    const auto call = [body, owned = own(context, release)](const Tensors& inputs) {
      return call_body(body, owned, inputs);
    };
    checked(body, "body");
    checked(result, "result");
    *result = new topcell_function{std::make_shared<const ListFunction>(call)};
  });
}

void topcell_function_release(topcell_function* function) { delete function; }

topcell_status topcell_function_call(topcell_function* function, topcell_tensor* const* inputs, size_t count,
                                     topcell_list** results) {
  return listing(results, [&] {
    const std::shared_ptr<const ListFunction> call = checked(function, "function")->call;
    return list_of(all_defined((*call)(tensors_from(inputs, count, "inputs"))));
  });
}

topcell_status topcell_with_gradient(topcell_function* forward, topcell_function* backward, topcell_function** result) {
  return making(result, [&] {
    const auto pull_back = [call = checked(backward, "backward")->call](const BackwardArguments& step) {
      return (*call)(join(step.inputs, step.outputs, step.seeds));
    };
    return [call = function_from(forward, "forward"), pull_back](const Tensors& inputs) {
      return custom_gradient(inputs, call, pull_back, host_location());
    };
  });
}

topcell_status topcell_checkpoint(topcell_function* function, topcell_function** result) {
  return making(result, [&] {
    return [call = function_from(function, "function")](const Tensors& inputs) {
      return checkpoint(call, inputs, host_location());
    };
  });
}

topcell_status topcell_scan(topcell_function* turn, topcell_tensor* const* init, size_t init_count,
                            topcell_tensor* const* sequences, size_t sequence_count, bool reverse,
                            topcell_list** results) {
  return listing(results, [&] {
    const auto one_turn = [call = function_from(turn, "turn")](const Tensors& carry, const Tensors& entries) {
      return carry_and_outputs(call(join(carry, entries)), carry.size());
    };
    const auto [carry, outputs] =
        scan(one_turn, tensors_from(init, init_count, "init"), tensors_from(sequences, sequence_count, "sequences"),
             {reverse}, host_location());
    return list_of(join(carry, outputs));
  });
}

topcell_status topcell_while_loop(topcell_function* condition, topcell_function* body, topcell_tensor* const* init,
                                  size_t count, topcell_list** results) {
  return listing(results, [&] {
    const auto goes_on = [call = function_from(condition, "condition")](const Tensors& carry) {
      const Tensors given = call(carry);
      if (given.size() != 1) reject("the condition must give one tensor, but gave " + op::to_text(given));
      return given[0];
    };
    return list_of(
        while_loop(goes_on, function_from(body, "body"), tensors_from(init, count, "init"), host_location()));
  });
}

topcell_status topcell_cond(topcell_tensor* predicate, topcell_function* if_true, topcell_function* if_false,
                            topcell_tensor* const* operands, size_t count, topcell_list** results) {
  return listing(results, [&] {
    return list_of(cond(tensor_from(predicate, "predicate"), function_from(if_true, "if_true"),
                        function_from(if_false, "if_false"), tensors_from(operands, count, "operands"),
                        host_location()));
  });
}
