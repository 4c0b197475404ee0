#pragma once

/// \file
/// Recording ops, and taking their gradient.

#include <topcell/cell.h>
#include <topcell/gradients.h>
#include <topcell/scopes.h>

namespace topcell {
namespace detail {
class TapeState;
}

/// For `Tape::gradient`.
struct GradientOptions {
  /// The gradient of each output. An output of one element needs none: leave the list empty or its entry undefined.
  Tensors seeds = {};
  /// Goes on recording, and allows another gradient.
  bool keep = false;
  /// Records this gradient on the open tapes, so that it can be differentiated. Implies `keep`.
  bool differentiable = false;
  /// Gives zeros if `wrt` has parameters and nothing in it is reached. Otherwise that is an error, since it would train
  /// nothing.
  bool allow_unreached = false;
};

/// Records this thread's ops. Gradients flow from trainable parameters and watched tensors.
/// While it records it belongs to the thread that opened it; once finished, any thread may take it.
class Tape {
 public:
  /// A tape with no cell, whose gradients are interpreted.
  [[nodiscard]] Tape();
  /// One step of `cell`. Throws if the arguments break the cell's declared inputs.
  [[nodiscard]] explicit Tape(const Cell& cell, const Tensors& arguments = {}, Location at = Location::here());
  ///@{
  /// Takes over the other's recording.
  Tape(Tape&& other) noexcept;
  Tape& operator=(Tape&& other) & noexcept;
  ///@}
  ~Tape();

  /// Tracks floating tensors, which no op may have used on this tape yet. For a parameter that is frozen now, the uses
  /// count that it gets while frozen.
  void watch(const Tensors& tensors, Location at = Location::here());
  /// Whether a gradient can flow from `tensor`.
  bool tracks(const Tensor& tensor) const;

  /// The gradient of the sum of `outputs`, each weighted by its seed, by each of `wrt`. Ends the recording.
  Gradients gradient(const Tensors& outputs, const Tensors& wrt, const GradientOptions& options = {},
                     Location at = Location::here());
  /// Ends the recording early; the gradient may be taken later.
  void finish();
  /// How the latest gradient was computed.
  Outcome outcome() const;
  /// The primitive ops recorded so far, as `Miss::node` counts them. A composed op is several.
  int64_t node_count() const;

  /// \private
  detail::TapeState& state() const;

 private:
  std::unique_ptr<detail::TapeState> state_;
};

/// What a function from `value_and_grad` gives.
struct ValueAndGradients {
  Tensor value;         ///< The function's result.
  Gradients gradients;  ///< By each of `wrt`.
};

/// What `value_and_grad` gives: a function with a cell of its own.
template <class Function>
class ValueAndGrad {
 public:
  /// As for `value_and_grad`.
  ValueAndGrad(Function function, Tensors wrt, Cell cell, GradientOptions options = {})
      : function_(std::move(function)), wrt_(std::move(wrt)), cell_(std::move(cell)), options_(std::move(options)) {}

  /// The tensors among the arguments are the step's arguments.
  template <class... Arguments>
  ValueAndGradients operator()(Arguments&&... arguments) {
    Tape tape(cell_, detail::tensors_among(arguments...));
    for (const Tensor& source : wrt_) {
      if (!source.is_parameter()) tape.watch(source);
    }
    Tensor value = function_(std::forward<Arguments>(arguments)...);
    return {value, tape.gradient(value, wrt_, options_)};
  }
  ///@{
  /// The cell that its steps belong to.
  Cell& cell() { return cell_; }
  const Cell& cell() const { return cell_; }
  ///@}

 private:
  Function function_;
  Tensors wrt_;
  Cell cell_;
  GradientOptions options_;
};

/// A function that gives the value of `function`, a scalar, and its gradients by `wrt`.
template <class Function>
ValueAndGrad<Function> value_and_grad(Function function, Tensors wrt, Cell cell = Cell("value_and_grad"),
                                      GradientOptions options = {}) {
  return {std::move(function), std::move(wrt), std::move(cell), std::move(options)};
}

}  // namespace topcell
