#pragma once

#include "grad/runner/draft.h"

namespace topcell {

/// Turns one primitive after another into the calls of a draft. It is shown the tensors that each has really read and
/// made, and takes their sizes and strides from those.
class Lowering {
 public:
  /// A result of more elements stays a tensor: its kernel then takes most of the time, and gains from fusion, from
  /// threads and from writing over its input.
  static constexpr int64_t most_elements = 2048;

  /// The tensors of one node, with the number of each among the draft's values.
  struct Operands {
    op::Inputs inputs;
    std::span<const int32_t> input_values;
    std::span<const Tensor> results;
    std::span<const int32_t> result_values;
  };

  /// The values from `first_own` on are those that `new_value` gives.
  Lowering(Draft& draft, int32_t first_own);

  /// If the results are views of the first input, notes their addresses. They need no call.
  bool lower_views(const detail::Definition& definition, const Operands& node);
  /// Adds the calls that make the results, or else adds nothing and gives false.
  bool lower(detail::Primitive op, const char* call, const Operands& node);
  /// The same for a fused node, whose ops it runs once more to see their tensors.
  bool lower_fused(const Graph& body, const Operands& node);

 private:
  /// Strided elements at an address. The view's own `data` is not used.
  struct Placed {
    Plan::Address address;
    kernels::View view;
  };

  int32_t new_value();
  Placed placed(const Tensor& tensor, int32_t value) const { return {addresses_[value], view_of(tensor)}; }
  std::optional<Plan::Address> address_of(const Tensor& part, const Tensor& whole, int32_t whole_value) const;
  void add_operand(const Placed& operand);
  Placed allocate(int32_t value, const Tensor& like);

  void add_map(const detail::Definition& definition, const Operands& node);
  void add_cat(detail::Primitive op, const Operands& node);
  void add_scatter(detail::Primitive window, const Operands& node);
  bool add_compute(detail::Primitive op, const char* call, const Operands& node);
  void add_kernel(detail::Primitive op, const char* call, std::span<const Placed> operands, size_t result_count);
  void add_copy(const Placed& out, const Placed& in);
  Plan::Address gathered(const Placed& in, const Tensor& like);

  Draft& draft_;
  PoolVector<Plan::Address> addresses_;          // by value
  std::array<Plan::MoveCall, 61> gathers_ = {};  // recent ones, by a hash of what they read
};

}  // namespace topcell
