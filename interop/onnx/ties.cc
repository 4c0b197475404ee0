#include "interop/onnx/ties.h"

#include <topcell/ops.h>
#include <topcell/scopes.h>

#include <algorithm>

#include "interop/onnx/export_notes.h"

namespace topcell::onnx {
namespace {

std::map<std::string, Tensor> stored_tensors(const File& file) {
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, value] : file.initializers) {
    if (const auto* tensor = std::get_if<Tensor>(&value)) tensors[name] = *tensor;
  }
  return tensors;
}

/// The older exporter names the other tensors of a value by `Identity` nodes.
void separate_named_copies(File& file) {
  const Names outputs(file.outputs.begin(), file.outputs.end());
  std::map<std::string, Tensor> tensors = stored_tensors(file);
  std::erase_if(file.nodes, [&](const StoredNode& node) {
    const bool is_copy = node.op == "Identity" && node.name.starts_with("Identity_") && node.inputs.size() == 1 &&
                         node.outputs.size() == 1 && !node.outputs[0].empty() && !outputs.contains(node.outputs[0]) &&
                         tensors.contains(node.inputs[0]);
    if (!is_copy) return false;
    const Tensor copy = clone(tensors[node.inputs[0]]);
    file.initializers.emplace_back(node.outputs[0], tensors[node.outputs[0]] = copy);
    return true;
  });
}

/// The newer exporter leaves no such node. A merge shows where the nodes of a call read a tensor that it was not given.
class MergeUndoer {
 public:
  MergeUndoer(File& file, const ExportSignature& signature)
      : file_(file), signature_(signature), tensors_(stored_tensors(file)), names_(file) {}

  void run() {
    std::map<std::string_view, Reads> calls;
    for (StoredNode& node : file_.nodes) {
      computed_.insert(node.outputs.begin(), node.outputs.end());
      for (size_t i = 0; i < node.own_inputs(); ++i) {
        const auto tensor = tensors_.find(node.inputs[i]);
        if (tensor == tensors_.end() || !is_floating(tensor->second.dtype())) continue;
        if (!sources_.contains(tensor->first)) sources_[tensor->first] = module_tensors_behind(tensor->first);
        ++read_counts_[tensor->first];
        if (!node.call.empty() && !sources_[tensor->first].empty()) calls[node.call].push_back(&node.inputs[i]);
      }
    }
    for (const auto& [call, reads] : calls) separate(call_arguments(call), reads);
  }

 private:
  /// Inputs of nodes, in order.
  using Reads = std::vector<std::string*>;

  Names module_tensors_behind(const std::string& initializer) const {
    Names origins = origins_of(file_, initializer);
    std::erase_if(origins, [&](const std::string& name) {
      return !signature_.parameters.contains(name) && !signature_.buffers.contains(name);
    });
    return origins;
  }

  void separate(const std::vector<std::string>& arguments, const Reads& reads) {
    std::vector<std::string> missing;  // given to the call, and read by none of its nodes
    Names given, found, seen;
    bool is_vague = false;  // an argument was optimised away, and any tensor may stand for it
    for (const std::string& argument : arguments) {
      const auto target = signature_.targets.find(argument);
      if (target == signature_.targets.end()) {
        is_vague |= !computed_.contains(argument);
      } else if (!target->second.empty() && given.insert(target->second).second) {
        missing.push_back(target->second);
      }
    }
    Reads strays, strays_and_repeats;
    for (std::string* read : reads) {
      const Names& sources = sources_[*read];
      const bool is_given = std::ranges::any_of(sources, [&](const std::string& name) { return given.contains(name); });
      const bool is_repeated = !seen.insert(*read).second;
      if (is_given) found.insert(sources.begin(), sources.end());
      if (!is_given && read_counts_[*read] > 1) strays.push_back(read);
      if (is_given ? is_repeated : read_counts_[*read] > 1) strays_and_repeats.push_back(read);
    }
    std::erase_if(missing, [&](const std::string& name) { return found.contains(name); });

    if (strays_and_repeats.size() == missing.size()) strays = strays_and_repeats;
    for (size_t i = 0; i < strays.size(); ++i) {
      if (strays.size() == missing.size()) {
        *strays[i] = copy_for(missing[i], *strays[i]);
      } else if (!is_vague && missing.empty()) {
        *strays[i] = add_copy(*strays[i], *strays[i], Use::constant);
      } else if (!is_vague && is_trained(*strays[i])) {
        file_.uses[*strays[i]] = Use::merged;
      }
    }
  }

  bool is_trained(const std::string& initializer) {
    return std::ranges::any_of(sources_[initializer],
                               [&](const std::string& name) { return signature_.parameters.contains(name); });
  }

  /// It has the name of the module's tensor, unless the exporter computed it from that.
  std::string copy_for(const std::string& target, const std::string& initializer) {
    std::string& copy = copies_[{target, initializer}];
    if (!copy.empty()) return copy;
    const bool is_folded = file_.folded_from.contains(initializer);
    const Use use = signature_.parameters.contains(target) ? Use::parameter : is_folded ? Use::fixed : Use::buffer;
    return copy = add_copy(is_folded ? initializer : target, initializer, use);
  }

  std::string add_copy(const std::string& wanted, const std::string& initializer, Use use) {
    std::string name = names_.take(wanted);
    file_.initializers.emplace_back(name, clone(tensors_[initializer]));
    file_.uses[name] = use;
    return name;
  }

  File& file_;
  const ExportSignature& signature_;
  std::map<std::string, Tensor> tensors_;
  UniqueNames names_;
  Names computed_;
  std::map<std::string, Names> sources_;
  std::map<std::string, int> read_counts_;
  std::map<std::pair<std::string, std::string>, std::string> copies_;
};

/// A matrix that the exporter computed, and that is the transpose of just one weight, becomes a node again.
void unfold_transposes(File& file, const ExportSignature& signature) {
  const std::map<std::string, Tensor> tensors = stored_tensors(file);
  const auto is_folded = [&](const std::string& name) {
    return name.starts_with("onnx::") || file.folded_from.contains(name);
  };
  // A transpose keeps these two elements. Where they are equal, as among zeros, a match says nothing.
  const auto corners = [](const Tensor& x) {
    if (x.rank() != 2 || x.numel() == 0 || !is_floating(x.dtype())) return std::pair(0.0, 0.0);
    const std::pair both(x(0, 0).item<double>(), x(-1, -1).item<double>());
    return both.first < both.second || both.first > both.second ? both : std::pair(0.0, 0.0);
  };
  std::map<std::pair<double, double>, std::vector<std::string>> weights;
  for (const auto& [name, tensor] : tensors) {
    if (!is_folded(name) && corners(tensor) != std::pair(0.0, 0.0)) weights[corners(tensor)].push_back(name);
  }
  std::vector<StoredNode> transposes;
  std::erase_if(file.initializers, [&](const auto& initializer) {
    const std::string& name = initializer.first;
    if (!is_folded(name) || !tensors.contains(name)) return false;
    const std::vector<std::string>& matches = weights[corners(tensors.at(name))];
    if (matches.size() != 1 || (!signature.targets.empty() && !origins_of(file, name).contains(matches[0])))
      return false;
    const Tensor& weight = tensors.at(matches[0]);
    if (weight.dtype() != tensors.at(name).dtype() || !equal(transpose(weight), tensors.at(name))) return false;
    transposes.push_back({"", "Transpose", {matches[0]}, {name}});
    return true;
  });
  file.nodes.insert(file.nodes.begin(), transposes.begin(), transposes.end());
}

std::string leaf_of(const std::string& name) { return name.substr(name.rfind('.') + 1); }

/// The newer exporter lists every name of a tied weight, but gives each call the same one. Another is then the name
/// that the weight would have in a module which makes such a call.
void find_listed_aliases(File& file, const ExportSignature& signature) {
  Names unused = signature.parameters;
  std::vector<std::pair<const StoredNode*, std::string>> uses;
  for (const auto& [name, value] : file.initializers) unused.erase(name);
  for (const StoredNode& node : file.nodes) {
    for (const std::string& argument : call_arguments(node.call)) {
      const auto target = signature.targets.find(argument);
      if (target == signature.targets.end() || !signature.parameters.contains(target->second)) continue;
      unused.erase(target->second);
      uses.emplace_back(&node, target->second);
    }
  }
  Names embeddings;
  for (const auto& [node, weight] : uses) {
    for (const std::string& module : quoted_names(node->modules)) {
      const std::string alias = (module.empty() ? "" : module + ".") + leaf_of(weight);
      if (!unused.contains(alias)) continue;
      file.aliases[alias] = weight;
      if (node->op == "Gather") embeddings.insert(weight);
    }
  }
  // An encoder and a decoder of the transformers library keep their embedding in a module that is never called.
  for (const std::string& name : unused) {
    if (embeddings.size() == 1 && ("." + name).ends_with(".shared.weight")) file.aliases[name] = *embeddings.begin();
  }
}

/// The module of a node of the older exporter: `blocks.0.dense` for `/blocks/blocks.0/dense_2/Gemm`, where `_2` counts
/// its calls. It is empty for a name of any other form.
std::string module_of(const StoredNode& node, bool keeps_count) {
  std::string path, last;
  for (size_t begin = 1, end = 0; node.name.starts_with('/') && (end = node.name.find('/', begin)) != std::string::npos;
       begin = end + 1) {
    const std::string part = node.name.substr(begin, end - begin);
    path += part.starts_with(last + ".") ? part.substr(last.size()) : "." + part;
    last = part;
  }
  const size_t count = path.find_last_not_of("0123456789");
  if (!keeps_count && count != std::string::npos && count + 1 < path.size() && path[count] == '_') path.resize(count);
  return path.empty() ? path : path.substr(1);
}

/// The older exporter lists no names. A layer's weight is tied if several modules read it, or one inside its own does.
void find_aliases_by_scope(File& file) {
  static const Names layers{"Add", "Conv", "ConvTranspose", "Gather", "Gemm", "MatMul", "Transpose"};
  const std::map<std::string, Tensor> tensors = stored_tensors(file);
  std::map<std::string, std::string> transposed;
  std::map<std::string, Names> readers;
  for (const StoredNode& node : file.nodes) {
    if (node.op == "Transpose" && node.inputs.size() == 1 && node.outputs.size() == 1) {
      transposed[node.outputs[0]] = node.inputs[0];
    }
    if (!layers.contains(node.op) || module_of(node, true).empty()) continue;
    for (const std::string& input : node.inputs) {
      const std::string name = transposed.contains(input) ? transposed[input] : input;
      const std::string leaf = leaf_of(name);
      if (!tensors.contains(name) || (leaf != "weight" && leaf != "bias")) continue;
      readers[name].insert(module_of(node, module_of(node, true) + "." + leaf == name));
    }
  }
  for (const auto& [name, modules] : readers) {
    const std::string leaf = leaf_of(name), owner = name.substr(0, name.size() - leaf.size());
    for (const std::string& module : modules) {
      const bool is_tied = modules.size() > 1 || (!owner.empty() && module.starts_with(owner));
      const std::string alias = std::string(module).append(".").append(leaf);
      if (is_tied && !owner.starts_with(module + ".") && !tensors.contains(alias)) file.aliases[alias] = name;
    }
  }
}

}  // namespace

void restore_ties(File& file) {
  const bool was_saved_here = !file.uses.empty();
  if (!file.from_pytorch || was_saved_here) return;
  const Pause pause;
  const ExportSignature signature(file);
  separate_named_copies(file);
  MergeUndoer(file, signature).run();
  unfold_transposes(file, signature);
  signature.targets.empty() ? find_aliases_by_scope(file) : find_listed_aliases(file, signature);
}

}  // namespace topcell::onnx
