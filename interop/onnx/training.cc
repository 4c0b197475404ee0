#include "interop/onnx/training.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "interop/onnx/tables.h"

namespace topcell::onnx {
namespace {

using Names = std::set<std::string>;

/// Each piece of `text` that follows `opening`, up to any of `closings`.
Names pieces_of(std::string_view text, char opening, std::string_view closings) {
  Names pieces;
  for (size_t begin = text.find(opening); begin != std::string_view::npos;) {
    const size_t end = std::min(text.find_first_of(closings, begin + 1), text.size());
    pieces.emplace(text.substr(begin + 1, end - begin - 1));
    begin = text.find(opening, end + 1);
  }
  return pieces;
}

Names quoted_in(std::string_view text) { return pieces_of(text, '\'', "'"); }

bool is_numbered_value(std::string_view name) {
  constexpr std::string_view stem = "val_";
  return name.starts_with(stem) && name.find_first_not_of("0123456789", stem.size()) == std::string_view::npos;
}

class InitializerClassifier {
 public:
  explicit InitializerClassifier(const File& file) : file_(file) {
    read_signature();
    for (const File::StoredNode& node : file.nodes) add_node(node);
    Names absent = parameters_;
    for (const auto& [name, value] : file.initializers) absent.erase(name);
    hides_folding_ = !absent.empty() && file.folded_from.empty();
  }

  Use use_of(const std::string& name, const Tensor& value) const {
    if (tensors_.empty()) return looks_trained(name, value) ? Use::parameter : Use::fixed;
    if (buffers_.contains(name)) return Use::buffer;
    if (!parameters_.contains(name) && value.rank() == 0) return Use::constant;
    if (!owes_to_a_parameter(name, value)) return Use::fixed;
    return is_merged(name) ? Use::merged : Use::parameter;
  }

 private:
  /// Its lines are like `b_mask: BUFFER target='mask' persistent=True` and `x: USER_INPUT`.
  void read_signature() {
    if (file_.signature.find(": USER_INPUT") == std::string::npos) return;
    std::istringstream lines(file_.signature);
    for (std::string line; std::getline(lines, line) && line != "# outputs";) {
      Names& targets = tensors_[line.substr(0, line.find(':'))];
      targets = quoted_in(line);
      const bool is_parameter = line.find(": PARAMETER") != std::string::npos;
      (is_parameter ? parameters_ : buffers_).insert(targets.begin(), targets.end());
    }
  }

  void add_node(const File::StoredNode& node) {
    static const Names layers{"Conv", "ConvTranspose", "GRU", "Gemm", "LSTM", "MatMul"};
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      readers_[node.inputs[i]].push_back(&node);
      if (i > 0 && layers.contains(node.op)) layer_weights_.insert(node.inputs[i]);
    }
    computed_.insert(node.outputs.begin(), node.outputs.end());
  }

  /// An initializer's name, and those of the values that the exporter computed it from.
  Names origins_of(const std::string& name) const {
    const auto record = file_.folded_from.find(name);
    Names origins = record == file_.folded_from.end() ? Names() : quoted_in(record->second);
    origins.insert(name);
    return origins;
  }

  bool owes_to_a_parameter(const std::string& name, const Tensor& value) const {
    if (parameters_.contains(name)) return true;
    if (file_.folded_from.contains(name)) {
      // A value is named after its call, and `ones_like` and its kin take only the shape of a parameter.
      const bool is_filled = name.find("_like") != std::string::npos;
      const auto is_parameter = [&](const std::string& origin) { return parameters_.contains(origin); };
      return !is_filled && std::ranges::any_of(origins_of(name), is_parameter);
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

  /// The exporter stores equal tensors once. That shows in a node which reads one that its call was not given.
  bool is_merged(const std::string& name) const {
    const auto readers = readers_.find(name);
    if (readers == readers_.end() || readers->second.size() < 2) return false;
    const Names origins = origins_of(name);
    const auto is_origin = [&](const std::string& target) { return origins.contains(target); };
    const auto may_stand_for_it = [&](const std::string& argument) {
      const auto targets = tensors_.find(argument);
      if (targets == tensors_.end()) return !computed_.contains(argument);
      return std::ranges::any_of(targets->second, is_origin);
    };
    return std::ranges::any_of(readers->second, [&](const File::StoredNode* reader) {
      const size_t arguments = reader->call.find("(args = ");
      if (arguments == std::string::npos) return false;
      return std::ranges::none_of(pieces_of(reader->call.substr(arguments), '%', ",)]}"), may_stand_for_it);
    });
  }

  const File& file_;
  std::map<std::string, Names> tensors_;  // for each argument of the exported function, the module's name of it if any
  Names parameters_;
  Names buffers_;
  Names layer_weights_;
  Names computed_;
  std::map<std::string, std::vector<const File::StoredNode*>> readers_;
  bool hides_folding_ = false;
};

}  // namespace

void classify_initializers(File& file) {
  const InitializerClassifier classifier(file);
  for (const auto& [name, value] : file.initializers) {
    const auto* tensor = std::get_if<Tensor>(&value);
    if (tensor && is_floating(tensor->dtype())) file.uses[name] = classifier.use_of(name, *tensor);
  }
}

}  // namespace topcell::onnx
