#pragma once

#include <gmock/gmock.h>

#include <sstream>

#include "tests/support/tensors.h"

namespace topcell::testing {

template <class T>
std::string text_of(const T& value) {
  std::ostringstream out;
  out << value;
  return out.str();
}

/// Watches `wrt`, calls `forward`, and seeds an output that is not 0-d.
Gradients differentiate(Tape& tape, const Tensors& wrt, const std::function<Tensor()>& forward);

/// A cell each of whose gradients must equal an uncached tape's, bit for bit.
class CheckedCell : public Cell {
 public:
  explicit CheckedCell(CellOptions options = {}) : Cell("train", options) {}

  /// Calls `forward` once for each tape.
  Outcome step(const Tensors& arguments, const Tensors& wrt, const std::function<Tensor()>& forward);
  /// A dense layer on `x`, whose last size is 4.
  Outcome dense(const Tensor& x);
  Outcome batch(int64_t rows) { return dense(draw.reals({rows, 4})); }
  /// A loop of `length` ops, each length a path of its own.
  Outcome loop(int length, int64_t rows = 2);
  /// One of 2^`bits` paths of equal length.
  Outcome path(int number, int bits = 14);

  Miss last_miss() const { return explain().misses.back(); }
  /// The latest miss, as if it had taken 41 µs and any place that it knows were model.cc:31.
  std::string last_text() const;

  Draw draw;
  const Tensor weight = parameter(draw.reals({4, 3}));
  const Tensor bias = parameter(draw.reals({3}));
  /// Of the latest step.
  Gradients gradients;
};

}  // namespace topcell::testing
