// Makes a `Phase`: traces the function, and sorts out the real tensors that it has met.

#include <topcell/ops/copies.h>
#include <topcell/random.h>

#include <map>

#include "dynamic/jit/phase.h"
#include "dynamic/jit/viewed_input.h"
#include "runtime/graph/tracer.h"
#include "runtime/host/thread_streams.h"
#include "runtime/modes/promotion.h"
#include "runtime/ops/primitives.h"

namespace topcell {
namespace {

PoolVector<const Observer*> recording_observers() {
  PoolVector<const Observer*> observers;
  for_recording_observers([&](const Observer& observer) { observers.push_back(&observer); });
  return observers;
}

[[noreturn]] void fail_for_assignment() {
  op::fail(
      "a jitted function assigns to a tensor outside it, which later calls would not do; return the value, or write it "
      "into a buffer with copy_from");
}

}  // namespace

class PhaseTracer final : public Tracer {
 public:
  PhaseTracer(Phase& phase, SizeEmitter& emitter, Extents example, PoolVector<const Observer*> tapes,
              bool integers_vary)
      : Tracer(emitter), phase_(phase), example_(example), tapes_(std::move(tapes)), integers_vary_(integers_vary) {}

  int64_t read_size(op::Size size) override {
    if (!size.emitter()) return size.raw();
    if (emitter().is_opaque(size)) {
      op::fail("a size that depends on elements cannot be read as a number while a function is traced; use size_of");
    }
    tied.push_back(size);
    phase_.tied_sizes_.push_back(ShapeProgram::value_of(size, example_));
    emitter().assume_same(size, phase_.tied_sizes_.back());
    return phase_.tied_sizes_.back();
  }

  void read_mode(const std::shared_ptr<const bool>& mode) override {
    if (phase_.modes_.empty() || phase_.modes_.back().first != mode) phase_.modes_.emplace_back(mode, *mode);
  }

  bool read_recording() override { return phase_.had_tape_.emplace(!tapes_.empty()); }

  void read_elements(const Tensor& real) override {
    Met& met = meet(real);
    if (!met.elements.defined()) met.elements = dense_copy(real);
  }

  void read_role(const Tensor& parameter) override {
    capture(parameter, false);
    require_identities();
  }

  void write(const Tensor& target, const Tensor& source) override {
    if (target.body().role != Role::buffer) op::fail("a jitted function may write only to a buffer");
    target.mark_written();
    // A placeholder has a version of its own, by which a tape inside the function must notice the write.
    for (const size_t view : views_of_buffer_[target.id()]) placeholders_[view].mark_written();
    meet(target).is_written = true;
    require_identities();
    // Each call refuses a source that its tapes track, as `copy_from` does unless it is paused.
    const Tensor written = is_paused() ? detach(source) : source;
    const Pause pause;
    op::write_buffer(target, written);
  }

  Graph run(const Jit::Function& function, const Tensors& arguments, std::span<const op::Size> sizes) {
    Tensors parameters;
    // A tape inside the function must see one tensor that is passed twice as one.
    for (const Tensor& argument : arguments) {
      const size_t first = phase_.signature_.first_alias(parameters.size());
      const Tensor made = parameter({{argument.dtype(), op::SizeList(sizes.first(argument.rank()))}});
      if (stands_for_number(argument)) thread_state.numbers->add(made);
      parameters.push_back(first < parameters.size() ? parameters[first] : made);
      sizes = sizes.subspan(argument.rank());
    }
    Tensors outputs;
    try {
      const op::Call::Suspension suspension;
      // Another thread may set the default meanwhile.
      const DefaultDType of_the_phase(phase_.signature_.default_dtype());
      outputs = function(parameters);
    } catch (...) {
      // The error may come of what the trace has left undone. A host may have passed it on as one of its own.
      if (!unrepeatable_deed()) throw;
    }
    return finish(outputs);
  }

  /// Fills in the phase. The function's variables are gone by now, so reference counts show which tensors outlive it.
  void settle(Graph graph) {
    const Untraced ended;
    for (Met& met : met_) met.stand_in = {};
    if (unrepeatable_deed()) throw Phase::NeedsFunction(unrepeatable_deed());
    if (writes_under_two_names()) throw Phase::NeedsFunction("writes a buffer that it also knows as another tensor");
    if (has_leaked_placeholder()) {
      graph = {};  // if its closures were the only holders, they need the values of each call
      if (has_leaked_placeholder()) fail_for_assignment();
      throw Phase::NeedsFunction("makes a closure that captures one of its values");
    }
    phase_.graph_ = std::make_shared<const Graph>(std::move(graph));
    phase_.captures_.resize(input_count_);
    if (needs_identities()) phase_.captured_storage_.emplace();
    for (const Met& met : met_) settle(met);
  }

  std::vector<op::Size> tied;

 private:
  /// A real tensor that the function has used.
  struct Met {
    Tensor real;
    Tensor stand_in = {};  // in the graph
    Tensor elements = {};  // a copy, if the graph relies on them
    int32_t input = -1;    // its position among the captures, if it is read at each call
    bool is_operand = false;
    bool is_written = false;
  };

  /// The function may have ended a tape that was open around it, so only those that are still open are asked.
  bool is_tracked_outside(const Tensor& real) const {
    for (const Observer* tape = thread_state.observers; tape; tape = tape->outer()) {
      if (std::ranges::count(tapes_, tape) != 0 && tape->tracks(real)) return true;
    }
    return false;
  }

  Met& meet(const Tensor& real) {
    if (positions_.find(real.id()) == IdMap::absent) {
      met_.push_back({real});
      positions_.insert(real.id(), static_cast<int32_t>(met_.size()) - 1);
    }
    return met_[positions_.find(real.id())];
  }

  Tensor capture(const Tensor& real, bool may_be_sizes) override {
    if (lacks_elements(real)) fail_without_elements(real);
    const bool is_state = real.body().role >= Role::buffer;
    if (!is_state && is_tracked_outside(real)) {
      op::fail("a jitted function captures {}, which a tape tracks; pass it as an argument, or it gets no gradient",
               real);
    }
    if (!is_state && real.numel() == 0) return real;
    Met& met = meet(real);
    if (met.is_operand) return met.stand_in;
    met.is_operand = true;
    if (!is_state && (is_made_inside(real) || (may_be_sizes && !integers_vary_ && Inferred::of(real).values))) {
      met.elements = dense_copy(real);
      met.stand_in = met.elements;
    } else {
      met.input = input_count_++;
      met.stand_in = parameter({{real.dtype(), shaped(real)}});
    }
    return met.stand_in;
  }

  void note_placeholder(const Tensor& placeholder) override { placeholders_.push_back(placeholder); }

  void note_node(const TypedNode& node, op::Inputs inputs) override {
    for (int32_t result = 0; result < node.result_count; ++result) {
      const std::optional<size_t> viewed = viewed_input(node, result);
      if (!viewed) continue;
      const Tensor& base = inputs[*viewed];
      const auto known = buffer_behind_.find(base.id());
      if (known == buffer_behind_.end() && base.body().role != Role::buffer) continue;
      const uint64_t buffer = known != buffer_behind_.end() ? known->second : base.id();
      const size_t view = placeholders_.size() - node.result_count + result;
      buffer_behind_[placeholders_[view].id()] = buffer;
      views_of_buffer_[buffer].push_back(view);
    }
  }

  bool has_leaked_placeholder() const {
    return std::ranges::any_of(placeholders_, [](const Tensor& tensor) { return tensor.body().references != 1; });
  }

  bool writes_under_two_names() const {
    std::map<const Body*, int> names;
    for (const Met& met : met_) ++names[met.real.body().owner];
    return std::ranges::any_of(met_,
                               [&](const Met& met) { return met.is_written && names[met.real.body().owner] > 1; });
  }

  void settle(const Met& met) {
    const Body& body = met.real.body();
    const bool is_new = is_made_inside(met.real);
    const bool is_abandoned = body.references == 1;
    if (is_abandoned && !is_new) fail_for_assignment();
    const bool is_local = is_abandoned && body.owner->references == 1;
    if (met.input >= 0) {
      const bool is_default = is_default_generator(met.real);
      const bool is_buffer = body.role == Role::buffer;
      phase_.captures_[met.input] = {met.real, body.role, body.dtype, is_default, is_local && is_buffer};
      phase_.has_new_state_ |= is_new && is_buffer && !is_abandoned && !is_default;
    }
    if (is_local) return;
    if (met.elements.defined()) phase_.constants_.push_back({met.real, met.elements});
    if (met.is_operand && body.role < Role::buffer && is_differentiable(body.dtype))
      phase_.untracked_.push_back(met.real);
    if (phase_.captured_storage_) phase_.captured_storage_->insert(body.owner->id, 0);
  }

  Phase& phase_;
  Extents example_;
  PoolVector<const Observer*> tapes_;
  bool integers_vary_;
  IdMap positions_;
  PoolVector<Met> met_;
  int32_t input_count_ = 0;
  PoolVector<Tensor> placeholders_;
  std::map<uint64_t, uint64_t> buffer_behind_;  // its id, by that of a placeholder which may be a view of it
  std::map<uint64_t, std::vector<size_t>> views_of_buffer_;  // their positions in `placeholders_`
};

Phase::Phase(const Jit::Function& function, const Tensors& arguments, const CallSignature& signature,
             const SizeMaker& make_sizes, bool integers_vary)
    : signature_(signature) {
  SizeEmitter emitter;
  std::vector<op::Size> sizes = make_sizes(emitter);
  const PoolVector<int64_t> example = all_sizes(arguments);
  const Unsubstituted originals;
  PhaseTracer tracer(*this, emitter, example, recording_observers(), integers_vary);
  tracer.settle(tracer.run(function, arguments, sizes));
  for (op::Size& size : sizes) size = emitter.find(size);
  for (size_t i = 0; i < arguments.size(); ++i) argument_types_.push_back(signature.type_text(i, sizes));
  sizes.insert(sizes.end(), tracer.tied.begin(), tracer.tied.end());
  guard_ = ShapeProgram(emitter, sizes);

  bytes_without_variants_ = sizeof(*this) + graph_->bytes() + guard_.bytes() + captures_.capacity() * sizeof(Capture);
  for (const Constant& constant : constants_) bytes_without_variants_ += constant.elements.body().block_bytes;
}

}  // namespace topcell
