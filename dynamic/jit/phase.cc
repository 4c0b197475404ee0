#include "dynamic/jit/phase.h"

#include <topcell/random.h>

#include "runtime/ops/primitives.h"
#include "runtime/thread_streams.h"
#include "runtime/tracer.h"

namespace topcell {
namespace {

PoolVector<const Observer*> recording_observers() {
  PoolVector<const Observer*> observers;
  for_recording_observers([&](const Observer& observer) { observers.push_back(&observer); });
  return observers;
}

}  // namespace

class Phase::Trace final : public Tracer {
 public:
  Trace(Phase& phase, SizeEmitter& emitter, Extents example, PoolVector<const Observer*> tapes)
      : Tracer(emitter), phase_(phase), example_(example), tapes_(std::move(tapes)) {}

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

  bool read_recording() override { return phase_.recorded_.emplace(!tapes_.empty()); }

  void write(const Tensor& target, const Tensor& source) override {
    if (target.body().role != Role::buffer) op::fail("a jitted function may write only to a buffer");
    target.mark_written();
    const Pause pause;
    op::write_buffer(target, source);
  }

  std::vector<op::Size> tied;

 private:
  Tensor capture(const Tensor& real) override {
    if (const int32_t known = places_.find(real.id()); known != IdMap::absent) return stand_ins_[known];
    if (real.body().role >= Role::buffer) {
      phase_.captures_.push_back({real, real.body().role, real.dtype(), is_default_generator(real)});
      stand_ins_.push_back(parameter({{real.dtype(), shaped(real)}}));
    } else if (std::ranges::any_of(tapes_, [&](const Observer* tape) { return tape->tracks(real); })) {
      op::fail("a jitted function captures {}, which a tape tracks; pass it as an argument, or it gets no gradient",
               real);
    } else {
      if (is_floating(real.dtype())) phase_.frozen_.push_back(real);
      stand_ins_.push_back(real.numel() == 0 ? real : dense_copy(real));
    }
    places_.insert(real.id(), static_cast<int32_t>(stand_ins_.size()) - 1);
    return stand_ins_.back();
  }

  Phase& phase_;
  Extents example_;
  PoolVector<const Observer*> tapes_;
  IdMap places_;
  PoolVector<Tensor> stand_ins_;
};

Phase::Phase(const Jit::Function& function, const Tensors& arguments, const SizeMaker& make_sizes) {
  SizeEmitter emitter;
  std::vector<op::Size> sizes = make_sizes(emitter);
  const PoolVector<int64_t> example = all_sizes(arguments);
  const ScopedValue<const Substitution*> originals(thread_state.substitution, nullptr);
  Trace trace(*this, emitter, example, recording_observers());
  Tensors parameters;
  std::span<const op::Size> rest = sizes;
  // A tape inside the function must see one tensor that is passed twice as one.
  for (const int32_t first : first_places(arguments)) {
    const Tensor argument = arguments[first];
    const Tensor parameter = trace.parameter({{argument.dtype(), op::SizeList(rest.first(argument.rank()))}});
    parameters.push_back(first < std::ssize(parameters) ? parameters[first] : parameter);
    rest = rest.subspan(argument.rank());
  }
  const Tensors outputs = [&] {
    const op::Call::Suspension suspension;
    return function(parameters);
  }();
  graph_ = std::make_shared<const Graph>(trace.finish(outputs));
  std::erase_if(frozen_, [](const Tensor& tensor) { return tensor.body().references == 1; });
  for (op::Size& size : sizes) size = emitter.find(size);
  sizes.insert(sizes.end(), trace.tied.begin(), trace.tied.end());
  guard_ = ShapeProgram(emitter, sizes);
}

bool Phase::serves(Extents sizes) const {
  const auto holds = [](const Capture& capture) {
    return capture.tensor.body().role == capture.role && capture.tensor.dtype() == capture.dtype;
  };
  if (!std::ranges::all_of(modes_, [](const auto& mode) { return *mode.first == mode.second; })) return false;
  if ((recorded_ && *recorded_ != is_recording()) || std::ranges::any_of(frozen_, is_tracked)) return false;
  PoolVector<int64_t> checked(sizes.begin(), sizes.end());
  checked.insert(checked.end(), tied_sizes_.begin(), tied_sizes_.end());
  return !guard_.first_breach(checked) && std::ranges::all_of(captures_, holds);
}

Tensors Phase::inputs(const Tensors& arguments) const {
  Tensors inputs = arguments;
  for (const Capture& capture : captures_) {
    inputs.push_back(capture.is_default_generator ? default_generator().state_buffer() : capture.tensor);
  }
  return inputs;
}

std::shared_ptr<const Variant> Phase::variant_for(const Tensors& inputs) {
  Variant::Tracked tracked;
  for (const Tensor& input : inputs) tracked.push_back(is_tracked(resolved(input)));
  const auto found = std::ranges::find(variants_, tracked, &Variant::tracked);
  return found != variants_.end() ? *found : variants_.emplace_back(std::make_shared<const Variant>(graph_, tracked));
}

PoolVector<int32_t> first_places(const Tensors& tensors) {
  IdMap seen;
  PoolVector<int32_t> places;
  for (const Tensor& tensor : tensors) {
    if (seen.find(tensor.id()) == IdMap::absent) seen.insert(tensor.id(), static_cast<int32_t>(places.size()));
    places.push_back(seen.find(tensor.id()));
  }
  return places;
}

PoolVector<int64_t> all_sizes(const Tensors& tensors) {
  PoolVector<int64_t> sizes;
  for (const Tensor& tensor : tensors) sizes.insert(sizes.end(), sizes_of(tensor).begin(), sizes_of(tensor).end());
  return sizes;
}

}  // namespace topcell
