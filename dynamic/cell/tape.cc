#include <topcell/ops/copies.h>

#include "dynamic/cell/tape_state.h"
#include "runtime/graph/tracer.h"
#include "runtime/modes/profile_span.h"
#include "runtime/modes/scopes.h"
#include "runtime/tensor/mapped.h"

namespace topcell {
namespace detail {
namespace {

/// One for each output, in its dtype; undefined where none was given.
PoolVector<Tensor> checked_seeds(const Tensors& outputs, const Tensors& given) {
  if (!given.empty() && given.size() != outputs.size()) {
    op::fail("the numbers of outputs and seeds must match, but are {} and {}", outputs.size(), given.size());
  }
  PoolVector<Tensor> seeds(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs.begin()[i];
    if (given.empty() || !given.begin()[i].defined()) {
      if (output.numel() != 1) {
        op::fail(ErrorKind::shape, "output {}, {}, is not a scalar and has no seed; sum it, or give seeds", i, output);
      }
      if (is_complex(output.dtype()))
        op::fail(ErrorKind::dtype, "output {}, {}, is complex and has no seed; a loss is real", i, output);
      continue;
    }
    const Tensor& seed = given.begin()[i];
    const bool traced = is_placeholder(seed) || is_placeholder(output);
    if (traced ? seed.shape() != output.shape() : !same_sizes(sizes_of(seed), sizes_of(output))) {
      op::fail(ErrorKind::shape, "seed {}, {}, must have the shape of its output, {}", i, seed, output);
    }
    seeds[i] = seed.dtype() == output.dtype() ? resolved(seed) : to(seed, output.dtype());
  }
  return seeds;
}

/// A gradient as a new tensor that shares its elements with no other.
Tensor with_own_elements(Tensor gradient) {
  if (is_sole_holder(gradient)) {
    renew_identity(gradient);
    return gradient;
  }
  if (gradient.body().role != Role::mapped) return clone(gradient);
  Mapping mapping = mapping_of(std::exchange(gradient, {}));
  return mapped(with_own_elements(std::move(mapping.stack)), mapping.level);
}

}  // namespace

// A tape inside a trace has no cell, since its gradient becomes part of that graph. Nor has one inside a transform,
// which must see the ops of its gradient.
TapeState::TapeState(std::shared_ptr<CellState> cell, const Tensors& arguments)
    : Journal(arguments), cell_(thread_state.tracer || thread_state.transform ? nullptr : std::move(cell)) {
  if (Specs specs = cell_ ? cell_->specs() : nullptr) {
    check_arguments(*specs, arguments, cell_->name());
    declarations_.push_back({std::move(specs), 0});
  }
  if (thread_state.tracer) thread_state.tracer->require_identities();
  for (const Substitution* scope = thread_state.substitution; scope; scope = scope->outer()) {
    for (const auto& [original, given, replacement, detached, is_trainable] : scope->stand_ins()->entries) {
      const bool is_in_force = replacements_.try_emplace(original.id(), replacement).second;
      if (is_in_force && !replacement.is_parameter() && (is_trainable || detached.defined())) watch(replacement);
    }
  }
  if (cell_) {
    auto [ops, bytes] = cell_->lend_prepared_ops();
    prepared_ops_ = std::move(ops);
    if (prepared_ops_ && prepared_ops_->begin_step(bytes)) set_runner(prepared_ops_.get());
  }
  // The observer that is opened last sees an op first, and that must be the tape.
  if (CellObserver* cells = cell_ ? cell_observer() : nullptr) {
    observer_ = cells->follow(*this);
    observer_->open();
  }
  open();
}

void TapeState::finish() noexcept {
  close();
  if (observer_) observer_->close();
  if (!prepared_ops_) return;
  set_runner(nullptr);
  prepared_count_ = prepared_ops_->served();
  prepared_ops_->end_step(op_count());
  cell_->take_back(std::move(prepared_ops_));
}

void TapeState::watch_as_read(const Tensor& tensor) {
  const Tensor& read = resolved(tensor);
  if (&read != &tensor) replacements_[tensor.id()] = read;
  watch(read);
}

const Tensor& TapeState::variable_for(const Tensor& source) const {
  const auto replaced = replacements_.find(source.id());
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): as std::min does
  return replaced == replacements_.end() ? source : replaced->second;
}

void TapeState::declare(Specs specs, const Tensors& arguments) {
  mark(declaration_marker, arguments);
  require_whole();
  declarations_.push_back({std::move(specs), static_cast<int32_t>(entries().size()) - 1});
}

Request TapeState::request_for(const Tensors& outputs, const Tensors& wrt, const Tensors& seeds) {
  Request request;
  for (const Tensor& given : outputs) {
    const Tensor& output = resolved(given);
    const size_t i = request.outputs.size();
    if (!tracks(output)) {
      op::fail("output {}, {}, is not tracked: on this tape it depends on no trainable parameter and no watched tensor",
               i, output);
    }
    if (find(output) == IdMap::absent) watch(output);
    request.outputs.push_back({find(output), i < seeds.size() && seeds.begin()[i].defined()});
  }
  request.wrt.reserve(wrt.size());
  for (const Tensor& source : wrt) {
    const Tensor& variable = variable_for(source);
    const int32_t slot = find_tracked(variable);
    if (slot == IdMap::absent && !variable.is_parameter() && (!source.is_parameter() || source.is_trainable())) {
      op::fail("entry {} of wrt, {}, is neither tracked nor a parameter; watch it before its first use",
               request.wrt.size(), source);
    }
    request.wrt.push_back(slot);
    // A gradient that is a placeholder, or is mapped, cannot wait to be made dense.
    if (slot == IdMap::absent || thread_state.tracer || thread_state.transform) continue;
    const NodeInfo& info = slots()[slot].info;
    if (info.kind == NodeInfo::Kind::parameter && info.rank == 2) request.tables.push_back(slot);
  }
  if (!early_views().empty()) require_no_early_view(request, wrt);
  return request;
}

/// The journal lacks the op that made an early view, so a gradient would end at the view and miss its parameter.
void TapeState::require_no_early_view(const Request& request, const Tensors& wrt) const {
  IdMap positions;
  for (int32_t i = 0; i < std::ssize(wrt); ++i) {
    const Tensor& variable = variable_for(wrt.begin()[i]);
    if (request.wrt[i] != IdMap::absent || tracks(variable)) positions.insert(variable.id(), i);
  }
  const PoolVector<uint8_t> leads_to_output = request.slots_leading_to_outputs(*this);
  for (const auto [slot, parameter] : early_views()) {
    const int32_t position = positions.find(parameter);
    if (position == IdMap::absent || !leads_to_output[slot]) continue;
    op::fail(
        "the outputs depend on a view of entry {} of wrt, {}, that was made before this tape opened; make the view "
        "while the tape is open, or detach it to use it as a constant",
        position, wrt[position]);
  }
}

CellState::Selection TapeState::select(const Request& request, bool keep) {
  const auto decide = [&] { return cell_->select(query_for(request)); };
  return observer_ ? observer_->witness(request, keep, decide) : decide();
}

PoolVector<Tensor> TapeState::run_plain(const Request& request, std::span<Tensor> seeds, bool keep) {
  const Pause pause;
  const Unaudited unaudited;
  const bool asks_cell = cell_ && !thread_state.transform;
  CellState::Selection selection =
      asks_cell ? select(request, keep) : CellState::Selection{nullptr, Outcome::interpreted};
  const bool may_be_refused = selection.folding && selection.folding->may_be_refused;
  spent_ = !keep && !may_be_refused;
  PoolVector<Tensor> gradients = selection.folding ? cell_->run_folded(query_for(request), selection, seeds, !spent_)
                                                   : selection.run(*this, request, seeds, keep);
  spent_ = !keep;
  const Outcome outcome = selection.outcome;
  for (Tensor& gradient : gradients) {
    if (gradient.defined()) gradient = with_own_elements(std::move(gradient));
  }
  outcome_ = outcome;
  if (cell_ && outcome > counted_) {
    // A step that gives several gradients is counted once, under the last of their outcomes in the order of `Outcome`.
    const Outcome before = counted_;
    counted_ = outcome;
    cell_->count(before, outcome);
  }
  return gradients;
}

PoolVector<Tensor> TapeState::run_differentiable(const Request& request, std::span<Tensor> seeds) {
  PoolVector<Tensor> gradients = interpret(*this, request, seeds, true, true);
  for (Tensor& gradient : gradients) {
    if (gradient.defined()) gradient = clone(gradient);
  }
  return gradients;
}

Gradients TapeState::gradient(const Tensors& outputs, const Tensors& wrt, const GradientOptions& options) {
  if (spent_) op::fail("this tape has given its gradient; to take another, pass .keep = true to the earlier one");
  if (differentiating_) op::fail("this tape is in the middle of a backward pass");
  require_whole();
  const ProfileSpan span(ProfileSpan::Part::backward, "gradient", cell_ ? cell_->name().c_str() : "");
  const ScopedValue<bool> differentiating(differentiating_, true);
  const OverrideScope true_rules(nullptr);
  const Request request = request_for(outputs, wrt, options.seeds);
  PoolVector<Tensor> seeds = checked_seeds(outputs, options.seeds);
  if (thread_state.audit && !options.differentiable) {
    // The gradients depend on the outputs and seeds through no recorded op, so the audit cannot follow them.
    for (const Tensor& source : join(outputs, options.seeds)) {
      if (source.defined()) thread_state.audit->lose_track_of(resolved(source));
    }
  }
  const Unsubstituted already_resolved;
  if (!options.keep && !options.differentiable) finish();
  PoolVector<Tensor> gradients =
      options.differentiable ? run_differentiable(request, seeds) : run_plain(request, seeds, options.keep);
  if (!options.allow_unreached && std::ranges::none_of(gradients, &Tensor::defined) &&
      std::ranges::any_of(wrt, &Tensor::is_parameter)) {
    op::fail(
        "the outputs depend on none of the parameters in wrt: they belong to another model, were frozen, or were used "
        "only before the tape opened or under a Pause; if zeros are meant, pass .allow_unreached = true");
  }
  return Gradients::of_backward_pass(wrt, std::move(gradients));
}

}  // namespace detail

void detail::declare_to_open_tapes(const Specs& specs, const Tensors& arguments) {
  for_recording_observers([&](Observer& observer) {
    if (auto* tape = dynamic_cast<detail::TapeState*>(&observer)) tape->declare(specs, arguments);
  });
}

Tape::Tape() {
  const op::Call call("Tape", Location{});
  state_ = std::make_unique<detail::TapeState>(nullptr, Tensors());
}

Tape::Tape(const Cell& cell, const Tensors& arguments, Location at) {
  const op::Call call("Tape", at);
  state_ = std::make_unique<detail::TapeState>(cell.body(), arguments);
}

Tape::Tape(Tape&& other) noexcept = default;

Tape& Tape::operator=(Tape&& other) & noexcept {
  Tape dropped(std::move(other));
  std::swap(state_, dropped.state_);
  return *this;
}

Tape::~Tape() {
  // A tape that still records another thread is leaked: that thread may be using it, and no other can unlink it.
  if (state_ && state_->is_open_elsewhere()) {
    static_cast<void>(state_.release());  // NOLINT(bugprone-unused-return-value)
  }
}

detail::TapeState& Tape::state() const {
  if (!state_) op::fail("this tape was moved from");
  if (state_->is_open_elsewhere()) op::fail("this tape is recording another thread; call finish() there first");
  return *state_;
}

void Tape::watch(const Tensors& tensors, Location at) {
  const op::Call call("watch", at);
  if (!state().is_open()) op::fail("this tape has stopped recording");
  for (const Tensor& tensor : tensors) state().watch_as_read(tensor);
}

bool Tape::tracks(const Tensor& tensor) const { return state().tracks(resolved(tensor)); }

Gradients Tape::gradient(const Tensors& outputs, const Tensors& wrt, const GradientOptions& options, Location at) {
  const op::Call call("gradient", at);
  return state().gradient(outputs, wrt, options);
}

void Tape::finish() { state().finish(); }

Outcome Tape::outcome() const { return state().outcome(); }

int64_t Tape::node_count() const { return state().op_count(); }

}  // namespace topcell
