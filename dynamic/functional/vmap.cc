// See Note [Mapped tensors].

#include <topcell/ops/copies.h>
#include <topcell/ops/views.h>
#include <topcell/vmap.h>

#include "dynamic/functional/mapper.h"
#include "dynamic/functional/subgraphs.h"
#include "runtime/dispatch/audit.h"
#include "runtime/func_graph/evaluation.h"
#include "runtime/ops/batching.h"

namespace topcell {
namespace {

using Dims = PoolVector<std::optional<int64_t>>;

/// One entry for each tensor.
Dims dims_by_tensor(const MappedDims& given, const Ints& grouping, size_t count, const char* option) {
  const Dims& dims = given.list();
  Dims each;
  if (dims.size() <= 1) {
    each.resize(count, dims.empty() ? 0 : dims[0]);
  } else if (dims.size() == grouping.size()) {
    for (size_t i = 0; i < dims.size(); ++i) each.insert(each.end(), grouping[i], dims[i]);
  } else if (dims.size() == count) {
    each = dims;
  } else {
    op::fail("{} has {} entries for {} tensors; give one for all, or one for each", option, dims.size(), count);
  }
  return each;
}

void require_same_length(const Tensor& first, const Tensor& other, Location at) {
  const op::Size a = ir::type_of(first).shape[0], b = ir::type_of(other).shape[0];
  op::require(ErrorKind::shape, op::same(a, b),
              "the mapped sizes must match, but are {} and {}{}; check in_dims, where an argument that serves all "
              "elements is `unmapped`",
              a, b, at);
  op::require_same(a, b, "the mapped sizes");
}

Tensor stack_of_argument(const Tensor& argument, size_t i, int64_t dim) {
  if (dim < -argument.rank() || dim >= argument.rank()) {
    op::fail(ErrorKind::index,
             "tensor {} of the arguments, {}, has no dim {} to map; give it another entry of in_dims, or `unmapped`", i,
             argument, dim);
  }
  // A write must reach the very buffer that was given.
  return op::wrap_dim(dim, argument.rank()) == 0 ? argument : movedim(argument, dim, 0);
}

/// One call of a function under a `Mapper`. The stacks have been through the substitution.
class MappedCall {
 public:
  MappedCall(const MapLevel& level, const Tensor& any_stack) : level_(level) {
    const Unsubstituted already_resolved;
    count_ = size_of(any_stack, 0);
  }

  Tensor element_of(const Tensor& stack) const {
    Tensor element = mapped(stack, level_);
    Audit::note_origin(element, stack);
    return element;
  }

  Tensors run(const ListFunction& function, const Tensors& elements) const {
    const Mapper mapper(level_, count_);
    return all_resolved(call_users(function, elements));
  }

  Tensor stack_of(const Tensor& result) const {
    const Unsubstituted already_resolved;
    const Tensor* const only = &result;
    Tensor stack = op::Batch(level_, op::Inputs({&only, 1}), count_, 0).stacked(0);
    if (is_mapped_at(result, level_)) Audit::note_origin(stack, result);
    return stack;
  }

 private:
  const MapLevel& level_;
  Tensor count_;
};

}  // namespace

Tensors call_mapped(const MapLevel& level, const ListFunction& function, const Tensors& inputs,
                    const std::vector<bool>& is_stack) {
  const op::Call call("vmap", level.at);
  const size_t first_stack = std::find(is_stack.begin(), is_stack.end(), true) - is_stack.begin();
  const MappedCall mapped_call(level, resolved(inputs[first_stack]));
  Tensors elements;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_shared = i < is_stack.size() && !is_stack[i];
    elements.push_back(is_shared ? inputs[i] : mapped_call.element_of(resolved(inputs[i])));
  }
  Tensors results;
  for (const Tensor& result : mapped_call.run(function, elements)) results.push_back(mapped_call.stack_of(result));
  return results;
}

Tensors detail::run_mapped(const ListFunction& function, const Tensors& arguments, const Ints& grouping,
                           const VmapOptions& options, Location at) {
  const op::Call call("vmap", at, arguments);
  const Dims in_dims = dims_by_tensor(options.in_dims, grouping, arguments.size(), "in_dims");
  Tensors stacks;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const std::optional<int64_t> dim = in_dims[i];
    if (!dim) continue;
    stacks.push_back(resolved(stack_of_argument(arguments[i], i, *dim)));
    require_same_length(stacks[0], stacks[stacks.size() - 1], at);
  }
  if (stacks.empty()) op::fail("needs at least one mapped argument, whose size is that of the batch");

  using enum MapLevel::Kind;
  const MapLevel level{options.randomness == Randomness::same ? same_draws : different_draws, at};
  const MappedCall mapped_call(level, stacks[0]);
  Tensors elements;
  const Tensor* next = stacks.begin();
  for (size_t i = 0; i < arguments.size(); ++i) {
    elements.push_back(in_dims[i] ? mapped_call.element_of(*next++) : arguments[i]);
  }
  const Tensors results = mapped_call.run(function, elements);

  const Unsubstituted already_resolved;
  const Dims out_dims = dims_by_tensor(options.out_dims, {}, results.size(), "out_dims");
  Tensors placed;
  for (size_t k = 0; k < results.size(); ++k) {
    const std::optional<int64_t> dim = out_dims[k];
    if (!dim) {
      op::require(!is_mapped_at(results[k], level), "result {} differs between the elements, so it needs a dim", k);
      placed.push_back(results[k]);
      continue;
    }
    const Tensor stack = mapped_call.stack_of(results[k]);
    placed.push_back(contiguous(*dim == 0 ? stack : movedim(stack, 0, *dim)));
  }
  return placed;
}

}  // namespace topcell
