#pragma once

#include <cmath>

#include "tests/support/tensors.h"

namespace topcell::testing {

using OfTensor = std::function<Tensor(const Tensor&)>;

/// The gradient of the sum of `function`. One that is `recorded` can be differentiated again, and takes other rules.
inline OfTensor slope_of(const OfTensor& function, bool recorded = false) {
  return [=](const Tensor& x) {
    Tape tape;
    tape.watch(x);
    const Tensor total = sum(function(x));
    return tape.tracks(total) ? tape.gradient(total, x, {.differentiable = recorded})[0] : zeros_like(x);
  };
}

inline OfTensor curvature_of(const OfTensor& function) { return slope_of(slope_of(function, true)); }

/// Each element is within `tolerance` of the expected one, relative to that. So a 0 must be exact.
inline ::testing::AssertionResult has_digits_of(const Tensor& actual, const std::vector<double>& expected,
                                                double tolerance = 1e-5) {
  const std::vector<double> values = doubles(actual);
  const auto agree = [&](double a, double b) { return a == b || std::abs(a / b - 1) <= tolerance; };
  if (std::ranges::equal(values, expected, agree)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "it is " << ::testing::PrintToString(values);
}

}  // namespace topcell::testing
