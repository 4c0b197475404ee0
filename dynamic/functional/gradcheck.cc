#include <fmt/format.h>
#include <topcell/creation.h>
#include <topcell/functional.h>

#include <cmath>

#include "dynamic/functional/derivatives.h"
#include "runtime/modes/observer.h"

namespace topcell {

GradcheckResult gradcheck(const ListFunction& function, const Tensors& inputs, GradcheckOptions options) {
  const op::Call call("gradcheck", Location{}, inputs);
  if (!(options.eps > 0)) op::fail("eps must be positive, but is {}", options.eps);
  Tensors parameters;
  for (const Tensor& input : inputs) {
    if (is_floating(input.dtype()) && input.dtype() != float64) {
      op::fail(ErrorKind::dtype, "finite differences need float64, not {}", input);
    }
    if (input.is_parameter()) parameters.push_back(input);
  }
  // A function may reach a parameter through its module instead of its arguments.
  const ListFunction of_arguments = [&](const Tensors& arguments) {
    Tensors stand_ins;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].is_parameter()) stand_ins.push_back(arguments[i]);
    }
    const Substitution substitution(parameters, stand_ins);
    const op::Call::Suspension suspension;
    return function(arguments);
  };
  const Pause pause;
  const std::vector<Tensors> analytic = jacobian_row_by_row(of_arguments, inputs);

  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_floating(inputs[i].dtype())) continue;
    const std::vector<double> elements = inputs[i].to_vector<double>();
    std::vector<std::vector<double>> blocks;
    blocks.reserve(analytic.size());
    for (const Tensors& of_output : analytic) blocks.push_back(of_output[i].to_vector<double>());
    for (size_t j = 0; j < elements.size(); ++j) {
      const auto moved_by = [&](double offset) {
        std::vector<double> moved = elements;
        moved[j] += offset;
        std::vector<Tensor> arguments(inputs.begin(), inputs.end());
        arguments[i] = tensor(moved, inputs[i].shape());
        return of_arguments(arguments);
      };
      const Tensors above = moved_by(options.eps);
      const Tensors below = moved_by(-options.eps);
      for (size_t k = 0; k < blocks.size(); ++k) {
        if (!is_floating(above[k].dtype())) continue;
        const std::vector<double> high = above[k].to_vector<double>();
        const std::vector<double> low = below[k].to_vector<double>();
        if (high.size() != low.size() || high.size() * elements.size() != blocks[k].size()) {
          op::fail("the shape of output {} changes with element {} of input {}", k, j, i);
        }
        for (size_t e = 0; e < high.size(); ++e) {
          const double numeric = (high[e] - low[e]) / (2 * options.eps);
          const double given = blocks[k][e * elements.size() + j];
          if (std::abs(given - numeric) <= options.atol + options.rtol * std::abs(numeric)) continue;
          return {fmt::format(
              "element {} of output {} by element {} of input {}: the gradient is {:g}, but differences give {:g}", e,
              k, j, i, given, numeric)};
        }
      }
    }
  }
  return {};
}

}  // namespace topcell
