// Calls one op with hostile arguments. It may refuse them with an `Error`. If it takes them, neither strides nor a tape
// nor a cell may change a bit of its results or their gradients. TOPCELL_FUZZ_SHOW=1 prints each call first.

#include <cstdlib>
#include <iostream>

#include "tests/fuzz/ops/arguments.h"
#include "tests/fuzz/ops/entries.h"
#include "tests/fuzz/ops/spoiled_graph.h"

namespace topcell::fuzz {
namespace {

/// These would read all of a vast tensor for a small result, which takes as long as it should.
constexpr std::string_view reading_ops =
    "sum mean sum_to_size amax amin max min all any logsumexp var std matmul linear einsum "
    "dot tensordot trace cdist masked_scatter scaled_dot_product_attention lstm gru";

/// Ends the checks of a call whose results are vast, or do not fit in the pool or in a shape.
struct TooLarge {};

struct OpUse {
  const OpEntry* entry;
  std::vector<Argument> arguments;

  template <class Change>
  OpUse with_each_tensor(const Change& change) const {
    OpUse changed = *this;
    for (Argument& argument : changed.arguments) {
      if (auto* one = std::get_if<Tensor>(&argument)) *one = change(*one);
      if (auto* list = std::get_if<Tensors>(&argument)) {
        for (const Tensor& tensor : std::exchange(*list, {})) list->push_back(change(tensor));
      }
    }
    return changed;
  }

  Tensors inputs() const {
    Tensors all;
    with_each_tensor([&](const Tensor& tensor) { return all.push_back(tensor), tensor; });
    return all;
  }

  Tensors operator()() const {
    if (!thread_state.tracer) manual_seed(0);
    return entry->call(arguments);
  }

  std::string text() const {
    std::string text = entry->name;
    const auto append = [&]<class T>(const T& value) {
      if constexpr (!std::same_as<T, std::monostate>) text += op::to_text(value);
      if constexpr (std::same_as<T, Tensor>) text += " by " + op::to_text(value.strides());
    };
    for (size_t i = 0; i < arguments.size(); ++i) {
      text += "\n  " + std::string(entry->parameter_names()[i]) + ": ";
      std::visit(append, arguments[i]);
    }
    return text;
  }

  [[noreturn]] void report(std::string_view finding) const {
    std::cerr << finding << ", in " << text() << '\n';
    std::abort();
  }
};

/// The sign and the payload of a NaN do not count.
bool are_same(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  if (a.numel() == 0) return true;
  if (is_complex(a.dtype())) return are_same(view_as_real(flatten(a)), view_as_real(flatten(b)));
  if (!is_floating(a.dtype())) return a.to_vector<int64_t>() == b.to_vector<int64_t>();
  return std::ranges::equal(a.to_vector<double>(), b.to_vector<double>(), [](double x, double y) {
    return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
  });
}

/// A call's tensors, or its refusal.
struct Answer {
  template <class Function>
  explicit Answer(const Function& function) {
    try {
      tensors = function();
    } catch (const OutOfMemory&) {
      throw TooLarge();
    } catch (const Error& error) {
      refusal = error.what();
    }
    if (says("overflow") || std::ranges::any_of(tensors, is_vast)) throw TooLarge();
  }

  bool says(std::string_view words) const { return refusal.find(words) != std::string::npos; }

  Tensors tensors;
  std::string refusal;
};

void expect_same(const OpUse& use, const Answer& actual, const Answer& expected, const std::string& cause) {
  if (actual.refusal.empty() != expected.refusal.empty()) {
    use.report(cause + " makes or ends a refusal: " + actual.refusal + expected.refusal);
  }
  if (!std::ranges::equal(actual.tensors, expected.tensors, are_same)) use.report(cause + " changes a result");
}

/// The gradients of a weighted sum of `outputs`.
Tensors weighted_gradients(Tape& tape, const Tensors& outputs, const Tensors& wrt, bool differentiable) {
  Tensors tracked;
  Tensors seeds;
  for (const Tensor& output : outputs) {
    if (!tape.tracks(output)) continue;
    const Pause pause;
    tracked.push_back(output);
    seeds.push_back(output.numel() == 0 ? zeros_like(output) : to(randn(output.shape()), output.dtype()));
  }
  if (tracked.empty()) return {};
  return tape.gradient(tracked, wrt, {.seeds = seeds, .differentiable = differentiable}).values();
}

/// Which inputs are watched, as bits, and how often the call is differentiated.
struct Differentiation {
  unsigned watched;
  int order;

  /// The results, and then their gradients.
  Tensors run(const OpUse& use, const Cell* cell) const {
    const Tensors inputs = use.inputs();
    Tensors wrt;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_differentiable(inputs[i].dtype()) && watched >> i & 1) wrt.push_back(inputs[i]);
    }
    Tape tape = cell ? Tape(*cell, inputs) : Tape();
    tape.watch(wrt);
    Tensors latest = use();
    Tensors all = latest;
    for (int left = order; left > 0; --left) all = join(all, latest = weighted_gradients(tape, latest, wrt, left > 1));
    return all;
  }
  Answer operator()(const OpUse& use, const Cell* cell = nullptr) const {
    return Answer([&] { return run(use, cell); });
  }
};

/// The call and its gradients as primitives.
Graph traced(const OpUse& use, const Differentiation& differentiate) {
  SizeEmitter emitter;
  Tracer tracer(emitter);
  const auto stand_in = [&](const Tensor& tensor) { return tracer.parameter({{tensor.dtype(), shaped(tensor)}}); };
  return tracer.finish(differentiate.run(use.with_each_tensor(stand_in), nullptr));
}

void check(const OpUse& use, const Differentiation& differentiate, const Cell& cell, const Dice& dice) {
  if (std::getenv("TOPCELL_FUZZ_SHOW")) std::cerr << use.text() << '\n';
  const bool has_vast_input = std::ranges::any_of(use.inputs(), is_vast);
  if (has_vast_input && is_among(use.entry->name, reading_ops)) return;
  const Answer plain(use);
  if (has_vast_input) return;
  const OpUse dense = use.with_each_tensor(clone);
  expect_same(use, plain, Answer(dense), "a stride");
  if (!plain.refusal.empty()) return;

  const Answer taped = differentiate(use);
  if (taped.refusal.empty()) {
    const bool agrees = std::equal(plain.tensors.begin(), plain.tensors.end(), taped.tensors.begin(), are_same);
    if (!agrees) use.report("a tape changes a result");
  } else if (!taped.says("no gradient rule")) {
    use.report("the gradient is refused: " + taped.refusal);
  }
  expect_same(use, differentiate(dense), taped, "on a tape, a stride");
  expect_same(use, differentiate(use, &cell), taped, "a cell");
  expect_same(use, differentiate(use, &cell), taped, "a reused graph");
  if (!taped.refusal.empty()) return;
  try {
    run_spoiled(dice, traced(use, differentiate), use.inputs());
  } catch (const Error&) {
    return;
  }
}

/// Nothing if there are no tensors of the shapes that were drawn.
std::optional<OpUse> draw_use(const OpEntry& entry, const Dice& dice, const Palette& palette) {
  try {
    return OpUse{&entry, ArgumentDraw(entry, dice, palette).all()};
  } catch (const Error&) {
    return {};
  }
}

/// One call on three sets of sizes, which take a cell through each width.
void check_steps(Dice dice) {
  static const std::vector<OpEntry> entries = all_entries();
  // An op with more parameters has more ways to go wrong, so it wins a draw of two.
  const OpEntry entry = std::max({entries[dice.below(entries.size())], entries[dice.below(entries.size())]},
                                 [](auto& a, auto& b) { return a.parameters.size() < b.parameters.size(); });
  const Differentiation differentiate{dice.one_in(4) ? dice.below(256) : ~0U, 1 + dice.one_in(4)};
  set_auto_dynamic(dice.one_of({AutoDynamic::off, AutoDynamic::off, AutoDynamic::shape, AutoDynamic::rank}));
  set_isa(dice.one_of({Isa::avx512, Isa::avx2, Isa::baseline}));
  const Cell cell;
  const Dice spoiling = dice.branch();
  for (const Palette& palette : {Palette(dice), Palette(dice), Palette(dice)}) {
    try {
      if (const std::optional<OpUse> use = draw_use(entry, dice, palette)) check(*use, differentiate, cell, spoiling);
    } catch (const TooLarge&) {
      continue;
    }
  }
}

}  // namespace
}  // namespace topcell::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t count) {
  topcell::set_pool_limit(4 << 20);
  topcell::fuzz::check_steps(topcell::fuzz::Dice({bytes, count}));
  return 0;
}
