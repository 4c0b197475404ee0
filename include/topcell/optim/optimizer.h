#pragma once

/// \file
/// The base of the optimizers that take one gradient a step.

#include <topcell/gradients.h>
#include <topcell/state.h>

#include <functional>
#include <memory>
#include <unordered_map>

namespace topcell::optim {

/// Updates groups of parameters from their gradients. An optimizer of your own adds groups and overrides `update`.
class Optimizer {
 public:
  /// Takes over the other's groups and state.
  Optimizer(Optimizer&&) noexcept = default;
  Optimizer& operator=(Optimizer&&) = delete;
  virtual ~Optimizer() = default;

  /// Matches gradients to parameters by identity. It skips unreached and frozen parameters and ignores extra entries.
  /// It throws, before it updates anything, for a trainable parameter whose gradient was not asked for.
  /// If it throws, the built-in optimizers have changed nothing.
  void step(const Gradients& gradients);

  /// Those of all the groups, in order.
  Tensors parameters() const;
  /// Groups are numbered from 0, as they were added.
  size_t group_count() const { return groups_.size(); }
  /// A group's learning rate.
  double lr(size_t group = 0) const;
  /// Sets the learning rate of every group. A schedule goes on from it, in proportion.
  void set_lr(double lr);
  /// Sets that of one.
  void set_lr(detail::AnyInt group, double lr);
  /// `lr.G` for group G; `P.step` and the rule's own tensors, such as `P.exp_avg`, for parameter P.
  /// P is its name in brackets, or without names its position; see docs/training.md.
  NamedTensors state() const;

 protected:
  /// One parameter's part of a step.
  struct Update {
    /// What to write.
    const Tensor& parameter;
    /// Of its dtype and shape.
    const Tensor& gradient;
    /// One for each of the group's state names: at first zeros like the parameter, or undefined if the name is empty.
    const std::vector<Tensor>& state;
    /// The parameter's group.
    size_t group;
    /// That group's learning rate.
    double lr;
    /// How often the parameter has been updated, this time included.
    int64_t step;
    /// \private Undefined, unless `row_use` lets the gradient be of these rows alone.
    const Tensor& rows;
  };

  /// Messages begin with `name`, a literal.
  explicit Optimizer(const char* name) : name_(name) {}
  /// Starts a group. A parameter that is listed twice counts once, and none may be in two groups.
  void add_parameters(const Tensors& parameters, double lr, std::vector<std::string> state_names);
  /// Writes the parameter and its state. Tapes are paused.
  virtual void update(const Update& update) = 0;

 private:
  friend class Schedule;
  /// Tells a schedule of a rate that something else has set.
  using RateListener = std::function<void(size_t group, double lr)>;

  struct Group {
    Tensor lr;
    std::vector<std::string> state_names;
  };
  struct Member {
    Tensor parameter;
    size_t group;
    Tensor step;
    mutable std::vector<Tensor> state;  // made when first needed, so that a frozen parameter costs no memory
    mutable DType state_dtype;
  };

  const Group& group_at(size_t group) const;
  void change_lr(size_t group, double lr, const RateListener* author);
  std::vector<std::string> group_labels() const;
  void prepare_state(const Member& member) const;
  virtual detail::RowUse row_use(size_t /*group*/) const { return detail::RowUse::never; }
  detail::GradientRows checked_gradient(size_t member, const Gradients& gradients, size_t& cursor) const;

  const char* name_;
  std::vector<Group> groups_;
  std::vector<Member> members_;
  std::unordered_map<uint64_t, size_t> group_of_;  // by a parameter's id
  std::vector<std::weak_ptr<const RateListener>> listeners_;
};

}  // namespace topcell::optim
