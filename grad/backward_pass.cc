#include "grad/backward_pass.h"

#include <topcell/creation.h>
#include <topcell/ops/arithmetic.h>
#include <topcell/ops/copies.h>
#include <topcell/ops/slices.h>
#include <topcell/ops/views.h>
#include <topcell/switches.h>

#include "runtime/dispatch/executor.h"
#include "runtime/dispatch/op_table.h"
#include "runtime/ops/picking.h"
#include "runtime/ops/primitives.h"
#include "runtime/tensor/finite_check.h"

namespace topcell {
namespace {

/// Whether the running rule has yet to give an input its gradient.
enum Debt : uint8_t { unwanted, owed, paid };

Tensor joined(const Tensors& pieces) { return pieces.size() == 1 ? pieces[0] : cat(pieces); }

}  // namespace

PoolVector<uint8_t> Request::slots_leading_to_outputs(const Journal& journal) const {
  PoolVector<uint8_t> leads(journal.slots().size());
  for (const Output& output : outputs) leads[output.slot] = true;
  for (auto node = static_cast<int32_t>(journal.entries().size()); node-- > 0;) {
    const DynamicDetectNodeInfo info = journal.info(node);
    const auto results = std::span(leads).subspan(journal.entries()[node].first_result, info.result_count());
    if (!info.definition().gradient || std::ranges::count(results, true) == 0) continue;
    for (int i = 0; i < info.input_count(); ++i) leads[info.input(i).slot] = is_differentiable(info.input(i).dtype);
  }
  return leads;
}

int32_t BackwardPass::slot_at(int position) const {
  if (position < 0 || position >= input_count_ + std::ssize(seeds_)) {
    op::fail("a rule asks for a value that its op lacks");
  }
  return position < input_count_ ? input_slots_[position]
                                 : journal_.entries()[node_].first_result + position - input_count_;
}

bool BackwardPass::wants(Value input) const {
  return input.position() >= 0 && input.position() < input_count_ && owed_[input.position()] != unwanted;
}

const Tensor& BackwardPass::tensor_at(int position) {
  if (!differentiable_) return read(slot_at(position), node_);
  // The audit must not follow a recomputation: what that gives is a value of the step, just as a saved tensor is.
  const Unaudited unaudited;
  const Tensor& tensor = read(slot_at(position), node_);
  if (audit_) audit_->add_source(tensor);
  return tensor;
}

const Tensor& BackwardPass::seed(int k) {
  const int position = input_count_ + k;
  const int32_t slot = slot_at(position);
  if (!seeds_[k].defined()) seeds_[k] = op::expanded_zeros(dtype_at(position), shape(slot));
  return seeds_[k];
}

void BackwardPass::accumulate(int32_t slot, Tensor gradient) {
  Tensor& total = flows_[slot].gradient;
  if (!total.defined()) {
    total = std::move(gradient);
  } else if (const DType dtype = total.dtype(); is_half(dtype)) {
    total = to(to(total, float32) + to(gradient, float32), dtype);
  } else if (differentiable_ || thread_state.tracer || thread_state.transform) {
    total = total + gradient;
  } else {
    const Tensor* terms[] = {&total, &gradient};
    total = run_elementwise(op::add_definition(), op::Inputs(terms), is_sole_holder(total) ? &total : &gradient);
  }
  if (checks_finite_ && node_ >= 0 && !first_non_finite(total).empty()) {
    op::fail("the gradient of {} gives {}", journal_.call_text(node_), first_non_finite(total));
  }
}

void BackwardPass::give(Value input, Tensor gradient) {
  if (!wants(input)) return;
  owed_[input.position()] = paid;
  const int32_t slot = input_slots_[input.position()];
  const DType dtype = journal_.slots()[slot].info.dtype;
  if (!gradient.defined()) gradient = op::expanded_zeros(dtype, shape(slot));
  if (audit_) gradient = audit_->guarded(gradient, gradient);
  // A differentiable pass is recorded, and its path must not depend on sizes. So it fits even a gradient that fits now.
  const bool may_broadcast = input_count_ > 1;
  if ((differentiable_ && may_broadcast) || !fits(gradient, slot)) {
    gradient = op::fit_gradient(gradient, shape(slot), may_broadcast);
  }
  accumulate(slot, gradient.dtype() == dtype ? std::move(gradient) : to(gradient, dtype));
}

Tensor BackwardPass::take_total(Value input) {
  // A differentiable pass may overwrite nothing, and 16-bit gradients are added in float32.
  if (differentiable_ || !wants(input) || is_half(input.dtype())) return {};
  return std::move(flows_[input_slots_[input.position()]].gradient);
}

void BackwardPass::leave_unreached(Value input) {
  if (wants(input)) owed_[input.position()] = paid;
}

void BackwardPass::give_product(Value input, Tensor left, Tensor right) {
  if (!wants(input)) return;
  const int32_t slot = input_slots_[input.position()];
  if (differentiable_ || (flows_[slot].first_reader == node_ && !products_.contains(slot))) {
    return give(input, op::transposed_product(left, right));
  }
  owed_[input.position()] = paid;
  Products& products = products_[slot];
  products.lefts.push_back(std::move(left));
  products.rights.push_back(std::move(right));
  if (flows_[slot].first_reader == node_) multiply_out(slot);
}

/// The sum of `transpose(left) · right` over all pairs is one such product, of the pairs' rows together.
void BackwardPass::multiply_out(int32_t slot) {
  const auto entry = products_.extract(slot);
  if (entry.empty()) return;
  const Tensor left = joined(entry.mapped().lefts);
  const Tensor product = op::transposed_product(left, joined(entry.mapped().rights));
  accumulate(slot, fits(product, slot) ? product : op::fit_gradient(product, shape(slot), false));
}

void BackwardPass::multiply_all_out() {
  while (!products_.empty()) multiply_out(products_.begin()->first);
}

void BackwardPass::find_wanted(const Request& request) {
  flows_.resize(journal_.slots().size());
  for (const int32_t slot : request.wrt) {
    if (slot != IdMap::absent) flows_[slot].wanted = flows_[slot].is_target = true;
  }
  // Node 0 is a marker, so no rule takes itself for the first reader of these.
  for (const int32_t slot : request.read_earlier) flows_[slot].first_reader = 0;
  for (const int32_t slot : request.tables) flows_[slot].stays_rows = !differentiable_;
  for (const Request::Output& output : request.outputs) flows_[output.slot].stays_rows = false;
  for (int32_t node = 0; node < std::ssize(journal_.entries()); ++node) {
    const DynamicDetectNodeInfo info = journal_.info(node);
    if (!info.definition().gradient) continue;
    bool reads_wanted = false;
    for (int i = 0; i < info.input_count(); ++i) {
      Flow& input = flows_[info.input(i).slot];
      reads_wanted |= input.wanted;
      if (input.first_reader < 0) input.first_reader = node;
      if (input.stays_rows) input.stays_rows = op::selects_rows(info.primitive());
    }
    for (int k = 0; k < info.result_count() && reads_wanted; ++k) {
      const int32_t slot = journal_.entries()[node].first_result + k;
      flows_[slot].wanted = journal_.slots()[slot].info.needs_gradient;
    }
  }
}

void BackwardPass::apply_rule(detail::Primitive op) {
  if (!differentiable_ || is_built_in(*op.definition)) return op.definition->gradient(op.attributes, *this);
  Audit audit = Audit::of_backward();
  const ScopedValue<Audit*> of_this_rule(audit_, &audit);
  audit.follow([&] { op.definition->gradient(op.attributes, *this); });
}

void BackwardPass::differentiate_node() {
  const DynamicDetectNodeInfo info = journal_.info(node_);
  const detail::Definition& definition = info.definition();
  // A waiting product would hold on to what the segment has recomputed.
  if (&definition == &Journal::checkpoint_marker) multiply_all_out();
  if (!definition.gradient) return;
  const int32_t first_result = journal_.entries()[node_].first_result;
  bool reached = false;
  seeds_.resize(info.result_count());
  for (int k = 0; k < info.result_count(); ++k) {
    if (!products_.empty()) multiply_out(first_result + k);
    Flow& result = flows_[first_result + k];
    seeds_[k] = result.is_target ? result.gradient : std::move(result.gradient);
    reached |= seeds_[k].defined();
  }

  input_count_ = info.input_count();
  input_slots_.resize(input_count_);
  owed_.resize(input_count_);
  bool any_wanted = false;
  for (int i = 0; i < input_count_ && reached; ++i) {
    input_slots_[i] = info.input(i).slot;
    owed_[i] = flows_[input_slots_[i]].wanted ? owed : unwanted;
    any_wanted |= owed_[i] == owed;
  }
  if (any_wanted && flows_[input_slots_[0]].stays_rows) {
    keep_rows();
  } else if (any_wanted) {
    if (definition.has_effect) {
      // A closure might write to what a waiting product reads, or to waiting rows.
      multiply_all_out();
      copy_rows();
    }
    apply_rule(info.primitive());
    if (const auto debt = std::ranges::find(owed_, owed); debt != owed_.end()) {
      op::fail("{} has no gradient rule for input {} of {}", journal_.call_text(node_), debt - owed_.begin(),
               definition.name);
    }
  }
  for (Tensor& seed : seeds_) seed = {};
}

PoolVector<Tensor> BackwardPass::run(const Request& request, std::span<Tensor> seeds, const Stretches& stretches) {
  const auto last_node = static_cast<int32_t>(journal_.entries().size()) - 1;
  checks_finite_ = checks_finite() && !thread_state.tracer;
  find_wanted(request);
  if (!journal_.segments().empty()) {
    recomputed_.resize(flows_.size());
    leads_to_output_ = request.slots_leading_to_outputs(journal_);
  }
  for (size_t i = 0; i < seeds.size(); ++i) {
    const int32_t slot = request.outputs[i].slot;
    const NodeInfo output = journal_.slots()[slot].info;
    if (!flows_[slot].wanted) continue;
    if (seeds[i].defined()) {
      accumulate(slot, std::move(seeds[i]));
    } else {
      // An output without a seed has one element.
      const Tensor one = scalar(1, {output.dtype});
      accumulate(slot, output.rank == 0 ? one : expand(one, shape(slot)));
    }
  }
  auto unreleased = static_cast<int32_t>(flows_.size());
  auto stretch = stretches.all.rbegin();
  for (node_ = last_node; node_ >= 0; --node_) {
    const bool ends_stretch = stretch != stretches.all.rend() && stretch->end_node == node_ + 1;
    if (ends_stretch && hand_over(*stretch, stretches)) {
      node_ = stretch->first_node;
    } else {
      differentiate_node();
    }
    if (ends_stretch) ++stretch;
    while (unreleased > journal_.entries()[node_].first_result) {
      --unreleased;
      release(unreleased);
      if (!recomputed_.empty()) recomputed_[unreleased] = {};
    }
  }

  PoolVector<Tensor> gradients(request.wrt.size());
  for (const int32_t slot : request.read_earlier) {
    const auto entry = products_.extract(slot);
    gradients.push_back(entry ? joined(entry.mapped().lefts) : Tensor());
    gradients.push_back(entry ? joined(entry.mapped().rights) : Tensor());
  }
  multiply_all_out();
  for (size_t i = 0; i < request.wrt.size(); ++i) {
    if (request.wrt[i] != IdMap::absent) gradients[i] = flows_[request.wrt[i]].gradient;
  }
  if (!rows_.empty()) append_rows(request, gradients);
  return gradients;
}

}  // namespace topcell
