#pragma once

#include <deque>

#include "runtime/graph/graph.h"
#include "runtime/modes/observer.h"
#include "runtime/shapes/operation_builder.h"
#include "runtime/tensor/id_map.h"

namespace topcell {

/// While it lives, this thread's ops do not run: each adds a node to a graph and gives placeholders.
/// So any function on tensors, such as a gradient rule, builds a graph. The tapes that were open see nothing of it.
class detail::Tracer {
 public:
  /// With an `outer` tracer, the traced code may use that one's placeholders, and `capture` is given those too.
  explicit Tracer(SizeEmitter& emitter, Tracer* outer = nullptr)
      : emitter_(emitter), outer_(outer), builder_(emitter) {}
  virtual ~Tracer() = default;

  /// Adds a parameter.
  Tensor parameter(Inferred inferred);
  void emit(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results);
  /// The types that `emit` would give, of which a size may be `from_data`. It adds no node, and learns nothing.
  void infer(detail::Primitive op, op::Inputs inputs, std::span<op::TensorType> types);
  /// Null for a tensor that neither this graph has, nor an outer one.
  const Inferred* find(const Tensor& tensor) const;
  /// The type of any tensor, with each size in its simplest form.
  op::TensorType type_of(const Tensor& tensor) const;
  bool has_shape(const Tensor& tensor, const op::SizeList& shape) const;
  /// Equal for shapes that are known to be equal. A symbol has the number of its expression in the emitter.
  SymbolicShape key_of(const op::SizeList& shape) const;
  /// Tells what is known of a placeholder besides what its op's rule gave.
  void assume_type(const Tensor& placeholder, const op::TensorType& type);
  /// The nodes from here on may repeat earlier ones on purpose.
  void begin_round() { ++round_; }
  Graph finish(std::span<const Tensor> outputs);

  SizeEmitter& emitter() const { return emitter_; }
  /// How many of the nodes so far have an effect.
  int effect_count() const { return effect_count_; }
  /// Whether a `Pause` was opened inside this trace.
  bool is_paused() const { return thread_state.paused_up_to >= serial_; }
  /// What `Tensor::size` gives for a placeholder.
  virtual int64_t read_size(op::Size size);
  /// Is told of each `Mode` that is read.
  virtual void read_mode(const std::shared_ptr<const bool>& /*mode*/) {}
  /// Is told of each real tensor whose elements the host reads.
  virtual void read_elements(const Tensor& /*real*/) {}
  /// Is told of each parameter that the host asks whether it is frozen.
  virtual void read_role(const Tensor& /*parameter*/) {}
  /// Says that the traced code does what no graph can repeat. `deed` completes "The function ...", for a miss.
  void require_function(const char* deed) { unrepeatable_deed_ = deed; }
  /// The latest such deed, or null if there was none.
  const char* unrepeatable_deed() const { return unrepeatable_deed_; }
  /// The traced code would do otherwise if a tensor that it names were another, or if two of them were one.
  void require_identities() { needs_identities_ = true; }
  bool needs_identities() const { return needs_identities_; }
  /// Whether a tape will record the node that runs this graph.
  virtual bool read_recording() { return false; }
  /// What `Tensor::copy_from` does.
  virtual void write(const Tensor& target, const Tensor& source);

 protected:
  /// The tensor that stands for a real one in the graph: itself for a constant, or a placeholder.
  virtual Tensor capture(const Tensor& real, bool /*may_be_sizes*/) { return real; }
  virtual void note_placeholder(const Tensor& /*placeholder*/) {}
  /// Is told of each new node, after its placeholders.
  virtual void note_node(const TypedNode& /*node*/, op::Inputs /*inputs*/) {}
  bool is_made_inside(const Tensor& real) const { return is_made_since(first_id_, real); }

 private:
  ValueId value_of(const Tensor& tensor, bool may_be_sizes = false);
  ValueId add_value(const Tensor& tensor, Inferred inferred);
  bool fold(std::span<Tensor> results);

  SizeEmitter& emitter_;
  Tracer* outer_;
  OperationBuilder builder_;
  Graph graph_;
  std::deque<Inferred, detail::PoolAllocator<Inferred>> inferred_;  // for each value of the graph
  PoolVector<Inferred> results_;
  IdMap values_;
  int effect_count_ = 0;
  uint16_t round_ = 0;
  const char* unrepeatable_deed_ = nullptr;
  bool needs_identities_ = false;
  uint64_t first_id_ = next_id();
  Pause pause_;
  uint64_t serial_ = ++thread_state.last_serial;  // tells a `Pause` inside the trace from one around it
  TracedBy installed_{this};
  TransformedBy no_transforms_{nullptr};
  Unaudited unaudited_;
  OverrideScope no_overrides_{nullptr};  // the graph would outlive the overrides that are open now
};

/// Whether a gradient may later flow through this thread's ops: a tape records them, or the graph that they go into.
inline bool may_be_differentiated() {
  Tracer* tracer = thread_state.tracer;
  return is_recording() || (tracer && !tracer->is_paused() && tracer->read_recording());
}

/// Fails for a placeholder that is used where no trace is open, or a mapped tensor outside its `vmap`.
[[noreturn]] void fail_without_elements(const Tensor& tensor);
/// The tracer that a placeholder belongs to; fails if it has outlived it.
Tracer& tracer_of(const Tensor& placeholder);

}  // namespace topcell
