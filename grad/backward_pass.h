#pragma once

#include <functional>
#include <map>

#include "grad/journal.h"
#include "runtime/dispatch/audit.h"
#include "runtime/modes/transform.h"

namespace topcell {

/// Which gradient of a step is wanted, as slots.
struct Request {
  struct Output {
    int32_t slot;
    int32_t has_seed;

    bool operator==(const Output&) const = default;
  };

  PoolVector<Output> outputs;
  PoolVector<int32_t> wrt;  // `IdMap::absent` for a parameter that is frozen or unused
  /// Of an excerpt: the slots that nodes before it read too. Their products go on waiting, so two more tensors follow
  /// the gradients for each: the factors of `transpose(left) · right`, which are undefined if there is no product.
  PoolVector<int32_t> read_earlier = {};
  /// The matrices among `wrt` whose gradients may stay as rows: see Note [Gradients as rows]. If any does, its entry
  /// holds the rows, and a last tensor follows for each of `wrt`: their `int64` positions, undefined for a dense one.
  PoolVector<int32_t> tables = {};

  bool operator==(const Request&) const = default;
  /// For each slot, whether ops that have a gradient lead from it to an output.
  PoolVector<uint8_t> slots_leading_to_outputs(const Journal& journal) const;
};

/// A run of a step's nodes.
struct Stretch {
  int32_t first_node;
  int32_t end_node;
};

/// The stretches whose rules a backward pass does not call itself.
struct Stretches {
  /// In order. None has a node with an effect on its gradient.
  std::span<const Stretch> all = {};
  /// Gives what `BackwardPass::run` would for an excerpt of the journal.
  std::function<PoolVector<Tensor>(Stretch, Journal&, const Request&, std::span<Tensor> seeds)> differentiate = {};
  /// Whether the journal must keep its tensors.
  bool keep = true;
};

/// Walks a journal backwards and calls each op's rule. Cached or not, every gradient comes from this one walk, so the
/// same ops run in the same order. A subclass says what stands for the step's values.
class BackwardPass : public op::GradBuilder {
 public:
  /// Takes a seed for each output. Gives one gradient for each of `wrt`, undefined if it was not reached.
  PoolVector<Tensor> run(const Request& request, std::span<Tensor> seeds, const Stretches& stretches = {});

 protected:
  BackwardPass(Journal& journal, bool differentiable) : journal_(journal), differentiable_(differentiable) {}
  ~BackwardPass() = default;

  /// The tensor that the rule of `node` reads. The reference lasts until that rule returns.
  virtual const Tensor& load(int32_t slot, int32_t node) = 0;
  virtual Tensor shape(int32_t slot) = 0;
  /// Whether `gradient` is known to have the slot's shape.
  virtual bool fits(const Tensor& gradient, int32_t slot) = 0;
  /// Called before the ops of a segment run again.
  virtual void begin_recomputing() {}
  /// Runs an op of a segment again. Its results stand for the slots from `first_result` on.
  virtual void repeat(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results, int32_t first_result) = 0;
  /// No rule will read the slot again.
  virtual void release(int32_t /*slot*/) {}

  Journal& journal_;
  const bool differentiable_;

 private:
  /// What the pass knows of one slot.
  struct Flow {
    Tensor gradient;            // the sum so far
    int32_t first_reader = -1;  // the earliest node to read the slot, whose rule is the last to add to the sum
    bool wanted = false;        // the slot is in `wrt`, or is computed from one that is
    bool is_target = false;     // the slot is in `wrt`
    bool stays_rows = false;    // the slot is in `tables`, and ops only select rows of it
  };
  /// The terms `transpose(left) · right` of a slot's gradient that wait to be computed as one product.
  struct Products {
    Tensors lefts;
    Tensors rights;
  };
  /// The terms of a slot's gradient that stay as rows, in the order in which they are to be added.
  struct Rows {
    PoolVector<Tensor> positions;
    PoolVector<Tensor> values;
    size_t copied = 0;  // how many of the first terms are copies, which no closure can write to
  };
  template <class T>
  using BySlot = std::map<int32_t, T, std::less<>, detail::PoolAllocator<std::pair<const int32_t, T>>>;

  bool wants(Value input) const final;
  void give(Value input, Tensor gradient) final;
  void give_product(Value input, Tensor left, Tensor right) final;
  Tensor take_total(Value input) final;
  int input_count() const final { return input_count_; }
  const Tensor& seed(int k) final;
  bool is_reached(int k) const final { return seeds_.at(k).defined(); }
  void leave_unreached(Value input) final;
  // The fused ops that a rule may use otherwise have no batching rules either.
  bool is_recorded() const final { return differentiable_ || is_mapping(); }
  const Tensor& tensor_at(int position) final;
  Tensor shape_at(int position) final { return shape(slot_at(position)); }
  DType dtype_at(int position) const final { return journal_.slots()[slot_at(position)].info.dtype; }
  int rank_at(int position) const final { return journal_.slots()[slot_at(position)].info.rank; }

  int32_t slot_at(int position) const;
  void find_wanted(const Request& request);
  void differentiate_node();
  void apply_rule(detail::Primitive op);
  void accumulate(int32_t slot, Tensor gradient);
  void multiply_out(int32_t slot);
  void multiply_all_out();

  void keep_rows();
  void add_rows(int32_t slot, Tensor positions, Tensor values);
  void copy_rows();
  void append_rows(const Request& request, PoolVector<Tensor>& gradients);

  PoolVector<int32_t> nodes_to_hand_over(Stretch stretch);
  /// Gives false if the pass must walk the stretch itself.
  bool hand_over(Stretch stretch, const Stretches& stretches);

  const Tensor& read(int32_t slot, int32_t node);
  uint16_t rule_reads(int32_t node) const;
  void recompute(int32_t segment, int32_t asked);

  bool checks_finite_ = false;
  PoolVector<Flow> flows_;
  BySlot<Products> products_;
  BySlot<Rows> rows_;

  Journal::Renumbering renumbering_;  // of the latest excerpt

  // By slot, if the step has segments.
  PoolVector<Tensor> recomputed_;
  PoolVector<uint8_t> leads_to_output_;

  // Of the node whose rule is running.
  int32_t node_ = -1;
  int input_count_ = 0;
  Audit* audit_ = nullptr;
  PoolVector<Tensor> seeds_;
  PoolVector<int32_t> input_slots_;
  PoolVector<uint8_t> owed_;  // a `Debt` for each input
};

/// The uncached gradient. If `differentiable`, the open tapes see its ops. Unless `keep`, it frees what it has read.
PoolVector<Tensor> interpret(Journal& journal, const Request& request, std::span<Tensor> seeds, bool differentiable,
                             bool keep, const Stretches& stretches = {});

}  // namespace topcell
