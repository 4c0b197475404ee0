#include <topcell/jit.h>
#include <topcell/ops/copies.h>
#include <topcell/switches.h>

#include <map>

#include "dynamic/dynamic_shape.h"
#include "dynamic/jit/graph_node.h"
#include "dynamic/jit/phase.h"
#include "runtime/profiler/span.h"
#include "runtime/replay.h"

namespace topcell {
namespace {

// A function that ties its phases to sizes may meet any number of them.
constexpr size_t most_phases = 256;

/// The sizes that a phase is traced for: each a number, or a negative one that the sizes which are equal share.
struct Pattern {
  Width width = Width::fixed;
  std::vector<int64_t> sizes;

  bool fits(Extents actual) const {
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (actual[i] != (sizes[i] < 0 ? actual[~sizes[i]] : sizes[i])) return false;
    }
    return true;
  }

  /// Static, then unknown where sizes differed, then general. A symbol is the complement of its first place.
  Pattern widened(Extents actual, Width least = Width::unknown) const {
    Pattern wider{std::max(least, width == Width::fixed ? Width::unknown : Width::general), {}};
    std::map<std::pair<int64_t, int64_t>, int64_t> changes;
    for (int64_t i = 0; i < std::ssize(sizes); ++i) {
      const int64_t seen =
          sizes[i] == actual[i] ? sizes[i] : changes.try_emplace({sizes[i], actual[i]}, ~i).first->second;
      wider.sizes.push_back(wider.width == Width::general ? ~i : seen);
    }
    return wider;
  }

  std::vector<op::Size> symbols(SizeEmitter& emitter) const {
    std::vector<op::Size> made;
    made.reserve(sizes.size());
    for (const int64_t size : sizes) {
      made.push_back(size >= 0 ? size : ~size == std::ssize(made) ? emitter.leaf(~size) : made[~size]);
    }
    return made;
  }
};

std::vector<op::Size> declared_symbols(const std::vector<Spec>& specs, const Tensors& arguments, SizeEmitter& emitter) {
  DeclaredSizes declared(emitter);
  std::vector<op::Size> made;
  for (size_t i = 0; i < specs.size(); ++i) {
    for (int dim = 0; dim < arguments[i].rank(); ++dim) {
      const std::optional<op::Size> size = declared.size(specs[i], dim, std::ssize(made));
      made.push_back(size ? *size : emitter.leaf(std::ssize(made)));
    }
  }
  return made;
}

bool is_in_checkpoint() {
  bool is_inside = false;
  for_recording_tapes([&](const Record& record) { is_inside |= record.checkpoints().is_open(); });
  return is_inside;
}

/// As one node, the graph would keep all that its gradient reads, and a checkpoint could drop none of it.
Tensors run_op_by_op(const Graph& graph, const Tensors& inputs) {
  Tensors outputs;
  for (const Tensor& output : replay(graph, inputs)) outputs.push_back(is_sole_holder(output) ? output : clone(output));
  return outputs;
}

}  // namespace

class detail::JitState {
 public:
  explicit JitState(std::string_view name) : name(name) {}

  Tensors run(const Tensors& arguments, Ints signature, const Jit::Function& function) {
    for (const Tensor& argument : arguments) {
      if (is_placeholder(argument)) tracer_of(argument);
      signature.push_back(static_cast<int64_t>(argument.dtype()) << 8 | argument.rank());
    }
    for (const int32_t place : first_places(arguments)) signature.push_back(place);
    std::unique_lock lock(mutex);
    if (specs) check_arguments(*specs, arguments, name);
    // A graph from before an override would hide it, and one traced under it would keep it.
    Phase* phase = thread_state.overrides || needs_function_ ? nullptr : phase_for(signature, arguments, function);
    const Specs declared = specs;
    const auto unlock_and_declare = [&] {
      lock.unlock();
      if (declared) declare_to_open_tapes(declared, arguments);
    };
    if (!phase || phase->needs_function(arguments)) {
      unlock_and_declare();
      const op::Call::Suspension suspension;
      return function(arguments);
    }
    const Tensors inputs = phase->inputs(arguments);
    if (is_in_checkpoint()) {
      const std::shared_ptr<const Graph> graph = phase->graph();
      unlock_and_declare();
      return run_op_by_op(*graph, inputs);
    }
    const std::shared_ptr<const Variant> variant = phase->variant_for(inputs);
    unlock_and_declare();
    return call_variant(variant, inputs);
  }

  void forget() {
    phases_.clear();
    needs_function_ = false;
    integers_vary_ = false;
  }

  const std::string name;
  std::mutex mutex;
  Specs specs;
  int64_t traces = 0;

 private:
  struct Entry {
    Ints signature;  // the grouping, dtypes, ranks and aliasing
    Pattern pattern;
    Phase phase;
  };

  Pattern pattern_for(const Ints& signature, Extents sizes) const {
    const Pattern* widest = nullptr;
    for (const Entry& entry : phases_) {
      if (entry.signature == signature && (!widest || entry.pattern.width > widest->width)) widest = &entry.pattern;
    }
    const Pattern exact{Width::fixed, {sizes.begin(), sizes.end()}};
    if (widest) return widest->fits(sizes) ? *widest : widest->widened(sizes);
    return auto_dynamic() == AutoDynamic::off ? exact : exact.widened(sizes, Width::general);
  }

  /// Once something that the function captures has changed, its integers are taken as unknown, if it can do without.
  Phase trace(const Jit::Function& function, const Tensors& arguments, const Phase::SizeMaker& make_sizes) const {
    try {
      return {function, arguments, make_sizes, integers_vary_};
    } catch (const Error&) {
      if (!integers_vary_) throw;
    }
    return {function, arguments, make_sizes, false};
  }

  /// Null if the function turns out to be one that no graph can stand for.
  Phase* phase_for(const Ints& signature, const Tensors& arguments, const Jit::Function& function) try {
    const PoolVector<int64_t> sizes = all_sizes(arguments);
    for (auto entry = phases_.begin(); entry != phases_.end(); ++entry) {
      if (entry->signature != signature || !entry->phase.serves(sizes)) continue;
      if (entry->phase.is_stale()) {
        integers_vary_ = true;
        phases_.erase(entry);
        break;
      }
      phases_.splice(phases_.begin(), phases_, entry);
      return &entry->phase;
    }
    const ProfileSpan span(ProfileSpan::Part::cache, "trace", name.c_str());
    const Pattern pattern = pattern_for(signature, sizes);
    const auto symbols = [&](SizeEmitter& emitter) {
      return specs ? declared_symbols(*specs, arguments, emitter) : pattern.symbols(emitter);
    };
    Phase phase = trace(function, arguments, symbols);
    if (!phase.serves(sizes)) {
      // The ops need sizes to be equal that are not. On numbers, the op in question says so itself.
      const auto numbers = [&](SizeEmitter&) { return std::vector<op::Size>(sizes.begin(), sizes.end()); };
      phase = trace(function, arguments, numbers);
    }
    ++traces;
    phases_.remove_if([&](const Entry& entry) {
      return entry.signature == signature && entry.pattern.width < pattern.width && !phase.is_tied();
    });
    if (phases_.size() == most_phases) phases_.pop_back();
    return &phases_.emplace_front(Entry{signature, pattern, std::move(phase)}).phase;
  } catch (const Phase::NeedsFunction&) {
    needs_function_ = true;
    return nullptr;
  }

  std::list<Entry> phases_;  // the most recently used comes first
  bool needs_function_ = false;
  bool integers_vary_ = false;
};

Jit::Jit(std::string_view name) : state_(std::make_unique<detail::JitState>(name)) {}
Jit::Jit(Jit&&) noexcept = default;
Jit& Jit::operator=(Jit&&) noexcept = default;
Jit::~Jit() = default;

detail::JitState& Jit::state() const {
  if (!state_) op::fail("this jitted function was moved from");
  return *state_;
}

void Jit::set_inputs(std::vector<Spec> inputs) {
  const std::lock_guard lock(state().mutex);
  state_->specs = share(std::move(inputs));
  state_->forget();
}

int64_t Jit::traces() const {
  const std::lock_guard lock(state().mutex);
  return state_->traces;
}

void Jit::clear() {
  const std::lock_guard lock(state().mutex);
  state_->forget();
}

Tensors Jit::run(const Tensors& arguments, const Ints& grouping, const Function& function) const {
  // Inside another trace, the function becomes part of that graph.
  if (thread_state.tracer) return function(arguments);
  const op::Call call("jit", Location{}, state().name, arguments);
  return state_->run(arguments, grouping, function);
}

}  // namespace topcell
