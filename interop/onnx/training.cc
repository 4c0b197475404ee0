#include "interop/onnx/training.h"

#include <algorithm>

#include "interop/onnx/export_notes.h"
#include "interop/onnx/tables.h"

namespace topcell::onnx {
namespace {

bool is_numbered_value(std::string_view name) {
  constexpr std::string_view stem = "val_";
  return name.starts_with(stem) && name.find_first_not_of("0123456789", stem.size()) == std::string_view::npos;
}

class InitializerClassifier {
 public:
  explicit InitializerClassifier(const File& file) : file_(file), signature_(file) {
    static const Names layers{"Conv", "ConvTranspose", "GRU", "Gemm", "LSTM", "MatMul", "RNN"};
    for (const StoredNode& node : file.nodes) {
      if (layers.contains(node.op) && !node.inputs.empty())
        layer_weights_.insert(node.inputs.begin() + 1, node.inputs.end());
    }
    for (const auto& [name, value] : file.initializers) stored_.insert(name);
    const auto is_absent = [&](const std::string& name) {
      return !stored_.contains(name) && !file.aliases.contains(name);
    };
    hides_folding_ = file.folded_from.empty() && std::ranges::any_of(signature_.parameters, is_absent);
  }

  Use use_of(const std::string& name, const Tensor& value) const {
    if (is_quantization_scale(name)) return Use::constant;
    if (signature_.targets.empty()) return looks_trained(name, value) ? Use::parameter : Use::fixed;
    if (signature_.buffers.contains(name)) return Use::buffer;
    if (signature_.parameters.contains(name)) return Use::parameter;
    if (value.rank() == 0) return is_made_of_parameters(name) ? Use::parameter : Use::constant;
    return owes_to_a_parameter(name, value) ? Use::parameter : Use::fixed;
  }

 private:
  /// ONNX Runtime's quantisers write `NAME_scale` beside `NAME_zero_point`.
  bool is_quantization_scale(const std::string& name) const {
    constexpr std::string_view ending = "_scale";
    return name.ends_with(ending) && stored_.contains(name.substr(0, name.size() - ending.size()) + "_zero_point");
  }

  /// A number that also has other origins may come from a parameter's shape alone.
  bool is_made_of_parameters(const std::string& name) const {
    const Names origins = origins_of(file_, name);
    const auto counts = [&](const std::string& origin) {
      return origin == name || signature_.parameters.contains(origin);
    };
    return origins.size() > 1 && !is_filled(name) && std::ranges::all_of(origins, counts);
  }

  /// A value is named after its call, and `ones_like` and its kin take only the shape of a parameter.
  static bool is_filled(const std::string& name) { return name.find("_like") != std::string::npos; }

  bool owes_to_a_parameter(const std::string& name, const Tensor& value) const {
    if (file_.folded_from.contains(name)) {
      const auto is_parameter = [&](const std::string& origin) { return signature_.parameters.contains(origin); };
      return !is_filled(name) && std::ranges::any_of(origins_of(file_, name), is_parameter);
    }
    // The bias that a batch norm leaves to its convolution has no record, nor has anything in an early release's file.
    return (hides_folding_ || layer_weights_.contains(name)) && looks_trained(name, value);
  }

  /// For a tensor of which the file says nothing.
  bool looks_trained(const std::string& name, const Tensor& value) const {
    if (has_infinity(value)) return false;
    if (!file_.from_pytorch || layer_weights_.contains(name) || name.ends_with("weight")) return true;
    if (is_numbered_value(name) && value.numel() == 1) return false;
    return !is_mask(value) && !is_position_table(value);
  }

  const File& file_;
  ExportSignature signature_;
  Names stored_;
  Names layer_weights_;
  bool hides_folding_ = false;
};

}  // namespace

void classify_initializers(File& file) {
  const InitializerClassifier classifier(file);
  for (const auto& [name, value] : file.initializers) {
    const auto* tensor = std::get_if<Tensor>(&value);
    if (!tensor || !is_floating(tensor->dtype()) || file.uses.contains(name)) continue;
    file.uses[name] = classifier.use_of(name, *tensor);
  }
}

}  // namespace topcell::onnx
