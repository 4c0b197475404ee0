#include "runtime/tensor/finite_check.h"

#include <topcell/switches.h>

#include <cmath>

#include "runtime/io/environment.h"
#include "runtime/tensor/mapped.h"

namespace topcell {
namespace {

std::atomic<bool>& finite_switch() {
  static std::atomic<bool> enabled = [] {
    const bool is_on = read_switch("TOPCELL_CHECK_FINITE", "on", false);
    may_check_finite = is_on;
    return is_on;
  }();
  return enabled;
}

}  // namespace

constinit std::atomic<bool> may_check_finite{true};

bool checks_finite() { return finite_switch(); }

void set_checks_finite(bool enabled) {
  finite_switch() = enabled;
  may_check_finite = enabled;
}

std::string_view first_non_finite(const Tensor& tensor) {
  if (!is_differentiable(tensor.dtype()) || is_placeholder(tensor)) return {};
  const Tensor elements = dense_copy(unmapped_stack(tensor), promote_types(tensor.dtype(), float64));
  const std::span all(view_of(elements).as<const double>(), elements.numel() * (is_complex(tensor.dtype()) ? 2 : 1));
  if (std::ranges::any_of(all, [](double element) { return std::isnan(element); })) return "NaN";
  return std::ranges::any_of(all, [](double element) { return std::isinf(element); }) ? "an infinity" : "";
}

}  // namespace topcell
