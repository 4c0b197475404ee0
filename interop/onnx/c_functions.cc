// What `topcell/c/onnx.h` declares.

#include <topcell/c/onnx.h>
#include <topcell/detail/c_boundary.h>
#include <topcell/onnx.h>

#include <nlohmann/json.hpp>

namespace topcell::detail::c {
namespace {

/// A `ListFunction` must be copyable, and a `Model` is not.
struct SharedModel {
  Tensors operator()(const Tensors& inputs) const { return (*model)(inputs); }

  std::shared_ptr<onnx::Model> model;
};

onnx::Model& model_of(topcell_function* model) {
  return *function_as<SharedModel>(model, "model", "topcell_onnx_load").model;
}

nlohmann::json input_json(const onnx::NamedSpec& input) {
  auto shape = nlohmann::json::array();
  for (const Spec::Dim& dim : input.spec.dims()) {
    shape.push_back(dim.symbol.empty() ? nlohmann::json(dim.size) : nlohmann::json(dim.symbol));
  }
  return {{"name", input.name}, {"dtype", name_of(input.spec.dtype())}, {"shape", shape}};
}

}  // namespace

}  // namespace topcell::detail::c

// Not `topcell` as a whole, whose `onnx` would then compete with that of ONNX itself.
using namespace topcell::detail::c;

topcell_status topcell_onnx_load(const char* path, const topcell_argument* options, size_t option_count,
                                 topcell_function** result) {
  return making(result, [&] {
    topcell::onnx::ModelOptions chosen;
    read_options("onnx_load", "outputs, without_head, trained", options, option_count,
                 {&chosen.outputs, &chosen.without_head, &chosen.trained});
    return SharedModel{std::make_shared<topcell::onnx::Model>(checked(path, "path"), chosen)};
  });
}

topcell_status topcell_onnx_describe(topcell_function* model, char** result) {
  return guarded([&] {
    nlohmann::json record = {{"inputs", nlohmann::json::array()}, {"outputs", model_of(model).outputs()}};
    for (const topcell::onnx::NamedSpec& input : model_of(model).inputs())
      record["inputs"].push_back(input_json(input));
    give_text(record.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace), result);
  });
}

topcell_status topcell_onnx_initializers(topcell_function* model, topcell_list** result) {
  return listing(result, [&] { return named_list_of(model_of(model).initializers()); });
}

topcell_status topcell_onnx_parameters(topcell_function* model, topcell_list** result) {
  return listing(result, [&] { return list_of(model_of(model).parameters()); });
}

topcell_status topcell_onnx_train(topcell_function* model, bool training) {
  return guarded([&] { model_of(model).train(training); });
}

topcell_status topcell_onnx_graph(topcell_function* model, topcell_function** result) {
  return making(result, [&] { return model_of(model).graph(); });
}

topcell_status topcell_onnx_save(const char* path, topcell_function* model, const topcell_argument* options,
                                 size_t option_count) {
  return guarded([&] {
    topcell::onnx::SaveOptions chosen;
    read_options("onnx_save", "external_data", options, option_count, {&chosen.external_data});
    topcell::onnx::save(checked(path, "path"), model_of(model), chosen);
  });
}

topcell_status topcell_onnx_export(const char* path, topcell_function* function, const char* const* names,
                                   const topcell_spec* inputs, size_t count, const topcell_argument* options,
                                   size_t option_count) {
  return guarded([&] {
    topcell::onnx::SaveOptions chosen;
    read_options("onnx_export", "outputs, external_data", options, option_count,
                 {&chosen.outputs, &chosen.external_data});
    const std::vector<topcell::Spec> specs = specs_from(inputs, count, "inputs");
    std::vector<topcell::onnx::NamedSpec> named;
    for (const std::string& name : texts_from(names, count, "names")) named.push_back({name, specs[named.size()]});
    topcell::detail::save_traced(checked(path, "path"), function_from(function, "function"), named, chosen);
  });
}
