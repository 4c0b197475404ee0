#pragma once

#include <topcell/jit.h>

#include <optional>

#include "dynamic/jit/signature.h"
#include "dynamic/jit/variant.h"
#include "dynamic/widening/shape_program.h"

namespace topcell {

/// One trace of a jitted function, and all that it assumed.
class Phase {
 public:
  /// Gives one size for each dimension of the arguments. A symbol reads the position of its dimension among all.
  using SizeMaker = std::function<std::vector<op::Size>(SizeEmitter&)>;

  /// Is thrown for a function that does what no graph can repeat, and must be called each time.
  struct NeedsFunction : std::exception {
    explicit NeedsFunction(const char* deed) : deed(deed) {}

    const char* deed;  // as in `Tracer::require_function`
  };

  /// Small integer tensors that the function captures and may use as sizes are constants, unless `integers_vary`.
  Phase(const Jit::Function& function, const Tensors& arguments, const CallSignature& signature,
        const SizeMaker& make_sizes, bool integers_vary);

  const CallSignature& signature() const { return signature_; }
  /// For arguments of its signature, whose sizes these are.
  bool serves(Extents sizes) const { return state_holds() && !first_breach(sizes); }
  /// Whether all besides the arguments is as it was in the trace. If not, it tells `miss` what differs, unless null.
  bool state_holds(Miss* miss = nullptr) const;
  /// Whether the function has read a size as a number.
  bool is_tied() const { return !tied_sizes_.empty(); }
  /// Whether a tensor that the graph has as a constant has changed, so that it will serve no more.
  bool is_stale() const;
  /// Says why it does not serve these sizes, or else why it is stale.
  void describe_miss(Miss& miss, Extents sizes) const;
  /// Null, unless this call gives a captured tensor a second name where the graph relies on its having one. Then it
  /// gives the reason for calling the function.
  const char* reason_for_function(const Tensors& arguments) const;

  /// Null after `drop_graphs`.
  const std::shared_ptr<const Graph>& graph() const { return graph_; }
  /// The arguments, and then the tensors that the function captures.
  Tensors inputs(const Tensors& arguments) const;
  /// The graph as it is run when the open tapes track what they now do of `inputs`.
  std::shared_ptr<const Variant> variant_for(const Tensors& inputs);
  size_t bytes() const;
  /// For a phase that is too large. What it assumed stays, so that calls of its kind are known and not traced again.
  void drop_graphs();

 private:
  friend class PhaseTracer;

  struct Capture {
    Tensor tensor;
    Role role;
    DType dtype;
    bool is_default_generator;  // then the calling thread's takes its place
    bool is_local;              // the function makes it anew at each call
  };

  /// A tensor that others hold, and what the graph takes its elements to be.
  struct Constant {
    Tensor tensor;
    Tensor elements;
  };

  /// A position beyond `sizes` is that of a tied size.
  std::optional<size_t> first_breach(Extents sizes) const;

  CallSignature signature_;
  std::vector<std::string> argument_types_;  // for misses
  std::shared_ptr<const Graph> graph_;
  size_t bytes_without_variants_ = 0;
  ShapeProgram guard_;  // over the arguments' sizes and then the tied ones
  std::vector<int64_t> tied_sizes_;
  std::vector<Capture> captures_;
  std::vector<Constant> constants_;
  std::vector<Tensor> untracked_;          // captured tensors that are no parameters, which a tape must not track
  std::optional<IdMap> captured_storage_;  // by its owner, if the graph relies on identities
  bool has_new_state_ = false;             // the function left a buffer of its own making, as it may again at each call
  std::optional<bool> had_tape_;           // whether a tape was recording, if a derivative in the function asked
  std::vector<std::pair<std::shared_ptr<const bool>, bool>> modes_;
  std::vector<std::shared_ptr<const Variant>> variants_;
};

}  // namespace topcell
