#include "dynamic/cell/prepared_op.h"

#include <numeric>
#include <optional>

#include "dynamic/cell/backoff.h"
#include "grad/runner/lowering.h"
#include "kernels/machine/scratch.h"
#include "runtime/dispatch/executor.h"
#include "runtime/ops/primitives.h"
#include "runtime/shapes/operation_builder.h"

namespace topcell {
namespace {

constexpr size_t most_prepared_operands = 16;  // of the inputs, and of the results
constexpr int64_t most_prepared_elements = 16384;
// For more, the usual walk over rows is quicker than a gathered copy.
constexpr int64_t most_gathered_elements = 1024;
constexpr size_t most_gathers = 3;

/// The executor has ways of its own for the others.
bool is_native(DType dtype) {
  return dtype == float32 || dtype == float64 || dtype == int64 || dtype == int32 || dtype == boolean;
}

bool is_read_as_sizes(const detail::Definition& definition, size_t input) {
  return definition.signature.of(input) == op::Dependence::value;
}

/// Shows `accept` each word that says how a tensor is laid out, until it refuses one.
template <class Accept>
[[gnu::always_inline]] inline bool accepts_layout(const Body& body, bool with_all_strides, Accept& accept) {
  if (!accept(static_cast<int>(body.dtype) | body.rank << 8 | static_cast<int>(body.contiguous) << 16)) return false;
  for (int dim = 0; dim < body.rank; ++dim) {
    if (!accept(body.sizes[dim])) return false;
  }
  if (body.contiguous && !with_all_strides) return true;
  return std::all_of(body.strides, body.strides + body.rank, std::ref(accept));
}

/// The same for all that a prepared op assumes of a call. Each word says how many more follow, so a comparison with
/// another call's words stops before their end.
template <class Accept>
bool accepts_call(detail::Primitive op, op::Inputs inputs, Accept accept) {
  const detail::Definition& definition = *op.definition;
  if (!definition.elementwise && !accept(std::ssize(inputs))) return false;
  for (uint32_t i = 0; i < definition.attribute_words; ++i) {
    if (!accept(static_cast<int64_t>(op.attributes[i]))) return false;
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Body& body = inputs[i].body();
    // A view inherits even the strides of dimensions of size 1.
    if (!accepts_layout(body, definition.gives_view && i == 0, accept)) return false;
    if (body.dtype != int64 || !is_read_as_sizes(definition, i)) continue;
    const auto* numbers = static_cast<const int64_t*>(body.data);
    if (!std::all_of(numbers, numbers + body.numel, std::ref(accept))) return false;
  }
  return true;
}

auto equals_each_of(const PoolVector<int64_t>& words) {
  return [next = words.data()](int64_t word) mutable { return word == *next++; };
}

}  // namespace

uint64_t PreparedOp::hash_of(detail::Primitive op, op::Inputs inputs) {
  const detail::Definition& definition = *op.definition;
  if (definition.has_effect || inputs.size() == 0 || inputs.size() > most_prepared_operands) return 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Body& body = inputs[i].body();
    // A placeholder has no elements either.
    if (body.numel == 0 || !is_native(body.dtype)) return 0;
    if (definition.elementwise && body.numel > Lowering::most_elements) return 0;
    if (is_read_as_sizes(definition, i) && (!body.contiguous || body.numel > OperationBuilder::most_values)) return 0;
  }
  if (inputs[0].body().numel > most_prepared_elements) return 0;
  uint64_t hash = mixed(0, reinterpret_cast<uintptr_t>(&definition));
  accepts_call(op, inputs, [&](int64_t word) {
    hash = mixed(hash, word);
    return true;
  });
  return hash | 1;
}

PreparedOp::PreparedOp(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results)
    : definition_(op.definition), results_(std::min(results.size(), most_prepared_operands)) {
  accepts_call(op, inputs, [&](int64_t word) {
    key_.push_back(word);
    return true;
  });
  for (size_t k = 0; k < results_.size(); ++k) {
    const Body& made = results[k].body();
    results_[k].dtype = made.dtype;
    results_[k].rank = made.rank;
    results_[k].numel = made.numel;
    std::copy_n(made.sizes, made.rank, results_[k].sizes);
    std::copy_n(made.strides, made.rank, results_[k].strides);
  }
  method_ = choose_method(op, inputs, results);
}

PreparedOp::Method PreparedOp::choose_method(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results) {
  const detail::Definition& definition = *op.definition;
  const auto is_plain = [](const Tensor& result) { return result.numel() != 0 && is_native(result.dtype()); };
  if (results.empty() || results.size() > most_prepared_operands || !std::ranges::all_of(results, is_plain)) {
    return run_checked<&PreparedOp::run_as_usual>;
  }

  const Body& first = inputs[0].body();
  const auto is_view = [&](const Tensor& result) { return result.body().owner == first.owner; };
  if (std::ranges::any_of(results, is_view)) {
    // What `detach` gives is a view of no parameter, which a layout does not say.
    if (!definition.gives_view || !definition.gradient || !std::ranges::all_of(results, is_view)) {
      return run_checked<&PreparedOp::run_as_usual>;
    }
    for (const Tensor& result : results) {
      const int64_t bytes = view_of(result).as<char>() - static_cast<char*>(first.data);
      views_.emplace_back(result.body()).offset = bytes / item_size(first.dtype);
    }
    return run_checked<&PreparedOp::make_views>;
  }

  if (lower(op, inputs, results)) {
    constexpr Method maps[] = {run_map<1>, run_map<2>, run_map<3>};
    if (definition.elementwise && !gathers_) return maps[inputs.size() - 1];
    if (results[0].numel() <= most_gathered_elements || !gathers_) return run_checked<&PreparedOp::make_calls>;
  }
  bool can_compute = definition.compute != nullptr;
  for (size_t i = 0; i < inputs.size(); ++i) can_compute &= inputs[i].body().contiguous || definition.takes_strided;
  if (!can_compute) return run_checked<&PreparedOp::run_as_usual>;
  const bool multiplies_rows =
      op.definition == &op::matmul_definition() && inputs[1].rank() == 2 && results[0].numel() > results[0].size(-1);
  return multiplies_rows ? run_checked<&PreparedOp::multiply> : run_checked<&PreparedOp::compute>;
}

/// Fills `calls_`, and gives true, if a plan would do the op by maps and moves alone.
bool PreparedOp::lower(detail::Primitive op, op::Inputs inputs, std::span<const Tensor> results) {
  PoolVector<int32_t> bases(inputs.size() + results.size());
  std::iota(bases.begin(), bases.end(), 0);
  const std::span<const int32_t> values(bases);
  Draft draft;
  Lowering lowering(draft, static_cast<int32_t>(bases.size()));
  if (!lowering.lower(op, nullptr, {inputs, values.first(inputs.size()), results, values.last(results.size())})) {
    return false;
  }
  gathers_ = draft.values.size() > bases.size();
  for (const Plan::Call& call : draft.plan.calls) {
    if (std::holds_alternative<Plan::KernelCall>(call)) return false;
    if (const auto* map = std::get_if<Plan::MapCall>(&call)) calls_.emplace_back(*map);
    if (const auto* move = std::get_if<Plan::MoveCall>(&call)) calls_.emplace_back(*move);
  }
  return true;
}

template <size_t count>
bool PreparedOp::run_map(const PreparedOp& self, detail::Primitive /*op*/, op::Inputs inputs, std::span<Tensor> results,
                         PackedWeights& /*weights*/) {
  auto is_next_word = equals_each_of(self.key_);
  const void* data[count];
#pragma GCC unroll 3
  for (size_t i = 0; i < count; ++i) {
    const Body& input = inputs[i].body();
    if (!accepts_layout(input, false, is_next_word)) return false;
    data[i] = input.data;
  }
  const Body& like = self.results_[0];
  const auto& call = *std::get_if<Plan::MapCall>(self.calls_.data());
  results[0] = empty_like(like, like.dtype);
  call.loop(results[0].body().data, data, call.repeated, call.count);
  return true;
}

template <void (PreparedOp::*work)(detail::Primitive, op::Inputs, std::span<Tensor>, PackedWeights&) const>
bool PreparedOp::run_checked(const PreparedOp& self, detail::Primitive op, op::Inputs inputs, std::span<Tensor> results,
                             PackedWeights& weights) {
  if (!accepts_call(op, inputs, equals_each_of(self.key_))) return false;
  (self.*work)(op, inputs, results, weights);
  return true;
}

void PreparedOp::allocate(std::span<Tensor> results) const {
  for (size_t k = 0; k < results.size(); ++k) results[k] = empty_like(results_[k], results_[k].dtype);
}

void PreparedOp::make_views(detail::Primitive /*op*/, op::Inputs inputs, std::span<Tensor> results,
                            PackedWeights& /*weights*/) const {
  for (size_t k = 0; k < results.size(); ++k) results[k] = view(inputs[0], views_[k]);
}

void PreparedOp::make_calls(detail::Primitive /*op*/, op::Inputs inputs, std::span<Tensor> results,
                            PackedWeights& /*weights*/) const {
  allocate(results);
  char* bases[2 * most_prepared_operands + most_gathers];
  char** next = bases;
  for (size_t i = 0; i < inputs.size(); ++i) *next++ = static_cast<char*>(inputs[i].body().data);
  for (const Tensor& result : results) *next++ = static_cast<char*>(result.body().data);
  constexpr int64_t gathered_bytes = most_gathered_elements * sizeof(double);
  std::optional<kernels::Scratch> scratch;
  if (gathers_) {
    char* memory = scratch.emplace(most_gathers * gathered_bytes).as<char>();
    for (size_t copy = 0; copy < most_gathers; ++copy) *next++ = memory + copy * gathered_bytes;
  }
  for (const auto& call : calls_) std::visit([&](const auto& kind) { kind.run(bases); }, call);
}

void PreparedOp::compute(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results,
                         PackedWeights& /*weights*/) const {
  allocate(results);
  op.definition->compute(op.attributes, inputs, results);
}

void PreparedOp::multiply(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results,
                          PackedWeights& weights) const {
  if (inputs[1].body().role < Role::buffer) return compute(op, inputs, results, weights);
  weights.keep_during({&inputs[1], 1}, [&] { compute(op, inputs, results, weights); });
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): it has the type of the other ways to run an op
void PreparedOp::run_as_usual(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results,
                              PackedWeights& /*weights*/) const {
  run(op, inputs, results);
}

size_t PreparedOp::bytes() const {
  return sizeof(*this) + key_.capacity() * sizeof(int64_t) + results_.size() * sizeof(Body) +
         calls_.capacity() * sizeof(calls_[0]) + views_.capacity() * sizeof(Layout);
}

}  // namespace topcell
