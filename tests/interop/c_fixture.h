#pragma once

#include <gmock/gmock.h>
#include <topcell/c/functions.h>

#include <deque>
#include <span>

#include "tests/support/tensors.h"

namespace topcell::testing {

using Handle = topcell_tensor*;

inline void ok(topcell_status status) { EXPECT_EQ(status, TOPCELL_OK) << topcell_last_error(); }

inline void expect_failure(topcell_status status, topcell_status expected, const std::string& reason) {
  EXPECT_EQ(status, expected) << reason;
  EXPECT_THAT(topcell_last_error(), ::testing::HasSubstr(reason));
}

inline void expect_invalid(topcell_status status, const std::string& reason) {
  expect_failure(status, TOPCELL_INVALID_ARGUMENT, reason);
}

inline void expect_kind(topcell_status status, topcell_error_kind kind, const std::string& reason) {
  EXPECT_NE(status, TOPCELL_OK) << reason;
  EXPECT_EQ(topcell_last_error_kind(), kind) << topcell_last_error();
  EXPECT_THAT(topcell_last_error(), ::testing::HasSubstr(reason));
}

/// The text that `function` gives as its last argument.
template <class Function, class... Given>
std::string text_from(Function function, Given... given) {
  char* text = nullptr;
  ok(function(given..., &text));
  const std::unique_ptr<char, decltype(&topcell_text_release)> owned(text, topcell_text_release);
  return text ? text : "";
}

template <class Result, class... Parameters>
void expect_zeros_are_refused(Result (*function)(Parameters...)) {
  expect_invalid(function(Parameters()...), "is null");
  EXPECT_EQ(topcell_last_error_kind(), TOPCELL_ERROR_ARGUMENT);
}

inline topcell_argument arg(Handle tensor) { return topcell_arg_tensor(nullptr, tensor); }
inline topcell_argument arg(double number) { return topcell_arg_real(nullptr, number); }

inline topcell_status call_into(Handle* result, const char* name, const std::vector<topcell_argument>& arguments) {
  return topcell_call(name, arguments.data(), arguments.size(), result, 1, nullptr);
}

inline topcell_tensor_info info_of(Handle tensor) {
  topcell_tensor_info info{};
  ok(topcell_tensor_describe(tensor, &info));
  return info;
}

inline std::vector<double> elements_of(Handle tensor) {
  std::vector<double> elements(info_of(tensor).numel);
  ok(topcell_tensor_read(tensor, TOPCELL_FLOAT64, elements.size(), elements.data()));
  return elements;
}

inline void count_release(void* count) { ++*static_cast<int*>(count); }

/// Releases what the helpers made.
class CApi : public ::testing::Test {
 protected:
  void TearDown() override {
    for (topcell_tape* tape : tapes_) topcell_tape_release(tape);
    for (topcell_cell* cell : cells_) topcell_cell_release(cell);
    for (Handle tensor : tensors_) topcell_tensor_release(tensor);
  }

  /// A place for a result.
  Handle* place() { return &tensors_.emplace_back(); }
  size_t places() const { return tensors_.size(); }
  /// Releases all but the first `count` tensors.
  void release_after(size_t count) {
    for (; tensors_.size() > count; tensors_.pop_back()) topcell_tensor_release(tensors_.back());
  }
  Handle last() const { return tensors_.back(); }
  Handle vector(const std::vector<double>& elements) {
    const int64_t size = std::ssize(elements);
    ok(topcell_tensor_from_memory(elements.data(), TOPCELL_FLOAT64, &size, 1, place()));
    return last();
  }
  Handle trainable(const std::vector<double>& elements) {
    Handle value = vector(elements);
    ok(topcell_parameter(value, "w", place()));
    return last();
  }
  Handle call(const char* name, const std::vector<topcell_argument>& arguments) {
    ok(call_into(place(), name, arguments));
    return last();
  }
  Handle dot(Handle a, Handle b) { return call("sum", {arg(call("mul", {arg(a), arg(b)}))}); }
  topcell_cell* new_cell(const std::vector<topcell_argument>& options = {}) {
    ok(topcell_cell_create("c", options.data(), options.size(), &cells_.emplace_back()));
    return cells_.back();
  }
  topcell_tape* open(topcell_cell* cell = nullptr, const std::vector<Handle>& arguments = {}) {
    ok(topcell_tape_open(cell, arguments.data(), arguments.size(), &tapes_.emplace_back()));
    return tapes_.back();
  }
  topcell_status try_gradient(topcell_tape* tape, Handle output, Handle source, uint32_t flags = 0) {
    return topcell_tape_gradient(tape, &output, nullptr, 1, &source, 1, flags, place());
  }
  Handle gradient(topcell_tape* tape, Handle output, Handle source, uint32_t flags = 0) {
    ok(try_gradient(tape, output, source, flags));
    return last();
  }
  /// One step of `cell` on an argument of this size.
  topcell_outcome step(topcell_cell* cell, size_t size) {
    Handle x = vector(std::vector<double>(size, 3));
    topcell_tape* tape = open(cell, {x});
    ok(topcell_tape_watch(tape, &x, 1));
    EXPECT_EQ(elements_of(gradient(tape, dot(x, x), x)), std::vector<double>(size, 6));
    topcell_outcome outcome = TOPCELL_OUTCOME_NONE;
    ok(topcell_tape_outcome(tape, &outcome));
    return outcome;
  }

 private:
  std::deque<Handle> tensors_;
  std::vector<topcell_tape*> tapes_;
  std::vector<topcell_cell*> cells_;
};

}  // namespace topcell::testing
