// Forward mode. It keeps a tangent beside each value that still lives, and no tape.

#include <topcell/creation.h>
#include <topcell/ops/copies.h>

#include <exception>
#include <map>

#include "dynamic/functional/forward_rules.h"
#include "dynamic/functional/subgraphs.h"
#include "runtime/dispatch/audit.h"
#include "runtime/modes/transform.h"
#include "runtime/tensor/mapped.h"

namespace topcell {
namespace {

/// As a transform it gives each op's results their tangents. It is also an observer, so that it counts as a tape does:
/// a `Pause` stops it, a gradient inside it is differentiable, and a write that it would miss is refused.
class Tangents final : public Transform, public Observer {
 public:
  Tangents() { open(); }

  void set(const Tensor& value, Tensor tangent, std::exception_ptr failure = {}) {
    const Entry& entry = entries_[value.id()] = {value, std::move(tangent), std::move(failure)};
    new_bytes_ += entry.bytes();
  }

  /// Undefined for zeros.
  Tensor of(const Tensor& value) const {
    const Entry* entry = find(value.id());
    if (entry && entry->failure) std::rethrow_exception(entry->failure);
    return entry ? entry->tangent : Tensor();
  }

 private:
  struct Entry {
    Tensor value;
    Tensor tangent;
    // An op without a derivative is an error only if an output depends on it.
    std::exception_ptr failure;

    int64_t bytes() const {
      const int64_t elements = unmapped_stack(tangent.defined() ? tangent : value).body().numel;
      return static_cast<int64_t>(sizeof(Body)) + elements * item_size(value.dtype());
    }
    /// A tape may hold a copy of the host's elements under the value's id, and use it later.
    bool is_dead() const { return value.body().references == 1 && !may_change_unseen(value); }
  };

  void record(detail::Primitive /*op*/, op::Inputs /*inputs*/, std::span<const Tensor> /*results*/) override {}
  bool computed(uint64_t id) const override { return find(id) != nullptr; }
  bool tracks(const Tensor& tensor) const override { return computed(tensor.id()); }

  void apply(detail::Primitive op, op::Inputs inputs, std::span<Tensor> results) override {
    if (new_bytes_ > bytes_between_sweeps_) sweep();
    detail::execute(op, inputs, results);
    if (is_paused() || !op.definition->gradient) return;
    if (std::ranges::none_of(results, is_differentiable, &Tensor::dtype)) return;
    Tensors changes;
    std::exception_ptr failure;
    try {
      Tensors tangents;
      for (size_t i = 0; i < inputs.size(); ++i) tangents.push_back(of(inputs[i]));
      if (std::ranges::none_of(tangents, &Tensor::defined)) return;
      changes = push_forward(op, inputs, results, tangents);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error&) {
      failure = std::current_exception();
    }
    for (size_t k = 0; k < results.size(); ++k) {
      if (!is_differentiable(results[k].dtype())) continue;
      if (failure || changes[k].defined()) set(results[k], failure ? Tensor() : changes[k], failure);
    }
  }

  const Entry* find(uint64_t id) const {
    const auto found = entries_.find(id);
    return found == entries_.end() ? nullptr : &found->second;
  }

  /// It goes from the latest value back, since a view holds its base. The next sweep waits until as many bytes have
  /// been added as stay now, so all sweeps together take time in proportion to the ops.
  void sweep() {
    int64_t staying = 0;
    for (auto entry = entries_.end(); entry != entries_.begin();) {
      if ((--entry)->second.is_dead()) {
        entry = entries_.erase(entry);
      } else {
        staying += entry->second.bytes();
      }
    }
    new_bytes_ = 0;
    bytes_between_sweeps_ = std::max(staying, fewest_bytes_between_sweeps);
  }

  static constexpr int64_t fewest_bytes_between_sweeps = 64 << 10;

  std::map<uint64_t, Entry, std::less<>, detail::PoolAllocator<std::pair<const uint64_t, Entry>>> entries_;
  int64_t new_bytes_ = 0;
  int64_t bytes_between_sweeps_ = fewest_bytes_between_sweeps;
};

/// In the input's dtype. An input of one element needs none.
Tensor checked_tangent(const Tensor& input, const Tensor& given, size_t i) {
  if (!given.defined() && input.numel() == 1) return ones_like(input);
  if (!given.defined() || given.shape() != input.shape()) {
    op::fail(ErrorKind::shape, "tangent {}, {}, must have the shape of its input, {}", i, given, input);
  }
  return to(given, input.dtype());
}

}  // namespace

ValueAndProduct<Tensors> jvp(const ListFunction& function, const Tensors& inputs, const Tensors& tangents) {
  const op::Call call("jvp", Location{}, inputs);
  if (tangents.size() != inputs.size()) op::fail("{} inputs have {} tangents", inputs.size(), tangents.size());
  const Tensors variables = as_variables(inputs);
  PoolVector<Tensor> directions(inputs.size());
  PoolVector<std::exception_ptr> mistakes(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    try {
      if (is_differentiable(inputs[i].dtype())) directions[i] = checked_tangent(inputs[i], tangents[i], i);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error&) {
      // The tangent of an input that no output depends on does not matter.
      mistakes[i] = std::current_exception();
    }
  }
  Tensors outputs;
  Tensors changes;
  {
    Tangents forward;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (directions[i].defined() || mistakes[i]) forward.set(variables[i], directions[i], mistakes[i]);
    }
    outputs = call_users(function, variables);
    for (const Tensor& output : outputs) changes.push_back(forward.of(resolved(output)));
  }
  Tensors products;
  for (size_t k = 0; k < outputs.size(); ++k) {
    if (changes[k].defined()) {
      Tensors origins = resolved(outputs[k]);
      for (const Tensor& direction : directions) {
        if (direction.defined()) origins.push_back(direction);
      }
      Audit::note_origin(changes[k], origins);
    }
    products.push_back(changes[k].defined() ? clone(changes[k]) : zeros_like(outputs[k]));
  }
  return {outputs, products};
}

}  // namespace topcell
