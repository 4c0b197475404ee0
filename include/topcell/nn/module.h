#pragma once

/// \file
/// The base of every layer and model.

#include <topcell/detail/whole_substitution.h>
#include <topcell/mode.h>
#include <topcell/state.h>

#include <memory>
#include <unordered_set>

namespace topcell::nn {

/// A tree of named parameters, buffers and children. They keep their addresses when it moves, so hold them by
/// reference: `Linear& head = add("head", Linear(8, 2));` and `const Tensor& gain = add_parameter("gain", ones(2));`.
class Module {
 public:
  Module();
  /// Takes over the other's tree.
  Module(Module&&) noexcept;
  Module& operator=(Module&&) = delete;
  virtual ~Module();

  /// Takes over a child. A name has no dot, and is used once in its module.
  template <std::derived_from<Module> Child>
  Child& add(std::string_view name, Child child) {
    return static_cast<Child&>(adopt(name, std::make_unique<Child>(std::move(child))));
  }
  /// A parameter on the storage of `value`. One that is a parameter already is shared, and an undefined one is absent.
  const Tensor& add_parameter(std::string_view name, const Tensor& value);
  /// The same for a buffer.
  const Tensor& add_buffer(std::string_view name, const Tensor& value);
  /// Puts the parameter `source` in place of `target`, of which no optimizer or other copy may be held.
  void tie(const Tensor& target, const Tensor& source);

  /// Its own and then its children's, frozen ones too. A tied one is listed once.
  Tensors parameters() const;
  /// The same, with dotted names such as `head.weight`.
  NamedTensors named_parameters() const;
  /// Its own and then its children's.
  Tensors buffers() const;
  /// The parameters and buffers under all their names, as in PyTorch's `state_dict`.
  NamedTensors state() const;

  /// Sets the mode of the whole tree. A module starts in training mode.
  void train(bool training = true);
  /// `train(false)`
  void eval() { train(false); }
  /// Its mode.
  bool is_training() const;

  /// Freezes or thaws every parameter.
  void set_trainable(bool trainable);
  /// Converts the floating parameters and buffers, which keep their identities.
  void to(DType dtype);
  /// Copies the state of a module with the same names and shapes.
  void copy_from(const Module& other);

  /// One line for each module, with its type and tensors, and then the number of parameters.
  friend std::ostream& operator<<(std::ostream& out, const Module& module);

 private:
  struct Registration;
  struct Branch;

  Module& adopt(std::string_view name, std::unique_ptr<Module> child);
  const Tensor& add_slot(std::string_view name, const Tensor& value, bool is_parameter);
  void require_free(std::string_view name) const;
  void set_prefix(std::string prefix);
  void print(std::ostream& out, const std::string& indent) const;
  template <class Visit>
  void for_registrations(const Visit& visit) const;
  template <class Visit>
  void for_distinct_parameters(const Visit& visit) const;

  std::vector<std::unique_ptr<Registration>> registrations_;
  std::vector<Branch> branches_;
  std::unordered_set<std::string> names_;  // of the slots and the branches
  std::string prefix_;                     // the path from the root, such as `blocks.0.`
  Mode training_{true};
};

/// Runs `module` with `tensors` in place of its `parameters()`, on this thread only, and differentiably. They stand in
/// everywhere: in its ops, tapes and closures, where it reads, writes or freezes a parameter, and in what it returns.
/// Stand-ins for its `buffers()` may follow them.
template <class M, class... Arguments>
auto call_with(M&& module, const Tensors& tensors, Arguments&&... arguments) {
  Tensors originals = module.parameters();
  if constexpr (requires { module.buffers(); }) {
    if (tensors.size() > originals.size()) originals = join(originals, module.buffers());
  }
  const detail::WholeSubstitution substitution(originals, tensors);
  return substitution.call(module, std::forward<Arguments>(arguments)...);
}

/// The tensors of an ensemble, each with a new first dimension over its members.
struct StackedState {
  Tensors parameters;  ///< New parameters, in the order of `Module::parameters`.
  Tensors buffers;     ///< New buffers, in the order of `Module::buffers`.
};

/// Copies the tensors of modules that have the same names and shapes. Under `vmap`, `call_with` then runs all at once.
StackedState stack_state(const std::vector<const Module*>& modules);
/// The same for a range of modules, or of pointers to them.
template <class Range>
StackedState stack_state(const Range& modules) {
  std::vector<const Module*> pointers;
  for (const auto& module : modules) {
    if constexpr (requires { *module; }) {
      pointers.push_back(&*module);
    } else {
      pointers.push_back(&module);
    }
  }
  return stack_state(pointers);
}

/// `average = decay * average + (1 - decay) * source`, for each floating tensor of their states. Others are copied.
void polyak_average(Module& average, const Module& source, double decay);

}  // namespace topcell::nn
