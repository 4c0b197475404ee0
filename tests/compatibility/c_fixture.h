#pragma once

#include <topcell/c/functions.h>

#include "checks.h"

inline void ok(topcell_status status) {
  if (status != TOPCELL_OK) throw std::runtime_error(topcell_last_error());
}

inline std::string taken(char* text) {
  std::string copy = text;
  topcell_text_release(text);
  return copy;
}

inline std::vector<float> elements_of(topcell_tensor* tensor) {
  topcell_tensor_info info;
  ok(topcell_tensor_describe(tensor, &info));
  std::vector<float> elements(info.numel);
  ok(topcell_tensor_read(tensor, TOPCELL_FLOAT32, elements.size(), elements.data()));
  return elements;
}

inline const topcell_release_function count_release = [](void* count) { ++*static_cast<int*>(count); };

/// The text that `maker` gives as its last argument.
template <class Maker, class... Arguments>
std::string text_from(Maker maker, Arguments... arguments) {
  char* text = nullptr;
  ok(maker(arguments..., &text));
  return taken(text);
}

using Handles = std::vector<topcell_tensor*>;

class KeptC : public testing::Test {
 protected:
  ~KeptC() override {
    for (topcell_tensor* tensor : made_) topcell_tensor_release(tensor);
    for (topcell_function* function : functions_) topcell_function_release(function);
  }

  /// The tensor that `function` gives as its last argument, which lasts until the test ends.
  template <class Function, class... Arguments>
  topcell_tensor* make(Function function, Arguments... arguments) {
    topcell_tensor* result = nullptr;
    ok(function(arguments..., &result));
    return keep(result);
  }
  topcell_tensor* keep(topcell_tensor* tensor) { return made_.emplace_back(tensor); }
  topcell_tensor* vector(const std::vector<float>& elements) {
    const int64_t size = std::ssize(elements);
    return make(topcell_tensor_from_memory, elements.data(), TOPCELL_FLOAT32, &size, 1);
  }
  topcell_tensor* call(const char* name, const std::vector<topcell_argument>& arguments) {
    topcell_tensor* result = nullptr;
    ok(topcell_call(name, arguments.data(), arguments.size(), &result, 1, nullptr));
    return keep(result);
  }
  topcell_tensor* times(topcell_tensor* a, topcell_tensor* b) {
    return call("mul", {topcell_arg_tensor(nullptr, a), topcell_arg_tensor("other", b)});
  }
  topcell_tensor* gradient(topcell_tape* tape, topcell_tensor* output, topcell_tensor* by, uint32_t flags = 0) {
    return make(topcell_tape_gradient, tape, &output, nullptr, 1, &by, 1, flags);
  }

  /// The function that `maker` gives as its last argument, which lasts until the test ends.
  template <class Maker, class... Arguments>
  topcell_function* function(Maker maker, Arguments... arguments) {
    ok(maker(arguments..., &functions_.emplace_back()));
    return functions_.back();
  }
  /// A function that gives `op` of its first input and its last, `results` times over.
  topcell_function* binary(const char* op, size_t results = 1) {
    using Context = std::pair<const char*, size_t>;
    const topcell_function_body body = [](void* context, topcell_tensor* const* inputs, size_t count,
                                          topcell_list** list) {
      const auto [name, copies] = *static_cast<Context*>(context);
      const topcell_argument operands[] = {topcell_arg_tensor(nullptr, inputs[0]),
                                           topcell_arg_tensor(nullptr, inputs[count - 1])};
      topcell_tensor* result = nullptr;
      topcell_status status = topcell_call(name, operands, 2, &result, 1, nullptr);
      if (status == TOPCELL_OK) status = topcell_list_create(std::vector(copies, result).data(), copies, list);
      topcell_tensor_release(result);
      return status;
    };
    const topcell_release_function release = [](void* context) { delete static_cast<Context*>(context); };
    return function(topcell_function_create, body, new Context(op, results), release);
  }
  /// The tensors of `list`, which is released.
  Handles kept(topcell_list* list) {
    Handles tensors;
    for (size_t i = 0; i < list->count; ++i) tensors.push_back(keep(topcell_tensor_retain(list->tensors[i])));
    topcell_list_release(list);
    return tensors;
  }
  /// The tensors of the list that `maker` gives as its last argument.
  template <class Maker, class... Arguments>
  Handles listed(Maker maker, Arguments... arguments) {
    topcell_list* list = nullptr;
    ok(maker(arguments..., &list));
    return kept(list);
  }
  Handles run(topcell_function* callee, const Handles& inputs) {
    return listed(topcell_function_call, callee, inputs.data(), inputs.size());
  }

 private:
  std::vector<topcell_tensor*> made_;
  std::vector<topcell_function*> functions_;
};
