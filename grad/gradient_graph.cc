#include "grad/gradient_graph.h"

#include "grad/passes/passes.h"
#include "runtime/graph/tracer.h"

namespace topcell {
namespace {

class RuleTracer final : public Tracer {
 public:
  using Tracer::Tracer;

  void read_elements(const Tensor& real) override {
    if (!is_made_inside(real)) require_function("reads an outside tensor on the host");
  }
  void read_role(const Tensor& /*parameter*/) override { require_function("asks whether a parameter is frozen"); }
};

}  // namespace

class GradientGraph::Builder final : public BackwardPass {
 public:
  Builder(GradientGraph& built, Journal& journal, SizeEmitter& emitter, std::span<const op::Size> sizes)
      : BackwardPass(journal, false),
        built_(built),
        sizes_(sizes),
        // What a gradient op requires is checked when it runs, and must not be assumed before.
        only_forward_facts_(emitter.learns, false),
        tracer_(emitter),
        loaded_(journal.slots().size()) {}

  Graph trace(const Request& request) {
    PoolVector<Tensor> seeds;
    for (const auto [slot, has_seed] : request.outputs) {
      seeds.push_back(has_seed ? parameter({Source::seed, static_cast<int32_t>(seeds.size())}, {type_of(slot)})
                               : Tensor());
    }
    PoolVector<Tensor> gradients = run(request, seeds);
    for (const Tensor& gradient : gradients) built_.reached_.push_back(gradient.defined());
    std::erase_if(gradients, [](const Tensor& gradient) { return !gradient.defined(); });
    built_.has_effects_ = tracer_.effect_count() != 0;
    built_.has_stale_numbers_ = tracer_.unrepeatable_deed() != nullptr;
    return tracer_.finish(gradients);
  }

 private:
  op::SizeList sizes_at(int32_t slot) const {
    return sizes_.subspan(journal_.slots()[slot].first_size, journal_.slots()[slot].info.rank);
  }

  op::TensorType type_of(int32_t slot) const { return {journal_.slots()[slot].info.dtype, sizes_at(slot)}; }

  Tensor parameter(Source source, Inferred inferred) {
    built_.sources_.push_back(source);
    return tracer_.parameter(std::move(inferred));
  }

  const Tensor& load(int32_t slot, int32_t node) override {
    static_cast<void>(journal_.saved(slot, node));  // fails if the tensor was not kept, or was written since
    built_.reads_.push_back({slot, node, tracer_.effect_count()});
    if (!loaded_[slot].defined()) loaded_[slot] = parameter({Source::saved, slot}, {type_of(slot)});
    return loaded_[slot];
  }

  void begin_recomputing() override { tracer_.begin_round(); }

  void repeat(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results, int32_t first_result) override {
    detail::execute(op, inputs, results);
    for (int32_t k = 0; k < std::ssize(results); ++k) tracer_.assume_type(results[k], type_of(first_result + k));
  }

  /// One constant or parameter for each distinct shape.
  Tensor shape(int32_t slot) override {
    op::SizeVector sizes;
    sizes_at(slot).append_to(sizes);
    const SymbolicShape key = tracer_.key_of(sizes_at(slot));
    Tensor& shape = shapes_[key];
    if (shape.defined()) return shape;
    if (has_symbols(key)) {
      shape = parameter({Source::shape, slot}, {{int64, {sizes.size()}}, sizes});
      return shape;
    }
    PoolVector<int64_t> numbers;
    for (const SizeOrSymbol dim : key) numbers.push_back(dim.size());
    shape = sizes_tensor(numbers);
    return shape;
  }

  bool fits(const Tensor& gradient, int32_t slot) override { return tracer_.has_shape(gradient, sizes_at(slot)); }

  GradientGraph& built_;
  std::span<const op::Size> sizes_;
  ScopedValue<bool> only_forward_facts_;
  RuleTracer tracer_;
  PoolVector<Tensor> loaded_;
  std::map<SymbolicShape, Tensor> shapes_;
};

GradientGraph::GradientGraph(Journal& journal, const Request& request, SizeEmitter& emitter,
                             std::span<const op::Size> sizes) {
  graph_ = Builder(*this, journal, emitter, sizes).trace(request);
  reads_outside_tensor_ = has_stale_numbers_ || graph_.shares_a_constant();
  lay_out();
}

GradientGraph GradientGraph::optimised() const {
  GradientGraph copy = *this;
  passes::optimise(copy.graph_);
  copy.lay_out();
  copy.is_optimised_ = true;
  return copy;
}

PoolVector<Tensor> GradientGraph::run(Journal& journal, std::span<Tensor> seeds, bool keep, bool may_plan) const {
  // Each call checks that the tensors read up to the next effect are unwritten. The runner calls it after each effect.
  auto check_reads = [&, next = reads_.begin(), effects = 0]() mutable {
    for (; next != reads_.end() && next->effects_before == effects; ++next) journal.saved(next->slot, next->node);
    ++effects;
  };
  check_reads();
  // Taking the tensors lets the runner free or overwrite them, but a check after an effect needs them in the journal.
  const bool takes = !keep && !has_effects_;
  PoolVector<Tensor> arguments;
  arguments.reserve(graph_.values.size());
  for (const auto [kind, index] : sources_) {
    if (kind == Source::saved) {
      arguments.push_back(takes ? journal.take_saved(index) : Tensor(journal.slots()[index].saved));
    } else {
      arguments.push_back(kind == Source::seed ? std::move(seeds[index]) : sizes_tensor(journal.sizes(index)));
    }
  }
  for (int32_t slot = 0; takes && slot < std::ssize(journal.slots()); ++slot) journal.take_saved(slot);

  PoolVector<Tensor> outputs = runner_->run(std::move(arguments), std::ref(check_reads), may_plan && is_optimised_);
  PoolVector<Tensor> gradients(reached_.size());
  for (size_t i = 0, next = 0; i < reached_.size(); ++i) {
    if (reached_[i]) gradients[i] = std::move(outputs[next++]);
  }
  return gradients;
}

void GradientGraph::lay_out() {
  runner_ = std::make_shared<const Runner>(graph_);
  bytes_ = sizeof(*this) + graph_.bytes() + sources_.capacity() * sizeof(Source) + reads_.capacity() * sizeof(Read);
}

}  // namespace topcell
