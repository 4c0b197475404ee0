#include "tests/support/tensors.h"

#include <bit>
#include <cmath>

#include "kernels/layout/view.h"

namespace topcell::testing {

uint64_t Draw::bits() {
  state_ = state_ * 6364136223846793005ULL + 1442695040888963407ULL;
  const uint64_t mixed = (state_ ^ state_ >> 32) * 0xd6e8feb86659fd93ULL;
  return mixed ^ mixed >> 32;
}

Tensor Draw::reals(const Ints& shape, double low, double high, DType dtype) {
  const Tensor drawn =
      tabulate(shape, [&](const Ints&) { return low + (high - low) * double(bits() >> 11) * 0x1p-53; });
  return tensor(doubles(drawn), shape, {dtype});
}

Tensor Draw::integers(const Ints& shape, int64_t below) {
  return tensor(doubles(tabulate(shape, [&](const Ints&) { return double(bits() % below); })), shape, {int64});
}

Tensor Draw::flags(const Ints& shape) { return tensor(doubles(integers(shape, 2)), shape, {boolean}); }

double at(const Tensor& tensor, const Ints& index) {
  const detail::Body& body = tensor.body();
  int64_t offset = 0;
  for (int dim = 0; dim < body.rank; ++dim) {
    if (body.sizes[dim] != 1) offset += index[index.size() - body.rank + dim] * body.strides[dim];
  }
  return kernels::with_type(body.dtype, [&]<class T>() { return static_cast<double>(tensor.data<T>()[offset]); });
}

Tensor tabulate(const Ints& shape, const std::function<double(const Ints&)>& element) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  std::vector<double> elements;
  Ints index = std::vector<int64_t>(shape.size(), 0);
  while (std::ssize(elements) < count) {
    elements.push_back(element(index));
    for (size_t dim = shape.size(); dim-- > 0; index[dim] = 0) {
      if (++index[dim] < shape[dim]) break;
    }
  }
  return tensor(elements, shape);
}

std::vector<double> doubles(const Tensor& tensor) { return tensor.to_vector<double>(); }

namespace {

::testing::AssertionResult compare(const Tensor& actual, const Tensor& expected,
                                   const std::function<bool(double, double)>& agree) {
  if (actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure() << "the shape is " << actual.shape() << ", not " << expected.shape();
  }
  const std::vector<double> a = doubles(actual);
  const std::vector<double> b = doubles(expected);
  for (size_t i = 0; i < a.size(); ++i) {
    if (!(std::isnan(a[i]) && std::isnan(b[i])) && !agree(a[i], b[i])) {
      return ::testing::AssertionFailure() << "element " << i << " is " << a[i] << ", not " << b[i];
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace

::testing::AssertionResult same_bits(const Tensor& actual, const Tensor& expected) {
  if (actual.dtype() != expected.dtype()) {
    return ::testing::AssertionFailure() << "the dtype is " << actual.dtype() << ", not " << expected.dtype();
  }
  if (is_complex(actual.dtype())) return same_bits(view_as_real(actual), view_as_real(expected));
  if (actual.dtype() == int64 && actual.to_vector<int64_t>() != expected.to_vector<int64_t>()) {
    return ::testing::AssertionFailure() << actual << " is not " << expected;
  }
  return compare(actual, expected,
                 [](double a, double b) { return std::bit_cast<uint64_t>(a) == std::bit_cast<uint64_t>(b); });
}

::testing::AssertionResult close_to(const Tensor& actual, const Tensor& expected, double tolerance) {
  return compare(actual, expected, [&](double a, double b) {
    return a == b || (std::isfinite(b) && std::abs(a - b) <= tolerance * (1 + std::abs(b)));
  });
}

std::string whole_error_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string error_of(const std::function<void()>& call) {
  const std::string message = whole_error_of(call);
  const size_t line = message.rfind(".cc:");
  const bool ends_with_line = line != std::string::npos && message.find(')', line) == message.size() - 1;
  return ends_with_line ? message.substr(0, message.rfind(" (", line)) : message;
}

}  // namespace topcell::testing
