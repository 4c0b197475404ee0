#include "interop/c/signatures.h"

#include <nlohmann/json.hpp>

#include "interop/c/op_comments.h"

namespace topcell {
namespace {

nlohmann::json default_json(const Argument& fallback) {
  if (const auto* text = std::get_if<std::string>(&fallback)) return *text;
  if (const auto* ints = std::get_if<Ints>(&fallback)) return std::vector(ints->begin(), ints->end());
  const auto* number = std::get_if<Scalar>(&fallback);
  if (!number) return nullptr;
  if (number->dtype() == boolean) return number->as<bool>();
  if (number->dtype() == int64) return number->as<int64_t>();
  return number->as<double>();
}

nlohmann::json parameter_json(std::string_view name, const ParameterUse& use) {
  // In the order of the bits of `ParameterUse::Kind`.
  constexpr const char* type_names[] = {"tensor", "tensors", "bool", "integer", "real", "integers", "text", "dtype"};
  nlohmann::json parameter = {{"name", name}, {"types", nlohmann::json::array()}};
  for (size_t bit = 0; bit < std::size(type_names); ++bit) {
    if (use.kinds >> bit & 1) parameter["types"].push_back(type_names[bit]);
  }
  if (use.fallback) parameter["default"] = default_json(*use.fallback);
  return parameter;
}

}  // namespace

std::string signature_json(const OpEntry& entry) {
  const OpProbe probe = entry.probe();
  const OpComment comment = comment_on(entry.name);
  nlohmann::json signature = {
      {"name", entry.name}, {"doc", comment.doc}, {"results", comment.results}, {"draws", probe.draws}};
  for (size_t i = 0; const std::string_view name : entry.parameter_names()) {
    signature["parameters"].push_back(parameter_json(name, probe.parameters[i++]));
  }
  return signature.dump();
}

}  // namespace topcell
