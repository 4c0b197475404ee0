#include "dynamic/jit/signature.h"

#include "runtime/modes/promotion.h"
#include "runtime/tensor/id_map.h"

namespace topcell {

CallSignature::CallSignature(const Tensors& arguments, Ints grouping)
    : grouping_(std::move(grouping)), default_dtype_(users_default_dtype()) {
  IdMap seen;
  arguments_.reserve(arguments.size());
  for (const Tensor& tensor : arguments) {
    if (seen.find(tensor.id()) == IdMap::absent) seen.insert(tensor.id(), static_cast<int32_t>(arguments_.size()));
    arguments_.push_back(
        {tensor.dtype(), tensor.rank(), static_cast<size_t>(seen.find(tensor.id())), stands_for_number(tensor)});
  }
}

PoolVector<size_t> CallSignature::first_positions() const {
  PoolVector<size_t> positions;
  size_t next = 0;
  for (const Argument& argument : arguments_) positions.push_back(std::exchange(next, next + argument.rank));
  return positions;
}

void CallSignature::describe_change(Miss& miss, const CallSignature& earlier) const {
  if (default_dtype_ != earlier.default_dtype_) {
    miss.cause = Miss::Cause::new_state;
    miss.subject = "the default dtype";
    miss.was = op::to_text(earlier.default_dtype_);
    miss.is = op::to_text(default_dtype_);
    return;
  }
  miss.cause = Miss::Cause::new_path;
  if (grouping_ != earlier.grouping_ || arguments_.size() != earlier.arguments_.size()) {
    miss.subject = "the number of tensors in each argument";
    miss.was = op::to_text(earlier.grouping_);
    miss.is = op::to_text(grouping_);
    return;
  }
  const auto [was, is] = std::ranges::mismatch(earlier.arguments_, arguments_);
  const size_t number = is - arguments_.begin();
  if (was->rank != is->rank) miss.cause = Miss::Cause::new_rank;
  const auto text = [&, was = *was, is = *is](const Argument& argument) {
    if (was.is_number != is.is_number) return std::string(argument.is_number ? "a number" : "a tensor");
    if (was.rank != is.rank) return "of rank " + op::to_text(argument.rank);
    if (was.dtype != is.dtype) return op::to_text(argument.dtype);
    if (argument.first_alias == number) return std::string("a tensor of its own");
    return "argument " + op::to_text(argument.first_alias);
  };
  miss.subject = "argument " + op::to_text(number);
  miss.was = text(*was);
  miss.is = text(*is);
}

size_t CallSignature::argument_at(size_t position) const {
  const PoolVector<size_t> firsts = first_positions();
  return std::ranges::upper_bound(firsts, position) - firsts.begin() - 1;
}

std::string CallSignature::type_text(size_t argument, std::span<const op::Size> sizes) const {
  const op::SizeList shape(sizes.subspan(first_positions()[argument], arguments_[argument].rank));
  return op::to_text(arguments_[argument].dtype) + op::to_text(shape);
}

PoolVector<int64_t> all_sizes(const Tensors& tensors) {
  PoolVector<int64_t> sizes;
  for (const Tensor& tensor : tensors) sizes.insert(sizes.end(), sizes_of(tensor).begin(), sizes_of(tensor).end());
  return sizes;
}

}  // namespace topcell
