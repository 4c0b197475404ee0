#pragma once

#include <topcell/jit.h>

#include <optional>

#include "dynamic/jit/variant.h"
#include "dynamic/shape_program.h"

namespace topcell {

/// One trace of a jitted function, and all that it assumed.
class Phase {
 public:
  /// Gives one size for each dimension of the arguments. Leaves read the place of that dimension among all.
  using SizeMaker = std::function<std::vector<op::Size>(SizeEmitter&)>;

  Phase(const Jit::Function& function, const Tensors& arguments, const SizeMaker& make_sizes);

  /// For arguments of the traced dtypes and ranks, whose sizes these are.
  bool serves(Extents sizes) const;
  bool is_tied() const { return !tied_sizes_.empty(); }

  /// The arguments, and then the parameters and buffers that the function read.
  Tensors inputs(const Tensors& arguments) const;
  /// The graph as it is run when the open tapes track what they now do of `inputs`.
  std::shared_ptr<const Variant> variant_for(const Tensors& inputs);

 private:
  class Trace;

  struct Capture {
    Tensor tensor;
    Role role;
    DType dtype;
    bool is_default_generator;  // then the calling thread's takes its place
  };

  std::shared_ptr<const Graph> graph_;
  ShapeProgram guard_;  // over the arguments' sizes and then the tied ones
  std::vector<int64_t> tied_sizes_;
  std::vector<Capture> captures_;
  std::vector<Tensor> frozen_;    // captured as constants, which they cannot be while a tape tracks them
  std::optional<bool> recorded_;  // whether a tape was recording, if a derivative in the function asked
  std::vector<std::pair<std::shared_ptr<const bool>, bool>> modes_;
  std::vector<std::shared_ptr<const Variant>> variants_;
};

/// For each tensor, the place where it first stands in the list.
PoolVector<int32_t> first_places(const Tensors& tensors);
/// The sizes of all the tensors, in order.
PoolVector<int64_t> all_sizes(const Tensors& tensors);

}  // namespace topcell
