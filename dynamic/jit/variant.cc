#include "dynamic/jit/variant.h"

#include <topcell/ops/copies.h>
#include <topcell/ops/views.h>

#include "dynamic/jit/viewed_input.h"
#include "grad/passes/passes.h"
#include "runtime/graph/run_as_ops.h"
#include "runtime/host/writes.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/host_memory.h"

namespace topcell {
namespace {

constexpr int32_t nowhere = -1;
constinit std::atomic<int64_t> variants_made{0};

bool is_write(const TypedNode& node) { return node.definition == &op::write_definition(); }

/// A node such as a random draw, whose results a repeated pass takes from the first.
bool happens_once(const TypedNode& node) {
  return node.definition->has_effect && !is_write(node) && (node.paused || !node.definition->gradient);
}

int32_t append(Tensors& list, Tensor tensor) {
  list.push_back(std::move(tensor));
  return static_cast<int32_t>(list.size()) - 1;
}

/// For each parameter, itself and the values that may be views of it.
std::map<ValueId, std::vector<ValueId>> views_of_parameters(const Graph& graph) {
  std::map<ValueId, std::vector<ValueId>> views;
  std::vector<ValueId> base(graph.values.size(), nowhere);
  for (const ValueId parameter : graph.parameters) {
    base[parameter] = parameter;
    views[parameter] = {parameter};
  }
  for (const TypedNode& node : graph.nodes) {
    for (ValueId value = node.first_result; value < node.first_result + node.result_count; ++value) {
      const std::optional<size_t> viewed = viewed_input(node, value - node.first_result);
      if (!viewed || base[node.inputs[*viewed]] == nowhere) continue;
      base[value] = base[node.inputs[*viewed]];
      views[base[value]].push_back(value);
    }
  }
  return views;
}

}  // namespace

Variant::Variant(std::shared_ptr<const Graph> graph, Tracked tracked)
    : serial_(++variants_made), graph_(std::move(graph)), tracked_(std::move(tracked)) {
  Graph forward = *graph_;
  if (std::ranges::count(tracked_, 1) != 0) {
    const Unsubstituted originals;
    Tracer tracer(emitter_);
    Tensors residuals;
    const Tensors outputs = record_forward(parameters_like(*graph_, tracer), residuals);
    keep_for_gradients(tracer, residuals);
    forward = tracer.finish(join(outputs, residuals));
  }
  passes::optimise(forward);
  forward_ = std::make_unique<Runner>(forward);
  fixed_bytes_ = sizeof(*this) + emitter_.bytes() + sizes_.capacity() * sizeof(op::Size);
  // Each slot has a placeholder too.
  if (journal_) {
    fixed_bytes_ += journal_->path().size_bytes() + journal_->slots().size() * (sizeof(Journal::Slot) + sizeof(Body));
  }
}

size_t Variant::bytes() const {
  const std::lock_guard lock(growth_mutex_);
  size_t total = fixed_bytes_ + forward_->bytes();
  for (const Backward& backward : backwards_) total += backward.graph.bytes();
  return total;
}

Tensors Variant::record_forward(const Tensors& inputs, Tensors& residuals) {
  for (const TypedNode& node : graph_->nodes) {
    if (!is_write(node)) continue;
    const size_t input = std::ranges::lower_bound(graph_->parameters, node.inputs[0]) - graph_->parameters.begin();
    repeated_at_.emplace_back(node.inputs[0], append(residuals, clone(inputs[input])));
  }
  journal_ = std::make_unique<Journal>(inputs);
  journal_->open();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (tracked_[i]) journal_->watch(inputs[i]);
    input_slots_.push_back(journal_->find(inputs[i]));
  }
  const auto views = views_of_parameters(*graph_);
  const Tensors outputs = run_as_ops(*graph_, inputs, [&](const TypedNode& node, std::span<Tensor> values) {
    if (is_write(node)) {
      require_untracked_source(values[node.inputs[1]]);
      // A rule that reads the buffer's old elements, even through a view, must fail.
      for (const ValueId view : views.at(node.inputs[0])) values[view].mark_written();
    }
    if (!happens_once(node)) return false;
    const Pause pause;
    execute(node, values);
    for (ValueId value = node.first_result; value < node.first_result + node.result_count; ++value) {
      repeated_at_.emplace_back(value, append(residuals, values[value]));
    }
    return true;
  });
  journal_->mark(Journal::watch_marker, outputs);
  journal_->close();
  journal_->require_whole();
  for (const Tensor& output : outputs) output_slots_.push_back(journal_->find(output));
  return outputs;
}

void Variant::keep_for_gradients(const Tracer& tracer, Tensors& residuals) {
  std::map<SymbolicShape, int32_t> shapes;
  for (const Journal::Slot& slot : journal_->slots()) {
    saved_at_.push_back(slot.is_kept() ? append(residuals, slot.saved) : nowhere);
    const Extents real = journal_->sizes(slot.info.slot);
    const op::Shape shape =
        slot.saved.defined() ? tracer.type_of(slot.saved).shape : op::Shape({real.data(), std::ssize(real)});
    for (int dim = 0; dim < shape.rank(); ++dim) sizes_.push_back(shape[dim]);
    const auto [entry, is_new] = shapes.try_emplace(tracer.key_of(shape), nowhere);
    if (is_new && has_symbols(entry->first)) {
      entry->second = append(residuals, shape_of(slot.saved));
    }
    shape_at_.push_back(entry->second);
  }
}

PoolVector<Tensor> Variant::forward(op::Inputs inputs, Residuals& residuals) const {
  PoolVector<Tensor> arguments;
  for (size_t i = 0; i < inputs.size(); ++i) arguments.push_back(inputs[i]);
  PoolVector<Tensor> outputs = forward_->run(std::move(arguments));
  const auto first_residual = outputs.begin() + std::ssize(graph_->outputs);
  residuals.tensors.assign(std::make_move_iterator(first_residual), std::make_move_iterator(outputs.end()));
  outputs.erase(first_residual, outputs.end());
  residuals.versions.reserve(residuals.tensors.size());
  for (Tensor& residual : residuals.tensors) {
    if (may_change_unseen(residual)) residual = compact_copy(residual);
    residuals.versions.push_back(version_of(residual));
  }
  for (Tensor& output : outputs) {
    if (!is_sole_holder(output)) output = dense_copy(output);
  }
  return outputs;
}

const Variant::Backward& Variant::backward_for(std::span<uint8_t> reached, std::span<const uint8_t> wanted) const {
  Request request;
  for (size_t k = 0; k < reached.size(); ++k) {
    reached[k] &= journal_->slots()[output_slots_[k]].info.needs_gradient;
    if (reached[k]) request.outputs.push_back({output_slots_[k], 1});
  }
  for (size_t i = 0; i < wanted.size(); ++i) request.wrt.push_back(wanted[i] ? input_slots_[i] : IdMap::absent);
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(backwards_, request, &Backward::request);
  if (found != backwards_.end()) return *found;
  const GradientGraph graph(*journal_, request, emitter_, sizes_);
  if (graph.has_stale_numbers()) {
    op::fail("in a jitted function, a gradient rule reads an outside tensor on the host; make it an input of the op");
  }
  Backward built{request, graph.reads_outside_tensor() ? graph : graph.optimised()};
  const std::lock_guard growing(growth_mutex_);
  backwards_.push_back(std::move(built));
  return backwards_.back();
}

PoolVector<Tensor> Variant::backward(const Backward& backward, const Residuals& residuals, op::Inputs seeds) const {
  const std::span<const GradientGraph::Source> sources = backward.graph.sources();
  const auto check_versions = [&] {
    for (const auto [kind, slot] : sources) {
      if (kind != GradientGraph::Source::saved) continue;
      const Tensor& saved = residuals.tensors[saved_at_[slot]];
      if (!is_unchanged(saved, residuals.versions[saved_at_[slot]])) {
        require_no_write_access(saved, "a jitted function");
        op::fail("a jitted function needs a {} that was written after the call; write later, or pass a clone", saved);
      }
    }
  };
  check_versions();
  PoolVector<Tensor> arguments;
  arguments.reserve(sources.size());
  for (const auto [kind, index] : sources) {
    using enum GradientGraph::Source::Kind;
    const std::vector<int32_t>& positions = kind == saved ? saved_at_ : shape_at_;
    arguments.push_back(kind == seed ? seeds[index] : residuals.tensors[positions[index]]);
  }
  return backward.graph.runner().run(std::move(arguments), std::cref(check_versions));
}

bool Variant::writes(size_t input) const {
  return std::ranges::count(repeated_at_, graph_->parameters[input], &std::pair<ValueId, int32_t>::first) != 0;
}

Tensors Variant::repeat(const Tensors& inputs, const Residuals& residuals) const {
  PoolVector<Tensor> arguments(inputs.begin(), inputs.end());
  PoolVector<Tensor> first_time(graph_->values.size());
  for (const auto& [value, position] : repeated_at_) first_time[value] = residuals.tensors[position];
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (first_time[graph_->parameters[i]].defined()) arguments[i] = dense_copy(first_time[graph_->parameters[i]]);
  }
  return run_as_ops(*graph_, arguments, [&](const TypedNode& node, std::span<Tensor> values) {
    if (happens_once(node)) std::copy_n(&first_time[node.first_result], node.result_count, &values[node.first_result]);
    return happens_once(node);
  });
}

}  // namespace topcell
