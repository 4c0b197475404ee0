#include <fmt/format.h>
#include <fmt/ranges.h>
#include <topcell/files.h>
#include <topcell/ops/slices.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include <topcell/op/call.h>
#include <topcell/ops/math.h>
#include "command/answer.h"
#include "command/commands.h"
#include "command/output.h"
#include "runtime/io/json_string.h"

namespace topcell::command {
namespace {

/// The least and the greatest finite element, read as `T`, and how many are not finite.
template <class T>
std::string range_text(const Tensor& tensor) {
  constexpr int64_t block = 1 << 18;
  const Tensor flat = tensor.flatten();
  std::optional<std::pair<T, T>> range;
  int64_t nans = 0, infinities = 0;
  for (int64_t start = 0; start < flat.numel(); start += block) {
    for (const T x : narrow(flat, 0, start, std::min(block, flat.numel() - start)).to_vector<T>()) {
      if (std::isfinite(x)) {
        range = range ? std::pair(std::min(range->first, x), std::max(range->second, x)) : std::pair(x, x);
      } else {
        ++(std::isnan(x) ? nans : infinities);
      }
    }
  }
  std::vector<std::string> parts;
  if (range)
    parts.push_back(
        fmt::format(tensor.numel() == 1 ? fmt::runtime("{}") : fmt::runtime("{} to {}"), range->first, range->second));
  if (nans > 0) parts.push_back(fmt::format("{} NaN", nans));
  if (infinities > 0) parts.push_back(fmt::format("{} infinite", infinities));
  return parts.empty() ? "empty" : fmt::format("{}", fmt::join(parts, ", "));
}

std::string range_text(const Tensor& tensor) {
  if (is_complex(tensor.dtype())) return "magnitudes " + range_text(abs(tensor));
  if (!is_floating(tensor.dtype())) return range_text<int64_t>(tensor);
  return tensor.dtype() == float64 ? range_text<double>(tensor) : range_text<float>(tensor);
}

void print_listing(const NamedTensors& tensors, const Metadata& metadata) {
  constexpr size_t widest_column = 100;
  size_t name_width = 0, type_width = 0;
  int64_t elements = 0;
  for (const auto& [name, tensor] : tensors) {
    name_width = std::clamp(printable(name).size(), name_width, widest_column);
    type_width = std::max(type_width, op::to_text(tensor).size());
    elements += tensor.numel();
  }
  for (const auto& [name, tensor] : tensors) {
    print(fmt::format("{:{}}  {:{}}  {}\n", printable(name), name_width, op::to_text(tensor), type_width,
                      range_text(tensor)));
  }
  print(fmt::format("\ntensors: {}\nelements: {}\n", tensors.size(), elements));
  for (const auto& [key, value] : metadata) print(fmt::format("metadata {}: {}\n", printable(key), printable(value)));
}

}  // namespace

void show(const ShowOptions& options) {
  const NamedTensors tensors = read_tensors(options.file);
  if (!options.json) return print_listing(tensors, read_metadata(options.file));
  print("{");
  for (const char* separator = ""; const auto& [name, tensor] : tensors) {
    print(fmt::format("{}{}: {}", std::exchange(separator, ",\n "), json_string(name), tensor_json(tensor)));
  }
  print("}\n");
}

}  // namespace topcell::command
