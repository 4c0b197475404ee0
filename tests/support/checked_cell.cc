#include "tests/support/checked_cell.h"

namespace topcell::testing {

Gradients differentiate(Tape& tape, const Tensors& wrt, const std::function<Tensor()>& forward) {
  for (const Tensor& source : wrt) {
    if (!source.is_parameter()) tape.watch(source);
  }
  const Tensor output = forward();
  const Tensor seed = output.rank() == 0 ? Tensor() : randn(output.shape(), {output.dtype(), Generator(7)});
  return tape.gradient(output, wrt, {.seeds = seed});
}

Outcome CheckedCell::step(const Tensors& arguments, const Tensors& wrt, const std::function<Tensor()>& forward) {
  Tape tape(*this, arguments);
  gradients = differentiate(tape, wrt, forward);
  Tape uncached;
  const Gradients expected = differentiate(uncached, wrt, forward);
  for (size_t i = 0; i < wrt.size(); ++i) {
    EXPECT_EQ(gradients.reached(i), expected.reached(i)) << "gradient " << i;
    EXPECT_TRUE(same_bits(gradients[i], expected[i])) << "gradient " << i << ", " << tape.outcome();
  }
  return tape.outcome();
}

Outcome CheckedCell::dense(const Tensor& x) {
  return step(x, {weight, bias}, [&] { return sum(tanh(matmul(x, weight) + bias)); });
}

Outcome CheckedCell::loop(int length, int64_t rows) {
  const Tensor x = draw.reals({rows, 3});
  return step(x, bias, [&] {
    Tensor state = x;
    for (int i = 0; i < length; ++i) state = state * bias;
    return sum(state);
  });
}

Outcome CheckedCell::path(int number, int bits) {
  return step({}, bias, [&] {
    Tensor state = bias;
    for (int bit = 0; bit < bits; ++bit) state = number >> bit & 1 ? tanh(state) : sin(state);
    return sum(state);
  });
}

std::string CheckedCell::last_text() const {
  Miss miss = last_miss();
  miss.build_seconds = 41e-6;
  if (!miss.file.empty()) miss.file = "src/model.cc";
  miss.line = 31;
  return text_of(miss);
}

}  // namespace topcell::testing
