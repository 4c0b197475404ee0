#include "command/answer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <complex>

#include "runtime/io/json_string.h"

namespace topcell::command {
namespace {

std::string element_json(double x) {
  if (std::isfinite(x)) return fmt::to_string(x);
  return std::isnan(x) ? R"("nan")" : x > 0 ? R"("inf")" : R"("-inf")";
}

std::string element_json(std::integral auto x) { return fmt::to_string(x); }

std::string list_json(const auto& items, const auto& json_of) {
  std::string list;
  for (const auto& item : items) list += (list.empty() ? "" : ", ") + json_of(item);
  return '[' + list + ']';
}

template <class T>
std::string elements_json(const std::vector<T>& elements) {
  return list_json(elements, [](T element) { return element_json(element); });
}

/// A complex element is its two parts, one after the other.
std::string complex_elements_json(const Tensor& tensor) {
  return list_json(tensor.to_vector<std::complex<double>>(),
                   [](std::complex<double> z) { return element_json(z.real()) + ", " + element_json(z.imag()); });
}

std::string error_line(std::string_view error) { return fmt::format("{{\"error\": {}}}\n", json_string(error)); }

}  // namespace

// Every real is printed as a double, which is exact whichever type it is read back into.
std::string tensor_json(const Tensor& tensor) {
  const std::string data = is_complex(tensor.dtype())    ? complex_elements_json(tensor)
                           : is_floating(tensor.dtype()) ? elements_json(tensor.to_vector<double>())
                           : tensor.dtype() == boolean   ? elements_json(tensor.to_vector<bool>())
                                                         : elements_json(tensor.to_vector<int64_t>());
  return fmt::format(R"({{"dtype": "{}", "shape": [{}], "data": {}}})", name_of(tensor.dtype()),
                     fmt::join(tensor.shape(), ", "), data);
}

std::string answer_line(const StepResult& result) try {
  if (result.error) return error_line(*result.error);
  if (result.is_made_up) return fmt::format("{{\"outcome\": \"{}\"}}\n", name_of(result.outcome));
  const std::string outcome =
      result.outcome == Outcome::none ? "" : fmt::format(R"(, "outcome": "{}")", name_of(result.outcome));
  return fmt::format("{{\"outputs\": {}, \"grads\": {}{}}}\n", list_json(result.outputs, tensor_json),
                     list_json(result.gradients, tensor_json), outcome);
} catch (const std::exception& error) {  // an expanded view can be too large to spell out
  return error_line(error.what());
}

}  // namespace topcell::command
