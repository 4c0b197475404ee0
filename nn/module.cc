#include <cxxabi.h>
#include <topcell/nn/module.h>
#include <topcell/op/call.h>
#include <topcell/ops/arithmetic.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <ostream>
#include <typeinfo>

#include "nn/limits.h"

namespace topcell::nn {
namespace {

std::string type_name(const Module& module) {
  const char* mangled = typeid(module).name();
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr), std::free);
  std::string name = text ? text.get() : mangled;
  name = name.substr(0, name.find('<'));
  return name.substr(name.rfind(':') + 1);
}

}  // namespace

struct Module::Registration {
  std::string name;
  Tensor tensor;
  bool is_shared;  // another registration made the tensor, and names it
};

struct Module::Branch {
  std::string name;
  std::unique_ptr<Module> module;
};

Module::Module() = default;
Module::Module(Module&&) noexcept = default;
Module::~Module() = default;

/// Calls `visit(registration, prefix)` through the tree, in PyTorch's order.
template <class Visit>
void Module::for_registrations(const Visit& visit) const {
  for (const auto& registration : registrations_) visit(*registration, prefix_);
  for (const Branch& branch : branches_) branch.module->for_registrations(visit);
}

template <class Visit>
void Module::for_distinct_parameters(const Visit& visit) const {
  // Of two slots with one tensor at least one is shared, so a module without ties searches nothing.
  std::map<uint64_t, bool, std::less<>, detail::PoolAllocator<std::pair<const uint64_t, bool>>> visited;
  for_registrations([&](const Registration& registration, const std::string&) {
    if (registration.is_shared) visited.emplace(registration.tensor.id(), false);
  });
  for_registrations([&](const Registration& registration, const std::string& prefix) {
    const auto tied = visited.find(registration.tensor.id());
    const bool is_repeated = tied != visited.end() && std::exchange(tied->second, true);
    if (registration.tensor.is_parameter() && !is_repeated) visit(registration, prefix);
  });
}

void Module::require_free(std::string_view name) const {
  if (name.empty() || name.find('.') != std::string_view::npos) op::fail("a name must not be empty or have a dot");
  if (names_.contains(std::string(name))) op::fail("the module already has something of that name");
}

void Module::set_prefix(std::string prefix) {
  prefix_ = std::move(prefix);
  for (const auto& registration : registrations_) {
    if (!registration->is_shared) registration->tensor.set_name(prefix_ + registration->name);
  }
  for (const Branch& branch : branches_) branch.module->set_prefix(prefix_ + branch.name + '.');
}

Module& Module::adopt(std::string_view name, std::unique_ptr<Module> child) {
  const op::Call call("add", Location{}, name);
  require_free(name);
  child->set_prefix(prefix_ + std::string(name) + '.');
  branches_.push_back({std::string(name), std::move(child)});
  names_.emplace(name);
  return *branches_.back().module;
}

const Tensor& Module::add_slot(std::string_view name, const Tensor& value, bool is_parameter) {
  const op::Call call(is_parameter ? "add_parameter" : "add_buffer", Location{}, name, value);
  require_free(name);
  static const Tensor absent;
  if (!value.defined()) return absent;
  const bool existed = is_parameter && value.is_parameter();
  const std::string path = prefix_ + std::string(name);
  const Tensor tensor = existed ? value : is_parameter ? parameter(value) : buffer(value);
  const bool is_shared = !tensor.name().empty();
  if (!is_shared) tensor.set_name(path);
  const auto first_buffer = std::ranges::partition_point(
      registrations_, [](const auto& registration) { return registration->tensor.is_parameter(); });
  auto registration = std::make_unique<Registration>(Registration{std::string(name), tensor, is_shared});
  const Tensor& added =
      (*registrations_.insert(is_parameter ? first_buffer : registrations_.end(), std::move(registration)))->tensor;
  names_.emplace(name);
  return added;
}

const Tensor& Module::add_parameter(std::string_view name, const Tensor& value) { return add_slot(name, value, true); }

const Tensor& Module::add_buffer(std::string_view name, const Tensor& value) { return add_slot(name, value, false); }

void Module::tie(const Tensor& target, const Tensor& source) {
  const op::Call call("tie", Location{}, target, source);
  if (!target.is_parameter() || !source.is_parameter()) op::fail("both must be parameters");
  if (target.dtype() != source.dtype() || target.shape() != source.shape()) op::fail("dtypes and shapes must match");
  if (target.id() == source.id()) return;
  std::vector<Registration*> holders;
  for_registrations([&](Registration& registration, const std::string&) {
    if (registration.tensor.id() == target.id()) holders.push_back(&registration);
  });
  if (holders.empty()) op::fail("the target is not a parameter of this module");
  if (target.body().references != holders.size()) {
    op::fail(
        "a copy of {} is held elsewhere and would not follow; tie before making an optimizer, and declare members as "
        "const Tensor&",
        target.name());
  }
  for (Registration* registration : holders) {
    registration->tensor = source;
    registration->is_shared = true;
  }
}

Tensors Module::parameters() const {
  detail::PoolVector<Tensor> parameters;
  parameters.reserve(64);
  for_distinct_parameters(
      [&](const Registration& registration, const std::string&) { parameters.push_back(registration.tensor); });
  return Tensors(std::move(parameters));
}

NamedTensors Module::named_parameters() const {
  NamedTensors named;
  for_distinct_parameters([&](const Registration& registration, const std::string& prefix) {
    named.push_back({prefix.substr(prefix_.size()) + registration.name, registration.tensor});
  });
  return named;
}

Tensors Module::buffers() const {
  Tensors buffers;
  for_registrations([&](const Registration& registration, const std::string&) {
    if (!registration.tensor.is_parameter()) buffers.push_back(registration.tensor);
  });
  return buffers;
}

NamedTensors Module::state() const {
  NamedTensors named;
  for_registrations([&](const Registration& registration, const std::string& prefix) {
    named.push_back({prefix.substr(prefix_.size()) + registration.name, registration.tensor});
  });
  return named;
}

void Module::train(bool training) {
  training_.set(training);
  for (const Branch& branch : branches_) branch.module->train(training);
}

bool Module::is_training() const { return training_.get(); }

void Module::set_trainable(bool trainable) {
  for (const Tensor& parameter : parameters()) parameter.set_trainable(trainable);
}

void Module::to(DType dtype) {
  const op::Call call("Module::to", Location{}, dtype);
  if (!is_floating(dtype)) op::fail("parameters must stay floating");
  for_registrations([&](const Registration& registration, const std::string&) {
    if (is_floating(registration.tensor.dtype())) registration.tensor.set_dtype(dtype);
  });
}

void Module::copy_from(const Module& other) {
  const op::Call call("Module::copy_from", Location{});
  copy_state(state(), other.state());
}

void Module::print(std::ostream& out, const std::string& indent) const {
  out << type_name(*this);
  for (const auto& registration : registrations_) {
    const Tensor& tensor = registration->tensor;
    out << ", " << registration->name << ' ' << op::to_text(tensor);
    if (!tensor.is_trainable()) out << (tensor.is_parameter() ? " (frozen)" : " (buffer)");
    if (registration->is_shared) out << " (tied to " << tensor.name() << ')';
  }
  out << '\n';
  for (const Branch& branch : branches_) branch.module->print(out << indent << branch.name << ": ", indent + "  ");
}

// The header declares it only as a friend, which Note [Exports] does not reach.
[[gnu::visibility("default")]] std::ostream& operator<<(std::ostream& out, const Module& module) {
  module.print(out, "  ");
  int64_t count = 0, trainable = 0;
  for (const Tensor& parameter : module.parameters()) {
    count += parameter.numel();
    trainable += parameter.is_trainable() ? parameter.numel() : 0;
  }
  return out << op::to_text(count) << " parameters, " << op::to_text(trainable) << " trainable\n";
}

void polyak_average(Module& average, const Module& source, double decay) {
  const op::Call call("polyak_average", Location{});
  require_fraction(decay, "decay");
  const Pause pause;
  const NamedTensors targets = average.state();
  std::map<std::string_view, Tensor> by_name;
  for (const auto& [name, target] : targets) by_name.emplace(name, target);
  NamedTensors blended = source.state();
  for (auto& [name, value] : blended) {
    const auto old = by_name.find(name);
    if (old != by_name.end() && is_differentiable(value.dtype()) && old->second.shape() == value.shape()) {
      value = decay * old->second + (1 - decay) * value;
    }
  }
  copy_state(targets, blended);
}

}  // namespace topcell::nn
