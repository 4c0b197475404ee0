// Inference and lowering: a graph's ordinary run, under a tracer.

#include "runtime/func_graph/evaluation.h"
#include "runtime/func_graph/literals.h"
#include "runtime/func_graph/lowering.h"
#include "runtime/graph/tracer.h"

namespace topcell {
namespace {

using ir::Kind;

/// A tracer whose parameters have the given types. It ignores writes, such as those of running statistics, since they
/// change no type and no gradient.
class TypedTracer final : public Tracer {
 public:
  TypedTracer(SizeEmitter& emitter, const std::vector<Spec>& types) : Tracer(emitter) {
    std::map<std::string, op::Size> symbols;
    for (const Spec& spec : types) {
      if (!spec.has_rank()) op::fail("nothing can be inferred from a type without a rank");
      op::TensorType type{spec.dtype(), {}};
      for (const Spec::Dim& dim : spec.dims()) {
        const bool is_new_symbol = dim.size == unknown && !symbols.contains(dim.symbol);
        op::Size size = is_new_symbol ? emitter.leaf(0, dim.options) : dim.size;
        if (!dim.symbol.empty()) size = symbols.try_emplace(dim.symbol, size).first->second;
        type.shape.push_back(size);
      }
      parameters.push_back(parameter({type}));
    }
  }

  int64_t read_size(op::Size size) override {
    if (size.emitter()) op::fail("reads a size as a number, so the parameters' types must give that size");
    return size.raw();
  }
  void write(const Tensor& /*target*/, const Tensor& /*source*/) override {}

  Tensors parameters;
};

std::vector<Spec> parameter_types(const FuncGraph& graph) {
  std::vector<Spec> types;
  for (const NodeId id : graph.parameters()) {
    ir::locating(graph, id, [&] {
      const FuncGraph::Node& parameter = graph.node(id);
      if (!parameter.type) op::fail("parameter %{} needs a type", ir::name_text(parameter.name));
      types.push_back(*parameter.type);
    });
  }
  return types;
}

}  // namespace

std::vector<Abstract> FuncGraph::infer(const std::vector<Spec>& arguments) const {
  SizeEmitter emitter;
  const TypedTracer tracer(emitter, arguments.empty() ? parameter_types(*this) : arguments);
  std::vector<Abstract> abstracts;
  for (const Tensor& result : ir::Evaluation(*this, true).run(tracer.parameters)) {
    const op::Shape shape = tracer.type_of(result).shape;
    Abstract& abstract = abstracts.emplace_back(Abstract{result.dtype()});
    for (int dim = 0; dim < shape.rank(); ++dim) {
      abstract.shape.push_back(shape[dim].emitter() ? unknown : shape[dim].raw());
    }
  }
  return abstracts;
}

void FuncGraph::annotate() {
  SizeEmitter emitter;
  const TypedTracer tracer(emitter, parameter_types(*this));
  ir::Evaluation evaluation(*this, true);
  evaluation.run(tracer.parameters);
  std::map<int64_t, std::string> names;
  for (const auto& [name, size] : evaluation.symbols()) {
    if (emitter.find(size).emitter()) names.emplace(emitter.find(size).raw(), name);
  }
  for (const NodeId id : nodes()) {
    Node& node = body().at(id);
    const auto* tensor = std::get_if<Tensor>(&evaluation.value(id));
    if (!tensor || (node.kind != Kind::call && node.kind != Kind::item)) continue;
    const op::Shape shape = tracer.type_of(*tensor).shape;
    std::vector<Spec::Dim> dims = node.type ? node.type->dims() : std::vector<Spec::Dim>(shape.rank(), unknown);
    for (int dim = 0; dim < shape.rank(); ++dim) {
      if (dims[dim].size != unknown || !dims[dim].symbol.empty()) continue;
      if (!shape[dim].emitter()) {
        dims[dim] = shape[dim].raw();
      } else if (const auto name = names.find(shape[dim].raw()); name != names.end()) {
        dims[dim] = Symbol(name->second);
      }
    }
    node.type = Spec(tensor->dtype(), std::move(dims));
  }
}

ir::NamedGraph ir::lower(const FuncGraph& signature, const std::function<Tensors(const Tensors&)>& function) {
  const std::vector<Spec> types = parameter_types(signature);
  SizeEmitter emitter;
  TypedTracer tracer(emitter, types);
  NamedGraph lowered{tracer.finish(function(tracer.parameters))};
  for (size_t i = 0; i < types.size(); ++i) {
    lowered.value_names.push_back(signature.node(signature.parameters()[i]).name);
    const SymbolicShape& shape = lowered.graph.shape_of(lowered.graph.parameters[i]);
    // The parameters are the first values, and their symbols are numbered as they appear.
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      const bool is_new_symbol = shape[dim].is_symbol() && shape[dim].symbol() == std::ssize(lowered.symbol_names);
      if (is_new_symbol) lowered.symbol_names.push_back(types[i].dims()[dim].symbol);
    }
  }
  return lowered;
}

}  // namespace topcell
